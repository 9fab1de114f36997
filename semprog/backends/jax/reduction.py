"""JAX rules for reductions and their running forms."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from semprog import ops
from semprog.backends.jax.elementwise import widened
from semprog.backends.rules import Rules

Unary: TypeAlias = Callable[[jax.Array], jax.Array]

_CPU_LOSES_NAN = jax.__version_info__ < (0, 12, 1)
"""Whether XLA hands large maxima and minima on the CPU to a library that passes over NaN.

That takes 4,096 elements, but a rule cannot go by size: a caller's `vmap` adds axes later.
"""


def _may_lose_nan(x: jax.Array) -> bool:
    return _CPU_LOSES_NAN and jnp.issubdtype(x.dtype, jnp.floating)


def keep_nan(extreme: jax.Array, x: jax.Array, covers_nan: Unary) -> jax.Array:
    """A maximum or minimum over `x`, made NaN wherever `covers_nan(x)` is true."""
    if not _may_lose_nan(x):
        return extreme
    lost = lax.platform_dependent(
        lax.stop_gradient(x),
        cpu=covers_nan,
        default=lambda x: jnp.zeros(extreme.shape, bool),
    )
    # Adding, unlike selecting, leaves the gradient as it is; and -0.0 changes no number.
    return extreme + jnp.where(lost, lax.full_like(extreme, jnp.nan), lax.full_like(extreme, -0.0))


def on_numbers(function: Unary, x: jax.Array) -> jax.Array:
    """`function(x)` for a function that picks elements but takes no bools."""
    return function(x.astype(jnp.uint8)).astype(bool) if x.dtype == bool else function(x)


def combiner(op: Any, run: Any) -> Callable[[Sequence[Any], Sequence[Any]], tuple[Any, ...]]:
    """The body of a general reduction, as `lax` calls it."""

    def disguised(y: jax.Array) -> jax.Array:
        """The same number, in a form that XLA does not take for a plain maximum or minimum."""
        return lax.select(jnp.isnan(y), lax.full_like(y, jnp.nan), y) if _may_lose_nan(y) else y

    return lambda left, right: tuple(map(disguised, run.call(op.bodies[0], [*left, *right])))


def _arithmetic(reduce: Callable[..., jax.Array], op: Any, x: jax.Array) -> jax.Array:
    return widened(partial(reduce, axes=op.axes), x)


def _extreme(reduce: Callable[..., jax.Array], op: Any, x: jax.Array) -> jax.Array:
    # Magnitudes sum to NaN only if one is NaN, and summing is faster than reducing `isnan`.
    return keep_nan(reduce(x, op.axes), x, lambda x: jnp.isnan(lax.reduce_sum(abs(x), op.axes)))


def _cumulative(
    adapt: Callable[[Unary, jax.Array], jax.Array],
    scan: Callable[..., jax.Array],
    op: Any,
    x: jax.Array,
) -> jax.Array:
    return adapt(partial(scan, axis=op.axis, reverse=op.reverse), x)


def _reduce(op: ops.Reduce, run: Any, *operands: jax.Array) -> Any:
    count = len(operands) // 2
    return lax.reduce(operands[:count], operands[count:], combiner(op, run), op.axes)


RULES: Rules = {
    ops.Argmax: lambda op, x: lax.argmax(x, op.axis, op.dtype.storage),
    ops.Argmin: lambda op, x: lax.argmin(x, op.axis, op.dtype.storage),
    ops.CumLogSumExp: partial(_cumulative, widened, lax.cumlogsumexp),
    ops.CumMax: partial(_cumulative, on_numbers, lax.cummax),
    ops.CumMin: partial(_cumulative, on_numbers, lax.cummin),
    ops.CumProd: partial(_cumulative, widened, lax.cumprod),
    ops.CumSum: partial(_cumulative, widened, lax.cumsum),
    ops.Reduce: _reduce,
    ops.ReduceAll: lambda op, x: lax.reduce_and(x, op.axes),
    ops.ReduceAny: lambda op, x: lax.reduce_or(x, op.axes),
    ops.ReduceMax: partial(_extreme, lax.reduce_max),
    ops.ReduceMin: partial(_extreme, lax.reduce_min),
    ops.ReduceProd: partial(_arithmetic, lax.reduce_prod),
    ops.ReduceSum: partial(_arithmetic, lax.reduce_sum),
    ops.ReduceXor: lambda op, x: lax.reduce_xor(x, op.axes),
}
