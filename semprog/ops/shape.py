"""Ops that rearrange elements without computing on them."""

import operator
from collections.abc import Sequence
from itertools import takewhile

from semprog.errors import InferenceError
from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import LINEAR, SELECTING, Axes
from semprog.types import Extent, TensorType
from semprog.types.dims import all_ints, max_dim, min_dim, product

__all__ = [
    "BroadcastInDim",
    "Concatenate",
    "EmbedDiagonal",
    "ExtractDiagonal",
    "Pad",
    "Reshape",
    "Reverse",
    "Slice",
    "Transpose",
    "Tril",
    "Triu",
]


class Reshape(CoreOp):
    """The same elements, in row-major order, in another shape."""

    shape: tuple[Extent, ...]
    _traits = SELECTING

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.extents("C1", self.shape)
        requirement = f"shape {self.shape} must have as many elements as the operand"
        c.relation("C2", product(self.shape), "==", x.size, requirement)
        return TensorType(x.dtype, self.shape)

    def _axes(self, x: TensorType) -> Axes:
        kept = len(list(takewhile(bool, map(operator.eq, x.shape, self.shape))))
        return Axes.batched(kept, [x.ndim], [len(self.shape)])


class Transpose(CoreOp):
    """Axis `i` of the result is axis `permutation[i]` of the operand."""

    permutation: tuple[int, ...]
    _traits = SELECTING

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.rank(
            "C1", f"the operand of permutation {self.permutation}", x.ndim, len(self.permutation)
        )
        c.axes("C2", self.permutation, x.ndim)
        return TensorType(x.dtype, [x.shape[axis] for axis in self.permutation])

    def _axes(self, x: TensorType) -> Axes:
        return Axes([range(x.ndim)], [self.permutation])


class BroadcastInDim(CoreOp):
    """Repeats the operand to fill `shape`. Its axis `i` becomes axis `axes[i]`."""

    shape: tuple[Extent, ...]
    axes: tuple[int, ...] = ()
    _traits = SELECTING

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.extents("C1", self.shape)
        c.rank("C2", f"the operand of axes {self.axes}", x.ndim, len(self.axes))
        c.axes("C3", self.axes, len(self.shape))
        c.attribute("C3", list(self.axes) == sorted(self.axes), f"axes {self.axes} must ascend")
        for extent, axis in zip(x.shape, self.axes, strict=True):
            if extent != 1:
                requirement = f"an extent other than 1 must match axis {axis} of {self.shape}"
                c.relation("C4", extent, "==", self.shape[axis], requirement)
        return TensorType(x.dtype, self.shape)

    def _axes(self, x: TensorType) -> Axes:
        pairs = zip(x.shape, self.axes, strict=True)
        kept = [None if extent == 1 != self.shape[axis] else axis for extent, axis in pairs]
        return Axes([kept], [range(len(self.shape))])


class Reverse(CoreOp):
    """The elements in the opposite order along each of `axes`."""

    axes: tuple[int, ...]
    _traits, _is_involution = SELECTING, True

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.axes("C1", self.axes, x.ndim)
        return x

    def _axes(self, x: TensorType) -> Axes:
        return Axes.along(self.axes, [x.ndim])


class Slice(CoreOp):
    """Along each axis, every `stride`th element from `start` up to but not including `limit`."""

    starts: tuple[Extent, ...]
    limits: tuple[Extent, ...]
    strides: tuple[int, ...]
    _traits = SELECTING

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        _one_for_each_axis(c, "C1", self, x)
        if min(self.strides, default=1) < 1:
            c.attribute("C2", False, f"strides {self.strides} must be positive")
        shape = []
        for axis, extent in enumerate(x.shape):
            start, limit, stride = self.starts[axis], self.limits[axis], self.strides[axis]
            if not (all_ints((start, limit, extent)) and 0 <= start <= limit <= extent):
                c.relation("C3", start, ">=", 0, f"the start on axis {axis} must be at least 0")
                c.relation(
                    "C3", start, "<=", limit, f"the start on axis {axis} must not pass the limit"
                )
                c.relation("C3", limit, "<=", extent, f"the limit must be within axis {axis}")
            shape.append((limit - start + stride - 1) // stride)
        return TensorType(x.dtype, shape)

    def _axes(self, x: TensorType) -> Axes:
        spans = enumerate(zip(self.starts, self.limits, self.strides, strict=True))
        return Axes.along([a for a, span in spans if span != (0, x.shape[a], 1)], [x.ndim])


class Pad(CoreOp):
    """Puts a scalar before, after and between the elements. A negative edge cuts instead."""

    low: tuple[Extent, ...]
    high: tuple[Extent, ...]
    interior: tuple[int, ...]
    arity = 2
    _traits = SELECTING

    def _infer(self, c: Constraints, x: TensorType, padding: TensorType) -> Inferred:
        c.type("C1", "the padding", padding, TensorType(x.dtype, ()))
        _one_for_each_axis(c, "C2", self, x)
        natural = all(gap >= 0 for gap in self.interior)
        c.attribute("C3", natural, f"interior {self.interior} must not be negative")
        shape = [
            low + extent + gap * max_dim(extent - 1, 0) + high
            for extent, low, high, gap in zip(
                x.shape, self.low, self.high, self.interior, strict=True
            )
        ]
        c.extents("C4", shape)
        return TensorType(x.dtype, shape)

    def _axes(self, x: TensorType, padding: TensorType) -> Axes:
        edges = enumerate(zip(self.low, self.high, self.interior, strict=True))
        return Axes.along([axis for axis, edge in edges if edge != (0, 0, 0)], [x.ndim, 0])


class Concatenate(CoreOp):
    """The operands, one after another along `axis`."""

    axis: int
    arity = None
    _traits = SELECTING

    def _infer(self, c: Constraints, *parts: TensorType) -> Inferred:
        c.attribute("C1", bool(parts), "there must be at least one operand")
        first = parts[0]
        for position, part in enumerate(parts):
            c.dtype("C2", f"operand {position}", part.dtype, first.dtype)
            c.rank("C2", f"operand {position}", part.ndim, first.ndim)
        c.axes("C3", [self.axis], first.ndim)
        shape = [
            sum(extents) if axis == self.axis else _common_extent(c, "C4", axis, extents)
            for axis, extents in enumerate(zip(*(part.shape for part in parts), strict=True))
        ]
        return TensorType(first.dtype, shape)

    def _axes(self, *parts: TensorType) -> Axes:
        return Axes.along([self.axis], [part.ndim for part in parts])


class ExtractDiagonal(CoreOp):
    """The elements at `i` on `axis1` and `i + offset` on `axis2`, as a new last axis."""

    axis1: int
    axis2: int
    offset: Extent = 0
    _traits = SELECTING

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        plane = self.axis1, self.axis2
        c.axes("C1", plane, x.ndim)
        rows = x.shape[self.axis1] - max_dim(-self.offset, 0)
        columns = x.shape[self.axis2] - max_dim(self.offset, 0)
        others = [extent for axis, extent in enumerate(x.shape) if axis not in plane]
        return TensorType(x.dtype, [*others, max_dim(min_dim(rows, columns), 0)])

    def _axes(self, x: TensorType) -> Axes:
        return _around_plane(self, x.ndim)


class EmbedDiagonal(CoreOp):
    """Zeros, with the operand's last axis on a diagonal of the result's `axis1` and `axis2`."""

    axis1: int
    axis2: int
    offset: Extent = 0
    _traits = LINEAR

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        _rank_at_least(c, "C1", x, 1)
        plane = self.axis1, self.axis2
        c.axes("C2", plane, x.ndim + 1)
        *shape, length = x.shape
        for axis in sorted(plane):
            shape.insert(axis, length + max_dim(self.offset, -self.offset))
        return TensorType(x.dtype, shape)

    def _axes(self, x: TensorType) -> Axes:
        return Axes(*reversed(_around_plane(self, x.ndim + 1)))


class Triangle(CoreOp, abstract=True):
    """Zeroes one side of a diagonal of the last two axes. A positive `offset` is to the right."""

    offset: Extent = 0
    _traits = LINEAR

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        _rank_at_least(c, "C1", x, 2)
        return x

    def _axes(self, x: TensorType) -> Axes:
        return Axes.batched(x.ndim - 2, [x.ndim], [x.ndim])


class Tril(Triangle):
    """Keeps the elements on and below a diagonal, and zeroes the others."""


class Triu(Triangle):
    """Keeps the elements on and above a diagonal, and zeroes the others."""


def _around_plane(op: ExtractDiagonal | EmbedDiagonal, rank: int) -> Axes:
    """The axes from a tensor of this rank to its diagonal."""
    whole = Axes.along([op.axis1, op.axis2], [rank]).operands
    return Axes(whole, [[*(label for label in whole[0] if label is not None), None]])


def _one_for_each_axis(c: Constraints, id: str, op: Slice | Pad, x: TensorType) -> None:
    for name in op.__match_args__:
        if len(items := getattr(op, name)) != x.ndim:
            c.rank(id, f"the operand of {name} {items}", x.ndim, len(items))


def _rank_at_least(c: Constraints, id: str, x: TensorType, least: int) -> None:
    if x.ndim < least:
        c.fail(id, InferenceError.RankMismatch("the operand", f"at least {least}", x.ndim))


def _common_extent(c: Constraints, id: str, axis: int, extents: Sequence[Extent]) -> Extent:
    """The extent that the operands must share. A literal one says the most, so it is chosen."""
    chosen = next((extent for extent in extents if isinstance(extent, int)), extents[0])
    for position, extent in enumerate(extents):
        c.relation(id, extent, "==", chosen, f"axis {axis} of operand {position} must be {chosen}")
    return chosen
