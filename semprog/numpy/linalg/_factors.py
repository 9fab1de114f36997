"""Factorizations, and the determinant."""

from __future__ import annotations

from functools import partial
from typing import Literal, NamedTuple, overload

from semprog import ops
from semprog.ir.regions import add_region
from semprog.ir.value import Operand, Value
from semprog.numpy import _arithmetic as A
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy import _transcendental as T
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import promote
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reshaping import matrix_transpose
from semprog.numpy.linalg._matrices import choose, factor, square
from semprog.types.dtypes import i32

DETERMINANT = "semprog.det"
"""The label by which `det`'s rule is found, so that no file or text need keep it."""


class QRResult(NamedTuple):
    """The factors of `Q @ R`."""

    Q: Value
    R: Value


class SVDResult(NamedTuple):
    """The factors of `U * S @ Vh`."""

    U: Value
    S: Value
    Vh: Value


class EighResult(NamedTuple):
    """Real eigenvalues, ascending, and an eigenvector in each column."""

    eigenvalues: Value
    eigenvectors: Value


class EigResult(NamedTuple):
    """Complex eigenvalues, and an eigenvector in each column."""

    eigenvalues: Value
    eigenvectors: Value


class SlogdetResult(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Value
    logabsdet: Value


@recorded
def cholesky(a: Operand, /, *, upper: bool = False) -> Value:
    """The lower triangular `l` of `a == l @ l.H`, or `l.H` if `upper`. Reads that triangle only."""
    if as_flag(upper, "upper"):
        return matrix_transpose(cholesky(matrix_transpose(a)))
    return factor(ops.Cholesky(), a)[0]


@overload
def qr(a: Operand, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: Operand, mode: Literal["r"]) -> Value: ...
@recorded
def qr(a: Operand, mode: str = "reduced") -> QRResult | Value:
    """Orthonormal columns `Q` and an upper triangle `R`. `"complete"` makes `Q` square."""
    full = choose(mode, "mode", {"reduced": False, "complete": True, "r": False})
    result = QRResult(*factor(ops.Qr(full), a))
    return result.R if mode == "r" else result


@overload
def svd(a: Operand, full_matrices: bool = True, compute_uv: Literal[True] = True) -> SVDResult: ...
@overload
def svd(a: Operand, full_matrices: bool = True, *, compute_uv: Literal[False]) -> Value: ...
@overload
def svd(a: Operand, full_matrices: bool, compute_uv: Literal[False]) -> Value: ...
@overload
def svd(a: Operand, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Value: ...
@recorded
def svd(a: Operand, full_matrices: bool = True, compute_uv: bool = True) -> SVDResult | Value:
    """The singular value decomposition.

    The vectors have a derivative if the values are distinct, and `a` is square or the form reduced.
    """
    op = ops.Svd(as_flag(full_matrices, "full_matrices"))
    return SVDResult(*factor(op, a)) if as_flag(compute_uv, "compute_uv") else svdvals(a)


@recorded
def svdvals(x: Operand, /) -> Value:
    """The singular values, descending."""
    return factor(ops.Svd(compute_uv=False), x)[0]


@recorded
def eigh(a: Operand, UPLO: Literal["L", "U"] = "L") -> EighResult:
    """The eigensystem of a Hermitian matrix, of which the lower or the upper triangle is read."""
    lower = choose(UPLO, "UPLO", {"L": True, "U": False, "l": True, "u": False})
    return EighResult(*factor(ops.Eigh(lower), a))


@recorded
def eigvalsh(a: Operand, UPLO: Literal["L", "U"] = "L") -> Value:
    """The eigenvalues that `eigh` gives."""
    return eigh(a, UPLO).eigenvalues


@recorded
def eig(a: Operand) -> EigResult:
    """The eigensystem of a square matrix. Its dtype is complex, even where its values are real."""
    return EigResult(*factor(ops.Eig(), a))


@recorded
def eigvals(a: Operand) -> Value:
    """The eigenvalues that `eig` gives."""
    return factor(ops.Eig(right=False), a)[0]


@recorded
def lu_factor(a: Operand) -> tuple[Value, Value]:
    """Both LU factors in one matrix, and for each row the one that it was swapped with."""
    lu, pivots, _ = factor(ops.Lu(), a)
    return lu, pivots


@recorded
def slogdet(a: Operand) -> SlogdetResult:
    """The determinant's sign or phase, and the log of its magnitude: 0 and -inf if it is 0."""
    lu, pivots = lu_factor(square(a))
    diagonal = emit(ops.ExtractDiagonal(lu.ndim - 2, lu.ndim - 1), lu)
    magnitudes = A.absolute(diagonal)
    if lu.dtype.kind == "complex":  # Unlike this quotient, `sign` has no derivative.
        signs = A.divide(diagonal, L.where(L.equal(magnitudes, 0), 1, magnitudes))
    else:
        signs = A.sign(diagonal)
    unswapped = L.equal(pivots, emit(ops.Iota(i32, pivots.shape, pivots.ndim - 1)))
    signs = L.where(unswapped, signs, A.negative(signs))
    return SlogdetResult(R.prod(signs, -1), R.sum(T.log(magnitudes), -1))


@recorded
def det(a: Operand) -> Value:
    """The determinant. It has a derivative rule of its own, which holds at a singular matrix."""
    (x,) = promote(square(a), to_inexact=True)

    def from_factors(x: Value) -> list[Value]:
        sign, logabsdet = slogdet(x)
        return [A.multiply(sign, T.exp(logabsdet))]

    return add_region(
        current(), partial(ops.CustomDerivative, label=DETERMINANT), [x], [x.type], from_factors
    )[0]
