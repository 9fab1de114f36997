"""Each known fault of XLA, with the releases that have it and the way round it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
from jax import lax

from semprog import ops
from semprog.backends.jax import table
from semprog.backends.jax.workarounds import rewrites
from semprog.backends.rules import OpRule, Rules
from semprog.ir.op import Op

_EXTREMES = (ops.ReduceMax, ops.ReduceMin)
_WINDOW_EXTREMES = (ops.ReduceWindowMax, ops.ReduceWindowMin)
_WINDOWS = (*_WINDOW_EXTREMES, ops.ReduceWindowSum, ops.ReduceWindow, ops.SelectAndGatherAdd)
_WRAPPING = (ops.Abs, ops.Convolution, ops.DotGeneral, ops.IntegerPow, ops.Iota, ops.Mul, ops.Pow)


class Fault(NamedTuple):
    """A miscompilation, and what avoids it: a rewrite of some ops, or compiler options."""

    symptom: str
    fixed_in: tuple[int, int, int] | None
    """The first release of JAX without it."""
    platform: str | None
    """None if it is in a pass that all platforms share."""
    ops: Sequence[type[Op]] = ()
    rewrite: Callable[..., Any] | None = None
    """`rewrite(rule, op, *operands)` stands in for `rule(op, *operands)`."""
    options: dict[str, str] | None = None


# A later rewrite wraps an earlier one. The numbers are those of public reports.
FAULTS = (
    Fault(
        "a maximum or minimum of 4,096 elements or more passes over NaN",
        (0, 12, 1),
        "cpu",
        _EXTREMES,
        rewrites.search_for_nan,
    ),
    Fault(
        "so does one over windows",
        (0, 12, 1),
        "cpu",
        _WINDOW_EXTREMES,
        rewrites.search_windows_for_nan,
    ),
    Fault(
        "so does a general reduction whose body is a maximum or minimum",
        (0, 12, 1),
        "cpu",
        (ops.Reduce, ops.ReduceWindow),
        rewrites.disguise_combiner,
    ),
    Fault(
        "windows with base dilation or negative padding are wrong or abort (xla 48714, 48719)",
        (0, 12, 1),
        "cpu",
        _WINDOWS,
        rewrites.pad_before_windows,
    ),
    Fault(
        "scattering to no window leaves stray memory, and to a scalar ends the process",
        None,
        None,
        (ops.SelectAndScatterAdd,),
        rewrites.skip_trivial_windows,
    ),
    Fault(
        "a convolution with negative low padding reads stray memory (xla 48713)",
        (0, 12, 0),
        "cpu",
        (ops.Convolution,),
        rewrites.pad_before_convolution,
    ),
    Fault(
        "an update in place reads what it has just written (xla 49176)",
        (0, 12, 2),
        "cpu",
        (ops.DynamicUpdateSlice, ops.Scatter),
        rewrites.materialize_update,
    ),
    Fault(
        "a loop's trip count is wrong if its counter passes the bound (xla 48454), or wraps",
        None,
        None,
        (ops.While,),
        rewrites.hide_counters,
    ),
    Fault(
        "a scatter into a dynamic slice forgets that the slice's start is clamped",
        (0, 12, 2),
        "cpu",
        (ops.Scatter, ops.ScatterWith),
        rewrites.hide_source,
    ),
    Fault(
        "two bitcasts that each add an axis are merged into one that does not compile",
        (0, 12, 2),
        None,
        (ops.Bitcast,),
        rewrites.hide_source,
    ),
    Fault(
        "nested dynamic slices are merged, and clamp only once (jax 40849)",
        (0, 12, 0),
        None,
        (ops.DynamicSlice, ops.Gather),
        rewrites.hide_source,
    ),
    Fault(
        "a signed integer that has wrapped is taken for non-negative (tensorflow 118178)",
        (0, 11, 2),
        None,
        _WRAPPING,
        rewrites.hide_sign,
    ),
    Fault(
        "atan2 of zeros that are known while compiling is NaN (xla 44705)",
        (0, 11, 2),
        None,
        (ops.Atan2,),
        rewrites.select_atan2_of_zeros,
    ),
    Fault(
        "some products of bfloat16 that are summed in float32 compile, and then cannot run",
        (0, 12, 2),
        "cpu",
        (ops.DotGeneral,),
        rewrites.widen_bfloat16,
    ),
    Fault(
        "a bitwise op on a signed integer that has just been narrowed ends the process",
        (0, 12, 2),
        "cpu",
        (ops.Convert,),
        rewrites.narrow_unsigned,
    ),
    Fault(
        "a division becomes a product with the reciprocal, so that 41 / 41 is less than 1",
        None,
        "cpu",
        (ops.Div,),
        rewrites.hide_quotient,
    ),
    Fault(
        "a stride or dilation far beyond its axis overflows",
        None,
        None,
        (*_WINDOWS, ops.SelectAndScatterAdd, ops.Convolution, ops.Pad, ops.Slice),
        rewrites.limit_steps,
    ),
    Fault(
        "a sum fused with a product is wrong over many rows, or crashes at a high rank"
        " (jax 39103, 39257)",
        (0, 11, 2),
        "cpu",
        options={
            "xla_cpu_experimental_ynn_fusion_type": (
                "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"
            )
        },
    ),
)

PRESENT = [f for f in FAULTS if f.fixed_in is None or jax.__version_info__ < f.fixed_in]
"""The faults of the JAX that is installed."""


def _rewritten(fault: Fault, rule: OpRule) -> OpRule:
    assert fault.rewrite is not None
    rewrite = partial(fault.rewrite, rule)

    def on_its_platform(op: Op, *operands: Any) -> Any:
        # A body is traced only once, since it may have effects; those rewrites cost nothing.
        if op.bodies or fault.platform in (None, jax.default_backend()):
            return rewrite(op, *operands)
        branches = {str(fault.platform): partial(rewrite, op), "default": partial(rule, op)}
        return lax.platform_dependent(*operands, **branches)

    return on_its_platform


def _with_rewrites(rules: Rules) -> Rules:
    rules = dict(rules)
    for fault in PRESENT:
        rules |= {op: _rewritten(fault, rules[op]) for op in fault.ops}
    return rules


RULES = _with_rewrites(table.RULES)
"""The rule of every core op, made safe for XLA to compile."""
