"""Pools over windows and over whole images, and the undoing of a max pool."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.layers import spatial_axes, widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array
from semprog.frontends.onnx.windows import Slide, slides_over, stated_slides, window_positions
from semprog.ir import Op, Value


def _slides(node: OnnxNode, x: Value) -> list[Slide]:
    return slides_over(node, x, node.attr("kernel_shape", ()))


def _rounded(node: OnnxNode, slides: list[Slide]) -> list[Slide]:
    return [s.with_partial_window() for s in slides] if node.attr("ceil_mode") else slides


def _pool(node: OnnxNode, op: Callable[..., Op], x: Value, slides: Sequence[Slide]) -> Value:
    pool = op(
        window=(1, 1, *(s.kernel for s in slides)),
        strides=(1, 1, *(s.stride for s in slides)),
        padding=((0, 0), (0, 0), *((s.low, s.high) for s in slides)),
        window_dilation=(1, 1, *(s.dilation for s in slides)),
    )
    return node.emit(pool, x)


@translates("MaxPool")
def max_pool(node: OnnxNode, x: Value) -> list[Value | None]:
    slides = _rounded(node, _slides(node, x))
    column_major = node.choice("storage_order", {0: False, 1: True}, 0)
    y = _pool(node, ops.ReduceWindowMax, x, slides)
    return [y, _places(x, y, slides, column_major) if node.wants(1) else None]


def _places(x: Value, peaks: Value, slides: Sequence[Slide], column_major: bool) -> Value:
    """The flat index in `x` of the first element of each window that is its peak."""
    positions, extents = window_positions(slides), x.shape[2:]
    inside = [snp.clip(p, 0, extent - 1) for p, extent in zip(positions, extents, strict=True)]
    within = tuple(range(2, 2 + len(slides)))
    windows = x[:, :, *inside]
    found = snp.equal(windows, snp.expand_dims(peaks, within)) | snp.isnan(windows)
    for position, clipped in zip(positions, inside, strict=True):
        found = found & snp.equal(position, clipped)

    numbers = snp.arange(x.size, dtype=snp.int64)
    labels = numbers.reshape(x.shape)[:, :, *inside]
    first = snp.min(labels, within, where=found, initial=x.size)
    if not column_major:
        return first
    stored = numbers.reshape(*x.shape[:2], *extents[::-1]).transpose(0, 1, *within[::-1])
    return stored.ravel()[first]


@translates("AveragePool")
def average_pool(node: OnnxNode, x: Value) -> Value:
    stated = _slides(node, x)
    slides = _rounded(node, stated)
    total = _pool(node, ops.ReduceWindowSum, widened(x), slides)
    if node.attr("count_include_pad"):  # The part of a window past the padding does not count.
        pairs = zip(stated, slides, strict=True)
        slides = [replace(s, extent=own.padded, low=0, high=s.high - own.high) for own, s in pairs]
        if any(s.dilation > 1 and s.high != 0 for s in slides):
            node.refuse(
                "with ceil_mode and count_include_pad, ONNX's suite and its runtimes disagree on "
                "the average of a dilated window that may reach past the padding"
            )
    if all(s.low == s.high == 0 for s in slides):
        return snp.divide(total, prod(s.kernel for s in slides)).astype(x.dtype)
    counted = snp.ones((1, 1, *(s.extent for s in slides)), total.dtype)
    return (total / _pool(node, ops.ReduceWindowSum, counted, slides)).astype(x.dtype)


def _norm(node: OnnxNode, x: Value, total: Callable[[Value], Value]) -> Value:
    p: float = node.attr("p")
    node.check(p > 0, "p must be positive")
    return (total(abs(widened(x)) ** p) ** (1 / p)).astype(x.dtype)


@translates("LpPool")
def lp_pool(node: OnnxNode, x: Value) -> Value:
    slides = _rounded(node, _slides(node, x))
    return _norm(node, x, lambda powers: _pool(node, ops.ReduceWindowSum, powers, slides))


@translates("GlobalLpPool")
def global_lp_pool(node: OnnxNode, x: Value) -> Value:
    return _norm(node, x, lambda powers: snp.sum(powers, spatial_axes(x), keepdims=True))


@translates("GlobalAveragePool")
def global_average_pool(node: OnnxNode, x: Value) -> Value:
    return snp.mean(x, spatial_axes(x), keepdims=True)


@translates("GlobalMaxPool")
def global_max_pool(node: OnnxNode, x: Value) -> Value:
    return snp.max(x, spatial_axes(x), keepdims=True)


@translates("MaxUnpool", extents=[2])
def max_unpool(node: OnnxNode, x: Value, places: Value, output_shape: Array | None = None) -> Value:
    slides = stated_slides(node, x.shape[2:], node.attr("kernel_shape"))
    shape = [*x.shape[:2], *(s.reach(s.extent) - s.low - s.high for s in slides)]
    if output_shape is not None:
        shape = output_shape.tolist()
    return snp.zeros(prod(shape), x.dtype).at[places].set(x).reshape(shape)
