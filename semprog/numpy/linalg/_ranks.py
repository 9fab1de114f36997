"""What depends on a matrix's rank: the pseudo-inverse and least squares."""

from __future__ import annotations

import math

import ml_dtypes

from semprog import ops
from semprog.errors import ArgumentError
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy import _arithmetic as A
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy._contraction import matmul
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import asvalue, promote
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reshaping import expand_dims, squeeze
from semprog.numpy.linalg._factors import eigvalsh, svd, svdvals
from semprog.numpy.linalg._matrices import adjoint, require_matrix
from semprog.numpy.linalg._solving import inv
from semprog.types import max_dim
from semprog.types.dtypes import REAL, i32, real_part


@recorded
def pinv(a: Operand, rcond: Operand | None = None, *, rtol: Operand | None = None) -> Value:
    """The pseudo-inverse. Its derivatives are those at a constant rank.

    Singular values up to `rtol` times the greatest count as 0. The default is the dtype's epsilon
    times the longer side. `rcond` is another name for `rtol`.
    """
    if rcond is not None and rtol is not None:
        raise ArgumentError.Signature("snp.linalg.pinv", "give rcond or rtol, not both")
    (x,) = promote(a, to_inexact=True)
    return _pseudo_inverse(x, rcond if rtol is None else rtol)[0]


@recorded
def lstsq(
    a: Operand, b: Operand, rcond: Operand | None = None
) -> tuple[Value, Value, Value, Value]:
    """The least `x` that brings `a @ x` nearest to `b`, the residuals, the rank, and `svdvals(a)`.

    `rcond` is as for `pinv`, and a negative one means epsilon. There is a sum of squared residuals
    for each column of `b`, even where NumPy gives none because the rank is short.
    """
    matrix, given = promote(a, b, to_inexact=True)
    columns = expand_dims(given, -1) if given.ndim == 1 else given
    require_matrix(columns, "a right-hand side that is not a vector")
    if rcond is not None:
        limit = asvalue(rcond, real_part(matrix.dtype))
        rcond = L.where(limit < 0, _epsilon(matrix), limit)
    inverse, dropped = _pseudo_inverse(matrix, rcond)
    x = matmul(inverse, columns)
    misses = columns - matmul(matrix, x)
    residuals = R.sum(A.real(misses * A.conjugate(misses)), -2)
    rank = R.count_nonzero(~dropped, -1)
    return squeeze(x, -1) if given.ndim == 1 else x, residuals, rank, svdvals(matrix)


@recorded
def matrix_rank(
    A: Operand, tol: Operand | None = None, hermitian: bool = False, *, rtol: Operand | None = None
) -> Value:
    """How many singular values exceed `tol`, or else `rtol` times the greatest, as for `pinv`."""
    if tol is not None and rtol is not None:
        raise ArgumentError.Signature("snp.linalg.matrix_rank", "give tol or rtol, not both")
    (x,) = promote(A, to_inexact=True)
    if x.ndim < 2:
        return asvalue(R.any(x), i32)
    s = abs(eigvalsh(x)) if as_flag(hermitian, "hermitian") else svdvals(x)
    cutoff = _cutoff(x, s, rtol) if tol is None else promote(s, tol)[1]
    return R.count_nonzero(s > expand_dims(cutoff, -1), -1)


def _epsilon(x: Value) -> float:
    return float(ml_dtypes.finfo(x.dtype.storage).eps)


def _cutoff(x: Value, s: Value, rtol: Operand | None) -> Value:
    """For each matrix, the size up to which one of its singular values counts as 0."""
    if rtol is None:
        rtol = A.multiply(asvalue(max_dim(*x.shape[-2:]), s.dtype), _epsilon(x))
    cutoff = A.multiply(R.max(s, -1, initial=0), rtol)
    Constraints().kind(None, cutoff.dtype, REAL)
    return cutoff


def _pseudo_inverse(x: Value, rtol: Operand | None) -> tuple[Value, Value]:
    """The pseudo-inverse, and which singular values it takes for 0."""
    fixed = emit(ops.StopGradient(), x)
    u, s, vh = svd(fixed, full_matrices=False)
    dropped = L.less_equal(s, expand_dims(_cutoff(x, s, rtol), -1))
    truncates = rtol is not None
    left, right = _moving_bases(A.subtract(x, fixed), u, s, adjoint(vh), dropped, truncates)
    # For any bases of the column space and the row space, the result is R @ inv(L.H @ x @ R) @ L.H.
    # Here that core is the singular values, so the product is needed only for its derivative.
    core = matmul(adjoint(left), matmul(x, right))
    diagonal = asvalue(L.where(dropped, 1, s), x.dtype)
    core = A.add(
        emit(ops.EmbedDiagonal(diagonal.ndim - 1, diagonal.ndim), diagonal),
        A.subtract(core, emit(ops.StopGradient(), core)),
    )
    return matmul(matmul(right, inv(core)), adjoint(left)), dropped


def _moving_bases(
    change: Value, u: Value, s: Value, v: Value, dropped: Value, truncates: bool
) -> tuple[Value, Value]:
    """The singular vectors that are kept, as bases that follow a `change` in the matrix.

    The change is zero, and carries only derivatives. The vectors themselves have none where
    singular values repeat, but the spaces that they span do. The dropped columns are zero.
    """
    columns, rows = expand_dims(s, -2), expand_dims(s, -1)
    unused = expand_dims(dropped, -2)
    along_u, along_v = matmul(change, v), matmul(adjoint(change), u)
    scale = L.where(unused, math.inf, columns)
    left = A.add(L.where(unused, 0, u), A.divide(along_u, scale))
    right = A.add(L.where(unused, 0, v), A.divide(along_v, scale))
    if not truncates:
        return left, right
    # A dropped value that is more than rounding error also turns each kept vector toward its own.
    gap = A.subtract(columns, rows)
    coupled = L.logical_and(expand_dims(dropped, -1), L.greater(gap, 0))
    ratio, gap = A.divide(rows, scale), L.where(coupled, gap, math.inf)
    weight = A.divide(ratio, A.add(ratio, 1))

    def turn(vectors: Value, coupling: Value) -> Value:
        angles = A.multiply(A.add(A.multiply(ratio, coupling), adjoint(coupling)), weight)
        return matmul(vectors, A.divide(angles, gap))

    coupling = matmul(adjoint(u), along_u)
    return A.add(left, turn(u, coupling)), A.add(right, turn(v, adjoint(coupling)))
