"""Small steps that the translations of neural-network layers share."""

from __future__ import annotations

from collections.abc import Sequence
from math import floor

import numpy as np

import semprog.numpy as snp
from semprog.ir import Value


def widened(x: Value) -> Value:
    """A float of at least 32 bits, for a computation of several steps that rounds only once.

    Integers that 32 bits would round get 64.
    """
    wide = x.dtype.itemsize > (4 if x.dtype.kind == "float" else 2)
    return x.astype(snp.float64 if wide else snp.float32)


def exceeds(x: Value, threshold: float) -> Value:
    """`x > threshold`, with neither rounded to the other's type."""
    if x.dtype.kind == "float":
        return widened(x) > threshold
    limits = np.iinfo(x.dtype.storage)
    if limits.min <= threshold < limits.max:
        return x > floor(threshold)
    return snp.full(x.shape, threshold < limits.min)


def placed(x: Value, axes: Sequence[int], rank: int) -> Value:
    """`x` with its axes at the ascending `axes` of a tensor of this rank, ready to broadcast."""
    extents = dict(zip(axes, x.shape, strict=True))
    return x.reshape([extents.get(axis, 1) for axis in range(rank)])


def along(vector: Value, x: Value, axis: int = 1) -> Value:
    """A vector with an item for each index of an axis of `x`, by default its channels."""
    return placed(vector.reshape([x.shape[axis]]), [axis], x.ndim)


def spatial_axes(x: Value) -> tuple[int, ...]:
    """The axes after the batch and the channels."""
    return tuple(range(2, x.ndim))
