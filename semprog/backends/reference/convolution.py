"""The NumPy rule for convolution: a view of every window, and a matrix product with the kernel."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from semprog import ops
from semprog.backends.reference.contraction import dot_general
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array
from semprog.ops.convolution import geometry

_BLOCK = 2**24
"""About how many elements of overlapping windows are copied out at a time."""


def _every(steps: Sequence[int]) -> tuple[Any, ...]:
    """An index that takes these steps along the last axes."""
    return (..., *(slice(None, None, step) for step in steps))


def _dilated(shape: Sequence[int], dilation: Sequence[int]) -> list[int]:
    return [max((size - 1) * step + 1, 0) for size, step in zip(shape, dilation, strict=True)]


def _spread(x: Array, dilation: Sequence[int], padding: Sequence[tuple[Any, Any]]) -> Array:
    """`x` with zeros between the elements of its spatial axes, and then padded or cut."""
    if any(step > 1 for step in dilation):
        dense, x = x, np.zeros((*x.shape[:2], *_dilated(x.shape[2:], dilation)), x.dtype)
        x[_every(dilation)] = dense
    if any(map(any, padding)):
        x = np.pad(x, [(0, 0), (0, 0), *((max(low, 0), max(high, 0)) for low, high in padding)])
    return x[..., *(slice(max(-low, 0), high if high < 0 else None) for low, high in padding)]


def _windows(
    x: Array, kernel: Sequence[int], strides: Sequence[int], dilation: Sequence[int]
) -> Array:
    """A view of `x` with axes for a window's position, and then for its elements."""
    spans = _dilated(kernel, dilation)
    positions = [max(size - span + 1, 0) for size, span in zip(x.shape[2:], spans, strict=True)]
    if 0 in positions:
        every = np.zeros((*x.shape[:2], *positions, *spans), x.dtype)
    else:
        every = sliding_window_view(x, spans, tuple(range(2, x.ndim)))
    return np.asarray(every[_every((*strides, *dilation))])


def _convolution(op: ops.Convolution, lhs: Array, rhs: Array) -> Array:
    rank, g = lhs.ndim, geometry(op, lhs.ndim)
    x, kernel = lhs.transpose(g.lhs_layout), rhs.transpose(g.rhs_layout)
    x = _spread(x, g.lhs_dilation, g.padding)
    windows = _windows(x, kernel.shape[2:], g.strides, g.rhs_dilation)

    # The windows' axes become (group, batch, *position, input, *element), and the kernel's
    # (group, output, input, *element).
    groups, (outputs, inputs) = op.feature_groups * op.batch_groups, kernel.shape[:2]
    batch, rest = len(windows) // op.batch_groups, windows.shape[2:]
    windows = windows.reshape(op.batch_groups, batch, op.feature_groups, inputs, *rest)
    windows = np.moveaxis(windows, (2, 3), (1, rank + 1))
    windows = windows.reshape(groups, *windows.shape[2:])
    kernel = kernel.reshape(groups, outputs // groups, *kernel.shape[1:])

    summed = tuple(range(2, rank + 1)), tuple(range(rank, 2 * rank - 1))
    product = ops.DotGeneral(*summed, (0,), (0,), dtype=op.dtype)
    longest = max(range(1, rank), key=lambda axis: windows.shape[axis])
    blocks = np.array_split(windows, windows.size // _BLOCK + 1, longest)
    sums = np.concatenate([dot_general(product, kernel, block) for block in blocks], longest + 1)
    result = sums.reshape(outputs, *sums.shape[2:]).swapaxes(0, 1)
    return np.moveaxis(result, range(rank), g.result_layout)


RULES: Rules = {ops.Convolution: _convolution}
