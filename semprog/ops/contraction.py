"""Ops that sum products of two operands' elements."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from semprog.errors import InferenceError
from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import Axes, Monoid
from semprog.types import DType, TensorType

__all__ = ["DotGeneral"]

Precision: TypeAlias = Literal["highest", "high", "default"]
"""How far a device may round the factors of a product. With `"highest"` it may not."""


class DotGeneral(CoreOp):
    """Sums products over pairs of contracting axes, once for each index of the batch axes.

    The result has the batch axes, then the other axes of `lhs`, then those of `rhs`.
    """

    lhs_contracting: tuple[int, ...]
    rhs_contracting: tuple[int, ...]
    lhs_batch: tuple[int, ...] = ()
    rhs_batch: tuple[int, ...] = ()
    precision: Precision = "highest"
    dtype: DType | None = None
    arity = 2
    _monoid = Monoid.SUM

    def _infer(self, c: Constraints, lhs: TensorType, rhs: TensorType) -> Inferred:
        dtype = product_dtype(c, lhs.dtype, rhs.dtype, self.dtype)
        c.axes("C3", self.lhs_batch + self.lhs_contracting, lhs.ndim)
        c.axes("C3", self.rhs_batch + self.rhs_contracting, rhs.ndim)
        for role, left, right in (
            ("batch", self.lhs_batch, self.rhs_batch),
            ("contracting", self.lhs_contracting, self.rhs_contracting),
        ):
            c.attribute("C4", len(left) == len(right), f"{role} axes {left}, {right} must pair up")
            for i, j in zip(left, right, strict=True):
                requirement = (
                    f"{role} axis {i} of the left operand must match axis {j} of the right"
                )
                c.relation("C5", lhs.shape[i], "==", rhs.shape[j], requirement)
        lhs_free, rhs_free = free_axes(self, lhs.ndim, rhs.ndim)
        shape = [lhs.shape[axis] for axis in self.lhs_batch + lhs_free]
        return TensorType(dtype, shape + [rhs.shape[axis] for axis in rhs_free])

    def _axes(self, lhs: TensorType, rhs: TensorType) -> Axes:
        lhs_free, rhs_free = free_axes(self, lhs.ndim, rhs.ndim)
        paired = self.rhs_batch + self.rhs_contracting, self.lhs_batch + self.lhs_contracting
        right = [dict(zip(*paired, strict=True)).get(a, lhs.ndim + a) for a in range(rhs.ndim)]
        result = [*self.lhs_batch, *lhs_free, *(right[axis] for axis in rhs_free)]
        return Axes([range(lhs.ndim), right], [result])


def free_axes(op: DotGeneral, lhs: int, rhs: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For operands of these ranks, the axes of each that are paired with none of the other's."""
    return (
        _other_axes(lhs, op.lhs_batch + op.lhs_contracting),
        _other_axes(rhs, op.rhs_batch + op.rhs_contracting),
    )


def _other_axes(rank: int, axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis for axis in range(rank) if axis not in axes)


def widens(operand: DType, result: DType) -> bool:
    """Whether `result` is of the same kind as `operand`, and has more bits."""
    return result.kind == operand.kind and result.itemsize > operand.itemsize


def product_dtype(c: Constraints, lhs: DType, rhs: DType, asked: DType | None) -> DType:
    """The dtype of a sum of products, under the first two constraints of every such op."""
    c.dtype("C1", "the right operand", rhs, lhs)
    if asked is None or asked == lhs:
        return lhs
    if not widens(lhs, asked):
        c.fail("C2", InferenceError.UnsupportedDType(f"{lhs}, or wider and of its kind", asked))
    return asked
