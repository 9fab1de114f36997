"""JAX rules for the matrix ops."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from semprog import ops
from semprog.backends.jax.refusals import refused
from semprog.backends.rules import Rules, plain


def _hermitian(a: jax.Array, *, lower: bool) -> jax.Array:
    """The Hermitian matrices that one triangle of `a` stands for.

    LAPACK reads one triangle by itself, but JAX's derivative rules read both.
    """
    row, column = (lax.broadcasted_iota(jnp.int32, a.shape, a.ndim - i) for i in (2, 1))
    mirrored = lax.select(row > column if lower else row < column, a, a.mT.conj())
    return jnp.where(row == column, a.real, mirrored) if jnp.iscomplexobj(a) else mirrored


def _where_finite(factor: Callable[[jax.Array], Sequence[Any]], a: jax.Array) -> list[jax.Array]:
    """The results of an iterative method, which may never stop unless it is kept from infinities.

    A matrix that is not finite has its results multiplied by NaN, so its gradient is NaN too.
    """
    finite = jnp.isfinite(a)
    scale = jnp.where(finite.all((-2, -1)), 1, jnp.nan)
    return [
        x * lax.expand_dims(scale.astype(x.dtype), range(scale.ndim, x.ndim))
        for x in factor(jnp.where(finite, a, 0))
    ]


def _cholesky(a: jax.Array) -> jax.Array:
    return lax.linalg.cholesky(_hermitian(a, lower=True), symmetrize_input=False)


def _pivots_to_permutation(op: Any, pivots: jax.Array) -> jax.Array:
    return lax.linalg.lu_pivots_to_permutation(jnp.clip(pivots, 0, op.size - 1), op.size)


@jax.custom_jvp
def _full_svd(a: jax.Array) -> Sequence[jax.Array]:
    return list(lax.linalg.svd(a, full_matrices=True, compute_uv=True))


@_full_svd.defjvp
def _push_full_svd(primals: Any, tangents: Any) -> Any:
    reason = (
        "the extra vectors of a matrix that is not square are arbitrary; use full_matrices=False"
    )
    u, s, vh = _full_svd(*primals)
    ds = jax.jvp(partial(lax.linalg.svd, compute_uv=False), primals, tangents)[1]
    zero = ds.sum() * 0  # Tied to the tangents, so that JAX takes it for one.
    du, dvh = (
        refused(jnp.broadcast_to(zero, x.shape).astype(x.dtype), "svd", reason) for x in (u, vh)
    )
    return [u, s, vh], [du, ds, dvh]


def _svd(op: ops.Svd, a: jax.Array) -> list[jax.Array]:
    def factor(a: jax.Array) -> Sequence[jax.Array]:
        if not op.compute_uv:
            return [lax.linalg.svd(a, full_matrices=False, compute_uv=False)]
        if op.full_matrices and a.shape[-2] != a.shape[-1]:
            return _full_svd(a)
        return lax.linalg.svd(a, full_matrices=False, compute_uv=True)

    return _where_finite(factor, a)


def _eigh(op: ops.Eigh, a: jax.Array) -> list[jax.Array]:
    def factor(a: jax.Array) -> Sequence[jax.Array]:
        vectors, values = lax.linalg.eigh(a, lower=op.lower, symmetrize_input=False)
        return values, vectors

    return _where_finite(factor, _hermitian(a, lower=op.lower))


def _eig(op: ops.Eig, a: jax.Array) -> list[jax.Array]:
    def factor(a: jax.Array) -> Sequence[jax.Array]:
        return lax.linalg.eig(
            a,
            compute_left_eigenvectors=op.left,
            compute_right_eigenvectors=op.right,
            enable_eigvec_derivs=True,
        )

    return _where_finite(factor, a)


def _tridiagonal_solve(below: jax.Array, main: jax.Array, above: jax.Array, b: jax.Array) -> Any:
    """A GPU's solver reads the two elements that lie outside the matrix, and needs a row."""
    if 0 in b.shape:
        return b
    row = lax.iota(jnp.int32, main.shape[-1])
    below, above = jnp.where(row == 0, 0, below), jnp.where(row[::-1] == 0, 0, above)
    return lax.linalg.tridiagonal_solve(below, main, above, b)


RULES: Rules = {
    ops.Cholesky: plain(_cholesky),
    ops.Eig: _eig,
    ops.Eigh: _eigh,
    ops.Lu: plain(lax.linalg.lu),
    ops.PivotsToPermutation: _pivots_to_permutation,
    ops.Qr: lambda op, a: lax.linalg.qr(a, full_matrices=op.full_matrices),
    ops.Svd: _svd,
    ops.TriangularSolve: lambda op, a, b: lax.linalg.triangular_solve(a, b, **op.attributes),
    ops.TridiagonalSolve: plain(_tridiagonal_solve),
}
