"""The base of the ops that work element by element."""

from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import ELEMENTWISE, Trait
from semprog.types import DType, TensorType


class Elementwise(CoreOp, abstract=True):
    """An op that computes each element of a result from the same element of each operand.

    Operands and results all have one shape. Unless a subclass says otherwise, the operands also
    have one dtype, which is of one of `_kinds`.
    """

    def _instance_traits(self) -> frozenset[Trait]:
        return self._traits | ELEMENTWISE

    def _check_dtype(self, c: Constraints, dtype: DType) -> None:
        c.kind("C1", dtype, self._kinds)

    def _result_dtype(self, dtype: DType) -> DType:
        return dtype

    def _infer(self, c: Constraints, first: TensorType, *others: TensorType) -> Inferred:
        self._check_dtype(c, first.dtype)
        for position, other in enumerate(others, 1):
            c.type("C2", f"operand {position}", other, first)
        result = TensorType(self._result_dtype(first.dtype), first.shape)
        return [result] * (self.result_count or 1)
