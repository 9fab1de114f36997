"""Padding rules for matrix ops. A padded matrix is block diagonal, and the blocks do not mix.

The padding's block has repeated values, where JAX's derivatives are NaN. So the derivatives are
semprog's own, which are programs at the true extents and are padded like any other.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from semprog import ops
from semprog.autodiff.rules import OperationRule
from semprog.backends.jax.custom import Ruled
from semprog.backends.jax.padding.operation import Padded, Padding, Paddings, fit, positions


def _filled(s: Padded, a: jax.Array, value: Any) -> jax.Array:
    """Square matrices, with a value on the diagonal of their padding."""
    a = fit(a, [*a.shape[:-2], *[max(a.shape[-2:])] * 2])
    row, column = (positions(a.shape, a.ndim - i) for i in (2, 1))
    return jnp.where((row == column) & (row >= s.size(s.shapes[0][-1])), value, a)


def _eigh(s: Padded, a: jax.Array) -> Any:
    """The padding's eigenvalues are above all others, and so come last."""
    read = abs(jnp.tril(a) if s.op.lower else jnp.triu(a))
    bound = 2 * read.sum((-2, -1), keepdims=True)
    return s.plain(_filled(s, a, jnp.where(bound == 0, 1, 2 * bound)))


def _svd(s: Padded, a: jax.Array) -> Any:
    """A vector of the value 0 may lie in the padding. Orthonormalising moves it out of there."""
    if not s.op.compute_uv:
        return s.plain(a)
    u, values, vh = s.plain(a, full_matrices=False)
    (*batch, m, n), k = s.shapes[0], s.result_shapes[1][-1]

    def within(vectors: jax.Array, rows: Any) -> jax.Array:
        masked = s.mask(vectors, (*batch, rows, k))
        q, r = jax.lax.linalg.qr(masked, full_matrices=s.op.full_matrices)
        phases = fit(jnp.sign(jnp.diagonal(r, 0, -2, -1)), (*q.shape[:-2], q.shape[-1]))
        return q * jnp.where(phases == 0, 1, phases)[..., None, :]

    return within(u, m), values, within(vh.mT, n).mT


def _with_own_derivative(factor: Callable[..., Any], s: Padded, a: jax.Array) -> Any:
    def primal(true_sizes: Any, a: jax.Array) -> list[jax.Array]:
        own = Padded(s.block, s.index, s.run.at(true_sizes))
        return own.run.fitted(factor(own, a), s.result_shapes)

    if not s.varies(*s.shapes[0][-2:]):
        return s.plain(a)
    rule = OperationRule(s.op, s.node.operand_types, ["jvp"], s.block.locs[s.index])
    return Ruled(rule, rule.sizes, s.run, len(s.result_shapes)).apply(primal, [a])


def _triangular_solve(s: Padded, a: jax.Array, b: jax.Array) -> Any:
    a, (rows, columns) = _filled(s, a, 1), b.shape[-2:]
    matrix = (a.shape[-1], columns) if s.op.left_side else (rows, a.shape[-1])
    return s.plain(a, fit(b, (*a.shape[:-2], *matrix)))


PADDINGS: Paddings = {
    ops.Eigh: Padding(partial(_with_own_derivative, _eigh)),
    ops.Qr: Padding(partial(_with_own_derivative, Padded.plain)),
    ops.Svd: Padding(partial(_with_own_derivative, _svd)),
    ops.TriangularSolve: Padding(_triangular_solve),
}
