"""Small steps that the translations of neural-network layers share."""

from __future__ import annotations

from collections.abc import Sequence

import semprog.numpy as snp
from semprog.ir import Value


def widened(x: Value) -> Value:
    """A float of at least 32 bits, for a computation of several steps that rounds only once."""
    return x if x.dtype == snp.float64 else x.astype(snp.float32)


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
