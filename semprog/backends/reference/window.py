"""NumPy rules for the ops that slide a window. All work on a strided view of every window."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from semprog import ops
from semprog.backends.reference.reduction import Combiner, combiner_of, fold
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array
from semprog.ir.constraints import Constraints
from semprog.ir.traits import Monoid
from semprog.ops.window import WindowReduction, count_windows, dilated, geometry

_OUTSIDE = -1
"""The flat index of padding, and of the holes that dilation leaves."""


def _windows(op: Any, x: Array, fill: Any) -> Array:
    """A view whose first axes say which window, and whose last say where in it."""
    window, strides, padding, base_dilation, window_dilation = geometry(op)
    if 0 in (places := count_windows(op, Constraints(), None, x.shape)):
        return np.empty(places + window, x.dtype)
    extents, inside, kept = [], [], []
    for extent, (low, high), step in zip(x.shape, padding, base_dilation, strict=True):
        stop = max(low, 0) + dilated(extent, step)
        extents.append(stop + max(high, 0))
        inside.append(slice(max(low, 0), stop, step))
        kept.append(slice(max(-low, 0), stop + high))
    padded = np.full(extents, fill, x.dtype)
    padded[tuple(inside)] = x
    spans = tuple(map(dilated, window, window_dilation))
    steps: Any = tuple(slice(None, None, step) for step in strides + window_dilation)
    return np.asarray(sliding_window_view(padded[tuple(kept)], spans)[steps])  # type: ignore[arg-type]


def _window_reduction(op: Any, x: Array) -> Array:
    combiner = combiner_of(op)
    work = _windows(op, combiner.encode(x), combiner.encode(combiner.monoid.identity(x.dtype)))
    within = tuple(range(x.ndim, work.ndim))
    return combiner.decode(np.asarray(combiner.ufunc.reduce(work, within, work.dtype)), x)


def _reduce_window(op: ops.ReduceWindow, run: Any, *operands: Array) -> list[Array]:
    count, shape = len(operands) // 2, operands[0].shape
    tensors = [_windows(op, x, 0) for x in operands[:count]]
    present = _windows(op, np.ones(shape, bool), False)
    return fold(partial(run.call, op.bodies[0]), tensors, operands[count:], len(shape), present)


def _selected(op: Any, x: Array, *, padding_competes: bool) -> Array:
    """The flat index of the element that each window selects."""
    monoid = combiner_of(op).monoid
    holds = np.greater_equal if monoid is Monoid.MAX else np.less_equal
    values = _windows(op, x, monoid.identity(x.dtype))
    indices = _windows(op, np.arange(x.size).reshape(x.shape), _OUTSIDE)
    best, chosen = monoid.identity(x.dtype), np.array(_OUTSIDE)
    for offset in np.ndindex(op.window):
        value, index = values[..., *offset], indices[..., *offset]
        replaced = ~holds(best, value)
        replaced = replaced | (not any(offset)) if padding_competes else replaced & (index >= 0)
        best, chosen = np.where(replaced, value, best), np.where(replaced, index, chosen)
    return chosen


def _select_and_gather_add(op: ops.SelectAndGatherAdd, tangents: Array, x: Array) -> Array:
    with_outside = np.append(tangents, np.zeros(1, tangents.dtype))
    return with_outside[_selected(op, x, padding_competes=False)]


def _select_and_scatter_add(op: ops.SelectAndScatterAdd, source: Array, x: Array) -> Array:
    work = Combiner(Monoid.SUM).encode(source)
    with_outside = np.zeros(x.size + 1, work.dtype)
    np.add.at(with_outside, _selected(op, x, padding_competes=True), work)
    return Combiner(Monoid.SUM).decode(with_outside[:_OUTSIDE].reshape(x.shape), x)


RULES: Rules = {
    ops.ReduceWindow: _reduce_window,
    **dict.fromkeys(WindowReduction.__subclasses__(), _window_reduction),
    ops.SelectAndGatherAdd: _select_and_gather_add,
    ops.SelectAndScatterAdd: _select_and_scatter_add,
}
