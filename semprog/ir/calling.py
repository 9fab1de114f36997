"""Matches a call's arguments to a program's inputs, the same way for every backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from semprog._threads import cached_property
from semprog.errors import ProgramBindingError
from semprog.errors.argument import as_size
from semprog.ir.arrays import as_tensor
from semprog.ir.block import Block
from semprog.ir.nests import LEAF, Nest, Parameter, each_once, flat_tuple, flatten
from semprog.ir.verifier import bare_dimensions, verify_guards, verify_tensors
from semprog.ir.views import Bindings


@dataclass(frozen=True, eq=False)
class Signature:
    """How a program is called: unbound inputs in order or by name, and bound ones by name."""

    block: Block
    nest: Nest
    """How the outputs are nested."""
    parameters: tuple[Parameter, ...]
    """The leading arguments of a call, where any is a nest. Other inputs follow them."""
    bindings: Bindings

    @cached_property
    def named(self) -> dict[str, Parameter]:
        """What a keyword may name: an input, or a parameter that stands for several."""
        leaves = {name: Parameter.of(name, LEAF) for name in self.block.inputs}
        return leaves | {parameter.name: parameter for parameter in self.parameters}

    @cached_property
    def unbound(self) -> list[str]:
        return [name for name in self.block.inputs if name not in self.bindings]

    @cached_property
    def positional(self) -> list[Parameter]:
        nested = {name for parameter in self.parameters for name in parameter.inputs}
        leaves = [Parameter.of(name, LEAF) for name in self.unbound if name not in nested]
        bound = self.bindings.__contains__
        return [p for p in self.parameters if not (p.inputs and all(map(bound, p.inputs)))] + leaves

    @cached_property
    def size_keywords(self) -> list[str]:
        """The dimensions that no input gives, as a body's may be. A call names their sizes."""
        given = bare_dimensions(self.block.types[value] for value in self.block.inputs.values())
        return [name for name in self.block.dims if name not in given]

    def parameter(self, name: str) -> Parameter:
        """What a name selects: an input or an argument, or else the inputs under `name.`."""
        if name in self.named:
            return self.named[name]
        under = [x for x in self.block.inputs if isinstance(name, str) and x.startswith(f"{name}.")]
        if not under:
            raise ProgramBindingError.InvalidTarget(input=name, known=list(self.named))
        return Parameter(name, flat_tuple(len(under)), tuple(under))

    def selected(self, name: str) -> Sequence[str]:
        """The inputs that a name selects; the name itself if it is unknown, for a later refusal."""
        try:
            return self.parameter(name).inputs
        except ProgramBindingError.InvalidTarget:
            return [name]

    def selection(self, name: str, item: object) -> Parameter:
        """What a name selects, nested as the item that is given for it is."""
        parameter = self.parameter(name)
        if name in self.named or item is None:
            return parameter
        own = Parameter.of(name, flatten(item)[1])
        if set(own.inputs) != set(parameter.inputs):
            raise ProgramBindingError.NestMismatch(
                name, str(list(parameter.inputs)), str(list(own.inputs))
            )
        return own

    def leaves(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """What a call gives for each input. Bindings that it leaves are left out."""
        if len(args) > len(self.positional):
            names = [parameter.name for parameter in self.positional]
            raise ProgramBindingError.TooManyArguments(len(names), len(args), names=names)
        named = ((name, x) for name, x in kwargs.items() if name not in self.size_keywords)
        keywords = [(self.selection(name, item), item) for name, item in named]
        arguments = (*zip(self.positional, args, strict=False), *keywords)
        return each_once([leaf for parameter, item in arguments for leaf in parameter.split(item)])

    def require_all(self, given: Mapping[str, Any], kwargs: Mapping[str, Any]) -> None:
        missing = [name for name in self.unbound if name not in given]
        if missing := missing + [name for name in self.size_keywords if name not in kwargs]:
            raise ProgramBindingError.MissingArgument(missing)

    def match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The array that a call gives for each input, and the size for each size keyword."""
        types, inputs, leaves = self.block.types, self.block.inputs, self.leaves(args, kwargs)
        given = {name: as_tensor(x, types[inputs[name]].dtype, name) for name, x in leaves.items()}
        self.require_all(given, kwargs)
        return given | {n: as_size(kwargs[n], f"dimension {n!r}") for n in self.size_keywords}

    def check(self, given: Mapping[str, Any]) -> dict[str, int]:
        """Checks dtypes, shapes and guards, and gives the size of each dimension."""
        defaults = {name: array for name, array in self.bindings.items() if name not in given}
        arrays = {**defaults, **given}
        named = {name: arrays.pop(name) for name in self.size_keywords}
        for name, size in named.items():
            if isinstance(bound := self.block.dims[name][0].max, int) and size > bound:
                raise ProgramBindingError.UpperBoundExceeded(0, bound, size, input=name)
        sizes = verify_tensors(self.block, arrays, named)
        verify_guards(self.block.guards, sizes)
        return sizes
