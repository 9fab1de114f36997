"""The transposes of the ops that slide a window.

Each slides a window again, with strides and dilations changing places. Where a size may be too
small for that to be exact, the result is made a little too large and then cut.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff.values import (
    Typed,
    converted,
    merged_into,
    padded,
    sliced,
    split_axis,
    zeros,
)
from semprog.autodiff.windows import taps
from semprog.ir import Op, Value
from semprog.ir.facts import monoid_of
from semprog.numpy._recording import emit
from semprog.ops import convolution, window
from semprog.ops.window import dilated
from semprog.types import Extent
from semprog.types.dims import proves


def _edges(low: Extent, have: Extent, span: Extent, wanted: Extent) -> tuple[Extent, Extent]:
    """The padding of `have` elements, after `low`, that gives a window `wanted` places."""
    total = wanted + span
    return low, (total - 1 if proves(total, ">=", 1) else total) - have - low


def _swapped(layout: Sequence[int]) -> tuple[int, ...]:
    return layout[1], layout[0], *layout[2:]


def _regrouped(x: Value, source: int, groups: int, target: int) -> Value:
    """`x` with the outer part of one axis as that of another."""
    return merged_into(split_axis(x, source, groups, x.shape[source] // groups), source, target)


def _convolution(op: ops.Convolution, ct: Value, position: int, lhs: Any, rhs: Any) -> Value:
    g, x = convolution.geometry(op, ct.ndim), (lhs, rhs)[position]
    groups, other = (
        max(op.feature_groups, op.batch_groups),
        converted((rhs, lhs)[position], ct.dtype),
    )

    def spans(tensor: Typed, layout: Sequence[int], steps: Sequence[int]) -> list[Extent]:
        return [
            dilated(tensor.shape[axis], step) for axis, step in zip(layout[2:], steps, strict=True)
        ]

    inputs, kernels = (
        spans(lhs, g.lhs_layout, g.lhs_dilation),
        spans(rhs, g.rhs_layout, g.rhs_dilation),
    )
    axes = list(
        zip(
            (low for low, _ in g.padding),
            inputs,
            kernels,
            spans(ct, g.result_layout, g.strides),
            strict=True,
        )
    )
    if position == 0:
        other = (
            other if groups == 1 else _regrouped(other, g.rhs_layout[0], groups, g.rhs_layout[1])
        )
        padding = tuple(
            _edges(kernel - 1 - low, have, kernel, size) for low, size, kernel, have in axes
        )
        layouts = g.result_layout, _swapped(g.rhs_layout), g.lhs_layout
        back = ops.Convolution(
            g.lhs_dilation, padding, g.strides, g.rhs_dilation, *layouts, groups, 1, op.precision
        )
        y = emit(back, ct, emit(ops.Reverse(g.rhs_layout[2:]), other))
        y = y if op.batch_groups == 1 else _regrouped(y, g.lhs_layout[1], groups, g.lhs_layout[0])
    else:
        padding = tuple(_edges(low, size, have, kernel) for low, size, kernel, have in axes)
        layouts = _swapped(g.lhs_layout), _swapped(g.result_layout), _swapped(g.rhs_layout)
        counts = op.batch_groups, op.feature_groups
        back = ops.Convolution(
            g.rhs_dilation, padding, g.lhs_dilation, g.strides, *layouts, *counts, op.precision
        )
        y = emit(back, other, ct)
    return converted(padded(y, x.shape), x.dtype)


def _window_sum(op: Any, ct: Value, position: int, x: Typed) -> Value:
    g, shape, lows = window.geometry(op), [], []
    for size, width, step, gap, (low, _) in zip(
        x.shape, g.window, g.window_dilation, g.base_dilation, g.padding, strict=True
    ):
        span = (width - 1) * step + 1
        lows.append(span - 1 - low)
        shape.append(sum(_edges(0, 0, span, dilated(size, gap))))
    spread = padded(ct, shape, lows, [stride - 1 for stride in g.strides])
    back = ops.ReduceWindowSum(g.window, g.base_dilation, window_dilation=g.window_dilation)
    return padded(emit(back, spread), x.shape)


def _selected(op: Any, ct: Value, position: int, tangents: Typed, x: Value) -> Value:
    g = window.geometry(op)
    if {*g.base_dilation, *g.window_dilation} <= {1}:
        return emit(ops.SelectAndScatterAdd(**op.attributes), ct, x)
    # That op has no dilations. So each place of the window in turn takes what no earlier one has.
    monoid: Any = monoid_of(op)
    pool = ops.ReduceWindowMax if op.select == "max" else ops.ReduceWindowMin
    extreme, total = emit(pool(*g), x), zeros(x)
    places = product(*map(range, g.window))
    for tap in taps(op, x, ct.shape, monoid.identity(x.dtype.storage)):
        starts = [
            i * step - low
            for i, step, (low, _) in zip(next(places), g.window_dilation, g.padding, strict=True)
        ]
        chosen, whole = snp.equal(tap, extreme), list(map(dilated, x.shape, g.base_dilation))
        term = padded(snp.where(chosen, ct, 0), whole, starts, [k - 1 for k in g.strides])
        total += sliced(term, x.shape, (0,) * x.ndim, g.base_dilation)
        ct = snp.where(chosen, 0, ct)
    return total


TRANSPOSES: dict[type[Op], Any] = {
    ops.Convolution: _convolution,
    ops.ReduceWindowSum: _window_sum,
    ops.SelectAndGatherAdd: _selected,
    ops.SelectAndScatterAdd: lambda op, ct, i, source, x: emit(
        ops.SelectAndGatherAdd(**op.attributes), ct, x
    ),
}
