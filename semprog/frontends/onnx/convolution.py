"""Convolutions: plain, transposed and deformable, and the folding of columns into an image."""

from __future__ import annotations

from math import prod

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.layers import along, spatial_axes
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.sampling import LINEAR, interpolate, zeros_outside
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array
from semprog.frontends.onnx.windows import (
    Slide,
    per_axis,
    same_padding,
    slides_over,
    stated_slides,
    window_positions,
)
from semprog.ir import Value
from semprog.types import Extent


@translates("Conv")
def convolve(node: OnnxNode, x: Value, w: Value, bias: Value | None = None) -> Value:
    slides = slides_over(node, x, w.shape[2:])
    op = ops.Convolution(
        strides=tuple(s.stride for s in slides),
        padding=tuple((s.low, s.high) for s in slides),
        rhs_dilation=tuple(s.dilation for s in slides),
        feature_groups=_groups(node, "group"),
    )
    return _biased(node.emit(op, x, w), bias)


@translates("ConvTranspose")
def convolve_transposed(node: OnnxNode, x: Value, w: Value, bias: Value | None = None) -> Value:
    slides, groups = stated_slides(node, x.shape[2:], w.shape[2:]), _groups(node, "group")
    inputs, outputs, *kernel = w.shape
    grouped = w.reshape(groups, inputs // groups, outputs, *kernel).swapaxes(1, 2)
    w = snp.flip(grouped.reshape(groups * outputs, inputs // groups, *kernel), spatial_axes(w))
    op = ops.Convolution(
        padding=_transposed_padding(node, slides),
        lhs_dilation=tuple(s.stride for s in slides),
        rhs_dilation=tuple(s.dilation for s in slides),
        feature_groups=groups,
    )
    return _biased(node.emit(op, x, w), bias)


def _transposed_padding(node: OnnxNode, slides: list[Slide]) -> tuple[tuple[Extent, Extent], ...]:
    """The padding of the dilated input. ONNX's own `pads` say what to cut off the full result."""
    extras = per_axis(node, "output_padding", len(slides), 0)
    full = [s.reach(s.extent) + extra for s, extra in zip(slides, extras, strict=True)]
    upper, sizes = same_padding(node), node.attr("output_shape")
    if sizes is None and upper is None:
        sizes = [size - s.low - s.high for s, size in zip(slides, full, strict=True)]
    else:
        sizes = sizes or [s.extent * s.stride for s in slides]
        node.check(len(sizes) == len(slides), "output_shape must list the spatial extents")
        slides = [
            s.with_padding(whole - size, upper=bool(upper))
            for s, whole, size in zip(slides, full, sizes, strict=True)
        ]
    return tuple(
        (s.span - 1 - s.low, s.span - 1 + s.low + size - s.reach(s.extent))
        for s, size in zip(slides, sizes, strict=True)
    )


@translates("DeformConv")
def convolve_deformed(
    node: OnnxNode,
    x: Value,
    w: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
) -> Value:
    slides = slides_over(node, x, w.shape[2:])
    groups, offset_groups = _groups(node, "group"), _groups(node, "offset_group")
    (batch, channels, *extents), (outputs, _, *kernel) = x.shape, w.shape
    counts, images = [s.count for s in slides], batch * offset_groups

    offsets = offsets.reshape(images, *kernel, len(slides), *counts)
    shifts = snp.unstack(offsets, axis=1 + len(slides))
    points = [
        shift + positions.astype(snp.float32)
        for shift, positions in zip(shifts, window_positions(slides), strict=True)
    ]
    x = x.reshape(images, channels // offset_groups, *extents)
    columns = interpolate(x, points, LINEAR, zeros_outside)
    if mask is not None:
        columns = columns * mask.reshape(images, 1, *kernel, *counts)

    depth = channels // groups * prod(kernel)
    columns = columns.reshape(batch, groups, depth, prod(counts))
    y = w.reshape(groups, outputs // groups, depth) @ columns
    return _biased(y.reshape(batch, outputs, *counts), bias)


@translates("Col2Im", extents=[1, 2])
def columns_to_image(node: OnnxNode, columns: Value, image: Array, block: Array) -> Value:
    slides = stated_slides(node, image.tolist(), kernel := block.tolist())
    batch, depth, _ = columns.shape
    leading = batch, depth // prod(kernel)
    blocks = columns.reshape(*leading, *kernel, *(s.count for s in slides))
    places = [p + s.low for p, s in zip(window_positions(slides), slides, strict=True)]
    canvas = snp.zeros((*leading, *(s.padded for s in slides)), columns.dtype)
    inside = [slice(s.low, s.low + s.extent) for s in slides]
    return canvas.at[:, :, *places].add(blocks)[:, :, *inside]


def _groups(node: OnnxNode, name: str) -> int:
    count: int = node.attr(name)
    node.check(count >= 1, f"{name} must be at least 1")
    return count


def _biased(y: Value, bias: Value | None) -> Value:
    return y if bias is None else y + along(bias, y)
