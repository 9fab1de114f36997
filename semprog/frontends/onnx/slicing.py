"""`Slice`, whose bounds are extents, or integers that the program finds as it runs."""

from __future__ import annotations

from typing import TypeAlias

import semprog.numpy as snp
from semprog.frontends.onnx.layers import padded_to, sliced
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.shape import listed
from semprog.frontends.onnx.sizes import Found, Sizes
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array
from semprog.ir import Value
from semprog.types import Dim, Extent, max_dim, min_dim
from semprog.types.dims import proves

_Bound: TypeAlias = Extent | Found

_FAR = 2**31 - 1
"""From here on, a slice's bound is how a model says "to the end" of a symbolic axis."""


@translates("Slice", found=[1, 2], static=[3, 4])
def cut(
    node: OnnxNode,
    x: Value,
    starts: Array | None = None,
    ends: Array | None = None,
    axes: Array | None = None,
    steps: Array | None = None,
) -> Value:
    firsts, limits = listed(node, "starts", starts), listed(node, "ends", ends)
    chosen = [node.axis(axis, x.ndim) for axis in listed(node, "axes", axes, range(len(firsts)))]
    strides = listed(node, "steps", steps, [1] * len(firsts))
    node.check(len(set(chosen)) == len(chosen), "it names an axis twice")
    node.check(
        len(firsts) == len(limits) == len(chosen) == len(strides), "its lists differ in length"
    )
    subscript = [slice(None)] * x.ndim
    for axis, *bounds in zip(chosen, firsts, limits, strides, strict=True):
        if any(isinstance(bound, Found) for bound in bounds):
            node.check(bounds[2] != 0, "a step cannot be 0")
            x = _by_data(node.site.walk.sizes, x, axis, *bounds)
        else:
            subscript[axis] = _span(x.shape[axis], *bounds)
    return x[tuple(subscript)]


def _span(extent: Extent, start: Extent, end: Extent, step: int) -> slice:
    """As in Python, except that a backward slice from before the axis starts at element 0."""
    if step < 0 and isinstance(start, int) and start < -1:
        start = max_dim(start + extent, 0)
    elif step < 0 and isinstance(start, Dim):
        start = max_dim(start, -extent)
    if isinstance(extent, Dim):
        start, end = (_near(bound, extent) for bound in (start, end))
    return slice(start, end, step)


def _near(bound: Extent, extent: Dim) -> Extent:
    if isinstance(bound, Dim) or abs(bound) < _FAR:
        return bound
    return extent if bound > 0 else -extent - 1


def _by_data(sizes: Sizes, x: Value, axis: int, start: _Bound, end: _Bound, step: int) -> Value:
    """The result's extent is a cut, unless a loop moves a window that always fits."""
    low, high = (bound.form if isinstance(bound, Found) else bound for bound in (start, end))
    extent, stride = x.shape[axis], min(abs(step), _FAR)
    if isinstance(end, Found) and (low, step) == (0, 1):
        return sliced(x, axis, slice(sizes.once(high, lambda: end.value)))
    if step > 0 and sizes.stays_within(low, high, extent):
        x = padded_to(x, axis, max_dim(extent, high - low))  # For a loop that makes no trip.
        return _window(x, axis, _as_value(start), high - low, stride)

    size = snp.asarray(extent, snp.int64)
    first, last = (_from_front(_as_value(bound), size) for bound in (start, end))
    if step < 0:  # Element `i` is element `size - 1 - i` of the reversed axis.
        x, first, last = snp.flip(x, axis), size - 1 - snp.maximum(first, 0), size - 1 - last
    first, last = snp.clip(first, 0, size), snp.clip(last, 0, size)
    is_short = step > 0 and sizes.is_extent(high - low) and proves(high, ">=", low)
    longest = min_dim(high - low, extent) if is_short else extent
    window = _window(padded_to(x, axis, extent + longest), axis, first, longest, stride)

    def count() -> Value:
        return snp.maximum(last - first + stride - 1, 0) // stride

    return sliced(window, axis, slice(sizes.once((low, high, step, extent), count)))


def _as_value(bound: _Bound) -> Value:
    return snp.asarray(bound.value if isinstance(bound, Found) else bound, snp.int64)


def _from_front(bound: Value, size: Value) -> Value:
    """A place that is at least -1, which is before the axis."""
    return snp.where(bound < 0, snp.maximum(bound + size, -1), bound)


def _window(x: Value, axis: int, start: Value, length: Extent, step: int) -> Value:
    starts = [start if other == axis else snp.zeros((), start.dtype) for other in range(x.ndim)]
    window = snp.dynamic_slice(x, starts, (*x.shape[:axis], length, *x.shape[axis + 1 :]))
    return sliced(window, axis, slice(None, None, step))
