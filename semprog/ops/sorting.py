"""Ops that put elements in order."""

from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import MOVES_DATA, Axes
from semprog.ops.reduction import require_indexable
from semprog.types import Extent, TensorType
from semprog.types.dtypes import ORDERED, i32

__all__ = ["Sort", "TopK"]


class Sort(CoreOp):
    """Sorts all operands together along `axis`, stably, by the first `num_keys` of them."""

    axis: int
    num_keys: int = 1
    arity = None
    result_count = None
    _traits = MOVES_DATA

    def _infer(self, c: Constraints, *operands: TensorType) -> Inferred:
        reason = f"num_keys must be between 1 and the {len(operands)} operands"
        c.attribute("C1", 1 <= self.num_keys <= len(operands), reason)
        shape = operands[0].shape
        for position, operand in enumerate(operands):
            c.shape("C2", f"operand {position}", operand.shape, shape)
        c.axes("C3", [self.axis], len(shape))
        return [TensorType(operand.dtype, shape) for operand in operands]

    def _axes(self, *operands: TensorType) -> Axes:
        return Axes.along([self.axis], [x.ndim for x in operands], len(operands))


class TopK(CoreOp):
    """The `k` greatest elements along `axis` in descending order, and their indices."""

    k: Extent
    axis: int
    result_count = 2

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, ORDERED)
        c.axes("C2", [self.axis], x.ndim)
        c.extents("C3", [self.k])
        c.relation("C3", self.k, "<=", x.shape[self.axis], f"axis {self.axis} must have k elements")
        require_indexable(c, "C4", i32, x.shape[self.axis])
        shape = (*x.shape[: self.axis], self.k, *x.shape[self.axis + 1 :])
        return TensorType(x.dtype, shape), TensorType(i32, shape)

    def _axes(self, x: TensorType) -> Axes:
        return Axes.along([self.axis], [x.ndim], 2)
