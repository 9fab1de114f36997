"""NumPy rules for the ops that rearrange elements."""

from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array


def _broadcast_in_dim(op: Any, x: Array) -> Array:
    added = [axis for axis in range(len(op.shape)) if axis not in op.axes]
    return np.broadcast_to(np.expand_dims(x, added), op.shape)


def _pad(op: Any, x: Array, padding: Array) -> Array:
    shape, sources, targets = [], [], []
    for size, low, high, gap in zip(x.shape, op.low, op.high, op.interior, strict=True):
        extent, step = low + size + gap * max(size - 1, 0) + high, gap + 1
        # Element `i` lands at `low + i * step`; those from `first` to `end` land in the result.
        first = max(-(low // step), 0)
        end = max(min(-((low - extent) // step), size), first)
        shape.append(extent)
        sources.append(slice(first, end))
        targets.append(slice(low + first * step, low + end * step, step))
    result = np.full(shape, padding, x.dtype)
    result[tuple(targets)] = x[tuple(sources)]
    return result


def _concatenate(op: ops.Concatenate, *parts: Array) -> Array:
    return np.concatenate(parts, op.axis)


def _extract_diagonal(op: Any, x: Array) -> Array:
    offset = _clamp_offset(op.offset, x.shape[op.axis1], x.shape[op.axis2])
    return x.diagonal(offset, op.axis1, op.axis2)


def _embed_diagonal(op: Any, x: Array) -> Array:
    side, along = x.shape[-1] + abs(op.offset), np.arange(x.shape[-1])
    result = np.zeros((*x.shape[:-1], side, side), x.dtype)
    result[..., along + max(-op.offset, 0), along + max(op.offset, 0)] = x
    return np.moveaxis(result, (-2, -1), (op.axis1, op.axis2))


def _clamp_offset(offset: int, rows: int, columns: int) -> int:
    """An offset that means the same, and is small enough for NumPy."""
    return min(max(offset, -rows), columns)


RULES: Rules = {
    ops.BroadcastInDim: _broadcast_in_dim,
    ops.Concatenate: _concatenate,
    ops.EmbedDiagonal: _embed_diagonal,
    ops.ExtractDiagonal: _extract_diagonal,
    ops.Pad: _pad,
    ops.Reshape: lambda op, x: x.reshape(op.shape),
    ops.Reverse: lambda op, x: np.flip(x, op.axes),
    ops.Slice: lambda op, x: x[tuple(map(slice, op.starts, op.limits, op.strides))],
    ops.Transpose: lambda op, x: x.transpose(op.permutation),
    ops.Tril: lambda op, x: np.tril(x, _clamp_offset(op.offset, *x.shape[-2:])),
    ops.Triu: lambda op, x: np.triu(x, _clamp_offset(op.offset, *x.shape[-2:])),
}
