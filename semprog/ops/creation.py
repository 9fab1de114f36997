"""Ops that make a tensor from attributes and shapes alone."""

import numpy as np

from semprog.ir.constraints import Constraints
from semprog.ir.intrinsics import Constant, Require
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import Axes
from semprog.types import DType, Extent, TensorType
from semprog.types.dtypes import INTEGER, NUMBER, i32

__all__ = ["Constant", "Iota", "Require", "ShapeOf", "Size"]


class Iota(CoreOp):
    """Counts 0, 1, 2 and so on along `axis`."""

    dtype: DType
    shape: tuple[Extent, ...]
    axis: int = 0
    arity = 0

    def _infer(self, c: Constraints) -> Inferred:
        c.kind("C1", self.dtype, NUMBER)
        c.extents("C2", self.shape)
        c.axes("C3", [self.axis], len(self.shape))
        return TensorType(self.dtype, self.shape)

    def _axes(self) -> Axes:
        return Axes([], Axes.along([self.axis], [len(self.shape)]).results)


class Size(CoreOp):
    """A symbolic extent as a scalar."""

    extent: Extent
    dtype: DType = i32
    arity = 0

    def _infer(self, c: Constraints) -> Inferred:
        c.kind("C1", self.dtype, NUMBER)
        if self.dtype.kind in INTEGER:
            _require_fit(c, self.extent, self.dtype)
        return TensorType(self.dtype, ())


class ShapeOf(CoreOp):
    """The operand's extents as a vector."""

    dtype: DType = i32

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", self.dtype, INTEGER)
        for extent in x.shape:
            _require_fit(c, extent, self.dtype)
        return TensorType(self.dtype, (x.ndim,))


def _require_fit(c: Constraints, extent: Extent, dtype: DType) -> None:
    limits, requirement = np.iinfo(dtype.storage), f"{dtype} must hold {extent}"
    c.relation("C2", extent, "<=", limits.max, requirement)
    c.relation("C2", extent, ">=", limits.min, requirement)
