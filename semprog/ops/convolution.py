"""The op that slides a kernel over a tensor and sums products."""

from typing import NamedTuple

from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import Axes, Monoid
from semprog.ops.contraction import Precision, product_dtype
from semprog.types import DType, Extent, TensorType
from semprog.types.dims import max_dim

__all__ = ["Convolution"]


class Geometry(NamedTuple):
    """A convolution's attributes that have an item for each axis, with defaults filled in."""

    strides: tuple[int, ...]
    padding: tuple[tuple[Extent, Extent], ...]
    lhs_dilation: tuple[int, ...]
    rhs_dilation: tuple[int, ...]
    lhs_layout: tuple[int, ...]
    rhs_layout: tuple[int, ...]
    result_layout: tuple[int, ...]


class Convolution(CoreOp):
    """Slides the kernel `rhs`, unreversed, over the spatial axes of `lhs`.

    A layout lists axes by role: batch, feature and then spatial ones, or for the kernel, output
    feature, input feature and spatial ones. `None` means steps of 1, no padding, or that order.
    """

    strides: tuple[int, ...] | None = None
    padding: tuple[tuple[Extent, Extent], ...] | None = None
    lhs_dilation: tuple[int, ...] | None = None
    rhs_dilation: tuple[int, ...] | None = None
    lhs_layout: tuple[int, ...] | None = None
    rhs_layout: tuple[int, ...] | None = None
    result_layout: tuple[int, ...] | None = None
    feature_groups: int = 1
    batch_groups: int = 1
    precision: Precision = "highest"
    dtype: DType | None = None
    arity, _monoid = 2, Monoid.SUM

    def _infer(self, c: Constraints, lhs: TensorType, rhs: TensorType) -> Inferred:
        dtype = product_dtype(c, lhs.dtype, rhs.dtype, self.dtype)
        c.rank("C3", "the input", lhs.ndim, max(lhs.ndim, 2))
        c.rank("C3", "the kernel", rhs.ndim, lhs.ndim)
        g = self._checked_geometry(c, lhs.ndim)
        batch, features, *sizes = (lhs.shape[axis] for axis in g.lhs_layout)
        outputs, inputs, *windows = (rhs.shape[axis] for axis in g.rhs_layout)
        self._check_groups(c, batch, features, outputs, inputs)

        shape = [batch // self.batch_groups, outputs]
        for i, (size, window) in enumerate(zip(sizes, windows, strict=True)):
            padded = _dilated(size, g.lhs_dilation[i]) + sum(g.padding[i])
            c.relation("C10", padded, ">=", 0, f"padding {g.padding[i]} must not cut off too much")
            shape.append(
                max_dim((padded - _dilated(window, g.rhs_dilation[i])) // g.strides[i] + 1, 0)
            )
        return TensorType(dtype, [shape[g.result_layout.index(axis)] for axis in range(lhs.ndim)])

    def _axes(self, lhs: TensorType, rhs: TensorType) -> Axes:
        g, ungrouped = geometry(self, lhs.ndim), self.feature_groups == self.batch_groups == 1
        batch = 0 if self.batch_groups == 1 else None
        outputs, inputs = (1, 2) if ungrouped else (None, None)
        roles = (g.lhs_layout, batch, inputs), (g.rhs_layout, outputs, inputs)
        *operands, result = (
            [dict(zip(layout, labels, strict=False)).get(axis) for axis in range(lhs.ndim)]
            for layout, *labels in (*roles, (g.result_layout, batch, outputs))
        )
        return Axes(operands, [result])

    def _checked_geometry(self, c: Constraints, rank: int) -> Geometry:
        g = geometry(self, rank)
        for name, items, plain in zip(g._fields, g, plain_geometry(rank), strict=True):
            c.attribute("C4", len(items) == len(plain), f"{name} {items} must be {len(plain)} long")
        for layout in (g.lhs_layout, g.rhs_layout, g.result_layout):
            c.axes("C5", layout, rank)
        steps = (*g.strides, *g.lhs_dilation, *g.rhs_dilation)
        c.attribute(
            "C6", all(step >= 1 for step in steps), "strides and dilations must be positive"
        )
        return g

    def _check_groups(
        self, c: Constraints, batch: Extent, features: Extent, outputs: Extent, inputs: Extent
    ) -> None:
        fewer, groups = sorted((self.feature_groups, self.batch_groups))
        c.attribute("C7", fewer == 1, "one group count must be 1, and the other at least 1")
        requirement = (
            "the input's features must be the kernel's input features times feature_groups"
        )
        c.relation("C8", features, "==", inputs * self.feature_groups, requirement)
        c.relation("C9", batch % self.batch_groups, "==", 0, f"{groups} must divide batch {batch}")
        c.relation(
            "C9", outputs % groups, "==", 0, f"{groups} must divide {outputs} output features"
        )


def geometry(op: Convolution, rank: int) -> Geometry:
    """The geometry on operands of this rank."""
    given = {name: getattr(op, name) for name in Geometry._fields}
    return plain_geometry(rank)._replace(**{k: v for k, v in given.items() if v is not None})


def plain_geometry(rank: int) -> Geometry:
    """What each `None` stands for, on operands of this rank."""
    ones, in_order = (1,) * (rank - 2), tuple(range(rank))
    return Geometry(ones, ((0, 0),) * (rank - 2), ones, ones, in_order, in_order, in_order)


def _dilated(extent: Extent, dilation: int) -> Extent:
    return max_dim((extent - 1) * dilation + 1, 0)
