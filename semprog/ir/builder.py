"""The builder: the one way to make a program. A call that fails changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any, Self

from semprog.errors import (
    ArgumentError,
    Location,
    ProgramBindingError,
    ProgramBuildError,
    ProgramFinishError,
    ProgramStructuralError,
    SemprogError,
)
from semprog.errors.argument import as_size, checked_call, require_type
from semprog.errors.base import describe
from semprog.errors.location import Site
from semprog.ir import importing, verifier
from semprog.ir.arrays import as_tensor, hold
from semprog.ir.copying import inherit, require_guards
from semprog.ir.intrinsics import Constant, DynamicTruncate
from semprog.ir.nests import Nest, flatten
from semprog.ir.nodes import Node, as_op, make_node, require_identity
from semprog.ir.op import Op
from semprog.ir.program import Program, as_program
from semprog.ir.table import CLOSED, Table
from semprog.ir.transaction import Transaction
from semprog.ir.value import Operation, Value
from semprog.types import Dim, Guard, TensorType
from semprog.types.dims import dim, dimensions
from semprog.types.tensor import UpTo

ENTERED: ContextVar[tuple[Builder, ...]] = ContextVar("semprog builders", default=())
"""The builders whose `with` blocks are open; the last is current."""


class _Default(Enum):
    SOURCE = "source.bindings"


class Builder:
    """Gathers inputs, operations, bindings and guards, and freezes them into a `Program`.

    `with builder:` makes it current, for calls such as `snp.zeros` that take no value.
    """

    @checked_call
    def __init__(self, name: str = "main", *, max_values: int = 2**32 - 1) -> None:
        self._table = Table(_as_name(name, "a builder's name"), as_size(max_values, "max_values"))
        self._table.builder = self

    @property
    def name(self) -> str:
        """The name that the program will have."""
        return self._table.name

    def __enter__(self) -> Self:
        outer = ENTERED.get()
        try:
            ENTERED.set((*outer, self))
        except BaseException:  # An interrupt, after which `with` does not call `__exit__`.
            ENTERED.set(outer)
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        ENTERED.set(ENTERED.get()[:-1])

    @checked_call
    def input(self, name: str, type: TensorType) -> Value:
        """Adds the next input. An axis written as None or `sp.upto` gets a dimension of its own."""
        table = self._outside_bodies("input")
        name = _as_name(name, "an input's name")
        if not isinstance(type, TensorType):
            expected = "a tensor type, such as sp.f32[2, 'n'] or sp.f32[()]"
            raise ArgumentError.WrongType(f"the type of input {name!r}", expected, describe(type))
        require_identity(type.dtype, f"input {name!r}")
        with Transaction(table):
            site = table.here()
            named = dimensions(type.shape)
            table.declare([d for d in named if d.max is not None], site)
            table.declare(dimensions(map(table.resolve_dims, named)), site)
            shape: Iterable[Any] = type.shape
            extents = [self._input_extent(f"{name}.{axis}", e) for axis, e in enumerate(shape)]
            return table.value(table.add_input(name, TensorType(type.dtype, extents), site))

    @checked_call
    def add_op(self, op: Op, /, *operands: Value) -> tuple[Value, ...]:
        """Adds a core op or an extension op, and gives its results."""
        table = self._table
        indices, types = self._operands(operands)
        if isinstance(op, DynamicTruncate):
            op = table.numbered(op, indices)
        node = make_node(as_op(op)._map_dims(table.resolve_dims), types)
        return self._append(node, indices, table.here())

    @checked_call
    def copy_op(
        self, operation: Operation, /, *operands: Value, op: Op | None = None
    ) -> tuple[Value, ...]:
        """Adds another program's operation again, with its location, guards and effect identity.

        `op` takes the place of the operation's own op.
        """
        if not isinstance(operation, Operation):
            raise ArgumentError.WrongType("operation", "an sp.Operation", describe(operation))
        indices, types = self._operands(operands)
        node = operation._node
        if op is not None or types != node.operand_types:
            resolve = self._table.resolve_dims
            new = (node.op if op is None else as_op(op))._map_dims(resolve)
            node = inherit(node, new, types, [guard._map(resolve) for guard in node.guards])
        return self._append(node, indices, operation._site)

    @checked_call
    def constant(self, array: Any) -> Value:
        """Adds a literal, which is part of the structure. Python numbers take 32 bits."""
        return self.add_op(Constant(array))[0]

    @checked_call
    def bind(self, input: Value, array: Any) -> None:
        """Gives an input a default, outside the structure. `freeze` checks that it fits."""
        table = self._outside_bodies("bind")
        name = self._input_name(input)
        if name in table.bindings:
            raise ProgramBuildError.DuplicateBinding(input=name)
        held = hold(as_tensor(array, input.dtype, name))
        table.assign(table.bindings, name, (held, table.here()))

    @checked_call
    def unbind(self, input: Value) -> None:
        """Removes an input's binding."""
        table = self._outside_bodies("unbind")
        if (name := self._input_name(input)) not in table.bindings:
            raise ProgramBuildError.NotBound(name)
        table.assign(table.bindings, name, None)

    @checked_call
    def guard(self, value: Value, guard: Guard) -> None:
        """Attaches a guard to the op that made `value`."""
        table = self._table
        with Transaction(table):
            producer = table.producer(table.require_own(value, "the guard's value"))
            if producer is None:
                raise ProgramBuildError.GuardTargetNotOperationOutput(value=repr(value))
            if not isinstance(guard, Guard):
                expected = "an sp.Guard, such as sp.Guard('n', '>=', 1)"
                raise ArgumentError.WrongType("guard", expected, describe(guard))
            resolved = guard._map(table.resolve_dims)
            node = table.nodes[producer].guarded([resolved])
            if table.open_bodies and producer < table.open_bodies[-1]:  # Only the body may change.
                require_guards(table, [resolved], table.here())
            else:
                table.declare(node.dims, table.here())
                table.assign(table.nodes, producer, node)

    @checked_call
    def import_program(
        self,
        source: Program,
        roots: Value | Iterable[Value] | None = None,
        *,
        inputs: Mapping[str, Value] | None = None,
        bindings: Mapping[str, Any] | _Default | None = _Default.SOURCE,
        prefix: str = "",
    ) -> tuple[Value, ...]:
        """Copies a program, and gives its outputs; or copies what `roots` need, and gives those.

        Effects, guards and bound inputs come along either way. `inputs` maps the source's input
        names to values here. Its other inputs and dimensions are added, after `prefix`.
        `bindings=None` leaves its bindings behind.
        """
        table = self._table
        source = as_program(source, "the source")
        if not any(bindings is own for own in (None, _Default.SOURCE, source.bindings)):
            raise ProgramBuildError.ForeignBindings
        wanted = None if roots is None else _import_roots(source, roots)
        if not isinstance(prefix, str):
            raise ArgumentError.WrongType("prefix", "a string", describe(prefix))
        if not isinstance(inputs, Mapping | None):
            raise ArgumentError.WrongType("inputs", "a dict by input name", describe(inputs))
        with Transaction(table):
            mapped = {
                source.input(name).name or "": table.require_own(value, f"inputs[{name!r}]")
                for name, value in (inputs or {}).items()
            }
            kept = {} if bindings is None else source.bindings
            results = importing.import_program(table, source, wanted, mapped, kept, prefix)
            return tuple(map(table.value, results))

    @checked_call
    def freeze(self, outputs: Any) -> Program:
        """Validates everything and closes the builder. `outputs` is a value or a nest of them."""
        if outputs is None:
            raise ArgumentError.WrongType("outputs", "a value or a nest of values", "None")
        with Transaction(self._table):  # Sorting a dict's keys adds ops, if they are values.
            leaves, nest = flatten(outputs)
        return self._freeze(leaves, nest)

    @checked_call
    @contextmanager
    def located(self, location: Location) -> Iterator[None]:
        """Gives the block's ops and errors this location, such as a line of a DSL's source."""
        if not isinstance(location, Location):
            raise ArgumentError.WrongType("location", "an sp.Location", describe(location))
        require_type(location.file, str, "a location's file")
        for number in (location.line, location.column):
            as_size(require_type(number, int, "a line or column"), "a line or column")
        try:
            with self._table.pinned(location):
                yield
        except SemprogError as error:
            if not error._moved:
                error._at(location)
            raise

    def _freeze(self, outputs: list[Any], nest: Nest) -> Program:
        table = self._outside_bodies("freeze")
        if table.journal is not None:
            raise ProgramBuildError.BodyOpen("freeze")
        for output in outputs:
            if not isinstance(output, Value):
                raise ArgumentError.WrongType("each output", "a Value", describe(output))
            if output._table is not table:
                raise ProgramFinishError.ForeignOutput(value=repr(output))
        indices = [output._index for output in outputs]
        try:
            verifier.verify_structure(len(table.types), table.operands, table.firsts, indices)
        except ProgramStructuralError as error:
            raise ProgramFinishError.StructuralValidation(error) from error
        verifier.verify_dimensions(table)
        try:
            arrays = {name: array for name, (array, _) in table.bindings.items()}
            program = Program._of(table, indices, nest).with_bindings(arrays)
        except ProgramBindingError as error:
            if (name := getattr(error, "input", None)) in table.bindings:
                error._at(table.bindings[name][1])
            raise ProgramFinishError.BindingFinalization(error) from error
        table.close()
        return program

    def _outside_bodies(self, call: str) -> Table:
        self._table.require_open()
        if self._table.open_bodies:
            raise ProgramBuildError.BodyOpen(call)
        return self._table

    def _input_extent(self, fresh_name: str, extent: Any) -> int | Dim:
        if extent is not None and not isinstance(extent, UpTo):
            return self._table.resolve_dims(extent)
        while fresh_name in self._table.dims:
            fresh_name += "'"
        return dim(fresh_name, max=None if extent is None else extent.max)

    def _input_name(self, input: Value) -> str:
        self._table.require_own(input, "the input")
        if input.name is None:
            raise ProgramBuildError.BindingTargetNotInput(value=repr(input))
        return input.name

    def _operands(
        self, operands: tuple[Value, ...]
    ) -> tuple[tuple[int, ...], tuple[TensorType, ...]]:
        self._table.require_open()
        indices = tuple(map(self._table.require_own, operands))
        return indices, tuple([value._type for value in operands])

    def _append(self, node: Node, operands: tuple[int, ...], site: Site) -> tuple[Value, ...]:
        table = self._table
        with Transaction(table):
            return tuple(map(table.value, table.append(node, operands, site)))

    def __repr__(self) -> str:
        state = "frozen" if self._table.limit == CLOSED else "open"
        return f"<Builder {self.name!r}: {state}, {len(self._table.nodes)} operations>"


def builder_for(values: Iterable[Value], function: str) -> Builder:
    """The builder that a call on these values records into: theirs, or else the current one."""
    entered, first = ENTERED.get(), None
    for value in values:
        if value._table.builder is not None:
            return value._table.builder
        first = first if first is not None else value
    if first is None:
        if not entered:
            raise ProgramBuildError.NoCurrentBuilder(function)
        return entered[-1]
    if first._table.types and not (entered and entered[-1]._table is not first._table):
        raise ProgramBuildError.Frozen(first._table.name)
    raise ProgramBuildError.ForeignValue(value=repr(first))


def _as_name(name: object, argument: str) -> str:
    if not isinstance(name, str) or not name:
        raise ArgumentError.WrongType(argument, "a nonempty string", describe(name))
    return str(name)


def _import_roots(source: Program, roots: Any) -> list[int]:
    listed = [roots] if isinstance(roots, Value) or not isinstance(roots, Iterable) else list(roots)
    for root in listed:
        if not isinstance(root, Value) or root._table is not source._table:
            raise ProgramBuildError.ForeignImportRoot(value=describe(root))
    return [root._index for root in listed]
