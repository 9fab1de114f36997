"""Turns a whole exported program, with its signature, into a program."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind

from semprog.errors import FrontendError
from semprog.errors.base import describe
from semprog.frontends.torch.control import as_value
from semprog.frontends.torch.exporting import decomposed, exported
from semprog.frontends.torch.graph import Walk
from semprog.frontends.torch.inputs import Inputs
from semprog.frontends.torch.nests import tree_of
from semprog.ir import Builder, Program, Value
from semprog.ir.builder import freeze
from semprog.ir.nests import LEAF, Parameter, Tree
from semprog.types import Dim


def from_torch(
    model: Any, args: tuple[Any, ...], kwargs: dict[str, Any], dynamic_shapes: Any, *, calls: bool
) -> Program:
    """Does the work of `sp.from_torch`."""
    original = exported(model, args, kwargs, dynamic_shapes)
    program = decomposed(original)
    with Builder() as builder:
        inputs = Inputs(builder, original, program)
        walk = Walk(builder, inputs.sizes, calls)
        results = walk.run(program.graph_module, list(inputs.values.values()))
        outputs, nest = _outputs(program, results, inputs.tied)
        parameters = inputs.parameters
        if isinstance(model, torch.nn.Module):
            parameters[len(args) :] = _in_order(parameters[len(args) :], model)
        return freeze(builder, outputs, nest, parameters)


def _in_order(keywords: Sequence[Parameter], model: torch.nn.Module) -> list[Parameter]:
    """Arguments that were given by name, in the order in which the module takes them."""
    places = {name: at for at, name in enumerate(inspect.signature(model.forward).parameters)}
    return sorted(keywords, key=lambda parameter: places.get(parameter.name, len(places)))


def _outputs(
    program: ExportedProgram, results: Sequence[Any], tied: Mapping[str, str]
) -> tuple[list[Value], Tree]:
    leaves, changed = [], {}
    for spec, y in zip(program.graph_signature.output_specs, results, strict=True):
        if spec.kind is OutputKind.BUFFER_MUTATION:
            changed[tied[spec.target]] = y
        elif spec.kind is not OutputKind.USER_OUTPUT:
            reason = "only a buffer may change in place; write to a clone, and return that"
            raise FrontendError.Untranslatable(f"the write to {spec.target!r}", reason)
        elif isinstance(y, Value | Dim | int | float | None):
            leaves.append(y)
        else:
            raise FrontendError.Untranslatable(f"the result {describe(y)}", "it is no tensor")
    nest = tree_of(program.call_spec.out_spec, iter(leaves))
    if changed:
        nest = Tree("tuple", (0, 1), (nest, Tree("dict", tuple(changed), (LEAF,) * len(changed))))
    return [*(as_value(y) for y in leaves if y is not None), *changed.values()], nest
