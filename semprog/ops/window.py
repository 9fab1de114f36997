"""Ops that slide a window over a tensor: pooling, and its derivatives."""

from typing import Any, Literal, NamedTuple

from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import LINEAR, Axes, Monoid
from semprog.ops.reduction import Fold
from semprog.types import Extent, Shape, TensorType, max_dim
from semprog.types.dtypes import FLOAT, NUMBER, ORDERED, REAL

__all__ = [
    "ReduceWindow",
    "ReduceWindowMax",
    "ReduceWindowMin",
    "ReduceWindowSum",
    "SelectAndGatherAdd",
    "SelectAndScatterAdd",
]


class Geometry(NamedTuple):
    """A windowed op's attributes with the defaults filled in, each with one item for each axis."""

    window: tuple[Any, ...]
    strides: tuple[int, ...]
    padding: tuple[tuple[Any, Any], ...]
    base_dilation: tuple[int, ...]
    window_dilation: tuple[int, ...]


def dilated(extent: Extent, dilation: int) -> Extent:
    """The extent of an axis whose elements are set `dilation` apart."""
    return extent if dilation == 1 else max_dim((extent - 1) * dilation + 1, 0)


class Windowed(CoreOp, abstract=True):
    """Visits each place of a window in the dilated and padded operand, `strides` apart."""

    window: tuple[Extent, ...]
    strides: tuple[int, ...] | None = None
    padding: tuple[tuple[Extent, Extent], ...] | None = None
    base_dilation: tuple[int, ...] | None = None
    window_dilation: tuple[int, ...] | None = None

    def _axes(self, *operands: TensorType) -> Axes:
        windows = enumerate(zip(*geometry(self), strict=True))
        whole = [axis for axis, window in windows if window != (1, 1, (0, 0), 1, 1)]
        return Axes.along(whole, [x.ndim for x in operands], max(len(operands) // 2, 1))


def geometry(op: Windowed) -> Geometry:
    """The attributes, with ones for absent strides and dilations, and zeros for padding."""
    ones = (1,) * len(op.window)
    return Geometry(
        op.window,
        ones if op.strides is None else op.strides,
        ((0, 0),) * len(ones) if op.padding is None else op.padding,
        ones if op.base_dilation is None else op.base_dilation,
        ones if op.window_dilation is None else op.window_dilation,
    )


def count_windows(op: Windowed, c: Constraints, id: str | None, shape: Shape) -> Shape:
    """Checks the geometry on an operand of this shape, and counts the window's places."""
    for name, items in geometry(op)._asdict().items():
        c.rank(id, f"the operand of {name} {items}", len(shape), len(items))
    counts = []
    for extent, *along in zip(shape, *geometry(op), strict=True):
        window, stride, (low, high), base_dilation, window_dilation = along
        positive = min(stride, base_dilation, window_dilation) >= 1
        c.attribute(id, positive, "strides and dilations must be at least 1")
        c.relation(id, window, ">=", 1, "a window must not be empty")
        padded = low + dilated(extent, base_dilation) + high
        c.relation(id, padded, ">=", 0, "padding must not remove more than there is")
        span = (window - 1) * window_dilation + 1
        counts.append(max_dim((padded - span) // stride + 1, 0))
    return tuple(counts)


class WindowReduction(Windowed, abstract=True):
    """Combines the elements in each window."""

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, self._kinds)
        return TensorType(x.dtype, count_windows(self, c, "C2", x.shape))


class ReduceWindowSum(WindowReduction):
    """The sum of each window."""

    _kinds, _monoid, _traits = NUMBER, Monoid.SUM, LINEAR


class ReduceWindowMax(WindowReduction):
    """The greatest element of each window, or NaN if it has one."""

    _kinds, _monoid = ORDERED, Monoid.MAX


class ReduceWindowMin(WindowReduction):
    """The least element of each window, or NaN if it has one."""

    _kinds, _monoid = ORDERED, Monoid.MIN


class ReduceWindow(Windowed, Fold):
    """Combines the elements in each window of several tensors with a body."""

    def _infer(self, c: Constraints, *operands: TensorType) -> Inferred:
        tensors = self._check_fold(c, operands)
        shape = count_windows(self, c, "C4", tensors[0].shape)
        return [TensorType(tensor.dtype, shape) for tensor in tensors]


class Selection(Windowed, abstract=True):
    """Selects the place of an extreme element in each window of the second operand."""

    select: Literal["max", "min"] = "max"
    arity = 2

    @property
    def _monoid(self) -> Monoid:  # type: ignore[override]
        return Monoid.MAX if self.select == "max" else Monoid.MIN


class SelectAndGatherAdd(Selection):
    """For each window, the first operand's element at the selected place."""

    def _infer(self, c: Constraints, tangents: TensorType, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, FLOAT)
        shape = count_windows(self, c, "C2", x.shape)
        c.type("C3", "the tangents", tangents, x)
        return TensorType(x.dtype, shape)


class SelectAndScatterAdd(Selection):
    """Adds each window's element of the first operand to zeros, at the selected place."""

    def _infer(self, c: Constraints, source: TensorType, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, REAL)
        shape = count_windows(self, c, "C2", x.shape)
        c.type("C3", "the source", source, TensorType(x.dtype, shape))
        dilations = {*geometry(self).base_dilation, *geometry(self).window_dilation}
        c.attribute("C4", dilations <= {1}, "dilations must be 1")
        return x
