"""Ops that make an extent depend on data, and that undo it."""

from semprog.ir.constraints import Constraints
from semprog.ir.intrinsics import DynamicTruncate
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import LINEAR, Axes
from semprog.types import TensorType

__all__ = ["DynamicTruncate", "PadToMatch"]


class PadToMatch(CoreOp):
    """The first operand, with zeros at the end of an axis up to the second operand's extent."""

    axis: int
    arity = 2
    _traits = LINEAR

    def _infer(self, c: Constraints, x: TensorType, like: TensorType) -> Inferred:
        c.axes("C1", [self.axis], min(x.ndim, like.ndim))
        extent = like.shape[self.axis]
        c.relation("C2", x.shape[self.axis], "<=", extent, "the operand must not be the longer")
        return TensorType(x.dtype, (*x.shape[: self.axis], extent, *x.shape[self.axis + 1 :]))

    def _axes(self, x: TensorType, like: TensorType) -> Axes:
        own = Axes.along([self.axis], [x.ndim])
        return own._replace(operands=[*own.operands, [None] * like.ndim])
