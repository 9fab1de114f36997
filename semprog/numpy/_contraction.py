"""Products of vectors, matrices and tensors.

`precision` is `"highest"`, so that f32 means f32 on every device, unless `"high"` or `"default"`
lets an accelerator round the factors. `dtype` is the dtype of the products and of their sum.
"""

from __future__ import annotations

from collections.abc import Sequence

from semprog import ops
from semprog.errors import ArgumentError, InferenceError
from semprog.errors.argument import as_int
from semprog.errors.base import describe
from semprog.ir.value import Operand, Value
from semprog.numpy import _reduction as R
from semprog.numpy._arithmetic import multiply
from semprog.numpy._guards import require
from semprog.numpy._joining import stack
from semprog.numpy._manipulation import diagonal
from semprog.numpy._promotion import as_axes, as_axis, promote
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reshaping import moveaxis, reshaped
from semprog.numpy._terms import (
    Labels,
    Term,
    check_precision,
    conjugated,
    contract,
    factors,
)
from semprog.ops.contraction import Precision
from semprog.types import DType, DTypeLike
from semprog.types.dims import ExtentLike


@recorded
def matmul(
    x1: Operand, x2: Operand, /, *, precision: Precision = "highest", dtype: DTypeLike | None = None
) -> Value:
    """The matrix product over the last two axes. The others broadcast, and a vector has none."""
    (a, b), wider = factors((x1, x2), dtype)
    _require_axes(a, b)
    rows, columns = ("row",) if a.ndim > 1 else (), ("column",) if b.ndim > 1 else ()
    lhs = Term(a, (*_stack(a.ndim - 2), *rows, "sum"))
    rhs = Term(b, (*_stack(b.ndim - 2), "sum", *columns))
    result = (*_stack(max(a.ndim, b.ndim) - 2), *rows, *columns)
    return _stacked_product(lhs, rhs, result, precision, wider)


@recorded
def vecdot(
    x1: Operand,
    x2: Operand,
    /,
    *,
    axis: int = -1,
    precision: Precision = "highest",
    dtype: DTypeLike | None = None,
) -> Value:
    """The sum of `conj(x1) * x2` along `axis` of each operand. The other axes broadcast."""

    def vectors(x: Value) -> Term:
        batch, position = _stack(x.ndim - 1), as_axis(axis, x.ndim)
        return Term(x, (*batch[:position], "sum", *batch[position:]))

    (a, b), wider = factors((x1, x2), dtype)
    _require_axes(a, b)
    result = _stack(max(a.ndim, b.ndim) - 1)
    return _stacked_product(vectors(conjugated(a)), vectors(b), result, precision, wider)


@recorded
def dot(a: Operand, b: Operand, *, precision: Precision = "highest") -> Value:
    """The sum of products over the last axis of `a` and the second to last, or only, of `b`."""
    x, y = promote(a, b)
    return _along(x, y, max(y.ndim - 2, 0), precision)


@recorded
def inner(a: Operand, b: Operand, /, *, precision: Precision = "highest") -> Value:
    """The sum of products over the last axis of each operand."""
    x, y = promote(a, b)
    return _along(x, y, y.ndim - 1, precision)


@recorded
def vdot(a: Operand, b: Operand, /, *, precision: Precision = "highest") -> Value:
    """The sum of `conj(a) * b` over both operands flattened."""
    x, y = promote(a, b)
    if x.shape != y.shape:
        x, y = reshaped(x, [x.size]), reshaped(y, [y.size])
    axes = tuple(range(x.ndim))
    return emit(ops.DotGeneral(axes, axes, precision=precision), conjugated(x), y)


@recorded
def tensordot(
    a: Operand,
    b: Operand,
    axes: int | Sequence[int | Sequence[int]] = 2,
    *,
    precision: Precision = "highest",
) -> Value:
    """The sum of products over a pair of lists of axes, or the last `axes` and the first `axes`."""
    x, y = promote(a, b)
    if not isinstance(axes, tuple | list):
        if not 0 <= (count := as_int(axes, "axes")) <= (most := min(x.ndim, y.ndim)):
            raise ArgumentError.InvalidValue("axes", f"between 0 and {most}", str(count))
        axes = range(-count, 0), range(count)
    if len(axes) != 2 or any(side is None for side in axes):
        raise ArgumentError.InvalidValue("axes", "a count or a pair of axis lists", describe(axes))
    op = ops.DotGeneral(as_axes(axes[0], x.ndim), as_axes(axes[1], y.ndim), precision=precision)
    return emit(op, x, y)


@recorded
def outer(a: Operand, b: Operand) -> Value:
    """The matrix of each element of `a` times each element of `b`."""
    x, y = (reshaped(value, [value.size]) for value in promote(a, b))
    shape = x.shape + y.shape
    return multiply(emit(ops.BroadcastInDim(shape, (0,)), x), y)


@recorded
def kron(a: Operand, b: Operand) -> Value:
    """The Kronecker product: a block for each element of `a`, which is `b` times that element."""
    x, y = promote(a, b)
    if not x.ndim or not y.ndim:
        return multiply(x, y)
    rank = max(x.ndim, y.ndim)
    pairs = list(zip(*((1,) * (rank - v.ndim) + v.shape for v in (x, y)), strict=True))
    woven = tuple(extent for pair in pairs for extent in pair)

    def spread(value: Value, side: int) -> Value:
        axes = tuple(2 * axis + side for axis in range(rank - value.ndim, rank))
        return emit(ops.BroadcastInDim(woven, axes), value)

    return reshaped(multiply(spread(x, 0), spread(y, 1)), [m * n for m, n in pairs])


@recorded
def cross(
    a: Operand,
    b: Operand,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Value:
    """The cross product of vectors of length 3. `axis` stands for all of the three others."""
    if axis is not None:
        axisa = axisb = axisc = axis

    def components(x: Value, along: int) -> list[Value]:
        x = moveaxis(x, as_axis(along, x.ndim), 0)
        require(x.shape[0], "==", 3, "a vector must have 3 components")
        return [x[i] for i in range(3)]

    u, v = map(components, promote(a, b), (axisa, axisb))
    return stack([u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)], axisc)


@recorded
def trace(
    a: Operand,
    offset: ExtentLike = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
) -> Value:
    """The sum of the diagonal of `axis1` and `axis2` that lies `offset` above the main one."""
    return R.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


def _stack(rank: int) -> Labels:
    """Labels for axes that broadcast, counted from the last."""
    return tuple(range(-rank, 0))


def _stacked_product(
    lhs: Term, rhs: Term, result: Labels, precision: Precision, dtype: DType | None
) -> Value:
    """A product in which an axis of 1 is dropped, not stretched, if the other operand's is not."""
    left, right = lhs.extents, rhs.extents
    unequal = [k for k in result if k in left and k in right and left[k] != right[k]]
    product = contract(lhs.squeezed(unequal), rhs.squeezed(unequal), result, precision, dtype)
    return product.ordered(result)


def _along(x: Value, y: Value, axis: int, precision: Precision) -> Value:
    """The sum of products over the last axis of `x` and `axis` of `y`. A scalar just multiplies."""
    check_precision(precision)
    if not x.ndim or not y.ndim:
        return multiply(x, y)
    return emit(ops.DotGeneral((x.ndim - 1,), (axis,), precision=precision), x, y)


def _require_axes(*operands: Value) -> None:
    if any(x.ndim == 0 for x in operands):
        raise InferenceError.RankMismatch("each operand", "at least 1", 0)
