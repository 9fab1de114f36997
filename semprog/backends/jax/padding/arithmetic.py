"""Padding rules for the ops that combine elements. Padding is filled with what changes nothing."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from semprog import ops
from semprog.backends.jax.padding.operation import (
    Padded,
    Padding,
    Paddings,
    Varying,
    fit,
    fit_axis,
    positions,
)
from semprog.backends.jax.padding.shape import flip, pad_axis
from semprog.ir.facts import monoid_of
from semprog.ir.traits import Monoid
from semprog.ops import convolution
from semprog.ops.reduction import Cumulative, IndexReduction
from semprog.ops.window import WindowReduction, geometry
from semprog.types.dtypes import i32


def _identity(s: Padded, x: jax.Array) -> Any:
    return (monoid_of(s.op) or Monoid.SUM).identity(x.dtype)


def _neutral(s: Padded, x: jax.Array) -> jax.Array:
    return s.mask(x, s.shapes[0], _identity(s, x))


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


def _extreme(s: Padded, x: jax.Array) -> Any:
    if not jnp.issubdtype(x.dtype, jnp.floating):
        return s.plain(_neutral(s, x))
    real = s.mask(jnp.ones(x.shape, bool), s.shapes[0])
    return _shared(s.op.axes, s.plain(_neutral(s, lax.stop_gradient(x))), x, real)


def _running(s: Padded, x: jax.Array) -> Any:
    """Meets the padding last, so that it needs no neutral element and takes no part in ties."""
    if not s.op.reverse:
        return s.plain(x)
    flipped = s.mask(flip(s, x, s.op.axis), s.shapes[0])
    return flip(s, s.plain(flipped, reverse=False), s.op.axis)


def _find(s: Padded, x: jax.Array) -> Any:
    """The result's dtype holds every real index, but perhaps not those of the padding."""
    return s.plain(_neutral(s, x), dtype=i32).astype(s.op.dtype.storage)


def _slide(s: Padded, x: jax.Array) -> Any:
    g = geometry(s.op)
    x, padding, dilation = _spread(s, _neutral(s, x), range(x.ndim), g.padding, g.base_dilation)
    return s.plain(x, padding=padding, base_dilation=dilation)


def _spread(
    s: Padded, x: jax.Array, axes: Any, padding: Any, dilation: Any
) -> tuple[jax.Array, Any, Any]:
    """Applies the edges that vary, with their dilation. Gives the edges and dilation left."""
    fill, left = _identity(s, x), []
    for axis, (low, high), step in zip(axes, padding, dilation, strict=True):
        if s.varies(low, high):
            capacity = s.capacity(s.shapes[0][axis] * step + low + high)
            x = pad_axis(s, x, axis, (s.size(low), step - 1, capacity), fill)
            low, high, step = 0, 0, 1
        left.append(((s.size(low), s.size(high)), step))
    return x, tuple(edges for edges, _ in left), tuple(step for _, step in left)


def _convolution(s: Padded, lhs: jax.Array, rhs: jax.Array) -> Any:
    g = convolution.geometry(s.op, lhs.ndim)
    lhs = fit_axis(lhs, g.lhs_layout[1], rhs.shape[g.rhs_layout[1]] * s.op.feature_groups)
    lhs, padding, dilation = _spread(s, lhs, g.lhs_layout[2:], g.padding, g.lhs_dilation)
    # The kernel's own padding must find room beyond the end of the input.
    widths = zip(padding, g.rhs_layout[2:], g.rhs_dilation, strict=True)
    padding = [
        (low, high + int(s.varies(s.shapes[1][a])) * rhs.shape[a] * step)
        for (low, high), a, step in widths
    ]
    return s.plain(lhs, rhs, padding=tuple(padding), lhs_dilation=dilation)


def _has_fixed_groups(v: Varying) -> bool:
    g, (lhs, rhs) = convolution.geometry(v.op, len(v.shapes[0])), v.shapes
    by_batch = [lhs[g.lhs_layout[0]], rhs[g.rhs_layout[0]]] * (v.op.batch_groups > 1)
    return not v.varies(
        *by_batch, *[rhs[axis] for axis in g.rhs_layout[:2]] * (v.op.feature_groups > 1)
    )


def _sort(s: Padded, *arrays: jax.Array) -> Any:
    """A first key sends the padding to the end."""
    shape, axis = arrays[0].shape, s.op.axis
    is_padding = positions(shape, axis) >= s.size(s.shapes[0][axis])
    return s.plain(is_padding, *(fit(x, shape) for x in arrays), num_keys=s.op.num_keys + 1)[1:]


def _top_k(s: Padded, x: jax.Array) -> Any:
    """Of equal elements the first wins, so padding that is least in the total order never does."""
    fill: Any = Monoid.MAX.identity(x.dtype)
    if jnp.issubdtype(x.dtype, jnp.floating):
        fill = lax.bitcast_convert_type(~np.zeros((), f"u{x.dtype.itemsize}"), x.dtype)
    x = fit_axis(x, s.op.axis, max(x.shape[s.op.axis], s.capacity(s.op.k)))
    return s.plain(s.mask(x, s.shapes[0], fill))


PADDINGS: Paddings = {
    Cumulative: Padding(_running),
    IndexReduction: Padding(_find),
    WindowReduction: Padding(_slide, lambda v: not v.varies(*v.op.window)),
    ops.Convolution: Padding(_convolution, _has_fixed_groups),
    ops.ReduceMax: Padding(_extreme),
    ops.ReduceMin: Padding(_extreme),
    ops.Sort: Padding(_sort),
    ops.TopK: Padding(_top_k),
}
