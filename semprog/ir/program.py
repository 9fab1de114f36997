"""The immutable program, and the questions that it answers."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from semprog._threads import cached_property
from semprog.errors import ArgumentError, ProgramQueryError
from semprog.errors.argument import checked_call, require_type
from semprog.errors.base import describe
from semprog.ir import printer
from semprog.ir.arrays import Array, as_tensor
from semprog.ir.block import Block
from semprog.ir.calling import Signature
from semprog.ir.html import write_html
from semprog.ir.nests import Nest, Parameter, each_once, flat_tuple
from semprog.ir.value import Operation, Value
from semprog.ir.verifier import verify_guards, verify_tensors
from semprog.ir.views import Bindings, Operations, weight_flags
from semprog.types import Guard, TensorType

if TYPE_CHECKING:
    from semprog.remarks import Remark


class Program:
    """A valid, immutable tensor program. `Builder.freeze` makes one."""

    _block: Block
    _signature: Signature
    _remarks: tuple[Remark, ...]

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ArgumentError.Signature("Program", "make one with Builder.freeze or sp.trace")

    @property
    def name(self) -> str:
        """The builder's name."""
        return self._block.table.name

    @property
    def inputs(self) -> tuple[Value, ...]:
        """All inputs in order, the bound ones too."""
        return tuple(map(self._block.value, self._block.inputs.values()))

    @property
    def outputs(self) -> tuple[Value, ...]:
        """The outputs, flat."""
        return tuple(map(self._block.value, self._block.outputs))

    @property
    def operations(self) -> Sequence[Operation]:
        """The operations, in the order that they run."""
        return Operations(self._block.table)

    @property
    def bindings(self) -> Mapping[str, Array]:
        """The read-only array bound to each input that has one."""
        return self._signature.bindings

    @property
    def weights(self) -> Mapping[str, Array]:
        """The bindings that training should change."""
        flags = weight_flags(self.bindings)
        return Bindings({name: x for name, x in self.bindings.items() if flags[name]}, flags)

    @property
    def guards(self) -> tuple[Guard, ...]:
        """What the sizes must satisfy for the program to run, each guard once."""
        return tuple(self._block.guards)

    @property
    def remarks(self) -> tuple[Remark, ...]:
        """A summary from each transform that led to this program."""
        return self._remarks

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 of the structure, without bindings, locations, nests or the program's name."""
        return hashlib.sha256(
            ascii((self._block.digest, list(self._block.inputs))).encode()
        ).hexdigest()

    @checked_call
    def input(self, name: str) -> Value:
        """The input with this name."""
        if not isinstance(name, str) or name not in self._block.inputs:
            raise ProgramQueryError.UnknownName("input", name, list(self._block.inputs))
        return self._block.value(self._block.inputs[name])

    @checked_call
    def unflatten(self, items: Iterable[Any]) -> Any:
        """One item for each output, nested as the outputs were."""
        if not isinstance(items, Iterable) or len(flat := list(items)) != len(self._block.outputs):
            expected = f"a sequence of {len(self._block.outputs)}, one for each output"
            raise ArgumentError.InvalidValue("items", expected, describe(items))
        return self._signature.nest.build(flat)

    @checked_call
    def type_of(self, value: Value) -> TensorType:
        """The type of one of this program's values."""
        return self._block.types[self._own(value)]

    @checked_call
    def users(self, value: Value) -> tuple[Operation, ...]:
        """The operations that read a value, in order, each once."""
        return tuple(map(self._block.operation, self._block.users(self._own(value))))

    @checked_call
    def with_bindings(
        self, bindings: Mapping[str, Any], *, weights: bool | Iterable[str] | None = None
    ) -> Program:
        """The same structure with these bindings merged in. None unbinds an input.

        A parameter that stands for several inputs takes its whole nest, as it does in a call.
        `weights` says which of these bindings are weights: all, none, or those that it names, which
        may be bound already. By default a binding stays what it was; a new one of floats is one.
        """
        if not isinstance(bindings, Mapping):
            raise ArgumentError.WrongType("bindings", "a dict by input name", describe(bindings))
        block = self._block
        given: list[tuple[str, Any]] = []
        for name, item in bindings.items():
            parameter = self._signature.selection(name, item)
            given += (
                [(x, None) for x in parameter.inputs] if item is None else parameter.split(item)
            )
        merged = {**self._signature.bindings, **each_once(given)}
        flags = {**weight_flags(self.bindings), **weight_flags(bindings)}
        if weights is not None:
            flags |= dict.fromkeys(dict(given), weights is True)
        if not isinstance(weights, bool | None):
            names = (
                [weights]
                if isinstance(weights, str)
                else require_type(weights, Iterable, "weights")
            )
            for name in (x for key in names for x in self._signature.parameter(key).inputs):
                if merged.get(name) is None:
                    raise ProgramQueryError.NotBound(name, list(merged))
                flags[name] = True
        arrays = Bindings(
            {
                name: as_tensor(merged[name], block.types[index].dtype, name)
                for name, index in block.inputs.items()
                if merged.get(name) is not None
            },
            flags,
        )
        verify_guards(self._block.guards, verify_tensors(block, arrays))
        return revised(self, bindings=arrays)

    @checked_call
    def to_text(
        self,
        *,
        indent: int = 2,
        types: bool = True,
        attributes: bool = True,
        locations: bool = False,
        names: bool = False,
    ) -> str:
        """The program as text. `sp.parse` reads it back, unless attributes are left out.

        With `names`, the results of a parsed program have the names that its text gave them.
        """
        writer = printer.Printer(indent, types, attributes, locations, names)
        return writer.write(_hooks().alone(self))

    def _own(self, value: Value) -> int:
        if not isinstance(value, Value):
            raise ArgumentError.WrongType("value", "a Value", describe(value))
        if value._table is not self._block.table:
            raise ProgramQueryError.ForeignValue(value=repr(value), program=self.name)
        return value._index

    @checked_call
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Adds a call of the program on values, which it takes as `sp.evaluate` takes arrays.

        Its bindings become bound inputs of the caller, named `<program name>.<input>`.
        """
        return _hooks().call_program(self, args, kwargs)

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
        counts = f"{len(self._block.inputs)} inputs, {len(self._block.nodes)} operations"
        return f"<Program {self.name!r}: {counts}, {len(self._block.outputs)} outputs>"


def _hooks() -> Any:
    from semprog.ir import calls  # noqa: PLC0415 (a call is built with a builder, of programs)

    return calls


def as_program(program: object, argument: str = "the program") -> Program:
    """A user's program, checked to be one."""
    if not isinstance(program, Program):
        fix = "Builder.freeze and sp.trace make one"
        raise ArgumentError.WrongType(argument, "a Program", describe(program), fix=fix)
    return program


def make_program(
    block: Block,
    nest: Nest | None = None,
    parameters: Sequence[Parameter] = (),
    bindings: Bindings | None = None,
    remarks: tuple[Remark, ...] = (),
) -> Program:
    """A program of a block that is valid. By default it is a body: its outputs are a flat tuple."""
    program, bound = object.__new__(Program), Bindings({}) if bindings is None else bindings
    signature = Signature(block, nest or flat_tuple(len(block.outputs)), tuple(parameters), bound)
    vars(program).update(_block=block, _signature=signature, _remarks=remarks)
    return program


def revised(program: Program, **changes: Any) -> Program:
    """A program with others of the arguments of `make_program`."""
    own = program._signature
    kept = {"block": own.block, "nest": own.nest, "parameters": own.parameters}
    return make_program(
        **{**kept, "bindings": own.bindings, "remarks": program._remarks, **changes}
    )
