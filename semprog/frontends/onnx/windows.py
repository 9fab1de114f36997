"""The geometry of a sliding window, for which convolutions and pools have the same attributes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import semprog.numpy as snp
from semprog.frontends.onnx.node import OnnxNode
from semprog.ir import Value
from semprog.types import Extent, max_dim, min_dim


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    extent: Extent
    kernel: Extent
    stride: int
    dilation: int
    low: Extent
    high: Extent

    @property
    def span(self) -> Extent:
        """The length that a window covers."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def padded(self) -> Extent:
        return self.low + self.extent + self.high

    @property
    def count(self) -> Extent:
        """The number of windows."""
        return max_dim((self.padded - self.span) // self.stride + 1, 0)

    def reach(self, count: Extent) -> Extent:
        """The length that so many windows cover."""
        return (count - 1) * self.stride + self.span

    def with_padding(self, total: Extent, *, upper: bool) -> Slide:
        """With this padding, if it is positive, shared out. `upper` puts an odd one at the end."""
        total = max_dim(total, 0)
        low = total // 2 if upper else total - total // 2
        return replace(self, low=low, high=total - low)

    def with_partial_window(self) -> Slide:
        """Padded further for a last window that overhangs, unless that starts past the data."""
        count = min_dim(
            _ceil_div(self.padded - self.span, self.stride) + 1,
            _ceil_div(self.low + self.extent, self.stride),
        )
        return replace(self, high=self.high + max_dim(self.reach(count) - self.padded, 0))

    def positions(self) -> Value:
        """Where each element of each window lies in the unpadded axis, as `[kernel, count]`."""
        starts = snp.arange(self.count) * self.stride - self.low
        return snp.arange(self.kernel)[:, None] * self.dilation + starts


def _ceil_div(extent: Extent, divisor: int) -> Extent:
    return (extent + divisor - 1) // divisor


def per_axis(node: OnnxNode, name: str, count: int, least: int) -> list[int]:
    """An attribute of `count` integers, which are at least `least` and default to it."""
    items: list[int] = node.attr(name, [least] * count)
    node.check(len(items) == count, f"{name} must have {count} items, but is {items}")
    node.check(all(item >= least for item in items), f"{name} {items} must be at least {least}")
    return items


def stated_slides(
    node: OnnxNode, extents: Sequence[Extent], kernel: Sequence[Extent]
) -> list[Slide]:
    """The slides that `strides`, `dilations` and `pads` state."""
    rank = len(extents)
    node.check(len(kernel) == rank, f"the kernel must have {rank} spatial axes")
    stated = node.attr("kernel_shape", kernel)
    agrees = len(stated) == rank and all(
        not isinstance(actual, int) or size == actual
        for size, actual in zip(stated, kernel, strict=True)
    )
    node.check(agrees, f"kernel_shape is {stated}, but the kernel's is {list(kernel)}")
    strides, dilations = (per_axis(node, name, rank, 1) for name in ("strides", "dilations"))
    pads = per_axis(node, "pads", 2 * rank, 0)
    return list(map(Slide, extents, kernel, strides, dilations, pads[:rank], pads[rank:]))


def same_padding(node: OnnxNode) -> bool | None:
    """Whether `auto_pad` is `SAME_UPPER` or `SAME_LOWER`; None if it is neither."""
    modes = {"NOTSET": None, "VALID": None, "SAME_UPPER": True, "SAME_LOWER": False}
    upper = node.choice("auto_pad", modes, "NOTSET")
    automatic = node.attr("auto_pad", "NOTSET") != "NOTSET"
    node.check(not (automatic and any(node.attr("pads", ()))), "pads conflicts with auto_pad")
    return upper


def slides_over(node: OnnxNode, x: Value, kernel: Sequence[Extent]) -> list[Slide]:
    """The slides over the spatial axes of `x`, with any padding that `auto_pad` asks for."""
    node.check(x.ndim >= 3, "the input must have a batch, channels and a spatial axis")
    slides = stated_slides(node, x.shape[2:], kernel)
    if (upper := same_padding(node)) is None:
        return slides
    return [
        s.with_padding(s.reach(_ceil_div(s.extent, s.stride)) - s.extent, upper=upper)
        for s in slides
    ]


def window_positions(slides: Sequence[Slide]) -> list[Value]:
    """Each slide's positions, ready to broadcast to `[*kernel, *counts]`."""
    rank = len(slides)
    return [
        snp.expand_dims(slide.positions(), [i for i in range(2 * rank) if i % rank != axis])
        for axis, slide in enumerate(slides)
    ]
