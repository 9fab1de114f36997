"""Turns a whole model into a program."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from onnx import GraphProto, ModelProto, defs

from semprog.errors import ArgumentError, OnnxError
from semprog.frontends.onnx import files, functions
from semprog.frontends.onnx.graph import Walk
from semprog.frontends.onnx.interface import Interface, declared_dtype
from semprog.frontends.onnx.order import in_order
from semprog.frontends.onnx.schemas import all_nodes, is_supported, op_name, opsets_of
from semprog.frontends.onnx.slots import Scope, Slot, Sources
from semprog.frontends.onnx.tensors import Array, Known, value_of
from semprog.ir import Builder, Program, Value


def from_onnx(
    model_or_path: object,
    *,
    fixed: Mapping[str, Any] | None,
    bounds: Mapping[str, int] | None,
    dims: Mapping[str, int | str] | None,
    calls: bool,
) -> Program:
    """Does the work of `sp.from_onnx`."""
    for option, given in (("fixed", fixed), ("bounds", bounds), ("dims", dims)):
        if not isinstance(given, Mapping | None):
            raise ArgumentError.WrongType(option, "a dict by name", type(given).__name__)
    if isinstance(model_or_path, ModelProto):
        model, file = model_or_path, "model.onnx"
    elif isinstance(model_or_path, str | os.PathLike):
        model, file = files.read(model_or_path), os.fspath(model_or_path)
    else:
        expected = "an onnx.ModelProto or a path"
        raise ArgumentError.WrongType("the model", expected, type(model_or_path).__name__)
    model = in_order(functions.prepared(model))
    _require_supported(model)
    interface = Interface(model.graph, fixed or {}, bounds or {}, dims or {})
    return _Import(file, model, interface, calls).program()


def _require_supported(model: ModelProto) -> None:
    graph, outer, own = (
        model.graph,
        opsets_of(model.opset_import),
        functions.by_name(model.functions),
    )
    if not graph.output or not outer:
        raise OnnxError.InvalidModel("it declares no outputs or no opset")
    axes = (axis for x in graph.input for axis in x.type.tensor_type.shape.dim)
    _require_text([graph.name, *(axis.dim_param for axis in axes), *(y.name for y in graph.output)])
    parts = [(graph.node, model.opset_import), *((f.node, f.opset_import) for f in own.values())]
    missing: set[str] = set()
    for part, imports in parts:
        nodes, opsets = list(all_nodes(part)), {**outer, **opsets_of(imports)}
        _require_text([*opsets, *(text for node in nodes for text in (node.op_type, node.domain))])
        if not all(0 <= version < 2**31 for version in opsets.values()):
            raise OnnxError.InvalidModel("an opset's version is out of range")
        if (version := opsets.get("", 0)) > defs.onnx_opset_version():
            raise OnnxError.UnsupportedFeature(
                f"opset {version}", "it is newer than the onnx package"
            )
        others = (node for node in nodes if functions.callee_name(node) not in own)
        missing |= {op_name(node) for node in others if not is_supported(node, opsets)}
    if missing:
        raise OnnxError.UnsupportedOps(tuple(sorted(missing)))


def _require_text(names: Iterable[object]) -> None:
    if not all(isinstance(name, str) for name in names):
        raise OnnxError.InvalidModel("one of its names is not text")


@dataclass
class _Import:
    """The walks that one import takes."""

    file: str
    model: ModelProto
    interface: Interface
    calls: bool
    walk: Walk = field(init=False)
    """The latest."""

    def program(self) -> Program:
        """If the model cannot take a cut that it was given, it may take fixed inputs instead."""
        try:
            return self.translated(may_cut=True)
        except (OnnxError.InvalidNode, OnnxError.UnsupportedFeature):
            if self.walk.demands.has_cut:
                with suppress(OnnxError.InvalidNode, OnnxError.UnsupportedFeature):
                    return self.translated(may_cut=False)
            raise

    def translated(self, *, may_cut: bool) -> Program:
        """Walks the graph, and again with the initializers fixed that turn out to decide shapes."""
        model, interface = self.model, self.interface
        graph, opsets = model.graph, opsets_of(model.opset_import)
        fixed, initializers = dict(interface.fixed), interface.initializers
        while True:
            with Builder(graph.name or "main") as builder:
                walk = Walk(builder, self.file, model, interface, calls=self.calls, may_cut=may_cut)
                self.walk, needed = walk, walk.demands.needed
                free = (name for name in interface.names if name not in fixed)
                inputs = {name: builder.input(name, interface.type_of(name)) for name in free}
                names = _slots(inputs, fixed, initializers)
                slots = walk.outputs(graph, Scope(names, opsets, bounds=interface.tensor_bounds))
                if not needed:
                    for name in filter(initializers.__contains__, inputs):
                        weight = False if walk.weights.is_fixed(name) else None
                        builder.bind(inputs[name], initializers[name], weight=weight)
                    return builder.freeze(_outputs(graph, slots))
            if unfixed := tuple(n for n in inputs if n in needed and n not in initializers):
                raise OnnxError.InputsNotFixed(unfixed, tensors=tuple(walk.demands.unbounded))
            fixed |= {name: initializers[name] for name in needed}


def _slots(
    inputs: Mapping[str, Value], fixed: Mapping[str, Array], stored: Collection[str]
) -> dict[str, Slot | None]:
    return {
        **{name: Slot(value, Sources((), name, name in stored)) for name, value in inputs.items()},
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
