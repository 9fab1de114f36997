"""The forward derivatives of the matrix ops.

Each follows from differentiating the identity that defines the factors, such as `a = l @ l.H`.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff.pullback import stand_in
from semprog.autodiff.values import (
    converted,
    gathered,
    or_zeros,
    padded,
    placed,
    product_of_others,
    shifted,
)
from semprog.ir import Op, Value
from semprog.ir.regions import add_region
from semprog.numpy._recording import current, emit
from semprog.types import Extent, min_dim
from semprog.types.dims import proves
from semprog.types.dtypes import i32

Values = Sequence[Value]


def _adjoint(x: Value) -> Value:
    return snp.matrix_transpose(snp.conjugate(x) if x.dtype.kind == "complex" else x)


def _diagonal(x: Value) -> Value:
    return emit(ops.ExtractDiagonal(x.ndim - 2, x.ndim - 1), x)


def _embedded(x: Value) -> Value:
    return emit(ops.EmbedDiagonal(x.ndim - 1, x.ndim), x)


def _on_diagonal(like: Value) -> Value:
    row, column = (emit(ops.Iota(i32, like.shape, like.ndim - i)) for i in (2, 1))
    return snp.equal(row, column)


def _resized(x: Value, rows: Extent, columns: Extent) -> Value:
    return padded(x, (*x.shape[:-2], rows, columns))


def _rows(x: Value) -> Value:
    """A vector that has an element for each row of a matrix."""
    return x[..., :, None]


def _columns(x: Value) -> Value:
    return x[..., None, :]


def _hermitian(x: Value, *, lower: bool) -> Value:
    """The Hermitian matrix that one triangle stands for."""
    strict = emit(ops.Tril(-1) if lower else ops.Triu(1), x)
    return strict + _adjoint(strict) + converted(_embedded(snp.real(_diagonal(x))), x.dtype)


def _over(x: Value, gaps: Value, idle: Value | None = None) -> Value:
    """`x / gaps`, with zeros on the diagonal and wherever `idle` is true."""
    skipped = _on_diagonal(gaps) if idle is None else _on_diagonal(gaps) | idle
    return x * snp.where(skipped, 0, 1 / snp.where(skipped, 1, gaps))


def _cholesky(op: Op, ys: Values, xs: Values, dxs: Values) -> Value:
    (lower,), change = ys, _hermitian(*dxs, lower=True)
    right = ops.TriangularSolve(left_side=False, lower=True, transpose_a=True, conjugate_a=True)
    inner = emit(ops.TriangularSolve(lower=True), lower, emit(right, lower, change))
    return lower @ snp.where(_on_diagonal(inner), inner / 2, emit(ops.Tril(), inner))


def _lu(op: Op, ys: Values, xs: Values, dxs: Values) -> list[Value | None]:
    """The factors are made square, with ones on the diagonal where they end."""
    (lu, _, order), (*batch, m, n) = ys, xs[0].shape
    lower, upper = _resized(emit(ops.Tril(-1), lu), m, m), _resized(emit(ops.Triu(), lu), n, n)
    lower += _on_diagonal(lower)
    if not proves(n, "<=", m):
        upper += _on_diagonal(upper) & ~_resized(_on_diagonal(lu), n, n)
    axis, axes = len(batch), tuple(range(len(batch)))
    rows = ops.Gather((axis + 1,), (axis,), (axis,), (*[1] * (axis + 1), n), axes, axes, axis + 1)
    inner = emit(
        ops.TriangularSolve(lower=True, unit_diagonal=True), lower, gathered(rows, dxs[0], order)
    )
    inner = emit(ops.TriangularSolve(left_side=False), upper, inner)
    return [lower @ emit(ops.Tril(-1), inner) + emit(ops.Triu(), inner) @ upper, None, None]


def _qr(op: ops.Qr, ys: Values, xs: Values, dxs: Values) -> list[Value]:
    """`q` follows from the first `k` columns, and turns within its own span by `turn`."""
    *_, m, n = xs[0].shape
    k, (change,) = min_dim(m, n), dxs
    q, r = _resized(ys[0], m, k), _resized(ys[1], k, n)
    moved = emit(ops.TriangularSolve(left_side=False), _resized(r, k, k), _resized(change, m, k))
    within = _adjoint(q) @ moved
    turn = (below := emit(ops.Tril(-1), within)) - _adjoint(below)
    if q.dtype.kind == "complex":
        turn += _embedded(_diagonal(within) - snp.real(_diagonal(within)))
    dr = emit(ops.Triu(), _adjoint(q) @ change - turn @ r)
    dq = q @ (turn - within) + moved
    if op.full_matrices and not proves(m, "<=", n):
        return [*_arbitrary(op, ys[:1], dxs, "mode='reduced'"), _resized(dr, m, n)]
    return [dq, dr]


def _arbitrary(op: Op, ys: Values, dxs: Values, fix: str) -> list[Value]:
    reason = f"the extra vectors of a matrix that is not square are arbitrary; use {fix}"
    return stand_in(op.name, reason, ys, dxs)


def _svd(op: ops.Svd, ys: Values, xs: Values, dxs: Values) -> list[Value]:
    *_, m, n = xs[0].shape
    k, s, (change,) = min_dim(m, n), ys[1], dxs
    u, v = _resized(ys[0], m, k), _adjoint(_resized(ys[2], k, n))
    inner = _adjoint(u) @ (along_u := change @ v)
    ds = snp.real(_diagonal(inner))
    if op.full_matrices and m != n:
        du, dvh = _arbitrary(op, ys[::2], dxs, "full_matrices=False")
        return [du, ds, dvh]
    # The vectors of the value 0 are any that complete the others, so they need not turn.
    vanishes, total = snp.equal(s, 0), _columns(s) + _rows(s)
    over = partial(_over, gaps=total * (_columns(s) - _rows(s)), idle=snp.equal(total, 0))
    inverse = snp.where(vanishes, 0, 1 / snp.where(vanishes, 1, s))
    left, right = inner * _columns(s), inner * _rows(s)
    turn = over(left + _adjoint(left))
    if u.dtype.kind == "complex":
        turn += _embedded((_diagonal(inner) - ds) * inverse)
    du, dv = u @ turn, v @ over(right + _adjoint(right))
    if not proves(m, "<=", n):
        du += (along_u - u @ inner) * _columns(inverse)
    if not proves(n, "<=", m):
        dv += (_adjoint(change) @ u - v @ _adjoint(inner)) * _columns(inverse)
    return [du, ds, _adjoint(dv)]


def _eigh(op: ops.Eigh, ys: Values, xs: Values, dxs: Values) -> list[Value]:
    w, v = ys
    inner = _adjoint(v) @ _hermitian(*dxs, lower=op.lower) @ v
    return [snp.real(_diagonal(inner)), v @ _over(inner, _columns(w) - _rows(w))]


def _eigensystem(w: Value, v: Value, change: Value) -> tuple[Value, Value]:
    """Each vector keeps the length 1, and its greatest element stays real."""
    inner = snp.linalg.solve(v, converted(change, v.dtype) @ v)
    dv, sizes = v @ _over(inner, _columns(w) - _rows(w)), abs(v)
    ties = snp.equal(sizes, snp.max(sizes, -2, keepdims=True, initial=0))
    peak = ties & snp.equal(snp.cumsum(ties, -2), 1)
    stretch = snp.real(snp.sum(snp.conjugate(v) * dv, -2))
    phase = snp.imag(snp.sum(snp.where(peak, dv, 0), -2) / snp.sum(snp.where(peak, v, 0), -2))
    return _diagonal(inner), dv - v * _columns(emit(ops.Complex(), stretch, phase))


def _eig(op: ops.Eig, ys: Values, xs: Values, dxs: Values) -> list[Value]:
    dw, right = _eigensystem(ys[0], ys[-1], *dxs)
    left = [_eigensystem(snp.conjugate(ys[0]), ys[1], _adjoint(*dxs))[1]] if op.left else []
    return [dw, *left, right]


def _triangular_solve(op: ops.TriangularSolve, ys: Values, xs: Values, dxs: Any) -> Value:
    (y,), (da, db) = ys, dxs
    if da is not None:
        da = emit(ops.Tril(-op.unit_diagonal) if op.lower else ops.Triu(+op.unit_diagonal), da)
        da = snp.conjugate(da) if op.conjugate_a else da
        da = snp.matrix_transpose(da) if op.transpose_a else da
        moved = da @ y if op.left_side else y @ da
        db = -moved if db is None else db - moved
    return emit(op, xs[0], db)


def _tridiagonal_solve(op: Op, ys: Values, xs: Values, dxs: Any) -> Value:
    (y,), total = ys, or_zeros(dxs[3], xs[3])
    for diagonal, places in zip(dxs, (1, 0, -1), strict=False):
        if diagonal is not None:
            total -= _rows(diagonal) * shifted(y, y.ndim - 2, places)
    return emit(op, *xs[:3], total)


def determinant_tangent(y: Value, x: Value, dx: Value) -> Value:
    """By the cofactors: from the inverse, or where that does not exist, from singular values."""
    singular = placed(snp.equal(y, 0), x.shape, range(y.ndim))
    inverse = snp.linalg.inv(snp.where(singular, _on_diagonal(x), x))
    regular = placed(y, x.shape, range(y.ndim)) * snp.matrix_transpose(inverse)

    def by_singular_values() -> list[Value]:
        distinct = _on_diagonal(x) * (1 + emit(ops.Iota(x.dtype, x.shape, x.ndim - 1)))
        u, s, vh = current().add_op(ops.Svd(), snp.where(singular, x, distinct))
        phase = snp.linalg.slogdet(u @ vh).sign
        cofactors = snp.conjugate((u * _columns(product_of_others(s, s.ndim - 1))) @ vh)
        return [snp.where(singular, placed(phase, x.shape, range(y.ndim)) * cofactors, regular)]

    (cofactors,) = add_region(
        current(), ops.Cond, [snp.any(singular)], [], by_singular_values, lambda: [regular]
    )
    return snp.sum(cofactors * dx, (-2, -1))


TANGENTS: dict[type[Op], Any] = {
    ops.Cholesky: _cholesky,
    ops.Eig: _eig,
    ops.Eigh: _eigh,
    ops.Lu: _lu,
    ops.Qr: _qr,
    ops.Svd: _svd,
    ops.TriangularSolve: _triangular_solve,
    ops.TridiagonalSolve: _tridiagonal_solve,
}
