"""Padding rules for the ops that combine elements. Padding is filled with what changes nothing."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from semprog import ops
from semprog.backends.jax.padding.shape import flip, pad_axis
from semprog.backends.jax.padding.step import (
    Padding,
    Paddings,
    Step,
    Varying,
    fit,
    fit_axis,
    positions,
)
from semprog.backends.reference.reduction import ALL, MAX, MIN, PRODUCT, SUM, Monoid
from semprog.ir.op import Op
from semprog.types.dtypes import i32

_MONOIDS: dict[type[Op], Monoid] = {
    **dict.fromkeys((ops.ReduceAny, ops.ReduceXor, ops.CumSum), SUM),
    **dict.fromkeys((ops.ReduceProd, ops.CumProd), PRODUCT),
    **dict.fromkeys((ops.ReduceMax, ops.Argmax, ops.ReduceWindowMax), MAX),
    **dict.fromkeys((ops.ReduceMin, ops.Argmin, ops.ReduceWindowMin), MIN),
    ops.ReduceAll: ALL,
    ops.ReduceWindowSum: SUM,
}
"""For each op, a monoid whose identity changes nothing in it."""


def _neutral(s: Step, x: jax.Array) -> jax.Array:
    return s.mask(x, s.shapes[0], _MONOIDS[type(s.op)].neutral(x.dtype))


def _sums_fixed_axes(v: Varying) -> bool:
    return not v.varies(*(v.shapes[0][axis] for axis in v.op.axes))


def _reduce(s: Step, x: jax.Array) -> Any:
    return s.plain(_neutral(s, x))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _shared(axes: tuple[int, ...], extreme: jax.Array, x: jax.Array, real: jax.Array) -> jax.Array:
    """An extreme of `x`, whose derivative only the real elements that tie for it share."""
    return extreme


@_shared.defjvp
def _shared_jvp(axes: tuple[int, ...], primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    extreme, x, real = primals
    ties = (real & (x == lax.expand_dims(extreme, axes))).astype(x.dtype)
    shares = jnp.where(real.any(axes), ties.sum(axes), 1)  # The extreme of nothing is a constant.
    return _shared(axes, *primals), (tangents[1] * ties).sum(axes) / shares


def _extreme(s: Step, x: jax.Array) -> Any:
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return _reduce(s, x)
    real = s.mask(jnp.ones(x.shape, bool), s.shapes[0])
    return _shared(s.op.axes, _reduce(s, lax.stop_gradient(x)), x, real)


def _running(s: Step, x: jax.Array) -> Any:
    """Meets the padding last, so that it needs no neutral element and takes no part in ties."""
    if not s.op.reverse:
        return s.plain(x)
    flipped = s.mask(flip(s, x, s.op.axis), s.shapes[0])
    return flip(s, s.plain(flipped, reverse=False), s.op.axis)


def _find(s: Step, x: jax.Array) -> Any:
    """The result's dtype holds every real index, but perhaps not those of the padding."""
    return s.plain(_neutral(s, x), dtype=i32).astype(s.op.dtype.storage)


def _slide(s: Step, x: jax.Array) -> Any:
    g = s.op._geometry
    x, padding, dilation = _spread(s, _neutral(s, x), range(x.ndim), g.padding, g.base_dilation)
    return s.plain(x, padding=padding, base_dilation=dilation)


def _spread(
    s: Step, x: jax.Array, axes: Any, padding: Any, dilation: Any
) -> tuple[jax.Array, Any, Any]:
    """Applies the edges that vary, with their dilation. Gives the edges and dilation left."""
    fill, left = _MONOIDS.get(type(s.op), SUM).neutral(x.dtype), []
    for axis, (low, high), step in zip(axes, padding, dilation, strict=True):
        if s.varies(low, high):
            room = s.room(s.shapes[0][axis] * step + low + high)
            x = pad_axis(s, x, axis, (s.size(low), step - 1, room), fill)
            low, high, step = 0, 0, 1
        left.append(((s.size(low), s.size(high)), step))
    return x, tuple(edges for edges, _ in left), tuple(step for _, step in left)


def _convolution(s: Step, lhs: jax.Array, rhs: jax.Array) -> Any:
    g = s.op._geometry(lhs.ndim)
    lhs = fit_axis(lhs, g.lhs_layout[1], rhs.shape[g.rhs_layout[1]] * s.op.feature_groups)
    lhs, padding, dilation = _spread(s, lhs, g.lhs_layout[2:], g.padding, g.lhs_dilation)
    return s.plain(lhs, rhs, padding=padding, lhs_dilation=dilation)


def _has_fixed_kernel(v: Varying) -> bool:
    g = v.op._geometry(len(v.shapes[0]))
    grouped = v.shapes[0][g.lhs_layout[0]] if v.op.batch_groups > 1 else 0
    return not v.varies(*v.shapes[1], grouped)


def _dot(s: Step, lhs: jax.Array, rhs: jax.Array) -> Any:
    op = s.op
    for i, j in zip(
        op.lhs_batch + op.lhs_contracting, op.rhs_batch + op.rhs_contracting, strict=True
    ):
        rhs = fit_axis(rhs, j, lhs.shape[i])
    return s.plain(lhs, rhs)


def _contracts_fixed_axes(v: Varying) -> bool:
    pairs = zip(v.shapes, (v.op.lhs_contracting, v.op.rhs_contracting), strict=True)
    return not v.varies(*(shape[axis] for shape, axes in pairs for axis in axes))


def _sort(s: Step, *arrays: jax.Array) -> Any:
    """A first key sends the padding to the end."""
    shape, axis = arrays[0].shape, s.op.axis
    is_padding = positions(shape, axis) >= s.size(s.shapes[0][axis])
    return s.plain(is_padding, *(fit(x, shape) for x in arrays), num_keys=s.op.num_keys + 1)[1:]


def _top_k(s: Step, x: jax.Array) -> Any:
    """Of equal elements the first wins, so padding that is least in the total order never does."""
    fill: Any = MAX.neutral(x.dtype)
    if jnp.issubdtype(x.dtype, jnp.floating):
        fill = lax.bitcast_convert_type(~np.zeros((), f"u{x.dtype.itemsize}"), x.dtype)
    x = fit_axis(x, s.op.axis, max(x.shape[s.op.axis], s.room(s.op.k)))
    return s.plain(s.mask(x, s.shapes[0], fill))


def _batched(rank: Callable[[Any], int]) -> Padding:
    """For an op that treats the last `rank(op)` axes as a whole, and maps over those before."""

    def applies(v: Varying) -> bool:
        return not v.varies(*v.op._extents, *(e for shape in v.shapes for e in shape[batch(v) :]))

    def batch(v: Varying) -> int:
        return len(v.shapes[0]) - rank(v.op)

    def rule(s: Step, *arrays: jax.Array) -> Any:
        rooms = arrays[0].shape[: batch(s)]
        return s.plain(*(fit(x, [*rooms, *x.shape[len(rooms) :]]) for x in arrays))

    return Padding(rule, applies)


_MATRIX_OPS = (ops.Cholesky, ops.Lu, ops.Qr, ops.Svd, ops.Eigh, ops.Eig, ops.TriangularSolve)
_WINDOW_OPS = (ops.ReduceWindowSum, ops.ReduceWindowMax, ops.ReduceWindowMin)

PADDINGS: Paddings = {
    **dict.fromkeys(_MONOIDS, Padding(_reduce)),
    **dict.fromkeys((ops.Argmax, ops.Argmin), Padding(_find)),
    **dict.fromkeys((ops.ReduceMax, ops.ReduceMin), Padding(_extreme)),
    **dict.fromkeys((ops.CumLogSumExp, ops.CumMax, ops.CumMin), Padding(_running)),
    **dict.fromkeys(_WINDOW_OPS, Padding(_slide, lambda v: not v.varies(*v.op.window))),
    **dict.fromkeys(_MATRIX_OPS, _batched(lambda op: 2)),
    **dict.fromkeys((ops.PivotsToPermutation, ops.TridiagonalSolve), _batched(lambda op: 1)),
    ops.Convolution: Padding(_convolution, _has_fixed_kernel),
    ops.DotGeneral: Padding(_dot, apart=_contracts_fixed_axes),
    ops.Fft: _batched(lambda op: len(op.lengths)),
    ops.ReduceSum: Padding(Step.plain, apart=_sums_fixed_axes),
    ops.Sort: Padding(_sort),
    ops.TopK: Padding(_top_k),
}
