"""Reshapes, transposes and broadcasts as strides, so that those that come to the same are equal.

Extents here are plain integers. Each symbol stands as a large random number of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import TypeAlias

Factor: TypeAlias = tuple[int, int]
"""An extent of more than 1, and a stride, which is 0 for a broadcast."""
Axis: TypeAlias = tuple[Factor, ...]
View: TypeAlias = tuple[Axis, ...]


def merged(factors: Iterable[Factor]) -> Axis:
    found: list[Factor] = []
    for extent, stride in factors:
        if found and found[-1][1] == extent * stride:
            found[-1] = found[-1][0] * extent, stride
        elif extent != 1:
            found.append((extent, stride))
    return tuple(found)


def contiguous(shape: Sequence[int]) -> View:
    return tuple(merged([(extent, prod(shape[axis + 1 :]))]) for axis, extent in enumerate(shape))


def repeated(shape: Sequence[int]) -> View:
    """The view of one element."""
    return tuple(merged([(extent, 0)]) for extent in shape)


def broadcast(view: View, shape: Sequence[int], axes: Sequence[int]) -> View:
    own = dict(zip(axes, view, strict=True))
    return tuple(own.get(axis) or new for axis, new in enumerate(repeated(shape)))


def reshaped(view: View, shape: Sequence[int]) -> View | None:
    """None if strides cannot say it."""
    rest, axes = list(merged(factor for axis in view for factor in axis)), []
    for extent in shape:
        axis = []
        while extent != 1:
            if not rest or (factor := _take(rest, min(extent, rest[0][0]))) is None:
                return None
            extent, remainder = divmod(extent, factor[0])
            if remainder:
                return None
            axis.append(factor)
        axes.append(tuple(axis))
    return None if rest else tuple(axes)


def aligned(axes: Sequence[Axis]) -> list[tuple[int, tuple[int, ...]]] | None:
    """Several tensors' axes of one extent, as common factors with a stride for each tensor."""
    rests, found = list(map(list, axes)), []
    while all(rests):
        extent = min(rest[0][0] for rest in rests)
        factors = [factor for rest in rests if (factor := _take(rest, extent))]
        if len(factors) < len(rests):
            return None
        found.append((extent, tuple(stride for _, stride in factors)))
    return None if any(rests) else found


def _take(factors: list[Factor], extent: int) -> Factor | None:
    """Removes a leading factor of this extent."""
    whole, stride = factors[0]
    inner, remainder = divmod(whole, extent)
    factors[:1] = merged([(inner, stride)])
    return None if remainder else (extent, stride * inner)
