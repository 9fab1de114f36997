"""Turns a whole model into a program."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from onnx import GraphProto, ModelProto, defs

from semprog.errors import ArgumentError, OnnxError
from semprog.frontends.onnx import files, functions
from semprog.frontends.onnx.graph import Scope, Slot, Sources, Walk
from semprog.frontends.onnx.interface import Interface, declared_dtype
from semprog.frontends.onnx.schemas import Opsets, all_nodes, op_name, opsets_of, schema_of
from semprog.frontends.onnx.tensors import Array, Known, value_of
from semprog.frontends.onnx.weights import fixed_in_training
from semprog.ir import Builder, Program, Value


def from_onnx(
    model_or_path: object,
    *,
    fixed: Mapping[str, Any] | None,
    bounds: Mapping[str, int] | None,
    calls: bool,
) -> Program:
    """Does the work of `sp.from_onnx`."""
    for option, given in (("fixed", fixed), ("bounds", bounds)):
        if not isinstance(given, Mapping | None):
            raise ArgumentError.WrongType(option, "a dict by name", type(given).__name__)
    if isinstance(model_or_path, ModelProto):
        model, file = model_or_path, "model.onnx"
    elif isinstance(model_or_path, str | os.PathLike):
        model, file = files.read(model_or_path), os.fspath(model_or_path)
    else:
        expected = "an onnx.ModelProto or a path"
        raise ArgumentError.WrongType("the model", expected, type(model_or_path).__name__)
    flat = functions.prepared(model, inline=True)
    _require_supported(flat.graph, opsets_of(flat.opset_import))
    interface = Interface(flat.graph, fixed or {}, bounds or {})
    frozen = fixed_in_training(flat.graph.node, interface.initializers)
    model = functions.prepared(model, inline=False) if calls else flat
    return _translate(model, interface, frozen, partial(Walk, file=file, model=model, calls=calls))


def _require_supported(graph: GraphProto, opsets: Opsets) -> None:
    if not graph.output or not opsets:
        raise OnnxError.InvalidModel("it declares no outputs or no opset")
    nodes = list(all_nodes(graph.node))
    texts = [graph.name, *opsets, *(text for n in nodes for text in (n.op_type, n.domain))]
    texts += (axis.dim_param for x in graph.input for axis in x.type.tensor_type.shape.dim)
    if not all(isinstance(text, str) for text in [*texts, *(y.name for y in graph.output)]):
        raise OnnxError.InvalidModel("one of its names is not text")
    if not all(0 <= version < 2**31 for version in opsets.values()):
        raise OnnxError.InvalidModel("an opset's version is out of range")
    if (version := opsets.get("", 0)) > defs.onnx_opset_version():
        raise OnnxError.UnsupportedFeature(f"opset {version}", "it is newer than the onnx package")
    if missing := {op_name(node) for node in nodes if schema_of(node, opsets) is None}:
        raise OnnxError.UnsupportedOps(tuple(sorted(missing)))


def _translate(
    model: ModelProto, interface: Interface, frozen: set[str], begin: Callable[[Builder], Walk]
) -> Program:
    """Walks the graph, and again with each initializer fixed that turns out to decide a shape."""
    graph, opsets = model.graph, opsets_of(model.opset_import)
    fixed, initializers = dict(interface.fixed), interface.initializers
    while True:
        with Builder(graph.name or "main") as builder:
            walk = begin(builder)
            free = (name for name in interface.names if name not in fixed)
            inputs = {name: builder.input(name, interface.type_of(name)) for name in free}
            slots = walk.outputs(graph, Scope(_slots(inputs, fixed), opsets))
            if not walk.needed:
                for name in filter(initializers.__contains__, inputs):
                    weight = False if name in frozen else None
                    builder.bind(inputs[name], initializers[name], weight=weight)
                return builder.freeze(_outputs(graph, slots))
        if unfixed := [n for n in inputs if n in walk.needed and n not in initializers]:
            raise OnnxError.InputsNotFixed(tuple(unfixed))
        fixed |= {name: initializers[name] for name in walk.needed}


def _slots(inputs: Mapping[str, Value], fixed: Mapping[str, Array]) -> dict[str, Slot | None]:
    return {
        **{name: Slot(value, Sources(name=name)) for name, value in inputs.items()},
        **{name: Slot(Known.of(array)) for name, array in fixed.items()},
    }


def _outputs(graph: GraphProto, slots: list[Slot]) -> dict[str, Value]:
    values = {}
    for formal, (tensor, _) in zip(graph.output, slots, strict=True):
        assert tensor is not None, "only a needed input blocks a tensor"
        subject = f"output {formal.name!r}"
        if formal.type.tensor_type.elem_type and declared_dtype(formal, subject) != tensor.dtype:
            raise OnnxError.InvalidModel(f"{subject} is {tensor.dtype}, not the declared type")
        values[formal.name] = value_of(tensor)
    return values
