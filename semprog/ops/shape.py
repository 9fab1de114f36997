"""Ops that rearrange elements without computing on them."""

from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.types import Extent, TensorType
from semprog.types.dims import product

__all__ = ["BroadcastInDim", "Reshape", "Transpose"]


class Reshape(CoreOp):
    """The same elements, in row-major order, in another shape."""

    shape: tuple[Extent, ...]

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.extents("C1", self.shape)
        requirement = f"shape {self.shape} must have as many elements as the operand"
        c.relation("C2", product(self.shape), "==", x.size, requirement)
        return TensorType(x.dtype, self.shape)


class Transpose(CoreOp):
    """Axis `i` of the result is axis `permutation[i]` of the operand."""

    permutation: tuple[int, ...]

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.rank(
            "C1", f"the operand of permutation {self.permutation}", x.ndim, len(self.permutation)
        )
        c.axes("C2", self.permutation, x.ndim)
        return TensorType(x.dtype, [x.shape[axis] for axis in self.permutation])


class BroadcastInDim(CoreOp):
    """Repeats the operand to fill `shape`. Its axis `i` becomes axis `axes[i]`."""

    shape: tuple[Extent, ...]
    axes: tuple[int, ...] = ()

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.extents("C1", self.shape)
        c.rank("C2", f"the operand of axes {self.axes}", x.ndim, len(self.axes))
        c.axes("C3", self.axes, len(self.shape))
        c.attribute("C3", list(self.axes) == sorted(self.axes), f"axes {self.axes} must ascend")
        for extent, axis in zip(x.shape, self.axes, strict=True):
            if extent != 1:
                requirement = f"an extent other than 1 must match axis {axis} of {self.shape}"
                c.relation("C4", extent, "==", self.shape[axis], requirement)
        return TensorType(x.dtype, self.shape)
