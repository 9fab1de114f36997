"""JAX rules for the ops that slide a window."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
from jax import lax
from jax.extend.core import primitives

from semprog import ops
from semprog.backends.jax.elementwise import widened
from semprog.backends.jax.reduction import combiner, on_numbers
from semprog.backends.rules import Rules
from semprog.ir.traits import Monoid
from semprog.ops.window import geometry

_SELECTIONS = {"max": (Monoid.MAX, primitives.ge_p), "min": (Monoid.MIN, primitives.le_p)}
_UNTOUCHED = 1, 1, (0, 0), 1, 1
"""The geometry of an axis along which nothing is pooled."""


def _pool(monoid: Monoid, combine: Callable[..., jax.Array], op: Any, x: jax.Array) -> Any:
    identity = monoid.identity(x.dtype)  # Concrete, or JAX picks a primitive with no derivative.
    if not op.window:
        return x
    whole = geometry(op)
    if x.ndim < 4 or any(axis != _UNTOUCHED for axis in list(zip(*whole, strict=True))[:2]):
        return lax.reduce_window(x, identity, combine, *whole)
    # Batch and channels become one axis, since onnxruntime runs a converted pool only up to rank 3.
    rest: list[Any] = [each[1:] for each in whole]
    y = lax.reduce_window(lax.collapse(x, 0, 2), identity, combine, *rest)
    return y.reshape(*x.shape[:2], *y.shape[1:])


def window_sum(op: Any, x: jax.Array) -> jax.Array:
    """The sums over the windows of any windowed op."""
    return widened(partial(_pool, Monoid.SUM, lax.add, op), x)


def _extreme(monoid: Monoid, combine: Callable[..., jax.Array], op: Any, x: jax.Array) -> jax.Array:
    return on_numbers(partial(_pool, monoid, combine, op), x)


def _reduce_window(op: Any, run: Any, *operands: jax.Array) -> Any:
    count = len(operands) // 2
    return lax.reduce_window(operands[:count], operands[count:], combiner(op, run), *geometry(op))


def _select_and_gather_add(op: Any, tangents: jax.Array, x: jax.Array) -> Any:
    return primitives.select_and_gather_add_p.bind(
        tangents,
        x,
        select_prim=_SELECTIONS[op.select][1],
        window_dimensions=op.window,
        window_strides=geometry(op).strides,
        padding=geometry(op).padding,
        base_dilation=geometry(op).base_dilation,
        window_dilation=geometry(op).window_dilation,
    )


def _select_and_scatter_add(op: Any, source: jax.Array, x: jax.Array) -> jax.Array:
    monoid, comparison = _SELECTIONS[op.select]
    # The primitive's own padding cannot be negative, so it is done here, and undone afterwards.
    padding = geometry(op).padding
    padded = lax.pad(x, monoid.identity(x.dtype), [(low, high, 0) for low, high in padding])

    def scatter(source: jax.Array) -> Any:
        return primitives.select_and_scatter_add_p.bind(
            source,
            padded.astype(source.dtype),
            select_prim=comparison,
            window_dimensions=op.window,
            window_strides=geometry(op).strides,
            padding=((0, 0),) * x.ndim,
        )

    unpadding = [(-low, -high, 0) for low, high in padding]
    return lax.pad(widened(scatter, source), Monoid.SUM.identity(x.dtype), unpadding)


RULES: Rules = {
    ops.ReduceWindow: _reduce_window,
    ops.ReduceWindowMax: partial(_extreme, Monoid.MAX, lax.max),
    ops.ReduceWindowMin: partial(_extreme, Monoid.MIN, lax.min),
    ops.ReduceWindowSum: window_sum,
    ops.SelectAndGatherAdd: _select_and_gather_add,
    ops.SelectAndScatterAdd: _select_and_scatter_add,
}
