"""The immutable program, and the questions that it answers."""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn

from semprog._threads import cached_property
from semprog.errors import ArgumentError, ProgramBindingError, ProgramQueryError
from semprog.errors.argument import checked_call
from semprog.errors.base import describe
from semprog.errors.location import Site
from semprog.ir import printer
from semprog.ir.arrays import Array, as_tensor
from semprog.ir.effects import Effect
from semprog.ir.extension import ExtensionOp
from semprog.ir.html import write_html
from semprog.ir.nests import LEAF, Nest, Parameter, each_once
from semprog.ir.nodes import Node
from semprog.ir.table import Table
from semprog.ir.value import Operation, Value
from semprog.ir.verifier import verify_guards, verify_tensors
from semprog.ir.views import Bindings, Operations
from semprog.types import Dim, Guard, TensorType
from semprog.types.dims import cuts

if TYPE_CHECKING:
    from semprog.remarks import Remark


class Program:
    """A valid, immutable tensor program. `Builder.freeze` makes one."""

    _table: Table
    _outputs: tuple[int, ...]
    _nest: Nest
    _parameters: tuple[Parameter, ...]
    """The leading arguments of a call, where any is a nest. Other inputs follow them."""
    _bindings: Bindings
    _remarks: tuple[Remark, ...]

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ArgumentError.Signature("Program", "make one with Builder.freeze or sp.trace")

    @classmethod
    def _of(cls, table: Table, outputs: Iterable[int], nest: Nest) -> Program:
        self = object.__new__(cls)
        vars(self).update(_table=table, _outputs=tuple(outputs), _nest=nest)
        return self._with(_parameters=(), _bindings=Bindings({}), _remarks=())

    def _with(self, **changes: object) -> Program:
        """The same structure with other things beside it."""
        other = object.__new__(Program)
        vars(other).update(vars(self), **changes)
        if "_parameters" in changes:
            vars(other).pop("_named", None)
        return other

    @property
    def name(self) -> str:
        """The builder's name."""
        return self._table.name

    @property
    def inputs(self) -> tuple[Value, ...]:
        """All inputs in order, the bound ones too."""
        return tuple(map(self._table.value, self._table.inputs.values()))

    @property
    def outputs(self) -> tuple[Value, ...]:
        """The outputs, flat."""
        return tuple(map(self._table.value, self._outputs))

    @property
    def operations(self) -> Sequence[Operation]:
        """The operations, in the order that they run."""
        return Operations(self._table)

    @property
    def bindings(self) -> Mapping[str, Array]:
        """The read-only array bound to each input that has one."""
        return self._bindings

    @property
    def guards(self) -> tuple[Guard, ...]:
        """What the sizes must satisfy for the program to run, each guard once."""
        return tuple(self._guards)

    @property
    def remarks(self) -> tuple[Remark, ...]:
        """A summary from each transform that led to this program."""
        return self._remarks

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the structure, without bindings, locations, nests or the program's name."""
        return hashlib.sha256(ascii((self._digest, list(self._table.inputs))).encode()).hexdigest()

    @checked_call
    def input(self, name: str) -> Value:
        """The input with this name."""
        if not isinstance(name, str) or name not in self._table.inputs:
            raise ProgramQueryError.UnknownName("input", name, list(self._table.inputs))
        return self._table.value(self._table.inputs[name])

    @checked_call
    def unflatten(self, items: Iterable[Any]) -> Any:
        """One item for each output, nested as the outputs were."""
        if not isinstance(items, Iterable) or len(flat := list(items)) != len(self._outputs):
            expected = f"a sequence of {len(self._outputs)}, one for each output"
            raise ArgumentError.InvalidValue("items", expected, describe(items))
        return self._nest.build(flat)

    @checked_call
    def type_of(self, value: Value) -> TensorType:
        """The type of one of this program's values."""
        return self._table.types[self._own(value)]

    @checked_call
    def users(self, value: Value) -> tuple[Operation, ...]:
        """The operations that read a value, in order, each once."""
        return tuple(Operation(self._table, i) for i in self._users.get(self._own(value), ()))

    @checked_call
    def with_bindings(self, bindings: Mapping[str, Any]) -> Program:
        """The same structure with these bindings merged in. None unbinds an input.

        A parameter that stands for several inputs takes its whole nest, as it does in a call.
        """
        if not isinstance(bindings, Mapping):
            raise ArgumentError.WrongType("bindings", "a dict by input name", describe(bindings))
        table = self._table
        given: list[tuple[str, Any]] = []
        for name, item in bindings.items():
            parameter = self._parameter(name)
            given += (
                [(x, None) for x in parameter.inputs] if item is None else parameter.split(item)
            )
        merged = {**self._bindings, **each_once(given)}
        arrays = Bindings(
            {
                name: as_tensor(merged[name], table.types[index].dtype, name)
                for name, index in table.inputs.items()
                if merged.get(name) is not None
            }
        )
        verify_guards(self._guards, verify_tensors(table, arrays))
        return self._with(_bindings=arrays)

    @checked_call
    def to_text(
        self,
        *,
        indent: int = 2,
        types: bool = True,
        attributes: bool = True,
        locations: bool = False,
    ) -> str:
        """The program as text. `sp.parse` reads it back, unless attributes are left out."""
        return printer.Printer(indent, types, attributes, locations).write(self)

    @cached_property
    def _named(self) -> dict[str, Parameter]:
        """What a keyword may name: an input, or a parameter that stands for several."""
        leaves = {name: Parameter.of(name, LEAF) for name in self._table.inputs}
        return leaves | {parameter.name: parameter for parameter in self._parameters}

    def _parameter(self, name: str) -> Parameter:
        if name not in self._named:
            raise ProgramBindingError.InvalidTarget(input=name, known=list(self._named))
        return self._named[name]

    def _own(self, value: Value) -> int:
        if not isinstance(value, Value):
            raise ArgumentError.WrongType("value", "a Value", describe(value))
        if value._table is not self._table:
            raise ProgramQueryError.ForeignValue(value=repr(value), program=self.name)
        return value._index

    @cached_property
    def _distinct_nodes(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(self._table.nodes))

    @cached_property
    def _effects(self) -> tuple[Effect, ...]:
        return tuple(dict.fromkeys(e for node in self._distinct_nodes for e in node.effects))

    @cached_property
    def _depth(self) -> int:
        """How deeply bodies nest in it."""
        return 1 + max((b._depth for n in self._distinct_nodes for b in n.op.bodies), default=-1)

    def _all_operations(self) -> Iterator[tuple[Program, int, Node]]:
        """Each operation, in order and with those in bodies: its program, index and node."""
        for index, node in enumerate(self._table.nodes):
            yield self, index, node
            for body in node.op.bodies:
                yield from body._all_operations()

    @cached_property
    def _extensions(self) -> tuple[ExtensionOp, ...]:
        """The extension op of each operation that has one, in order, bodies included."""
        if not any(n.op.bodies or isinstance(n.op, ExtensionOp) for n in self._distinct_nodes):
            return ()
        return tuple(n.op for *_, n in self._all_operations() if isinstance(n.op, ExtensionOp))

    @cached_property
    def _python_objects(self) -> tuple[object, ...]:
        """All that decides what the program does, but that its fingerprint cannot show."""
        holders = (node.op for *_, node in self._all_operations() if node.op.bodies)
        return (*self._extensions, *(state for op in holders for state in op._state))

    @cached_property
    def _guards(self) -> dict[Guard, tuple[str, Site]]:
        """Each guard, with the name and site of the first op that needs it."""
        found: dict[Guard, tuple[str, Site]] = {}
        if any(node.guards for node in self._distinct_nodes):
            for node, site in zip(self._table.nodes, self._table.sites, strict=True):
                for guard in node.guards:
                    inner = (b._guards[guard] for b in node.op.bodies if guard in b._guards)
                    found.setdefault(guard, next(inner, (node.op.name, site)))
        return found

    @cached_property
    def _cuts(self) -> dict[Dim, bool]:
        """The dimensions that depend on data, and whether each is made here before it is used."""
        found = dict.fromkeys(cuts(e for value in self.inputs for e in value.shape), False)
        for node in self._distinct_nodes:
            for cut in node.cuts:
                found.setdefault(cut, cut == node.defines)
        bodies = (body for node in self._distinct_nodes for body in node.op.bodies)
        return {cut: True for body in bodies for cut in body._cuts} | found

    @cached_property
    def _users(self) -> dict[int, list[int]]:
        users: dict[int, list[int]] = {}
        for operation, operands in enumerate(self._table.operands):
            for value in set(operands):
                users.setdefault(value, []).append(operation)
        return users

    @cached_property
    def _last_uses(self) -> dict[int, list[int]]:
        """For each operation, the values that nothing needs after it."""
        last = {v: i for i, operands in enumerate(self._table.operands) for v in operands}
        dying: dict[int, list[int]] = {}
        for value in last.keys() - set(self._outputs):
            dying.setdefault(last[value], []).append(value)
        return dying

    @cached_property
    def _digest(self) -> str:
        """A hash of the structure that leaves out the inputs' names, which a body does not have."""
        table = self._table
        inputs = [table.types[index] for index in table.inputs.values()]
        bounds = sorted((str(dim), str(dim.max)) for dim in table.dimensions())
        digest = hashlib.sha256(repr((inputs, bounds, len(table.nodes))).encode())
        digest.update(b"".join(node.digest for node in table.nodes))
        digest.update(array("q", map(len, table.operands)))
        references = chain(chain.from_iterable(table.operands), self._outputs)
        digest.update(array("q", map(table.numbering().__getitem__, references)))
        return digest.hexdigest()

    if not TYPE_CHECKING:

        def __call__(self, /, *args: object, **kwargs: object) -> NoReturn:
            reason = "run one with sp.evaluate(program, ...) or sp.lower(program)(...)"
            raise ArgumentError.Signature("Program", reason)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("a Program is immutable; see with_bindings and sp.apply")

    __delattr__ = __setattr__

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if not hasattr(Program, name)}

    def __str__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return write_html(self)

    def __repr__(self) -> str:
        counts = f"{len(self._table.inputs)} inputs, {len(self._table.nodes)} operations"
        return f"<Program {self.name!r}: {counts}, {len(self._outputs)} outputs>"


def as_program(program: object, argument: str = "the program") -> Program:
    """A user's program, checked to be one."""
    if not isinstance(program, Program):
        fix = "Builder.freeze and sp.trace make one"
        raise ArgumentError.WrongType(argument, "a Program", describe(program), fix=fix)
    return program
