"""Resizing, one axis after another.

The source of each result element is an exact fraction, so that the choice of the nearest pixel
does not depend on how a backend rounds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, TypeAlias

import numpy as np

import semprog.numpy as snp
from semprog.frontends.onnx.layers import placed, widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.sampling import LINEAR, Filter, cubic
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array
from semprog.ir import Value
from semprog.types import Dim, DType, Extent, max_dim, min_dim

_SHORT = 2**14
"""The most elements of an axis whose sources are always listed at import."""

_LONGEST = 2**20
"""The most that are listed because the program's 64 bits could not compute them."""


@dataclass(frozen=True)
class _Stretch:
    """An axis that goes from `old` to `new` elements, at a scale of `up / down`."""

    axis: int
    old: Extent
    new: Extent
    up: Extent
    down: Extent
    crop: tuple[Fraction | int, Fraction | int] = 0, 1

    @property
    def changes(self) -> bool:
        return self.up != self.down or self.crop != (0, 1)


@dataclass(frozen=True)
class _Sources:
    """The coordinates `(step * i + start) / unit`, for each `i` below `count`."""

    count: Extent
    step: Extent
    start: Extent
    unit: Extent

    @property
    def peak(self) -> int | None:
        """A bound on every integer on the way to an index, if all extents are known."""
        count, step, start, unit = self.count, self.step, self.start, self.unit
        if isinstance(count, Dim) or isinstance(step, Dim):
            return None
        if isinstance(start, Dim) or isinstance(unit, Dim):
            return None
        return 2 * (count * abs(step) + abs(start) + unit)

    def numerators(self) -> Any:
        """Python's integers for a short axis or where 64 bits are too few, or else a value."""
        peak, count = self.peak, self.count
        if peak is not None and isinstance(count, int) and (count <= _SHORT or peak >= 2**63):
            return np.arange(count).astype(object) * self.step + self.start
        dtype = snp.int32 if peak is not None and peak < 2**31 else snp.int64
        return snp.arange(count, dtype=dtype) * self.step + self.start

    def rounded(self, mode: str) -> Value:
        """The coordinates as indices."""
        far = (
            self.peak is not None and isinstance(self.unit, int) and self.peak >= 2**32 * self.unit
        )
        indices = (2 * self.numerators() + _BIASES[mode](self.unit)) // (2 * self.unit)
        return _as_value(indices, snp.int64 if far else snp.int32)

    def fractions(self, dtype: DType) -> Value:
        """How far each coordinate is past the index before it."""
        return _as_value(self.numerators() % self.unit, dtype) / snp.asarray(self.unit, dtype)


def _as_value(numbers: Any, dtype: DType) -> Value:
    return snp.asarray(numbers.astype(dtype.storage))


_BIASES: dict[str, Callable[[Extent], Extent]] = {
    "floor": lambda unit: 0,
    "round_prefer_floor": lambda unit: unit - 1,
    "round_prefer_ceil": lambda unit: unit,
    "ceil": lambda unit: 2 * unit - 1,
}
"""What to add, in halves of `1 / unit`, for rounding down to give each way of rounding."""


def _half_pixel(s: _Stretch, shift: Extent = 0) -> _Sources:
    return _Sources(s.new, 2 * s.down, s.down - s.up + shift, max_dim(2 * s.up, 1))


def _pytorch_half_pixel(s: _Stretch) -> _Sources:
    sources = _half_pixel(s)
    return replace(sources, start=sources.start * min_dim(s.new - 1, 1))


def _cropped(s: _Stretch) -> _Sources:
    """From one end of the crop to the other; a single element is at its middle."""
    unit = math.lcm(*(end.denominator for end in s.crop))
    first, last = (int(end * unit) * (s.old - 1) for end in s.crop)
    gaps = max_dim(s.new - 1, 1)
    start = 2 * first * gaps + (last - first) * max_dim(2 - s.new, 0)
    return _Sources(s.new, 2 * (last - first), start, 2 * unit * gaps)


_TRANSFORMATIONS: dict[str, Callable[[_Stretch], _Sources]] = {
    "align_corners": lambda s: _Sources(s.new, s.old - 1, 0, max_dim(s.new - 1, 1)),
    "asymmetric": lambda s: _Sources(s.new, s.down, 0, max_dim(s.up, 1)),
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": lambda s: _half_pixel(s, s.old * s.up - s.new * s.down),
    "pytorch_half_pixel": _pytorch_half_pixel,
    "tf_crop_and_resize": _cropped,
    "tf_half_pixel_for_nn": lambda s: _half_pixel(s, s.up),
}

_Resampler: TypeAlias = Callable[[Value, _Stretch, _Sources], Value]


def _nearest(rounding: str | None, x: Value, stretch: _Stretch, sources: _Sources) -> Value:
    if rounding is None:  # Before opset 11, the direction of the change decides.
        rounding = "ceil" if stretch.up < stretch.down else "floor"
    return snp.take(x, sources.rounded(rounding), stretch.axis, mode="clip")


@dataclass(frozen=True)
class _Filtered:
    """Resamples with a filter, which antialiasing widens where the axis shrinks."""

    node: OnnxNode
    filter: Filter
    antialias: bool
    exclude_outside: bool

    def __call__(self, x: Value, stretch: _Stretch, sources: _Sources) -> Value:
        x, axis, width = widened(x), stretch.axis, self.width(stretch)
        radius = math.ceil(self.filter.radius * width)
        taps = snp.arange(1 - radius, 1 + radius)
        indices = sources.rounded("floor")[:, None] + taps
        distances = abs(sources.fractions(x.dtype)[:, None] - taps)
        weights = self.filter.weight(distances / float(width))
        if self.exclude_outside:
            weights = snp.where((indices >= 0) & (indices < stretch.old), weights, 0)
        if self.exclude_outside or width != 1:
            total = snp.sum(weights, 1, keepdims=True)
            weights = weights / snp.where(snp.equal(total, 0), 1, total)
        pixels = snp.take(x, indices, axis, mode="clip")
        return snp.sum(pixels * placed(weights, [axis, axis + 1], pixels.ndim), axis + 1)

    def width(self, stretch: _Stretch) -> Fraction:
        if not self.antialias or stretch.new == 0:
            return Fraction(1)
        return max(_ratio(self.node, stretch.down, stretch.up, "antialias"), Fraction(1))


def _ratio(node: OnnxNode, numerator: Extent, denominator: Extent, attribute: str) -> Fraction:
    if not (isinstance(numerator, int) and isinstance(denominator, int)):
        node.refuse(f"{attribute} needs the sizes of the resized axes to be known at import")
    node.check(denominator > 0, "an empty axis cannot be resized")
    return Fraction(numerator, denominator)


def _resampler(node: OnnxNode, x: Value) -> _Resampler:
    filters = {"nearest": None, "linear": LINEAR, "cubic": cubic(node.attr("cubic_coeff_a", -0.75))}
    filter = node.choice("mode", filters | {"bilinear": LINEAR})
    rounding = node.choice("nearest_mode", {mode: mode for mode in (*_BIASES, None)})
    antialias, exclude_outside = bool(node.attr("antialias")), bool(node.attr("exclude_outside"))
    if filter is None:
        return partial(_nearest, rounding)
    if x.dtype.kind != "float":
        node.refuse(f"ONNX does not say how interpolated {x.dtype} elements are rounded")
    return _Filtered(node, filter, antialias, exclude_outside)


def _listed(optional: Array | None) -> list[Any]:
    return [] if optional is None else optional.ravel().tolist()


def _intended(scale: float) -> tuple[int, int]:
    """The simple fraction that a 32-bit scale stands for, so that 0.7 of 10 elements are 7."""
    simple = Fraction(scale).limit_denominator(1000)
    return (simple if np.float32(float(simple)) == scale else scale).as_integer_ratio()


def _by_scales(
    node: OnnxNode, x: Value, axes: Sequence[int], scales: list[float]
) -> list[_Stretch]:
    node.check(len(scales) == len(axes), f"there must be {len(axes)} scales")
    node.check(all(0 < scale < math.inf for scale in scales), "scales must be positive")
    return [
        _Stretch(axis, x.shape[axis], x.shape[axis] * up // down, up, down)
        for axis, (up, down) in zip(axes, map(_intended, scales), strict=True)
    ]


def _by_sizes(
    node: OnnxNode,
    x: Value,
    axes: Sequence[int],
    sizes: list[Extent],
    pick: Callable[..., Any] | None,
) -> list[_Stretch]:
    """Each axis at its own scale, or all at the one that `pick` chooses."""
    node.check(len(sizes) == len(axes), f"there must be {len(axes)} sizes")
    stretches = [
        _Stretch(axis, x.shape[axis], size, size, x.shape[axis])
        for axis, size in zip(axes, sizes, strict=True)
    ]
    if pick is None:
        return stretches
    scale = pick(_ratio(node, s.up, s.down, "keep_aspect_ratio_policy") for s in stretches)
    up, down = scale.as_integer_ratio()
    return [
        replace(s, new=(2 * s.old * up + down) // (2 * down), up=up, down=down) for s in stretches
    ]


def _with_crops(node: OnnxNode, stretches: list[_Stretch], roi: Array | None) -> list[_Stretch]:
    ends = _listed(roi)
    count = len(stretches)
    node.check(len(ends) == 2 * count, f"roi must have {count} starts and {count} ends")
    node.check(all(map(math.isfinite, ends)), "roi must be finite")
    # This many binary places lose nothing that shows, and keep numerators within 64 bits.
    ends = [Fraction(round(end * 2**28), 2**28) for end in ends]
    return [replace(s, crop=(ends[i], ends[count + i])) for i, s in enumerate(stretches)]


def _resized(
    node: OnnxNode, x: Value, stretches: list[_Stretch], roi: Array | None = None
) -> Value:
    resample, fill = _resampler(node, x), node.attr("extrapolation_value")
    transform = node.choice("coordinate_transformation_mode", _TRANSFORMATIONS, "asymmetric")
    if transform is _cropped:
        stretches = _with_crops(node, stretches, roi)
    y, moved = x, [(s, transform(s)) for s in stretches if s.changes]
    for stretch, sources in moved:
        if (sources.peak or 0) >= 2**63 and sources.count > _LONGEST:
            node.refuse(f"its coordinates need over 64 bits, for more than {_LONGEST:,} elements")
        y = resample(y, stretch, sources)
    for stretch, sources in moved if transform is _cropped else ():
        inside = (sources.rounded("floor") >= 0) & (sources.rounded("ceil") < stretch.old)
        y = snp.where(placed(inside, [stretch.axis], y.ndim), y, snp.asarray(fill, y.dtype))
    return y.astype(x.dtype)


@translates("Resize", since=11, static=[1, 2], extents=[3])
def resize(
    node: OnnxNode,
    x: Value,
    roi: Array | None = None,
    scales: Array | None = None,
    sizes: Array | None = None,
) -> Value:
    axes = [node.axis(axis, x.ndim) for axis in node.attr("axes", range(x.ndim))]
    node.check(len(set(axes)) == len(axes), "axes must not repeat")
    policies = {"stretch": None, "not_larger": min, "not_smaller": max}
    pick = node.choice("keep_aspect_ratio_policy", policies, "stretch")
    factors, extents = _listed(scales), _listed(sizes)
    node.check(bool(factors) != bool(extents), "exactly one of scales and sizes must be given")
    if factors:
        return _resized(node, x, _by_scales(node, x, axes, factors), roi)
    return _resized(node, x, _by_sizes(node, x, axes, extents, pick), roi)


@translates("Resize", "Upsample", until=10, static=[1])
def upsample(node: OnnxNode, x: Value, scales: Array | None = None) -> Value:
    if node.version == 1:
        factors = [1.0, 1.0, node.attr("height_scale"), node.attr("width_scale")]
    else:
        factors = node.attr("scales") if scales is None else scales.tolist()
    return _resized(node, x, _by_scales(node, x, range(x.ndim), factors))
