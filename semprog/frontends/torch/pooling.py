"""Pools over the last axes, in windows that slide or that adapt to the result's size."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.torch.convolution import per_axis
from semprog.frontends.torch.node import Node, along, cast, working
from semprog.frontends.torch.reduction import extreme
from semprog.frontends.torch.table import translate_all, translates
from semprog.ir import Op, Value
from semprog.numpy._recording import emit
from semprog.types import Extent, max_dim, min_dim


@dataclass(frozen=True)
class _Slide:
    """How `count` windows lie along an axis."""

    extent: Extent
    count: Extent
    size: int
    stride: int
    pad: int
    dilation: int

    @property
    def padding(self) -> tuple[Extent, Extent]:
        """A last window may overhang the padding that was asked for."""
        reach = (self.count - 1) * self.stride + (self.size - 1) * self.dilation + 1
        return self.pad, max_dim(reach - self.pad - self.extent, 0)

    def places(self) -> Value:
        """The place in the axis of each element of each window."""
        starts = snp.arange(self.count) * self.stride - self.pad
        return starts[:, None] + snp.arange(self.size) * self.dilation


def _slides(rank: int, node: Node, x: Value, sizes: Any, strides: Any, *more: Any) -> list[_Slide]:
    options = [per_axis(items, rank) for items in (sizes, strides or sizes, *more)]
    if not all(isinstance(item, int) for items in options for item in items):
        node.refuse("its window must not depend on sizes")
    return list(map(_Slide, x.shape[-rank:], node.shape[-rank:], *options))


def _pool(op: Callable[..., Op], x: Value, slides: Sequence[_Slide]) -> Value:
    slides = [*(_Slide(n, n, 1, 1, 0, 1) for n in x.shape[: -len(slides)]), *slides]
    columns = [(s.size, s.stride, s.padding, s.dilation) for s in slides]
    sizes, strides, padding, dilations = zip(*columns, strict=True)
    return emit(op(sizes, strides, padding, window_dilation=dilations), x)


def _peaks(x: Value, places: Sequence[Value]) -> list[Value]:
    """Each window's peak and its flat index, given for each axis the places of its windows.

    A place outside the axis is not in the window. The first peak wins, or else the last NaN.
    """
    rank, lead = len(places), x.shape[: -len(places)]
    flat, inside = snp.zeros((), snp.int64), snp.ones((), snp.bool_)
    for axis, (own, extent) in enumerate(zip(places, x.shape[-rank:], strict=True)):
        own = snp.expand_dims(own, [i for i in range(2 * rank) if i % rank != axis])
        flat, inside = flat * extent + own, inside & (own >= 0) & (own < extent)
    total, within = prod(x.shape[-rank:]), tuple(range(-rank, 0))
    windows = snp.take(x.reshape(*lead, total), flat, -1, mode="clip")
    peaks = snp.max(snp.where(inside, windows, cast(extreme(x.dtype, False), x.dtype)), within)
    is_peak = inside & snp.equal(windows, snp.expand_dims(peaks, within))
    first = snp.min(snp.where(is_peak, flat, total), within)
    last_nan = snp.max(snp.where(inside & snp.isnan(windows), flat, -1), within)
    return [peaks, snp.where(last_nan >= 0, last_nan, first)]


def _max_pool(rank: int, node: Node, x: Value, *options: Any) -> list[Value | None]:
    """The last option is `ceil_mode`, which the node's shape shows."""
    slides = _slides(rank, node, x, *options[:-1])
    y = _pool(ops.ReduceWindowMax, x, slides)
    if len(node.result_types) == 1:
        return [y]
    return [y, _peaks(x, [s.places() for s in slides])[1] if node.wants(1) else None]


def _average_pool(rank: int, node: Node, x: Value, *options: Any) -> Value:
    sizes, strides, pads, ceil_mode, counts_padding, divisor = options
    slides = _slides(rank, node, x, sizes, strides, pads, [1])
    total = _pool(ops.ReduceWindowSum, x.astype(working(x.dtype)), slides)
    if divisor is None and not ceil_mode and (counts_padding or not any(pads)):
        divisor = prod(s.size for s in slides)
    if divisor is None:
        divisor = 1
        for axis, s in enumerate(slides):
            margin, places = s.pad * counts_padding, s.places()
            counted = (places >= -margin) & (places < s.extent + margin)
            divisor = divisor * along(snp.count_nonzero(counted, 1), axis, rank)
    divisors = snp.broadcast_to(cast(divisor, total.dtype), total.shape)
    return emit(ops.Div(), total, divisors).astype(x.dtype)


def _adaptive_spans(extent: Extent, count: Extent) -> tuple[Value, Value]:
    """The start and the end of each window, as columns."""
    steps = snp.arange(count)[:, None]
    return steps * extent // count, ((steps + 1) * extent + count - 1) // count


def _adaptive_places(extent: Extent, count: Extent) -> Value:
    """The places in each window, and then -1."""
    starts, ends = _adaptive_spans(extent, count)
    places = starts + snp.arange(min_dim(extent // count + 2, extent))
    return snp.where(places < ends, places, -1)


@translates("_adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_avg_pool2d adaptive_avg_pool3d")
def adaptive_average_pool(node: Node, x: Value, counts: Sequence[Extent]) -> Value:
    if 0 in node.shape:
        return snp.zeros(node.shape, x.dtype)
    y = x.astype(working(x.dtype))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        extent = x.shape[axis]
        if count == 1 or extent % count == 0:
            split = y.reshape(*y.shape[:axis], count, extent // count, *y.shape[axis + 1 :])
            y = snp.mean(split, axis + 1)
        else:
            places = _adaptive_places(extent, count)
            inside = (places >= 0)[(..., *[None] * (x.ndim - axis - 1))]
            y = snp.mean(snp.take(y, places, axis, mode="clip"), axis + 1, where=inside)
    return y.astype(x.dtype)


@translates("adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_max_pool(node: Node, x: Value, counts: Sequence[Extent]) -> list[Value]:
    if 0 in node.shape:
        return [snp.zeros(type.shape, type.dtype) for type in node.result_types]
    return _peaks(x, list(map(_adaptive_places, x.shape[-len(counts) :], counts)))


translate_all(_max_pool, {f"max_pool{n}d max_pool{n}d_with_indices": n for n in (1, 2, 3)})
translate_all(_average_pool, {"avg_pool2d": 2, "avg_pool3d": 3})
