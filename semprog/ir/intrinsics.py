"""The core ops that the builder and the copying walk must know by name."""

from typing import Literal

from semprog._threads import cached_property
from semprog.ir.arrays import Array, type_of
from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import SELECTING, Axes
from semprog.types import Extent, TensorType
from semprog.types.dims import cut
from semprog.types.dtypes import INTEGER

SMALL_BYTES = 1024
"""The size of the largest array that a cache may keep alive."""


class Constant(CoreOp):
    """A literal array. Unlike a binding, it is part of the program's structure."""

    value: Array
    arity, _is_foldable = 0, False

    @cached_property
    def _cached_key(self) -> object:
        x = self.value
        return (
            Constant,
            x.dtype,
            x.shape,
            x.tobytes() if x.nbytes <= SMALL_BYTES else self._cached_text,
        )

    @property
    def _extents(self) -> tuple[()]:
        return ()

    def _infer(self, c: Constraints) -> Inferred:
        return type_of(self.value)


class DynamicTruncate(CoreOp):
    """`x[:k]` along an axis, for an integer scalar `k`. The new extent depends on data."""

    axis: int
    number: int | None = None
    """Which cut the new extent is. The builder chooses it."""
    arity, _traits = 2, SELECTING

    def _axes(self, x: TensorType, k: TensorType) -> Axes:
        return Axes.along([self.axis], [x.ndim, 0])

    def _infer(self, c: Constraints, x: TensorType, k: TensorType) -> Inferred:
        c.axes("C1", [self.axis], x.ndim)
        c.kind("C2", k.dtype, INTEGER)
        c.rank("C2", "the count", k.ndim, 0)
        c.attribute("C3", (self.number or 0) >= 0, "its number cannot be negative")
        extent = cut(self.number or 0, x.shape[self.axis])
        return TensorType(x.dtype, (*x.shape[: self.axis], extent, *x.shape[self.axis + 1 :]))


class Require(CoreOp):
    """Does nothing but hold a guard, for when no other op is there to hold it."""

    lhs: Extent
    relation: Literal["==", "<=", ">="]
    rhs: Extent
    arity = 0
    result_count, _is_foldable = 0, False

    def _infer(self, c: Constraints) -> Inferred:
        c.relation("C1", self.lhs, self.relation, self.rhs, "the relation must hold")
        return ()
