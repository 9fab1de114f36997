"""Ops that compute each element of the result from the same element of each operand."""

from typing import ClassVar

from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.types import DType, TensorType
from semprog.types.dtypes import ANY, INEXACT, NUMBER, Kind

__all__ = ["Add", "Convert", "Mul", "Tanh"]


class Elementwise(CoreOp, abstract=True):
    """Operands of one type, whose dtype is of one of `kinds`, and a result of their shape."""

    kinds: ClassVar[tuple[Kind, ...]] = ANY

    def _result_dtype(self, dtype: DType) -> DType:
        return dtype

    def _infer(self, c: Constraints, first: TensorType, *others: TensorType) -> Inferred:
        c.kind("C1", first.dtype, self.kinds)
        for position, other in enumerate(others, 1):
            c.type("C2", f"operand {position}", other, first)
        return TensorType(self._result_dtype(first.dtype), first.shape)


class Add(Elementwise):
    """The sum."""

    arity, kinds = 2, NUMBER


class Mul(Elementwise):
    """The product."""

    arity, kinds = 2, NUMBER


class Tanh(Elementwise):
    """The hyperbolic tangent."""

    kinds = INEXACT


class Convert(Elementwise):
    """The same numbers in another dtype."""

    dtype: DType

    def _result_dtype(self, dtype: DType) -> DType:
        return self.dtype
