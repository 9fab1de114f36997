"""Ops that combine the elements along some axes: reductions, and their running forms."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from semprog.errors import InferenceError
from semprog.ir.bodies import RegionOp, agree, output_types
from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.program import Program
from semprog.types import DType, Extent, Shape, TensorType
from semprog.types.dtypes import BITS, FLOAT, INTEGER, NUMBER, ORDERED, Kind, i32

__all__ = [
    "Argmax",
    "Argmin",
    "CumLogSumExp",
    "CumMax",
    "CumMin",
    "CumProd",
    "CumSum",
    "Reduce",
    "ReduceAll",
    "ReduceAny",
    "ReduceMax",
    "ReduceMin",
    "ReduceProd",
    "ReduceSum",
    "ReduceXor",
]


class Reduction(CoreOp, abstract=True):
    """Combines the elements along `axes`, which the result lacks."""

    axes: tuple[int, ...]
    _kinds: ClassVar[tuple[Kind, ...]]

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, self._kinds)
        c.axes("C2", self.axes, x.ndim)
        return TensorType(x.dtype, _without(x.shape, self.axes))


class ReduceSum(Reduction):
    """The sum along `axes`."""

    _kinds = NUMBER


class ReduceProd(Reduction):
    """The product along `axes`."""

    _kinds = NUMBER


class ReduceMax(Reduction):
    """The greatest element along `axes`, or NaN if there is one."""

    _kinds = ORDERED


class ReduceMin(Reduction):
    """The least element along `axes`, or NaN if there is one."""

    _kinds = ORDERED


class ReduceAny(Reduction):
    """The bits that are set in any element along `axes`."""

    _kinds = BITS


class ReduceAll(Reduction):
    """The bits that are set in all elements along `axes`."""

    _kinds = BITS


class ReduceXor(Reduction):
    """The bits that are set in an odd number of the elements along `axes`."""

    _kinds = BITS


class IndexReduction(CoreOp, abstract=True):
    """The index of one element along `axis`, which the result lacks."""

    axis: int
    dtype: DType = i32

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, ORDERED)
        c.axes("C2", [self.axis], x.ndim)
        require_nonempty(c, "C3", x.shape, [self.axis])
        require_indexable(c, "C4", self.dtype, x.shape[self.axis])
        return TensorType(self.dtype, _without(x.shape, [self.axis]))


class Argmax(IndexReduction):
    """The index of the first NaN, or else of the first greatest element."""


class Argmin(IndexReduction):
    """The index of the first NaN, or else of the first least element."""


class Cumulative(CoreOp, abstract=True):
    """Combines each element with those before it along `axis`, or after it if `reverse`."""

    axis: int
    reverse: bool = False
    _kinds: ClassVar[tuple[Kind, ...]]

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, self._kinds)
        c.axes("C2", [self.axis], x.ndim)
        return x


class CumSum(Cumulative):
    """The running sum."""

    _kinds = NUMBER


class CumProd(Cumulative):
    """The running product."""

    _kinds = NUMBER


class CumMax(Cumulative):
    """The running maximum."""

    _kinds = ORDERED


class CumMin(Cumulative):
    """The running minimum."""

    _kinds = ORDERED


class CumLogSumExp(Cumulative):
    """The logarithm of the running sum of exponentials, without overflow."""

    _kinds = FLOAT


class Fold(RegionOp, abstract=True):
    """Combines the elements of `n` tensors with a body, which takes `2 * n` scalars to `n`.

    The operands are the tensors, and then an initial scalar for each. The body captures nothing.
    """

    @property
    def _parameter_count(self) -> int:
        """How many inputs of the body are not captures: two for each of its outputs."""
        return 2 * sum(len(body.outputs) for body in self.bodies)

    def _check_fold(self, c: Constraints, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        """Checks the operands against the body, and gives the tensors among them."""
        tensors, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
        paired = len(tensors) == len(initial) > 0
        c.attribute("C1", paired, "the operands must be tensors, then an initial scalar for each")
        scalars = [TensorType(tensor.dtype, ()) for tensor in tensors]
        for position, tensor in enumerate(tensors):
            if tensor.dtype.kind == "external":
                c.fail("C1", InferenceError.UnsupportedDType("built in", tensor.dtype))
            c.shape("C1", f"operand {position}", tensor.shape, tensors[0].shape)
            c.type("C1", f"initial value {position}", initial[position], scalars[position])
        c.attribute("C2", len(self.bodies) == 1, "there must be one body")
        (body,) = self.bodies
        self._check_bodies(c, "C2", scalars * 2)
        agree(c, "C2", "the initial values and the body's outputs", scalars, output_types(body))
        _require_scalar_code(c, body)
        return tensors


class Reduce(Fold):
    """Combines the elements of several tensors along `axes` with a body."""

    axes: tuple[int, ...]

    def _infer(self, c: Constraints, *operands: TensorType) -> Inferred:
        tensors = self._check_fold(c, operands)
        c.axes("C4", self.axes, tensors[0].ndim)
        shape = _without(tensors[0].shape, self.axes)
        return [TensorType(tensor.dtype, shape) for tensor in tensors]


def require_nonempty(c: Constraints, id: str | None, shape: Shape, axes: Sequence[int]) -> None:
    """Each of these axes has an element."""
    for axis in axes:
        c.relation(id, shape[axis], ">=", 1, f"axis {axis} must not be empty")


def require_indexable(c: Constraints, id: str | None, dtype: DType, extent: Extent) -> None:
    """`dtype` is an integer that holds every index of an axis of this extent."""
    c.kind(id, dtype, INTEGER)
    requirement = f"{dtype} must hold every index below {extent}"
    c.relation(id, extent - 1, "<=", np.iinfo(dtype.storage).max, requirement)


def _without(shape: Shape, axes: Sequence[int]) -> list[Extent]:
    return [extent for axis, extent in enumerate(shape) if axis not in axes]


def _require_scalar_code(c: Constraints, body: Program) -> None:
    """The body is what XLA can inline in a reduction's loop on every device."""
    for node in body._distinct_nodes:
        plain = isinstance(node.op, CoreOp) and not node.op.bodies and not node.op._extents
        scalar = not any(type.ndim for type in node.result_types)
        reason = f"the body must be straight-line core ops on scalars, but it has {node.op.name}"
        c.attribute("C3", plain and scalar, reason)
