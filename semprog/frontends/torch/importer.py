"""Turns a whole exported program, with its signature, into a program."""

from __future__ import annotations

import os
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind

from semprog.frontends.torch import graph
from semprog.frontends.torch.table import translation_for
from semprog.frontends.torch.tensors import array_of, type_of
from semprog.ir import Builder, Program


def _exported(model: Any, args: Any, kwargs: Any, dynamic_shapes: Any) -> ExportedProgram:
    if isinstance(model, str | os.PathLike):
        model = torch.export.load(model)
    elif not isinstance(model, ExportedProgram):
        model = torch.export.export(model, tuple(args), kwargs, dynamic_shapes=dynamic_shapes)
    table = torch.export.default_decompositions().materialize()
    return model.run_decompositions({op: f for op, f in table.items() if not translation_for(op)})


def from_torch(model: Any, args: Any, kwargs: Any, dynamic_shapes: Any, *, calls: bool) -> Program:
    """Does the work of `sp.from_torch`."""
    exported = _exported(model, args, kwargs, dynamic_shapes)
    graph.require_known(exported.graph)
    tensors, inputs = {**exported.state_dict, **exported.constants}, []
    placeholders = exported.graph.find_nodes(op="placeholder")
    with Builder() as builder:
        for spec, node in zip(exported.graph_signature.input_specs, placeholders, strict=True):
            inputs.append(builder.input(spec.target or node.name, type_of(node.meta["val"])))
            if spec.target:
                is_weight = spec.kind is InputKind.PARAMETER
                builder.bind(inputs[-1], array_of(tensors[spec.target]), weight=is_weight)
        return builder.freeze(graph.run(builder, exported.graph, inputs))
