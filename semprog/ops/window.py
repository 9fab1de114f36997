"""Ops that slide a window over a tensor: pooling, and its derivatives."""

from typing import ClassVar, Literal, NamedTuple

from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ops.reduction import Fold
from semprog.types import Extent, Shape, TensorType, max_dim
from semprog.types.dtypes import FLOAT, NUMBER, ORDERED, REAL, Kind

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

    window: tuple[Extent, ...]
    strides: tuple[int, ...]
    padding: tuple[tuple[Extent, Extent], ...]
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

    @property
    def _geometry(self) -> Geometry:
        """The attributes, with ones for absent strides and dilations, and zeros for padding."""
        ones = (1,) * len(self.window)
        return Geometry(
            self.window,
            ones if self.strides is None else self.strides,
            ((0, 0),) * len(ones) if self.padding is None else self.padding,
            ones if self.base_dilation is None else self.base_dilation,
            ones if self.window_dilation is None else self.window_dilation,
        )

    def _places(self, c: Constraints, id: str, shape: Shape) -> Shape:
        """Checks the geometry on an operand of this shape, and counts the window's places."""
        for name, items in self._geometry._asdict().items():
            c.rank(id, f"the operand of {name} {items}", len(shape), len(items))
        counts = []
        for extent, *along in zip(shape, *self._geometry, strict=True):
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

    _kinds: ClassVar[tuple[Kind, ...]]

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, self._kinds)
        return TensorType(x.dtype, self._places(c, "C2", x.shape))


class ReduceWindowSum(WindowReduction):
    """The sum of each window."""

    _kinds = NUMBER


class ReduceWindowMax(WindowReduction):
    """The greatest element of each window, or NaN if it has one."""

    _kinds = ORDERED


class ReduceWindowMin(WindowReduction):
    """The least element of each window, or NaN if it has one."""

    _kinds = ORDERED


class ReduceWindow(Windowed, Fold):
    """Combines the elements in each window of several tensors with a body."""

    def _infer(self, c: Constraints, *operands: TensorType) -> Inferred:
        tensors = self._check_fold(c, operands)
        shape = self._places(c, "C4", tensors[0].shape)
        return [TensorType(tensor.dtype, shape) for tensor in tensors]


class Selection(Windowed, abstract=True):
    """Selects the place of an extreme element in each window of the second operand."""

    select: Literal["max", "min"] = "max"
    arity = 2


class SelectAndGatherAdd(Selection):
    """For each window, the first operand's element at the selected place."""

    def _infer(self, c: Constraints, tangents: TensorType, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, FLOAT)
        shape = self._places(c, "C2", x.shape)
        c.type("C3", "the tangents", tangents, x)
        return TensorType(x.dtype, shape)


class SelectAndScatterAdd(Selection):
    """Adds each window's element of the first operand to zeros, at the selected place."""

    def _infer(self, c: Constraints, source: TensorType, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, REAL)
        shape = self._places(c, "C2", x.shape)
        c.type("C3", "the source", source, TensorType(x.dtype, shape))
        dilations = {*self._geometry.base_dilation, *self._geometry.window_dilation}
        c.attribute("C4", dilations <= {1}, "dilations must be 1")
        return x
