"""Other ways to lower an op, which give the same results but do not meet a fault of XLA's.

Each takes the op's plain rule and then that rule's arguments. Many hide a value behind an
optimization barrier. On the CPU that costs nothing: XLA removes barriers after it has simplified,
and before it fuses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from semprog import ops
from semprog.backends.jax.convolution import padded_first
from semprog.backends.jax.window import window_sum
from semprog.backends.rules import OpRule
from semprog.ir.facts import monoid_of
from semprog.ir.op import with_attributes
from semprog.ir.traits import Monoid
from semprog.ops import convolution
from semprog.ops.window import geometry

HIDING = "semprog_hiding"
"""The scope of the equations that only hide a value, by which `from_jax` knows to drop them."""


def _hiding(function: Callable[..., Any], *args: Any) -> Any:
    with jax.named_scope(HIDING):
        return function(*args)


_hide: Callable[[Any], jax.Array] = partial(_hiding, lax.optimization_barrier)


def _is_float(x: jax.Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)


def hide_counters(rule: OpRule, op: ops.While, run: Any, *operands: jax.Array) -> Any:
    """XLA counts a loop's trips only if it knows where the counter starts."""
    counters = (x.size == 1 and jnp.issubdtype(x.dtype, jnp.integer) for x in operands)
    pairs = zip(operands, counters, strict=True)
    return rule(op, run, *(_hide(x) if counter else x for x, counter in pairs))


def hide_source(rule: OpRule, op: Any, *operands: Any) -> Any:
    """XLA cannot merge an op with one before it that it does not see."""
    first = bool(op.bodies)
    return rule(op, *operands[:first], _hide(operands[first]), *operands[first + 1 :])


def hide_sign(rule: OpRule, op: Any, *operands: jax.Array) -> Any:
    """XLA assumes nothing about a result whose origin it does not see."""
    result = rule(op, *operands)
    if not jnp.issubdtype(result.dtype, jnp.signedinteger):
        return result
    wraps = not isinstance(op, ops.Iota) or result.dtype.itemsize < 4
    return _hide(result) if wraps else result


def hide_quotient(rule: OpRule, op: ops.Div, x: jax.Array, y: jax.Array) -> Any:
    """A division that is rounded once, whatever its operands are made from."""
    return rule(op, _hide(x), _hide(y)) if _is_float(x) else rule(op, x, y)


def select_atan2_of_zeros(rule: OpRule, op: ops.Atan2, y: jax.Array, x: jax.Array) -> Any:
    """Gives the angles of the four signed origins outright."""
    angle = jnp.copysign(jnp.where(jnp.signbit(x), np.pi, 0).astype(x.dtype), y)
    return lax.select((x == 0) & (y == 0), lax.stop_gradient(angle), rule(op, y, x))


def materialize_update(rule: OpRule, op: Any, x: jax.Array, *rest: jax.Array) -> Any:
    """Computes all of an update before any is written: XLA fuses nothing across a branch."""
    position = 1 if isinstance(op, ops.Scatter) else 0
    if (update := rest[position]).size in (0, 1):
        return rule(op, x, *rest)
    whole = _hiding(lax.cond, _hide(np.True_), lambda u: u, jnp.zeros_like, update)
    return rule(op, x, *rest[:position], whole, *rest[position + 1 :])


def narrow_unsigned(rule: OpRule, op: ops.Convert, x: jax.Array) -> Any:
    """Drops the high bits of an integer as an unsigned one."""
    target = op.dtype.storage
    if not {x.dtype.kind, target.kind} <= {"i", "u"} or target.itemsize >= x.dtype.itemsize:
        return rule(op, x)
    unsigned = _hide(x.astype(f"u{x.dtype.itemsize}")).astype(f"u{target.itemsize}")
    return _hide(unsigned).astype(target)


def widen_bfloat16(rule: OpRule, op: ops.DotGeneral, lhs: jax.Array, rhs: jax.Array) -> Any:
    """Converts first, which is exact."""
    if lhs.dtype == jnp.bfloat16 and op.dtype == jnp.float32:
        lhs, rhs = lhs.astype(jnp.float32), rhs.astype(jnp.float32)
    return rule(op, lhs, rhs)


def _with_nan(extreme: jax.Array, covers_nan: jax.Array) -> jax.Array:
    # Adding, unlike selecting, leaves the gradient as it is; and -0.0 changes no number.
    nan, nothing = lax.full_like(extreme, jnp.nan), lax.full_like(extreme, -0.0)
    return extreme + lax.select(covers_nan, nan, nothing)


def search_for_nan(rule: OpRule, op: Any, x: jax.Array) -> Any:
    """Searches at every size, since a caller's `vmap` may add axes later."""
    if not _is_float(x):
        return rule(op, x)
    # Magnitudes sum to NaN only if one is NaN, and summing is faster than reducing `isnan`.
    return _with_nan(rule(op, x), jnp.isnan(lax.reduce_sum(abs(lax.stop_gradient(x)), op.axes)))


def search_windows_for_nan(rule: OpRule, op: Any, x: jax.Array) -> Any:
    """Searches the windows only if the whole operand, which is far quicker, may have a NaN."""
    extreme, fixed = rule(op, x), lax.stop_gradient(x)
    if not _is_float(x):
        return extreme
    found = lax.cond(
        jnp.isnan(fixed.sum()),
        lambda: jnp.isnan(window_sum(op, abs(fixed))),
        lambda: lax.full_like(extreme, False, bool),
    )
    return _with_nan(extreme, found)


def disguise_combiner(rule: OpRule, op: Any, run: Any, *operands: jax.Array) -> Any:
    """Gives the body's results in a form that XLA does not take for a plain maximum or minimum."""

    def disguised(y: jax.Array) -> jax.Array:
        return lax.select(jnp.isnan(y), lax.full_like(y, jnp.nan), y) if _is_float(y) else y

    def call(*args: Any) -> list[jax.Array]:
        return list(map(disguised, run.call(*args)))

    return rule(op, SimpleNamespace(call=call), *operands)


def pad_before_windows(rule: OpRule, op: Any, *operands: Any) -> Any:
    """Dilates and crops with a pad of its own, which XLA must not fold into the windows again."""
    g = geometry(op)
    if isinstance(op, ops.ReduceWindow):
        run, *arrays = operands
        before, xs, fills = [run], arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
        after = fills
    else:
        monoids = [Monoid.SUM, monoid_of(op) or Monoid.SUM][-len(operands) :]
        before, xs, after = [], list(operands), []
        fills = [monoid.identity(x.dtype) for monoid, x in zip(monoids, xs, strict=True)]
    amounts = [amount for pair in g.padding for amount in pair]
    if max(g.base_dilation, default=1) > 1 or any(not _is_natural(a) for a in amounts):
        edges = [(*pair, step - 1) for pair, step in zip(g.padding, g.base_dilation, strict=True)]
        xs = [lax.pad(x, fill, edges) for x, fill in zip(xs, fills, strict=True)]
        op = with_attributes(op, {"padding": None, "base_dilation": None})
    return rule(op, *before, *map(_hide, xs), *after)


def skip_trivial_windows(rule: OpRule, op: Any, source: jax.Array, x: jax.Array) -> Any:
    """No window adds nothing, and the one window of a scalar adds the source."""
    if source.size == 0:
        return jnp.zeros_like(x)
    return rule(op, source, x) if op.window else source


def pad_before_convolution(
    rule: OpRule, op: ops.Convolution, lhs: jax.Array, rhs: jax.Array
) -> Any:
    """Padding beyond the kernel's span is done first too: in the gradient it would be negative."""
    g = convolution.geometry(op, lhs.ndim)
    windows = zip(g.rhs_layout[2:], g.rhs_dilation, g.padding, strict=True)
    margins = [(low, (rhs.shape[axis] - 1) * step - low) for axis, step, (low, _) in windows]
    if not all(_is_natural(margin) for pair in margins for margin in pair):
        lhs, op = (
            padded_first(lhs, g)[0],
            with_attributes(op, {"padding": None, "lhs_dilation": None}),
        )
    return rule(op, _hide(lhs), rhs)


def _is_natural(amount: object) -> bool:
    """Whether a size is an integer of at least 0, and not one of JAX's symbolic sizes."""
    return isinstance(amount, int) and amount >= 0


def limit_steps(rule: OpRule, op: Any, *operands: Any) -> Any:
    """Gives each step that is never taken a small value that means the same."""
    steps = {name: getattr(op, name, None) or () for name in _STEPS}
    if max((step for each in steps.values() for step in each), default=0) <= _LONG_STEP:
        return rule(op, *operands)
    arrays = operands[bool(op.bodies) :]
    limit: Callable[..., dict[str, Any]] = _LIMITS.get(type(op)) or _limit_windows
    return rule(with_attributes(op, limit(op, *arrays)), *operands)


_STEPS = ("strides", "interior", "base_dilation", "window_dilation", "lhs_dilation", "rhs_dilation")
_LONG_STEP = 2**16


def _at_most(steps: Iterable[int], spans: Iterable[Any]) -> tuple[int, ...]:
    """Strides that visit only the first place stay just long enough to do that."""
    pairs = zip(steps, spans, strict=True)
    return tuple(min(s, max(span, 1) if isinstance(span, int) else 2**31 - 1) for s, span in pairs)


def _between(steps: Iterable[int], counts: Iterable[Any], none: int = 1) -> tuple[int, ...]:
    """Distances between elements, without those along an axis that has no two elements."""
    pairs = zip(steps, counts, strict=True)
    return tuple(none if count in (0, 1) else step for step, count in pairs)


def _limit_sliding(
    sizes: Any, windows: Any, strides: Any, padding: Any, base: Any, within: Any
) -> tuple[tuple[int, ...], ...]:
    """The strides, the dilation of the operand, and that of the window."""
    base = _between(base, sizes)
    spans = [n * step + sum(pair) for n, step, pair in zip(sizes, base, padding, strict=True)]
    return _at_most(strides, spans), base, _at_most(_between(within, windows), spans)


def _limit_windows(op: Any, *arrays: jax.Array) -> dict[str, Any]:
    x = arrays[0 if isinstance(op, ops.ReduceWindow) else -1]
    strides, base, within = _limit_sliding(x.shape, *geometry(op))
    dilations = {"base_dilation": base, "window_dilation": within}
    return {"strides": strides} | {k: v for k, v in dilations.items() if getattr(op, k, None)}


def _limit_convolution(op: ops.Convolution, lhs: jax.Array, rhs: jax.Array) -> dict[str, Any]:
    g = convolution.geometry(op, lhs.ndim)
    sizes = [lhs.shape[axis] for axis in g.lhs_layout[2:]]
    windows = [rhs.shape[axis] for axis in g.rhs_layout[2:]]
    steps = _limit_sliding(sizes, windows, g.strides, g.padding, g.lhs_dilation, g.rhs_dilation)
    return dict(zip(("strides", "lhs_dilation", "rhs_dilation"), steps, strict=True))


_LIMITS: dict[type, Callable[..., dict[str, Any]]] = {
    ops.Convolution: _limit_convolution,
    ops.Pad: lambda op, x, fill: {"interior": _between(op.interior, x.shape, 0)},
    ops.Slice: lambda op, x: {"strides": _at_most(op.strides, x.shape)},
}
