"""A graph's inputs: their declared types, and the arrays and bounds that a user gives for them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, TensorShapeProto, ValueInfoProto

from semprog.backends.reference import evaluate
from semprog.errors import ArgumentError, OnnxError
from semprog.frontends.onnx.tensors import Array, Known, array_of, dtype_of
from semprog.ir import Builder
from semprog.types import DType, Extent, TensorType, dim


class Interface:
    """The types of a graph's inputs and initializers, and the arrays that go with them."""

    def __init__(
        self, graph: GraphProto, fixed: Mapping[str, Any], bounds: Mapping[str, int]
    ) -> None:
        self.initializers = {
            tensor.name: array_of(tensor, f"initializer {tensor.name!r}")
            for tensor in graph.initializer
        }
        self.declared = {formal.name: formal for formal in graph.input}
        if (len(self.declared), len(self.initializers)) != (
            len(graph.input),
            len(graph.initializer),
        ):
            raise OnnxError.InvalidModel("two inputs or two initializers have one name")
        self.names = list(self.declared | self.initializers)
        if not all(name and isinstance(name, str) for name in self.names):
            raise OnnxError.InvalidModel("an input or initializer has no readable name")
        self.extents: dict[str, Extent] = {
            axis.dim_param: dim(axis.dim_param)
            for formal in graph.input
            for axis in formal.type.tensor_type.shape.dim
            if axis.dim_param
        }
        _require_among("bounds", bounds, self.extents, "dimensions")
        _require_among("fixed", fixed, dict.fromkeys(self.names), "inputs")
        self.extents |= {name: dim(name, max=bound) for name, bound in bounds.items()}
        self.fixed = self.checked(fixed) if fixed else {}
        for name in self.fixed.keys() & self.declared.keys():
            axes = self.declared[name].type.tensor_type.shape.dim
            sizes = zip(axes, self.fixed[name].shape, strict=False)
            self.extents |= {axis.dim_param: size for axis, size in sizes if axis.dim_param}

    def checked(self, fixed: Mapping[str, Any]) -> dict[str, Array]:
        """The arrays, converted and checked exactly as the arguments of a call are."""
        builder = Builder("fixed")
        inputs = {name: builder.input(name, self.type_of(name, fixed[name])) for name in fixed}
        return {k: np.asarray(v) for k, v in evaluate(builder.freeze(inputs), **fixed).items()}

    def type_of(self, name: str, example: Any = None) -> TensorType:
        """An input's declared type. Without a declared shape it has its array's."""
        example = self.initializers.get(name) if example is None else example
        if name not in self.declared:
            stored = Known.of(self.initializers[name])
            return TensorType(stored.dtype, stored.shape)
        formal = self.declared[name]
        dtype, tensor = declared_dtype(formal, f"input {name!r}"), formal.type.tensor_type
        if tensor.HasField("shape"):
            return TensorType(dtype, [self.extent(axis) for axis in tensor.shape.dim])
        if example is None:
            raise OnnxError.UnsupportedFeature(
                f"input {name!r}", "the model does not declare its rank"
            )
        try:
            return TensorType(dtype, np.shape(example))
        except ValueError as error:
            subject = f"the fixed input {name!r}"
            raise ArgumentError.InvalidValue(subject, "a rectangular array", example) from error

    def extent(self, axis: TensorShapeProto.Dimension) -> Extent | None:
        if axis.dim_param:
            return self.extents[axis.dim_param]
        return axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else None


def declared_dtype(formal: ValueInfoProto, subject: str) -> DType:
    if (kind := formal.type.WhichOneof("value")) not in ("tensor_type", None):
        raise OnnxError.UnsupportedFeature(
            subject, f"it has a {kind}, and a program has only tensors"
        )
    return dtype_of(formal.type.tensor_type.elem_type, subject)


def _require_among(
    option: str, given: Mapping[str, Any], names: Mapping[str, Any], what: str
) -> None:
    for name in given:
        if name not in names:
            shown = ", ".join(map(repr, list(names)[:12])) or "it has none"
            expected = f"one of the model's {what} ({shown}{', ...' * (len(names) > 12)})"
            raise ArgumentError.InvalidValue(f"each key of {option}", expected, repr(name))
