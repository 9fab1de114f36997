"""Translations of the matrix primitives."""

from collections.abc import Sequence

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Value
from semprog.numpy._applying import widened
from semprog.types import Extent, min_dim


def _require_all_values(e: Equation, count: Extent) -> None:
    subset = e.params["subset_by_index"]
    if subset is not None and e.shape(subset) != (0, count):
        e.refuse(f"it asks for only the values in range{subset}")


def _pivots_to_permutation(e: Equation, pivots: Value) -> Value:
    return e.emit(ops.PivotsToPermutation(e.extent(e.params["permutation_size"])), pivots)


def _qr(e: Equation, a: Value) -> Sequence[Value]:
    return e.builder.add_op(ops.Qr(bool(e.params["full_matrices"])), a)


def _svd(e: Equation, a: Value) -> Sequence[Value]:
    _require_all_values(e, min_dim(*a.shape[-2:]))
    if not e.params["compute_uv"]:
        return e.builder.add_op(ops.Svd(compute_uv=False), a)
    u, s, vh = e.builder.add_op(ops.Svd(bool(e.params["full_matrices"])), a)
    return s, u, vh


def _eigh(e: Equation, a: Value) -> Sequence[Value]:
    _require_all_values(e, a.shape[-1])
    values, vectors = e.builder.add_op(ops.Eigh(bool(e.params["lower"])), a)
    return vectors, values


def _eig(e: Equation, a: Value) -> Sequence[Value]:
    sides = (bool(e.params[f"compute_{side}_eigenvectors"]) for side in ("left", "right"))
    return e.builder.add_op(ops.Eig(*sides), a)


def _triangular_solve(e: Equation, a: Value, b: Value) -> Value:
    op = ops.TriangularSolve(**{k: bool(flag) for k, flag in e.params.items()})
    return snp.astype(e.emit(op, widened(a), widened(b)), b.dtype)


TRANSLATIONS: Translations = {
    # The primitive leaves its upper triangle undefined; the op puts zeros there.
    "cholesky": lambda e, a: e.emit(ops.Cholesky(), a),
    "eig": _eig,
    "eigh": _eigh,
    "lu": lambda e, a: e.builder.add_op(ops.Lu(), a),
    "lu_pivots_to_permutation": _pivots_to_permutation,
    "qr": _qr,
    "svd": _svd,
    "triangular_solve": _triangular_solve,
    "tridiagonal_solve": lambda e, *operands: e.emit(ops.TridiagonalSolve(), *operands),
}
