"""Products, factorizations and solvers. Where PyTorch raises for a bad matrix, these give NaN."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.control import scan
from semprog.frontends.torch.node import Node, cast, working
from semprog.frontends.torch.table import directly, translate_all, translates
from semprog.ir import Value
from semprog.numpy import linalg
from semprog.numpy._promotion import broadcast_shapes
from semprog.numpy._recording import emit
from semprog.types import max_dim, min_dim
from semprog.types.dims import product


def _scaled(x: Value, factor: Any) -> Value:
    return x if factor == 1 else x * cast(factor, x.dtype)


@translates("addbmm addmm baddbmm")
def add_product(node: Node, start: Value, x: Value, y: Value, *, beta: Any, alpha: Any) -> Value:
    total = snp.matmul(x, y, dtype=working(node.dtype))
    if total.ndim > len(node.shape):
        total = total.sum(0, total.dtype)
    total = _scaled(total, alpha)
    total = total if beta == 0 else total + _scaled(start.astype(total.dtype), beta)
    return total.astype(node.dtype)


@translates("linear")
def linear(node: Node, x: Value, weight: Value, bias: Value | None) -> Value:
    """The weight is contracted as it lies, with no transpose."""
    x, weight = x.astype(node.dtype), weight.astype(node.dtype)
    y = emit(ops.DotGeneral((x.ndim - 1,), (weight.ndim - 1,)), x, weight)
    return y if bias is None else y + bias.astype(y.dtype)


@translates("_grouped_mm transformers::grouped_mm_fallback")
def grouped_product(
    node: Node, x: Value, weights: Value, ends: Any, bias: Any = None, *_: Any
) -> Any:
    """Each run of rows times its own matrix, as for experts. Every matrix meets all rows."""
    if (x.ndim, weights.ndim) != (2, 3) or bias is not None:
        node.refuse("it must multiply a matrix by a stack of matrices, without a bias")
    rows = snp.arange(x.shape[0])[:, None]

    def fill(y: Value, group: list[Value]) -> tuple[Value, None]:
        weight, end = group
        return snp.where(rows < end, snp.matmul(x, weight, dtype=node.dtype), y), None

    return scan(fill, snp.zeros(node.shape, node.dtype), [weights, ends], reverse=True)[0]


@translates("_trilinear")
def trilinear(node: Node, a: Value, b: Value, c: Value, *axes: Any) -> Value:
    *missing, summed, _ = axes
    every, terms = range(a.ndim + len(missing[0])), list[Any]()
    for x, absent in zip((a, b, c), missing, strict=True):
        terms += [x, [axis for axis in every if axis not in absent]]
    return snp.einsum(*terms, [axis for axis in every if axis not in summed])


def _adjoint(x: Value) -> Value:
    return snp.conj(snp.matrix_transpose(x))


def _stacked(*matrices: Value) -> list[Value]:
    """The matrices with one batch shape."""
    batch = broadcast_shapes(*(x.shape[:-2] for x in matrices))
    return [snp.broadcast_to(x, (*batch, *x.shape[-2:])) for x in matrices]


def _solve(a: Value, b: Value, *, left: bool) -> Value:
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return _solve(a, b[..., None], left=left)[..., 0]
    return linalg.solve(a, b) if left else _adjoint(linalg.solve(_adjoint(a), _adjoint(b)))


def _solve_triangular(a: Value, b: Value, *, upper: bool, left: bool, unitriangular: bool) -> Value:
    return emit(ops.TriangularSolve(left, not upper, unit_diagonal=unitriangular), *_stacked(a, b))


def _triangular_solve(b: Value, a: Value, upper: bool, transpose: bool, unit: bool) -> list[Value]:
    a, b = _stacked(a, b)
    return [emit(ops.TriangularSolve(True, not upper, transpose, False, unit), a, b), a]


def _cholesky(a: Value, upper: bool) -> Value:
    return _adjoint(emit(ops.Cholesky(), _adjoint(a))) if upper else emit(ops.Cholesky(), a)


def _cholesky_solve(b: Value, factor: Value, upper: bool) -> Value:
    lower, b = _stacked(_adjoint(factor) if upper else factor, b)
    half = emit(ops.TriangularSolve(lower=True), lower, b)
    return emit(ops.TriangularSolve(), _adjoint(lower), half)


def _cholesky_inverse(factor: Value, upper: bool) -> Value:
    return _cholesky_solve(snp.eye(factor.shape[-1], dtype=factor.dtype), factor, upper)


def _lu_unpack(lu: Value, order: Value) -> list[Value]:
    rows, columns = lu.shape[-2:]
    rank = min_dim(rows, columns)
    lower = snp.tril(lu[..., :rank], -1) + snp.eye(rows, rank, dtype=lu.dtype)
    swaps = snp.equal(snp.arange(rows)[:, None], order[..., None, :]).astype(lu.dtype)
    return [swaps, lower, snp.triu(lu[..., :rank, :])]


def _lu_solve(lu: Value, pivots: Value, b: Value, *, left: bool, adjoint: bool) -> Value:
    if not left:
        return _adjoint(_lu_solve(lu, pivots, _adjoint(b), left=True, adjoint=not adjoint))
    lu, b = _stacked(lu, b)
    swaps = snp.broadcast_to(pivots - 1, lu.shape[:-1])
    return linalg.lu_solve((lu, swaps), b, "C" if adjoint else "N")


def _householder_product(reflectors: Value, scales: Value, columns: Any = None) -> Value:
    rows, own = reflectors.shape[-2:]
    vectors = snp.tril(reflectors, -1) + snp.eye(rows, own, dtype=reflectors.dtype)
    start = snp.eye(rows, own if columns is None else columns, dtype=reflectors.dtype)

    def reflect(q: Value, step: list[Value]) -> tuple[Value, None]:
        vector, scale = step[0][..., None], step[1][..., None, None]
        return q - scale * vector @ (_adjoint(vector) @ q), None

    steps = [snp.moveaxis(x, -1, 0) for x in (vectors[..., : scales.shape[-1]], scales)]
    start = snp.broadcast_to(start, (*reflectors.shape[:-2], *start.shape))
    return scan(reflect, start, steps, reverse=True)[0]


def _apply_reflectors(a: Value, scales: Value, b: Value, left: bool, transpose: bool) -> Value:
    q = _householder_product(a, scales, a.shape[-2])
    q = _adjoint(q) if transpose else q
    return q @ b if left else b @ q


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "bmm.default dot matmul mm.default mv": snp.matmul,
    "cholesky linalg_cholesky": _cholesky,
    "cholesky_inverse": _cholesky_inverse,
    "cholesky_solve": _cholesky_solve,
    "linalg_det": linalg.det,
    "linalg_eig": linalg.eig,
    "linalg_eigh": linalg.eigh,
    "linalg_eigvals": linalg.eigvals,
    "linalg_eigvalsh": linalg.eigvalsh,
    "linalg_householder_product": _householder_product,
    "linalg_inv": linalg.inv,
    "linalg_lu_solve": _lu_solve,
    "linalg_matrix_exp": linalg.expm,
    "linalg_slogdet": linalg.slogdet,
    "linalg_solve": _solve,
    "linalg_solve_triangular": _solve_triangular,
    "linalg_svd": lambda a, full_matrices, driver: linalg.svd(a, full_matrices),
    "linalg_svdvals": lambda a, driver: linalg.svdvals(a),
    "ormqr": _apply_reflectors,
    "triangular_solve": _triangular_solve,
}
translate_all(directly, _FUNCTIONS)


def _unset(node: Node, position: int) -> Value:
    type = node.result_types[position]
    return snp.zeros(type.shape, type.dtype)


@translates("_linalg_svd")
def svd(node: Node, a: Value, full: bool, has_vectors: bool, *, driver: object) -> Sequence[Value]:
    if has_vectors:
        return linalg.svd(a, full)
    return [_unset(node, 0), linalg.svdvals(a), _unset(node, 2)]


@translates("_linalg_eigh")
def eigh(node: Node, a: Value, triangle: Any, has_vectors: bool) -> Sequence[Value]:
    values, vectors = linalg.eigh(a, triangle)
    return [values, vectors if has_vectors else _unset(node, 1)]


@translates("linalg_tensorinv")
def tensor_inverse(node: Node, a: Value, split: int) -> Value:
    size = product(a.shape[:split])
    return linalg.inv(a.reshape(size, size)).reshape(node.shape)


@translates("linalg_qr")
def qr(node: Node, a: Value, mode: str) -> list[Value]:
    q, r = linalg.qr(a, "complete" if mode == "complete" else "reduced")
    return [_unset(node, 0) if mode == "r" else q, r]


def _lu(node: Node, a: Value, pivot: bool) -> Sequence[Value]:
    if not pivot:
        node.refuse("it must pivot")
    return node.builder.add_op(ops.Lu(), a)


@translates("linalg_lu_factor linalg_lu_factor_ex")
def lu_factor(node: Node, a: Value, *, pivot: bool, check_errors: bool = False) -> list[Value]:
    """Pivots count from 1, and so does the first zero on the diagonal, if there is one."""
    lu, pivots, _ = _lu(node, a, pivot)
    if len(node.result_types) == 2:
        return [lu, pivots + 1]
    is_zero = snp.equal(snp.diagonal(lu, 0, -2, -1), 0)
    before = snp.count_nonzero(snp.equal(snp.cumsum(is_zero, -1), 0), -1)
    return [lu, pivots + 1, snp.where(snp.any(is_zero, -1), before + 1, 0)]


@translates("linalg_lu")
def lu(node: Node, a: Value, *, pivot: bool) -> list[Value]:
    factors, _, order = _lu(node, a, pivot)
    return _lu_unpack(factors, order)


@translates("lu_unpack")
def lu_unpack(node: Node, lu: Value, pivots: Value, has_data: bool, has_pivots: bool) -> Any:
    parts = _lu_unpack(lu, emit(ops.PivotsToPermutation(lu.shape[-2]), pivots - 1))
    wanted = (has_pivots, has_data, has_data)
    return [part if wanted[at] else _unset(node, at) for at, part in enumerate(parts)]


@translates("linalg_pinv.atol_rtol_tensor")
def pseudoinverse(node: Node, a: Value, *, atol: Any, rtol: Any, hermitian: bool) -> Value:
    if a.size == 0:
        return _unset(node, 0)
    u, s, vh = linalg.svd(snp.tril(a) + _adjoint(snp.tril(a, -1)) if hermitian else a, False)
    atol = cast(0 if atol is None else atol, s.dtype)
    usual = cast(max_dim(*a.shape[-2:]), s.dtype) * float(np.finfo(s.dtype.storage).eps)
    rtol = snp.where(atol > 0, 0, usual) if rtol is None else cast(rtol, s.dtype)
    is_kept = s > snp.maximum(atol, rtol * s[..., 0])[..., None]
    inverted = snp.where(is_kept, 1 / snp.where(is_kept, s, 1), 0)
    return _adjoint(vh) * inverted[..., None, :] @ _adjoint(u)
