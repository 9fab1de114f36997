"""Rules for the matrix ops: a matrix at a time, on the LAPACK routines that JAX calls too."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.rules import OpRule, Rules
from semprog.ir.arrays import Array, type_of
from semprog.ir.nodes import make_node
from semprog.types import TensorType


def _scipy() -> Any:
    import scipy.linalg  # noqa: PLC0415 (slow to import, and few programs need it)

    return scipy.linalg


def _lapack(name: str, a: Array) -> Any:
    """The LAPACK routine of this name for the dtype of `a`."""
    return _scipy().get_lapack_funcs(name, (a,))


def _nan(dtype: np.dtype[Any]) -> complex:
    return complex(np.nan, np.nan) if dtype.kind == "c" else np.nan


def _batched(function: Callable[..., Sequence[Any]]) -> OpRule:
    """The rule that applies `function` to each problem of a batch. A `LinAlgError` gives NaN."""

    def rule(op: Any, *arrays: Array) -> list[Array]:
        inferred = make_node(op, tuple(map(type_of, arrays))).result_types
        types: Any = [inferred] if isinstance(inferred, TensorType) else inferred
        results = [np.empty(type.shape, type.dtype) for type in types]
        if not any(result.size for result in results):
            return results
        for index in np.ndindex(arrays[-1].shape[:-2]):
            try:
                answers = function(op, *(array[index] for array in arrays))
            except np.linalg.LinAlgError:
                answers = [_nan(result.dtype) for result in results]
            for result, answer in zip(results, answers, strict=True):
                result[index] = answer
        return results

    return rule


def _finite(a: Array) -> Array:
    """`a`, if an iterative method can take it: on infinities, some of them never stop."""
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError
    return a


def _cholesky(op: ops.Cholesky, a: Array) -> Sequence[Any]:
    factor, failed = _lapack("potrf", a)(a, lower=True)
    return [np.tril(np.full_like(a, _nan(a.dtype))) if failed else factor]


def _permutation(pivots: Array, size: int) -> Array:
    order = np.tile(np.arange(size, dtype=np.int32), (*pivots.shape[:-1], 1))
    for index in np.ndindex(pivots.shape[:-1]):
        rows = order[index]
        for i, j in enumerate(pivots[index].clip(0, size - 1)):
            rows[i], rows[j] = rows[j], rows[i]
    return order


def _lu(op: ops.Lu, a: Array) -> Sequence[Any]:
    factors, pivots = _lapack("getrf", a)(a)[:2] if a.size else (a, np.empty(0, np.int32))
    return factors, pivots, _permutation(pivots, len(a))


def _qr(op: ops.Qr, a: Array) -> Sequence[Any]:
    if not a.size:  # Only a full `q` has elements.
        return np.eye(len(a)), a
    mode = "full" if op.full_matrices else "economic"
    return tuple(_scipy().qr(a, mode=mode, check_finite=False))


def _svd(op: ops.Svd, a: Array) -> Sequence[Any]:
    if not a.size:  # Only a full `u` or `vh` has elements.
        return np.eye(a.shape[0]), (), np.eye(a.shape[1])
    results = _scipy().svd(_finite(a), op.full_matrices, op.compute_uv, check_finite=False)
    return results if op.compute_uv else [results]


def _eigh(op: ops.Eigh, a: Array) -> Sequence[Any]:
    read = np.tril(a) if op.lower else np.triu(a)
    np.fill_diagonal(read, a.diagonal().real)
    routine = _lapack("heevd" if a.dtype.kind == "c" else "syevd", a)
    values, vectors, failed = routine(_finite(read), lower=op.lower)
    if failed:
        raise np.linalg.LinAlgError
    return values, vectors


def _eig(op: ops.Eig, a: Array) -> Sequence[Any]:
    results = _scipy().eig(_finite(a), left=op.left, right=op.right, check_finite=False)
    return results if op.left or op.right else [results]


def _triangular_solve(op: ops.TriangularSolve, a: Array, b: Array) -> Sequence[Any]:
    trsm = _scipy().get_blas_funcs("trsm", (a,))
    a = a.conj() if op.conjugate_a else a
    side = not op.left_side
    return [trsm(1, a, b, side=side, lower=op.lower, trans_a=op.transpose_a, diag=op.unit_diagonal)]


def _tridiagonal_solve(
    op: ops.TridiagonalSolve, below: Array, main: Array, above: Array, b: Array
) -> Sequence[Any]:
    if len(main) == 1:  # SciPy's wrapper refuses empty diagonals.
        x, singular = b / main, main[0] == 0
    else:
        *_, x, singular = _lapack("gtsv", b)(below[1:], main, above[:-1], b)
    if singular:
        raise np.linalg.LinAlgError
    return [x]


RULES: Rules = {
    ops.Cholesky: _batched(_cholesky),
    ops.Eig: _batched(_eig),
    ops.Eigh: _batched(_eigh),
    ops.Lu: _batched(_lu),
    ops.PivotsToPermutation: lambda op, pivots: _permutation(pivots, op.size),
    ops.Qr: _batched(_qr),
    ops.Svd: _batched(_svd),
    ops.TriangularSolve: _batched(_triangular_solve),
    ops.TridiagonalSolve: _batched(_tridiagonal_solve),
}
