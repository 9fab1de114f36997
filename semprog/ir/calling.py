"""Matches a call's arguments to a program's inputs, the same way for every backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from semprog.errors import ProgramBindingError, ProgramFinishError
from semprog.ir.arrays import as_tensor
from semprog.ir.nests import LEAF, Parameter, each_once
from semprog.ir.program import Program
from semprog.ir.verifier import verify_guards, verify_tensors


class Signature:
    """How a program is called: unbound inputs in order or by name, and bound ones by name."""

    def __init__(self, program: Program) -> None:
        self._program = program
        table, bound = program._table, program.bindings
        self._dtypes = {name: table.types[index].dtype for name, index in table.inputs.items()}
        nested = {name for parameter in program._parameters for name in parameter.inputs}
        leaves = [Parameter.of(name, LEAF) for name in table.inputs if name not in nested]
        ordered = [*program._parameters, *leaves]
        self.positional = [p for p in ordered if not p.inputs or set(p.inputs) - set(bound)]
        self._required = [name for name in table.inputs if name not in bound]

    def match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The array that the call gives for each input. Bindings that it leaves are left out."""
        if len(args) > len(self.positional):
            names = [parameter.name for parameter in self.positional]
            raise ProgramBindingError.TooManyArguments(len(names), len(args), names=names)
        keywords = [(self._program._parameter(name), item) for name, item in kwargs.items()]
        arguments = (*zip(self.positional, args, strict=False), *keywords)
        leaves = each_once(
            [leaf for parameter, item in arguments for leaf in parameter.split(item)]
        )
        given = {name: as_tensor(leaf, self._dtypes[name], name) for name, leaf in leaves.items()}
        if missing := [name for name in self._required if name not in given]:
            raise ProgramBindingError.MissingArgument(missing)
        return given

    def check(self, given: Mapping[str, Any]) -> dict[str, int]:
        """Checks dtypes, shapes and guards, and gives the size of each dimension."""
        program = self._program
        defaults = {name: array for name, array in program.bindings.items() if name not in given}
        sizes = verify_tensors(program._table, {**defaults, **given})
        for name, (_, site) in program._table.dims.items():
            if name not in sizes:  # Only a body, run apart from its op, can get here.
                raise ProgramFinishError.UndeterminedDimension(name)._at(site)
        verify_guards(program._guards, sizes)
        return sizes
