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


def on_numbers(function: Unary, x: jax.Array) -> jax.Array:
    """`function(x)` for a function that picks elements but takes no bools."""
    return function(x.astype(jnp.uint8)).astype(bool) if x.dtype == bool else function(x)


def combiner(op: Any, run: Any) -> Callable[[Sequence[Any], Sequence[Any]], tuple[Any, ...]]:
    """The body of a general reduction, as `lax` calls it."""
    return lambda left, right: tuple(run.call(op.bodies[0], [*left, *right]))


def _arithmetic(reduce: Callable[..., jax.Array], op: Any, x: jax.Array) -> jax.Array:
    return widened(partial(reduce, axes=op.axes), x)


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
    ops.ReduceMax: lambda op, x: lax.reduce_max(x, op.axes),
    ops.ReduceMin: lambda op, x: lax.reduce_min(x, op.axes),
    ops.ReduceProd: partial(_arithmetic, lax.reduce_prod),
    ops.ReduceSum: partial(_arithmetic, lax.reduce_sum),
    ops.ReduceXor: lambda op, x: lax.reduce_xor(x, op.axes),
}
