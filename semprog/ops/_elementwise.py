"""The base of the ops that work element by element."""

from typing import ClassVar

from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.types import DType, TensorType
from semprog.types.dtypes import ANY, Kind


class Elementwise(CoreOp, abstract=True):
    """An op that computes each element of a result from the same element of each operand.

    Operands and results all have one shape. Unless a subclass says otherwise, the operands also
    have one dtype, which is of one of `_kinds`.
    """

    _kinds: ClassVar[tuple[Kind, ...]] = ANY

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
