"""Reading an image between its pixels: interpolation filters, borders, and grids."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.layers import placed, widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array
from semprog.ir import Value
from semprog.types import Extent, max_dim


@dataclass(frozen=True)
class Filter:
    """The weight of a pixel by its distance from a point. It is zero from `radius` on."""

    radius: int
    weight: Callable[[Value], Value]


LINEAR = Filter(1, lambda distance: snp.maximum(1 - distance, 0))


def cubic(slope: float) -> Filter:
    """Keys's cubic filter, which has this slope at distance 1."""

    def weight(d: Value) -> Value:
        near = (d - 1) * (((slope + 2) * d - 1) * d - 1)
        far = slope * (d - 1) * snp.square(snp.minimum(d, 2) - 2)
        return snp.where(d <= 1, near, far)

    return Filter(2, weight)


Border: TypeAlias = Callable[[Value, Extent], tuple[Value, Value | None]]
"""For indices along an axis of some extent: the pixels to read, and which count, if not all."""


def edge_outside(index: Value, extent: Extent) -> tuple[Value, None]:
    return snp.clip(index, 0, extent - 1), None


def zeros_outside(index: Value, extent: Extent) -> tuple[Value, Value]:
    return snp.clip(index, 0, extent - 1), (index >= 0) & (index < extent)


def _mirror_outside(index: Value, extent: Extent, *, about_centres: bool) -> tuple[Value, None]:
    period = max_dim(2 * extent - 2, 1) if about_centres else 2 * extent
    phase = index % period
    return snp.minimum(phase, snp.subtract(period - int(not about_centres), phase)), None


def _index(point: Value) -> Value:
    """Whole numbers as indices, with room to count on from them."""
    return snp.clip(point, -(2.0**30), 2.0**30).astype(snp.int32)


def _pixels(x: Value, images: Value, indices: Sequence[Value], border: Border) -> Value:
    """`x[images, :, *indices]` with the channels last, continued beyond its edges by `border`."""
    reads = list(map(border, indices, x.shape[2:]))
    images = placed(images, [0], indices[0].ndim)
    pixels = snp.moveaxis(x, 1, -1)[images, *(index for index, _ in reads)]
    for _, counted in reads:
        if counted is not None:
            pixels = snp.where(counted[..., None], pixels, 0)
    return pixels


def weighted_pixels(
    x: Value, images: Value, points: Sequence[Value], filter: Filter, border: Border
) -> Value:
    """The terms whose sum is `x` at some points, as `[image, *places, *taps, channel]`.

    `points` has a coordinate for each spatial axis, as `[image, *places]`, and `images` says which
    of the batch each is in.
    """
    rank, indices, weights = len(points), [], []
    for axis, point in enumerate(points):
        point = widened(point)[..., *[None] * rank]
        taps = placed(snp.arange(1 - filter.radius, 1 + filter.radius), [axis], rank)
        whole = snp.floor(point)
        indices.append(_index(whole) + taps)
        weights.append(filter.weight(abs(point - whole - taps)))
    terms = widened(_pixels(x, images, indices, border))
    for weight in weights:
        terms = terms * weight[..., None]
    return terms


def interpolate(x: Value, points: Sequence[Value], filter: Filter | None, border: Border) -> Value:
    """Each image of `x` at its own points, channels second. No filter takes the nearest pixel."""
    images = snp.arange(x.shape[0])
    if filter is None:
        y = _pixels(x, images, [_index(snp.rint(point)) for point in points], border)
    else:
        terms = weighted_pixels(x, images, points, filter, border)
        y = snp.sum(terms, tuple(range(-1 - len(points), -1))).astype(x.dtype)
    return snp.moveaxis(y, -1, 1)


@translates("GridSample")
def grid_sample(node: OnnxNode, x: Value, grid: Value) -> Value:
    prefix = "bi" if node.version < 20 else ""
    filters = {"nearest": None, f"{prefix}linear": LINEAR, f"{prefix}cubic": cubic(-0.75)}
    filter, aligned = node.choice("mode", filters), bool(node.attr("align_corners"))
    borders: dict[str, Border] = {
        "zeros": zeros_outside,
        "border": edge_outside,
        "reflection": partial(_mirror_outside, about_centres=aligned),
    }
    border = node.choice("padding_mode", borders)
    node.check(grid.ndim == x.ndim >= 3, "the input and the grid must have one rank, of 3 or more")
    node.check(grid.shape[-1] == x.ndim - 2, "a point must have a coordinate for each spatial axis")
    if filter is not None and x.dtype.kind != "float":
        node.refuse(f"ONNX does not say how interpolated {x.dtype} elements are rounded")

    coordinates = reversed(snp.unstack(widened(grid), axis=-1))
    points = [
        (unit + 1) / 2 * (extent - 1) if aligned else ((unit + 1) * extent - 1) / 2
        for unit, extent in zip(coordinates, x.shape[2:], strict=True)
    ]
    return interpolate(x, points, filter, border)


@translates("AffineGrid", extents=[1])
def affine_grid(node: OnnxNode, theta: Value, size: Array) -> Value:
    """Written out, because its function body squeezes the batch and divides by `extent - 1`."""
    node.check(size.shape in ((4,), (5,)), "size must have 4 or 5 items")
    (batch, _, *extents), aligned = size.tolist(), node.attr("align_corners")
    rank = len(extents)
    node.check(theta.ndim == 3, "theta must have rank 3")
    for actual, expected in zip(theta.shape, (batch, rank, rank + 1), strict=True):
        if actual != expected:
            node.builder.add_op(ops.Require(actual, "==", expected))
    matrices = placed(widened(theta), [0, rank + 1, rank + 2], rank + 3)
    grid = matrices[..., rank]
    for axis, extent in enumerate(extents):
        gaps = max_dim(extent - 1 if aligned else extent, 1)
        steps = 2 * snp.arange(extent, dtype=grid.dtype) + int(not aligned)
        units = placed(steps / snp.asarray(gaps, grid.dtype) - 1, [1 + axis], rank + 2)
        grid = grid + matrices[..., rank - 1 - axis] * units
    return grid.astype(theta.dtype)
