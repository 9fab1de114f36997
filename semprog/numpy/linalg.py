"""Linear algebra, under the names of `numpy.linalg` and, where NumPy has none, of `scipy.linalg`.

The last two axes hold a matrix, and any others are a batch. Integers are taken as floats; `f16` and
`bf16` cannot be factored. Where NumPy raises `LinAlgError` for what a matrix holds, these give NaN
or infinities. `spec/ops/linalg.md` has the details.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, Literal, NamedTuple, TypeVar, overload

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError, InferenceError
from semprog.errors.argument import as_int
from semprog.errors.base import describe
from semprog.ir.constraints import Constraints
from semprog.ir.op import Op
from semprog.ir.regions import add_region
from semprog.ir.value import Operand, Value
from semprog.numpy import _arithmetic as A
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy import _transcendental as T
from semprog.numpy._applying import widened
from semprog.numpy._contraction import matmul
from semprog.numpy._guards import require
from semprog.numpy._options import as_choice, as_flag
from semprog.numpy._promotion import as_axes, asvalue, broadcast, broadcast_shapes, promote
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reshaping import Axes, expand_dims, matrix_transpose, moveaxis, squeeze
from semprog.types import Shape, max_dim
from semprog.types.dims import product, proves
from semprog.types.dtypes import REAL, f32, i32

__all__ = [
    "EigResult",
    "EighResult",
    "QRResult",
    "SVDResult",
    "SlogdetResult",
    "cholesky",
    "det",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lu_factor",
    "matrix_power",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]

_T = TypeVar("_T")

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
    return _factor(ops.Cholesky(), a)[0]


@overload
def qr(a: Operand, mode: Literal["reduced", "complete"] = "reduced") -> QRResult: ...
@overload
def qr(a: Operand, mode: Literal["r"]) -> Value: ...
@recorded
def qr(a: Operand, mode: str = "reduced") -> QRResult | Value:
    """Orthonormal columns `Q` and an upper triangle `R`. `"complete"` makes `Q` square."""
    full = _choose(mode, "mode", {"reduced": False, "complete": True, "r": False})
    result = QRResult(*_factor(ops.Qr(full), a))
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
    return SVDResult(*_factor(op, a)) if as_flag(compute_uv, "compute_uv") else svdvals(a)


@recorded
def svdvals(x: Operand, /) -> Value:
    """The singular values, descending."""
    return _factor(ops.Svd(compute_uv=False), x)[0]


@recorded
def eigh(a: Operand, UPLO: Literal["L", "U"] = "L") -> EighResult:
    """The eigensystem of a Hermitian matrix, of which the lower or the upper triangle is read."""
    lower = _choose(UPLO, "UPLO", {"L": True, "U": False, "l": True, "u": False})
    return EighResult(*_factor(ops.Eigh(lower), a))


@recorded
def eigvalsh(a: Operand, UPLO: Literal["L", "U"] = "L") -> Value:
    """The eigenvalues that `eigh` gives."""
    return eigh(a, UPLO).eigenvalues


@recorded
def eig(a: Operand) -> EigResult:
    """The eigensystem of a square matrix. Its dtype is complex, even where its values are real."""
    return EigResult(*_factor(ops.Eig(), a))


@recorded
def eigvals(a: Operand) -> Value:
    """The eigenvalues that `eig` gives."""
    return _factor(ops.Eig(right=False), a)[0]


@recorded
def lu_factor(a: Operand) -> tuple[Value, Value]:
    """Both LU factors in one matrix, and for each row the one that it was swapped with."""
    lu, pivots, _ = _factor(ops.Lu(), a)
    return lu, pivots


@recorded
def solve_triangular(
    a: Operand,
    b: Operand,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Value:
    """`solve` for one triangle of `a`: as it is, transposed (`"T"`), or conjugated too (`"C"`)."""
    form = _choose(trans, "trans", {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2})
    op = ops.TriangularSolve(
        lower=as_flag(lower, "lower"),
        transpose_a=form > 0,
        conjugate_a=form == 2,
        unit_diagonal=as_flag(unit_diagonal, "unit_diagonal"),
    )
    matrix, given = promote(a, b, to_inexact=True)
    columns = _right_hand_sides(matrix, given)
    x = emit(op, _rebatch(matrix, columns.shape[:-2]), columns)
    return squeeze(x, -1) if given.ndim == 1 else x


@recorded
def solve(a: Operand, b: Operand) -> Value:
    """The `x` of `a @ x == b`. `b` is a vector only if its rank is 1; batches broadcast."""
    matrix, given = promote(a, b, to_inexact=True)
    lu, _, order = _factor(ops.Lu(), _square(matrix))
    columns = _right_hand_sides(lu, given)
    order = broadcast(order, (*columns.shape[:-2], order.shape[-1]))
    x = _substitute(_rebatch(lu, columns.shape[:-2]), _reorder_rows(columns, order))
    return squeeze(x, -1) if given.ndim == 1 else x


@recorded
def inv(a: Operand) -> Value:
    """The inverse."""
    lu, _, order = _factor(ops.Lu(), _square(a))
    return _substitute(lu, _unit_rows(order, lu))


@recorded
def slogdet(a: Operand) -> SlogdetResult:
    """The determinant's sign or phase, and the log of its magnitude: 0 and -inf if it is 0."""
    lu, pivots = lu_factor(_square(a))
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
    (x,) = promote(_square(a), to_inexact=True)

    def from_factors(x: Value) -> list[Value]:
        sign, logabsdet = slogdet(x)
        return [A.multiply(sign, T.exp(logabsdet))]

    return add_region(
        current(), partial(ops.CustomDerivative, label=DETERMINANT), [x], [x.type], from_factors
    )[0]


@recorded
def pinv(a: Operand, rcond: Operand | None = None, *, rtol: Operand | None = None) -> Value:
    """The pseudo-inverse. Its derivatives are those at a constant rank.

    Singular values up to `rtol` times the greatest count as 0. The default is the dtype's epsilon
    times the longer side. `rcond` is another name for `rtol`.
    """
    if rcond is not None and rtol is not None:
        raise ArgumentError.Signature("snp.linalg.pinv", "give rcond or rtol, not both")
    (x,) = promote(a, to_inexact=True)
    fixed = emit(ops.StopGradient(), x)
    u, s, vh = svd(fixed, full_matrices=False)
    truncates = rcond is not None or rtol is not None
    if (rtol := rcond if rtol is None else rtol) is None:
        side = asvalue(max_dim(u.shape[-2], vh.shape[-1]), s.dtype)
        rtol = A.multiply(side, float(np.finfo(s.dtype.storage).eps))
    largest = R.max(s, -1, initial=0)
    cutoff = A.multiply(largest, rtol)
    Constraints().kind(None, cutoff.dtype, REAL)
    dropped = L.less_equal(s, expand_dims(cutoff, -1))
    left, right = _moving_bases(A.subtract(x, fixed), u, s, _adjoint(vh), dropped, truncates)
    # For any bases of the column space and the row space, the result is R @ inv(L.H @ x @ R) @ L.H.
    # Here that core is the singular values, so the product is needed only for its derivative.
    core = matmul(_adjoint(left), matmul(x, right))
    diagonal = asvalue(L.where(dropped, 1, s), x.dtype)
    core = A.add(
        emit(ops.EmbedDiagonal(diagonal.ndim - 1, diagonal.ndim), diagonal),
        A.subtract(core, emit(ops.StopGradient(), core)),
    )
    return matmul(matmul(right, inv(core)), _adjoint(left))


def _moving_bases(
    change: Value, u: Value, s: Value, v: Value, dropped: Value, truncates: bool
) -> tuple[Value, Value]:
    """The singular vectors that are kept, as bases that follow a `change` in the matrix.

    The change is zero, and carries only derivatives. The vectors themselves have none where
    singular values repeat, but the spaces that they span do. The dropped columns are zero.
    """
    columns, rows = expand_dims(s, -2), expand_dims(s, -1)
    unused = expand_dims(dropped, -2)
    along_u, along_v = matmul(change, v), matmul(_adjoint(change), u)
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
        angles = A.multiply(A.add(A.multiply(ratio, coupling), _adjoint(coupling)), weight)
        return matmul(vectors, A.divide(angles, gap))

    coupling = matmul(_adjoint(u), along_u)
    return A.add(left, turn(u, coupling)), A.add(right, turn(v, _adjoint(coupling)))


def _adjoint(x: Value) -> Value:
    return matrix_transpose(A.conjugate(x))


@recorded
def matrix_power(a: Operand, n: int) -> Value:
    """`a` multiplied by itself `n` times, a literal. A negative `n` takes the inverse."""
    x, exponent = _square(a), as_int(n, "the exponent")
    if exponent == 0:
        return _unit_rows(emit(ops.Iota(i32, x.shape[:-1], x.ndim - 2)), x)
    squares = [x if exponent > 0 else inv(x)]
    for _ in range(abs(exponent).bit_length() - 1):
        squares.append(matmul(squares[-1], squares[-1]))
    return reduce(matmul, [each for bit, each in enumerate(squares) if abs(exponent) >> bit & 1])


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


def _factor(op: Op, a: Operand) -> tuple[Value, ...]:
    return current().add_op(op, *promote(a, to_inexact=True))


def _choose(option: object, argument: str, meanings: dict[Any, _T]) -> _T:
    return meanings[as_choice(option, argument, meanings)]


def _require_matrix(x: Value, subject: str) -> None:
    if x.ndim < 2:
        raise InferenceError.RankMismatch(subject, "at least 2", x.ndim)


def _square(a: Operand) -> Value:
    """`a` as matrices whose two extents are one and the same, under a guard if need be."""
    x = asvalue(a)
    _require_matrix(x, "a matrix")
    *batch, m, n = x.shape
    require(m, "==", n, "the matrix must be square")
    side = n if isinstance(n, int) else m
    return broadcast(x, (*batch, side, side))


def _rebatch(x: Value, batch: Shape) -> Value:
    return broadcast(x, (*batch, *x.shape[-2:]))


def _right_hand_sides(a: Value, b: Value) -> Value:
    """`b` as matrices, in the batch shape that it and `a` broadcast to."""
    columns = expand_dims(b, -1) if b.ndim == 1 else b
    _require_matrix(a, "a matrix")
    _require_matrix(columns, "a right-hand side that is not a vector")
    return _rebatch(columns, broadcast_shapes(a.shape[:-2], columns.shape[:-2]))


def _reorder_rows(b: Value, order: Value) -> Value:
    rows, batch = b.ndim - 2, tuple(range(b.ndim - 2))
    requirement = "the right-hand side must have as many rows as the matrix"
    require(b.shape[rows], "==", order.shape[rows], requirement)
    sizes = (*[1] * order.ndim, b.shape[-1])
    return emit(ops.Gather((rows + 1,), (rows,), (rows,), sizes, batch, batch, rows + 1), b, order)


def _unit_rows(order: Value, like: Value) -> Value:
    """The rows of the identity, in this order, as matrices of the type of `like`."""
    columns = emit(ops.Iota(i32, like.shape, like.ndim - 1))
    rows = emit(ops.BroadcastInDim(like.shape, tuple(range(order.ndim))), order)
    return asvalue(L.equal(rows, columns), like.dtype)


def _substitute(lu: Value, b: Value) -> Value:
    """The `x` of `l @ u @ x == b`."""
    halfway = emit(ops.TriangularSolve(lower=True, unit_diagonal=True), lu, b)
    return emit(ops.TriangularSolve(), lu, halfway)
