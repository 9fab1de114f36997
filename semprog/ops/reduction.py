"""Ops that combine the elements along some axes: reductions, and their running forms."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from semprog.errors import InferenceError
from semprog.ir.bodies import RegionOp, agree, output_types
from semprog.ir.constraints import Constraints
from semprog.ir.internal import block_of
from semprog.ir.op import CoreOp, Inferred, extents_of
from semprog.ir.program import Program
from semprog.ir.traits import LINEAR, Axes, Flow, Monoid
from semprog.types import DType, Extent, Shape, TensorType
from semprog.types.dtypes import BITS, FLOAT, INTEGER, NUMBER, ORDERED, i32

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

_T = TypeVar("_T")


class Reduction(CoreOp, abstract=True):
    """Combines the elements along `axes`, which the result lacks."""

    axes: tuple[int, ...]

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, self._kinds)
        c.axes("C2", self.axes, x.ndim)
        return TensorType(x.dtype, _without(x.shape, self.axes))

    def _axes(self, x: TensorType) -> Axes:
        return Axes([range(x.ndim)], [_without(range(x.ndim), self.axes)])


class ReduceSum(Reduction):
    """The sum along `axes`."""

    _kinds, _monoid, _traits = NUMBER, Monoid.SUM, LINEAR


class ReduceProd(Reduction):
    """The product along `axes`."""

    _kinds, _monoid = NUMBER, Monoid.PRODUCT


class ReduceMax(Reduction):
    """The greatest element along `axes`, or NaN if there is one."""

    _kinds, _monoid = ORDERED, Monoid.MAX


class ReduceMin(Reduction):
    """The least element along `axes`, or NaN if there is one."""

    _kinds, _monoid = ORDERED, Monoid.MIN


class ReduceAny(Reduction):
    """The bits that are set in any element along `axes`."""

    _kinds, _monoid = BITS, Monoid.ANY


class ReduceAll(Reduction):
    """The bits that are set in all elements along `axes`."""

    _kinds, _monoid = BITS, Monoid.ALL


class ReduceXor(Reduction):
    """The bits that are set in an odd number of the elements along `axes`."""

    _kinds, _monoid = BITS, Monoid.XOR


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

    def _axes(self, x: TensorType) -> Axes:
        results = [_without(range(x.ndim), [self.axis])]
        return Axes(Axes.along([self.axis], [x.ndim]).operands, results)


class Argmax(IndexReduction):
    """The index of the first NaN, or else of the first greatest element."""

    _monoid = Monoid.MAX


class Argmin(IndexReduction):
    """The index of the first NaN, or else of the first least element."""

    _monoid = Monoid.MIN


class Cumulative(CoreOp, abstract=True):
    """Combines each element with those before it along `axis`, or after it if `reverse`."""

    axis: int
    reverse: bool = False

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        c.kind("C1", x.dtype, self._kinds)
        c.axes("C2", [self.axis], x.ndim)
        return x

    def _axes(self, x: TensorType) -> Axes:
        return Axes.along([self.axis], [x.ndim])


class CumSum(Cumulative):
    """The running sum."""

    _kinds, _monoid, _traits = NUMBER, Monoid.SUM, LINEAR


class CumProd(Cumulative):
    """The running product."""

    _kinds, _monoid = NUMBER, Monoid.PRODUCT


class CumMax(Cumulative):
    """The running maximum."""

    _kinds, _monoid = ORDERED, Monoid.MAX


class CumMin(Cumulative):
    """The running minimum."""

    _kinds, _monoid = ORDERED, Monoid.MIN


class CumLogSumExp(Cumulative):
    """The logarithm of the running sum of exponentials, without overflow."""

    _kinds, _monoid = FLOAT, Monoid.LOG_SUM_EXP


class Fold(RegionOp, abstract=True):
    """Combines the elements of `n` tensors with a body, which takes `2 * n` scalars to `n`.

    The operands are the tensors, and then an initial scalar for each. The body captures nothing.
    """

    @property
    def _flow(self) -> Flow:
        return super()._flow._replace(on_elements=True)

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

    def _axes(self, *operands: TensorType) -> Axes:
        results = [_without(range(operands[0].ndim), self.axes)] * (len(operands) // 2)
        return Axes(Axes.along(self.axes, [x.ndim for x in operands]).operands, results)


def require_nonempty(c: Constraints, id: str | None, shape: Shape, axes: Sequence[int]) -> None:
    """Each of these axes has an element."""
    for axis in axes:
        c.relation(id, shape[axis], ">=", 1, f"axis {axis} must not be empty")


def require_indexable(c: Constraints, id: str | None, dtype: DType, extent: Extent) -> None:
    """`dtype` is an integer that holds every index of an axis of this extent."""
    c.kind(id, dtype, INTEGER)
    requirement = f"{dtype} must hold every index below {extent}"
    c.relation(id, extent - 1, "<=", np.iinfo(dtype.storage).max, requirement)


def _without(items: Sequence[_T], axes: Sequence[int]) -> list[_T]:
    return [item for axis, item in enumerate(items) if axis not in axes]


def _require_scalar_code(c: Constraints, body: Program) -> None:
    """The body is what XLA can inline in a reduction's loop on every device."""
    for node in block_of(body).distinct_nodes:
        plain = isinstance(node.op, CoreOp) and not node.op.bodies and not extents_of(node.op)
        scalar = not any(type.ndim for type in node.result_types)
        reason = f"the body must be straight-line core ops on scalars, but it has {node.op.name}"
        c.attribute("C3", plain and scalar, reason)
