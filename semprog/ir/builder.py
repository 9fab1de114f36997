"""The builder: the one way to make a program. A call that fails changes nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
from semprog.errors.base import blame, describe, is_blamed
from semprog.errors.location import Loc, caller_loc, scope_of, with_scope
from semprog.ir import importing, verifier
from semprog.ir.arrays import as_tensor, immutable
from semprog.ir.block import Block
from semprog.ir.copying import Copy, inherit, require_guards
from semprog.ir.facts import flow_of
from semprog.ir.intrinsics import Constant, DynamicTruncate
from semprog.ir.nests import Nest, Parameter, flatten
from semprog.ir.nodes import Node, as_op, make_node, require_identity
from semprog.ir.op import CoreOp, Op, map_extents
from semprog.ir.program import Program, as_program, make_program, revised
from semprog.ir.table import CLOSED, Binding, Table
from semprog.ir.transaction import Transaction
from semprog.ir.value import Operation, Value
from semprog.ir.views import Bindings
from semprog.types import Dim, Guard, TensorType
from semprog.types.dims import dim, dimensions, map_guard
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
            loc = table.here()
            named = dimensions(type.shape)
            table.scope.declare([d for d in named if d.max is not None], loc)
            table.scope.declare(dimensions(map(table.scope.resolve, named)), loc)
            shape: Iterable[Any] = type.shape
            extents = [self._input_extent(f"{name}.{axis}", e) for axis, e in enumerate(shape)]
            return table.value(table.add_input(name, TensorType(type.dtype, extents), loc))

    @checked_call
    def inputs(self, name: str, types: Any) -> Any:
        """Adds an input for each type in a nest, named by its path, and gives the nest of them."""
        leaves, nest = flatten(types)
        with Transaction(self._table):
            names = Parameter.of(_as_name(name, "an input's name"), nest).inputs
            return nest.build(list(map(self.input, names, leaves)))

    @checked_call
    def add_op(self, op: Op, /, *operands: Value) -> tuple[Value, ...]:
        """Adds a core op or an extension op, and gives its results."""
        return add_op(self._table, op, operands)

    @checked_call
    def copy_op(
        self, operation: Operation, /, *operands: Value, op: Op | None = None
    ) -> tuple[Value, ...]:
        """Adds another program's operation again, with its location, guards and effect identity.

        `op` takes the place of the operation's own op.
        """
        if not isinstance(operation, Operation):
            raise ArgumentError.WrongType("operation", "an sp.Operation", describe(operation))
        indices, types = _operands(self._table, operands)
        node = operation._node
        if op is not None or types != node.operand_types:
            resolve = self._table.scope.resolve
            new = map_extents((node.op if op is None else as_op(op)), resolve)
            node = inherit(node, new, types, [map_guard(guard, resolve) for guard in node.guards])
        return _append(self._table, node, indices, operation._loc)

    @checked_call
    def constant(self, array: Any) -> Value:
        """Adds a literal, which is part of the structure. Python numbers take 32 bits."""
        return self.add_op(Constant(array))[0]

    @checked_call
    def bind(self, input: Value, array: Any, *, weight: bool | None = None) -> None:
        """Gives an input a default, outside the structure. `freeze` checks that it fits.

        `weight` says whether training should change it. By default, an array of floats is one.
        """
        require_type(weight, bool | None, "weight")
        table = self._outside_bodies("bind")
        name = self._input_name(input)
        if name in table.bindings:
            raise ProgramBuildError.DuplicateBinding(input=name)
        held = immutable(as_tensor(array, input.dtype, name))
        table.journal.assign(table.bindings, name, Binding(held, weight, table.here()))

    @checked_call
    def unbind(self, input: Value) -> None:
        """Removes an input's binding."""
        table = self._outside_bodies("unbind")
        if (name := self._input_name(input)) not in table.bindings:
            raise ProgramBuildError.NotBound(name)
        table.journal.assign(table.bindings, name, None)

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
            resolved = map_guard(guard, table.scope.resolve)
            node = table.nodes[producer].guarded([resolved])
            if table.open_bodies and producer < table.open_bodies[-1]:  # Only the body may change.
                require_guards(table, [resolved], table.here())
            else:
                table.scope.declare(node.dims, table.here())
                table.journal.assign(table.nodes, producer, node)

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
        return freeze(self, leaves, nest)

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
            with self._table.pinned(with_scope(location, scope_of(self._table.here()))):
                yield
        except SemprogError as error:
            if not is_blamed(error):
                blame(error, location)
            raise

    def _outside_bodies(self, call: str) -> Table:
        self._table.require_open()
        if self._table.open_bodies:
            raise ProgramBuildError.BodyOpen(call)
        return self._table

    def _input_extent(self, fresh_name: str, extent: Any) -> int | Dim:
        if extent is not None and not isinstance(extent, UpTo):
            return self._table.scope.resolve(extent)
        while fresh_name in self._table.scope.dims:
            fresh_name += "'"
        return dim(fresh_name, max=None if extent is None else extent.max)

    def _input_name(self, input: Value) -> str:
        self._table.require_own(input, "the input")
        if input.name is None:
            raise ProgramBuildError.BindingTargetNotInput(value=repr(input))
        return input.name

    def __repr__(self) -> str:
        state = "frozen" if self._table.limit == CLOSED else "open"
        return f"<Builder {self.name!r}: {state}, {len(self._table.nodes)} operations>"


def add_op(table: Table, op: Op, operands: Sequence[Value]) -> tuple[Value, ...]:
    """Does the work of `Builder.add_op`."""
    indices, types = _operands(table, operands)
    if not isinstance(op, CoreOp):
        op = as_op(op)
    elif isinstance(op, DynamicTruncate) or (op.bodies and flow_of(op).closed):
        op = table.scope.numbered(op, indices, types)
    if table.scope.dims:
        op = map_extents(op, table.scope.resolve)
    return _append(table, make_node(op, types), indices, table.loc or caller_loc())


def _operands(
    table: Table, operands: Sequence[Value]
) -> tuple[tuple[int, ...], tuple[TensorType, ...]]:
    if table.limit == CLOSED:
        table.require_open()
    indices, types = [], []
    for value in operands:
        if type(value) is not Value or value._table is not table:
            table.require_own(value)
        indices.append(value._index)
        types.append(value._type)
    return tuple(indices), tuple(types)


def _append(table: Table, node: Node, operands: tuple[int, ...], loc: Loc) -> tuple[Value, ...]:
    if node.is_plain and len(node.result_types) == 1:
        return (table.append_one(node, operands, loc),)
    with Transaction(table):
        return tuple(map(table.value, table.append(node, operands, loc)))


def freeze(
    builder: Builder, outputs: Sequence[Any], nest: Nest, parameters: Sequence[Parameter] = ()
) -> Program:
    """Does the work of `Builder.freeze`, for flat outputs."""
    table = builder._outside_bodies("freeze")
    if table.journal.entries is not None:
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
        flags = {name: binding.weight for name, binding in table.bindings.items()}
        arrays = Bindings({name: binding.array for name, binding in table.bindings.items()}, flags)
        program = make_program(Block(table, indices), nest).with_bindings(arrays)
    except ProgramBindingError as error:
        if (name := getattr(error, "input", None)) in table.bindings:
            blame(error, table.bindings[name].loc)
        raise ProgramFinishError.BindingFinalization(error) from error
    table.close()
    return revised(program, parameters=parameters)


def copied(program: Program, make: Callable[[Table], Copy]) -> Program:
    """What a kind of copy makes of a program, which is called as before."""
    builder, signature = Builder(program.name), program._signature
    outputs = list(map(builder._table.value, make(builder._table).program(program)))
    return freeze(builder, outputs, signature.nest, signature.parameters)


def builder_of(table: Table) -> Builder:
    """A new builder for an open table."""
    table.builder = builder = object.__new__(Builder)
    builder._table = table
    return builder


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
        if not isinstance(root, Value) or root._table is not source._block.table:
            raise ProgramBuildError.ForeignImportRoot(value=describe(root))
    return [root._index for root in listed]
