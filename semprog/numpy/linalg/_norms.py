"""Norms, and the condition number."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.ir.value import Operand, Value
from semprog.numpy import _arithmetic as A
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy import _transcendental as T
from semprog.numpy._applying import widened
from semprog.numpy._guards import require
from semprog.numpy._literals import is_number
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import as_axes, asvalue, promote
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reshaping import Axes, expand_dims, moveaxis
from semprog.numpy.linalg._factors import svdvals
from semprog.numpy.linalg._matrices import require_matrix
from semprog.numpy.linalg._solving import inv
from semprog.types import min_dim
from semprog.types.dims import product, proves
from semprog.types.dtypes import f32


@recorded
def norm(
    x: Operand,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: Axes | None = None,
    keepdims: bool = False,
) -> Value:
    """A vector norm along one axis, or a matrix norm over two, of NumPy's order `ord`.

    With neither `ord` nor `axis`, it is the 2-norm of all elements, whatever the rank.
    """
    (given,) = promote(x, to_inexact=True)
    value, axes = widened(given), as_axes(axis, given.ndim)
    if isinstance(ord, bool) or not isinstance(ord, str | int | float | np.number | None):
        raise ArgumentError.WrongType("ord", "a number, 'fro', 'nuc' or None", describe(ord))
    if ord is None and (axis is None or len(axes) in (1, 2)):
        result = _euclidean_norm(value, axes)
    elif len(axes) == 1:
        result = _vector_norm(value, ord, *axes)
    elif len(axes) == 2:
        result = _matrix_norm(value, ord, *axes)
    else:
        raise ArgumentError.InvalidValue("the number of axes of a norm", "1 or 2", str(len(axes)))
    result = expand_dims(result, axes) if as_flag(keepdims, "keepdims") else result
    return result if value is given else asvalue(result, given.dtype)


@recorded
def cond(x: Operand, p: float | Literal["fro", "nuc"] | None = None) -> Value:
    """The condition number in the matrix norm of order `p`, by default 2. It is inf if singular.

    Only the orders 2 and -2 take a matrix that is not square.
    """
    (x,) = promote(x, to_inexact=True)
    require_matrix(x, "a matrix")
    require(min_dim(*x.shape[-2:]), ">=", 1, "the matrix must not be empty")
    if p is None or (is_number(p) and p in (2, -2)):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = norm(x, p, (-2, -1)) * norm(inv(x), p, (-2, -1))
    return L.where(L.isnan(ratio) & ~R.any(L.isnan(x), (-2, -1)), math.inf, ratio)


def _euclidean_norm(x: Value, axes: tuple[int, ...]) -> Value:
    return _root(R.sum(A.real(A.multiply(x, A.conjugate(x))), axes), x, axes, T.sqrt)


def _root(total: Value, x: Value, axes: tuple[int, ...], root: Callable[[Value], Value]) -> Value:
    """The root of a sum over these axes of `x`. The norm of nothing is a constant."""
    if proves(count := product(x.shape[axis] for axis in axes), ">=", 1):
        return root(total)
    empty = L.equal(emit(ops.Size(count, f32)), 0)
    return L.where(empty, emit(ops.StopGradient(), root(total)), root(L.where(empty, 1, total)))


def _vector_norm(x: Value, order: Any, axis: int) -> Value:
    if isinstance(order, str | np.complexfloating):
        raise ArgumentError.InvalidValue("ord of a vector norm", "a real number", describe(order))
    if order == 2:
        return _euclidean_norm(x, (axis,))
    magnitudes = A.absolute(x)
    if order == 0:
        return asvalue(R.count_nonzero(magnitudes, axis), magnitudes.dtype)
    if order == 1:
        return R.sum(magnitudes, axis)
    if math.isinf(order):
        return _extreme(magnitudes, axis, greatest=order > 0)
    total = R.sum(A.power(magnitudes, float(order)), axis)
    return _root(total, x, (axis,), lambda total: A.power(total, 1 / float(order)))


def _matrix_norm(x: Value, order: Any, rows: int, columns: int) -> Value:
    if order in ("fro", "f"):
        return _euclidean_norm(x, (rows, columns))
    if order in ("nuc", 2, -2):
        s = svdvals(moveaxis(x, (rows, columns), (-2, -1)))
        return R.sum(s, -1) if order == "nuc" else _extreme(s, -1, greatest=order == 2)
    if order in (1, -1, math.inf, -math.inf):
        summed, other = (rows, columns) if abs(order) == 1 else (columns, rows)
        sums = R.sum(A.absolute(x), summed)
        return _extreme(sums, other - (other > summed), greatest=order > 0)
    expected = "'fro', 'nuc', or 1, 2 or inf of either sign"
    raise ArgumentError.InvalidValue("ord of a matrix norm", expected, describe(order))


def _extreme(magnitudes: Value, axis: int, *, greatest: bool) -> Value:
    return R.max(magnitudes, axis, initial=0) if greatest else R.min(magnitudes, axis)
