"""Matches a call's arguments to a program's inputs, the same way for every backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from semprog._threads import cached_property
from semprog.errors import ProgramBindingError, ProgramFinishError
from semprog.errors.base import blame
from semprog.ir.arrays import as_tensor
from semprog.ir.block import Block
from semprog.ir.nests import LEAF, Nest, Parameter, each_once
from semprog.ir.verifier import verify_guards, verify_tensors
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

    def parameter(self, name: str) -> Parameter:
        if name not in self.named:
            raise ProgramBindingError.InvalidTarget(input=name, known=list(self.named))
        return self.named[name]

    def match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The array that the call gives for each input. Bindings that it leaves are left out."""
        if len(args) > len(self.positional):
            names = [parameter.name for parameter in self.positional]
            raise ProgramBindingError.TooManyArguments(len(names), len(args), names=names)
        keywords = [(self.parameter(name), item) for name, item in kwargs.items()]
        arguments = (*zip(self.positional, args, strict=False), *keywords)
        leaves = each_once(
            [leaf for parameter, item in arguments for leaf in parameter.split(item)]
        )
        types, inputs = self.block.types, self.block.inputs
        given = {name: as_tensor(x, types[inputs[name]].dtype, name) for name, x in leaves.items()}
        if missing := [name for name in self.unbound if name not in given]:
            raise ProgramBindingError.MissingArgument(missing)
        return given

    def check(self, given: Mapping[str, Any]) -> dict[str, int]:
        """Checks dtypes, shapes and guards, and gives the size of each dimension."""
        defaults = {name: array for name, array in self.bindings.items() if name not in given}
        sizes = verify_tensors(self.block, {**defaults, **given})
        for name, (_, loc) in self.block.dims.items():
            if name not in sizes:  # Only a body, run apart from its op, can get here.
                raise blame(ProgramFinishError.UndeterminedDimension(name), loc)
        verify_guards(self.block.guards, sizes)
        return sizes
