"""Ops that read or write windows of a tensor, at positions that values hold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from semprog.ir.bodies import RegionOp, agree, output_types
from semprog.ir.constraints import Constraints
from semprog.ir.internal import block_of
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import LINEAR, SELECTING, Axes, Flow, Trait
from semprog.types import Extent, Shape, TensorType
from semprog.types.dims import min_dim, product, proves, upper_bounds
from semprog.types.dtypes import ANY, INTEGER, NUMBER

__all__ = ["DynamicSlice", "DynamicUpdateSlice", "Gather", "Scatter", "ScatterWith"]

Combine: TypeAlias = Literal["set", "add", "sub", "mul", "min", "max"]


class DynamicSlice(CoreOp):
    """The window of shape `sizes` at the given starts, which are clamped so that it fits."""

    sizes: tuple[Extent, ...]
    arity = None
    _traits = SELECTING

    def _infer(self, c: Constraints, *operands: TensorType) -> Inferred:
        _check_starts(c, operands, 1)
        _check_window(c, "C3", self.sizes, operands[0].shape)
        return TensorType(operands[0].dtype, self.sizes)

    def _axes(self, x: TensorType, *starts: TensorType) -> Axes:
        return Axes.along(_partial_axes(self.sizes, x.shape), [x.ndim, *[0] * x.ndim])


class DynamicUpdateSlice(CoreOp):
    """The operand with an update written at the given starts, which are clamped so that it fits."""

    arity = None
    _traits = SELECTING

    def _infer(self, c: Constraints, *operands: TensorType) -> Inferred:
        _check_starts(c, operands, 2)
        x, update = operands[:2]
        _check_window(c, "C3", update.shape, x.shape)
        c.dtype("C4", "the update", update.dtype, x.dtype)
        return x

    def _axes(self, x: TensorType, update: TensorType, *starts: TensorType) -> Axes:
        return Axes.along(_partial_axes(update.shape, x.shape), [x.ndim, x.ndim, *[0] * x.ndim])


def _partial_axes(sizes: Shape, shape: Shape) -> list[int]:
    """The axes that a window does not span."""
    return [axis for axis, size in enumerate(sizes) if size != shape[axis]]


def _check_starts(c: Constraints, operands: Sequence[TensorType], tensors: int) -> None:
    count = tensors + (operands[0].ndim if operands else 0)
    reason = f"it takes {count} operands, with one start for each axis, but has {len(operands)}"
    c.attribute("C1", len(operands) == count, reason)
    for start in operands[tensors:]:
        c.kind("C2", start.dtype, INTEGER)
        c.rank("C2", "a start", start.ndim, 0)


def _check_window(c: Constraints, id: str, sizes: Shape, shape: Shape) -> None:
    c.rank(id, "the window", len(sizes), len(shape))
    c.extents(id, sizes)
    for axis, (size, extent) in enumerate(zip(sizes, shape, strict=True)):
        c.relation(id, size, "<=", extent, f"the window must fit in axis {axis} of the operand")


@dataclass(frozen=True)
class Layout:
    """The dimension numbers of a gather or a scatter, under names that suit both.

    The indices are a *batch* of index vectors, each the start of one *window* of the operand. The
    *windows tensor*, a gather's result or a scatter's updates, holds all of those windows.
    """

    window_dims: tuple[int, ...]
    """The axes of the windows tensor that run along a window. The others are the batch's."""
    collapsed_dims: tuple[int, ...]
    """The operand's axes along which a window is one element, and has no axis."""
    index_map: tuple[int, ...]
    """The operand's axis for each component of an index vector."""
    operand_batching_dims: tuple[int, ...]
    indices_batching_dims: tuple[int, ...]
    index_vector_dim: int | None

    @classmethod
    def of(cls, op: Gather | Scatter | ScatterWith) -> Layout:
        """Each of these ops has the six as attributes, in this order."""
        own = {name: item for name, item in op.attributes.items() if name != "slice_sizes"}
        return cls(*list(own.values())[:6])

    @property
    def unit_dims(self) -> tuple[int, ...]:
        """The operand's axes that the windows tensor lacks."""
        return self.collapsed_dims + self.operand_batching_dims

    def vector_dim(self, indices_rank: int) -> int:
        """The axis of the indices that holds the components; their rank if it is implicit."""
        return max(indices_rank - 1, 0) if self.index_vector_dim is None else self.index_vector_dim

    def batch_shape(self, indices_shape: Shape) -> Shape:
        """The shape of the batch."""
        vector = self.vector_dim(len(indices_shape))
        return indices_shape[:vector] + indices_shape[vector + 1 :]

    def batching(self, indices_rank: int) -> dict[int, int]:
        """The batch's axis for each batching axis of the operand."""
        vector = self.vector_dim(indices_rank)
        pairs = zip(self.operand_batching_dims, self.indices_batching_dims, strict=True)
        return {axis: paired - (paired > vector) for axis, paired in pairs}

    def window_sizes(self, windows_shape: Shape) -> Shape:
        """A window's size along each axis of the operand."""
        sizes = (windows_shape[axis] for axis in self.window_dims)
        rank = len(self.window_dims) + len(self.unit_dims)
        return tuple(1 if axis in self.unit_dims else next(sizes) for axis in range(rank))

    def windows_shape(self, indices_shape: Shape, sizes: Shape) -> Shape:
        """The shape of the windows tensor, for windows of these sizes."""
        shape = list(self.batch_shape(indices_shape))
        kept = [size for axis, size in enumerate(sizes) if axis not in self.unit_dims]
        for axis, size in zip(self.window_dims, kept, strict=True):
            shape.insert(axis, size)
        return tuple(shape)

    def check(self, c: Constraints, x: TensorType, indices: TensorType) -> None:
        """Constraints C1 to C5, which gathers and scatters share."""
        c.kind("C1", indices.dtype, INTEGER)

        vector = self.vector_dim(indices.ndim)
        c.axes("C2", [vector], indices.ndim + 1)
        requirement = f"an index vector must have a component for each of axes {self.index_map}"
        c.relation("C2", (*indices.shape, 1)[vector], "==", len(self.index_map), requirement)

        c.axes("C3", self.unit_dims, x.ndim)
        c.axes("C3", self.index_map + self.operand_batching_dims, x.ndim)
        for axes in (self.window_dims, self.collapsed_dims, self.operand_batching_dims):
            c.attribute("C3", list(axes) == sorted(axes), f"axes {axes} must ascend")

        c.rank("C4", "the operand", x.ndim, len(self.window_dims) + len(self.unit_dims))
        c.axes("C4", self.window_dims, len(self.batch_shape(indices.shape) + self.window_dims))

        ours, theirs = self.operand_batching_dims, self.indices_batching_dims
        c.attribute("C5", len(ours) == len(theirs), f"batching axes {ours}, {theirs} must pair up")
        c.axes("C5", theirs, indices.ndim)
        c.attribute("C5", vector not in theirs, "the index vector's axis cannot be a batching axis")
        for axis, paired in zip(ours, theirs, strict=True):
            requirement = f"axis {axis} of the operand must match axis {paired} of the indices"
            c.relation("C5", x.shape[axis], "==", indices.shape[paired], requirement)


class Gather(CoreOp):
    """Windows of the operand, one for each index vector. Starts are clamped so that they fit."""

    offset_dims: tuple[int, ...]
    collapsed_slice_dims: tuple[int, ...]
    start_index_map: tuple[int, ...]
    slice_sizes: tuple[Extent, ...]
    operand_batching_dims: tuple[int, ...] = ()
    start_indices_batching_dims: tuple[int, ...] = ()
    index_vector_dim: int | None = None
    arity = 2
    _traits = SELECTING

    def _infer(self, c: Constraints, x: TensorType, indices: TensorType) -> Inferred:
        layout, sizes = Layout.of(self), self.slice_sizes
        layout.check(c, x, indices)
        c.rank("C6", "the window", len(sizes), x.ndim)
        reason = f"the slice size must be 1 on each of axes {layout.unit_dims}"
        c.attribute("C6", all(sizes[axis] == 1 for axis in layout.unit_dims), reason)
        # An empty axis has no element to give, which matters only if one is asked for.
        count = product(layout.batch_shape(indices.shape))
        least = {axis: _asked(count, x.shape[axis]) for axis in self.collapsed_slice_dims}
        least |= dict.fromkeys(self.operand_batching_dims, 0)
        _check_window(c, "C7", tuple(least.get(*item) for item in enumerate(sizes)), x.shape)
        return TensorType(x.dtype, layout.windows_shape(indices.shape, sizes))

    def _axes(self, x: TensorType, indices: TensorType) -> Axes:
        layout, batch = Layout.of(self), [x.ndim + axis for axis in range(indices.ndim)]
        vector, paired = layout.vector_dim(indices.ndim), layout.batching(indices.ndim)
        partial = {*_partial_axes(self.slice_sizes, x.shape), *layout.unit_dims}
        window: Any = [None if axis in partial else axis for axis in range(x.ndim)]
        labels = layout.batch_shape(tuple(batch))
        operand: Any = [labels[paired[a]] if a in paired else window[a] for a in range(x.ndim)]
        rows = [None if axis == vector else label for axis, label in enumerate(batch)]
        result: Any = layout.windows_shape(tuple(batch), window)
        return Axes([operand, rows], [result])


class Scatter(CoreOp):
    """The operand with windows of updates combined into it. One that does not fit is dropped."""

    update_window_dims: tuple[int, ...]
    inserted_window_dims: tuple[int, ...]
    scatter_dims_to_operand_dims: tuple[int, ...]
    operand_batching_dims: tuple[int, ...] = ()
    scatter_indices_batching_dims: tuple[int, ...] = ()
    index_vector_dim: int | None = None
    combine: Combine = "set"
    unique_indices: bool = False
    arity = 3

    def _infer(
        self, c: Constraints, x: TensorType, indices: TensorType, updates: TensorType
    ) -> Inferred:
        _check_scatter(c, Layout.of(self), x, indices, updates)
        c.kind("C8", x.dtype, NUMBER if self.combine in ("add", "sub", "mul") else ANY)
        return x

    def _instance_traits(self) -> frozenset[Trait]:
        return {"set": SELECTING, "add": LINEAR, "sub": LINEAR}.get(self.combine, frozenset())


class ScatterWith(RegionOp):
    """A scatter whose one body makes an element's new value from its old value and its update."""

    update_window_dims: tuple[int, ...]
    inserted_window_dims: tuple[int, ...]
    scatter_dims_to_operand_dims: tuple[int, ...]
    operand_batching_dims: tuple[int, ...] = ()
    scatter_indices_batching_dims: tuple[int, ...] = ()
    index_vector_dim: int | None = None
    unique_indices: bool = False

    @property
    def _flow(self) -> Flow:
        return Flow(2, on_elements=True)

    def _infer(self, c: Constraints, *operands: TensorType) -> Inferred:
        c.attribute("C8", len(operands) >= 3, "it takes an operand, indices and updates")
        c.attribute("C8", len(self.bodies) == 1, "it takes one body")
        x, indices, updates, *captures = operands
        c.kind("C8", x.dtype, ANY)
        _check_scatter(c, Layout.of(self), x, indices, updates)
        element = TensorType(x.dtype, ())
        self._check_bodies(c, "C9", [element, element, *captures])
        agree(c, "C9", "an element and the body's outputs", [element], output_types(self.bodies[0]))
        c.attribute("C10", not block_of(self.bodies[0]).effects, "the body cannot have effects")
        return x


def _asked(count: Extent, extent: Extent) -> Extent:
    """The rows that `count` indices need of an axis. Where a cut leaves that open, its bound's."""
    candidates = [min_dim(1, bound) for bound in upper_bounds(count)]
    return next((asked for asked in candidates if proves(asked, "<=", extent)), candidates[-1])


def _check_scatter(
    c: Constraints, layout: Layout, x: TensorType, indices: TensorType, updates: TensorType
) -> None:
    layout.check(c, x, indices)
    rank = len(layout.batch_shape(indices.shape) + layout.window_dims)
    c.rank("C6", "the updates", updates.ndim, rank)
    sizes = layout.window_sizes(updates.shape)
    c.type("C6", "the updates", updates, x.dtype[layout.windows_shape(indices.shape, sizes)])
    least = tuple(0 if axis in layout.unit_dims else size for axis, size in enumerate(sizes))
    _check_window(c, "C7", least, x.shape)
