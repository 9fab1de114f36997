"""A graph's inputs: their declared types, and the arrays and bounds that a user gives for them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto

from semprog.backends.reference import evaluate
from semprog.errors import ArgumentError, OnnxError
from semprog.errors.argument import as_size
from semprog.frontends.onnx.schemas import all_nodes
from semprog.frontends.onnx.tensors import Array, Known, array_of, dtype_of
from semprog.ir import Builder
from semprog.types import DType, Extent, TensorType, dim

_NAMELESS = frozenset({"", "?", "-1", "None"})
"""What exporters write for an axis of any size. Two such axes need not be equal."""


class Interface:
    """The types of a graph's inputs and initializers, and the arrays that go with them."""

    def __init__(
        self,
        graph: GraphProto,
        fixed: Mapping[str, Any],
        bounds: Mapping[str, int],
        dims: Mapping[str, int | str],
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
        self.axes = {name: _axes(formal) for name, formal in self.declared.items()}
        """Each input's declared sizes, and the names of its dimensions."""
        _require_among("fixed", fixed, self.names, "inputs")
        self.extents, dimensions = self.dimensions(dims, bounds)
        others = {name: bound for name, bound in bounds.items() if name not in dimensions}
        _require_among("bounds", others, [*dimensions, *_tensors(graph)], "dimensions or tensors")
        self.tensor_bounds = {name: as_size(bound, "each bound") for name, bound in others.items()}
        self.fixed = self.checked(fixed) if fixed else {}
        for name in self.fixed.keys() & self.declared.keys():
            axes = zip(self.axes[name], self.fixed[name].shape, strict=False)
            sizes = {self.extents[axis]: size for axis, size in axes if isinstance(axis, str)}
            self.extents = {axis: sizes.get(old, old) for axis, old in self.extents.items()}

    def dimensions(
        self, dims: Mapping[str, int | str], bounds: Mapping[str, int]
    ) -> tuple[dict[str, Extent], list[str]]:
        """The extent of each dimension, and all of the names by which a user may know them."""
        aliases: dict[str, list[str]] = {}
        for name, formal in self.declared.items():
            for axis, own in zip(formal.type.tensor_type.shape.dim, self.axes[name], strict=True):
                if isinstance(own, str):
                    aliases[own] = [own, axis.dim_param or own]
        _require_among("dims", dims, [x for names in aliases.values() for x in names], "dimensions")
        chosen: dict[str, int | str] = {}
        most: dict[int | str, int] = {}
        for own, names in aliases.items():
            new = next((dims[name] for name in names if name in dims), own)
            chosen[own] = new = new if isinstance(new, str) else as_size(new, "each size in dims")
            names += [new] if isinstance(new, str) else []
            for bound in (as_size(bounds[name], "each bound") for name in names if name in bounds):
                most[new] = min(bound, most.get(new, bound))
                if isinstance(new, int) and new > bound:
                    subject = f"{own!r} in dims"
                    raise ArgumentError.InvalidValue(subject, f"at most {bound}", str(new))
        extents = {
            own: dim(new, max=most.get(new)) if isinstance(new, str) else new
            for own, new in chosen.items()
        }
        return extents, [name for names in aliases.values() for name in names]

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
            return TensorType(dtype, [self.extents.get(axis, axis) for axis in self.axes[name]])
        if example is None:
            raise OnnxError.UnsupportedFeature(
                f"input {name!r}", "the model does not declare its rank"
            )
        try:
            return TensorType(dtype, np.shape(example))
        except ValueError as error:
            subject = f"the fixed input {name!r}"
            raise ArgumentError.InvalidValue(subject, "a rectangular array", example) from error


def _axes(formal: ValueInfoProto) -> list[Any]:
    """An axis that has no size and no name of its own is named after its place, as in `x.0`."""
    axes: list[int | str] = []
    for number, axis in enumerate(formal.type.tensor_type.shape.dim):
        if axis.HasField("dim_value") and axis.dim_value >= 0:
            axes.append(axis.dim_value)
        elif axis.dim_param in _NAMELESS:
            axes.append(f"{formal.name}.{number}")
        else:
            axes.append(axis.dim_param)
    return axes


def _tensors(graph: GraphProto) -> Iterator[str]:
    yield from (formal.name for formal in graph.input)
    yield from (name for node in all_nodes(graph.node) for name in node.output if name)


def declared_dtype(formal: ValueInfoProto, subject: str) -> DType:
    if (kind := formal.type.WhichOneof("value")) not in ("tensor_type", None):
        raise OnnxError.UnsupportedFeature(
            subject, f"it has a {kind}, and a program has only tensors"
        )
    return dtype_of(formal.type.tensor_type.elem_type, subject)


def _require_among(option: str, given: Iterable[str], known: Iterable[str], what: str) -> None:
    names = dict.fromkeys(known)
    for name in given:
        if name not in names:
            shown = ", ".join(map(repr, list(names)[:12])) or "it has none"
            expected = f"one of the model's {what} ({shown}{', ...' * (len(names) > 12)})"
            raise ArgumentError.InvalidValue(f"each key of {option}", expected, repr(name))
