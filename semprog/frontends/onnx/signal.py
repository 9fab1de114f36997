"""Fourier transforms and mel filters. A last axis of 2 holds a real and an imaginary part."""

from __future__ import annotations

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.layers import widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array
from semprog.frontends.onnx.windows import Slide
from semprog.ir import Value

_TRANSFORMS = {
    (False, False): snp.fft.fft,
    (False, True): snp.fft.rfft,
    (True, False): snp.fft.ifft,
    (True, True): snp.fft.irfft,
}
"""By whether the transform is the inverse, and whether its spectrum is one-sided."""

_MOST_BANDS = 2**16
"""The corners of mel filters are listed at import."""


def _numbers(node: OnnxNode, x: Value) -> Value:
    node.check(x.ndim >= 2 and x.shape[-1] in (1, 2), "the last axis must have 1 or 2 elements")
    parts = snp.unstack(widened(x), axis=-1)
    return parts[0] if len(parts) == 1 else node.emit(ops.Complex(), *parts)


def _parts(z: Value) -> Value:
    return snp.stack([z.real, z.imag] if z.dtype.kind == "complex" else [z], axis=-1)


@translates("DFT", extents=[1], static=[2])
def fourier_transform(
    node: OnnxNode, x: Value, length: Array | None = None, axis: Array | None = None
) -> Value:
    along = node.axis(node.attr("axis", -2) if axis is None else axis.item(), x.ndim)
    node.check(along < x.ndim - 1, "the last axis holds the parts of a number, not a signal")
    inverse = bool(node.attr("inverse"))
    transform = _TRANSFORMS[inverse, bool(node.attr("onesided"))]
    # ONNX holds the cancelling terms of a forward transform to more than 32 bits can give.
    numbers = _numbers(node, x if inverse else x.astype(snp.float64))
    z = transform(numbers, None if length is None else length.item(), along)
    return _parts(z).astype(x.dtype)


@translates("STFT", static=[1], extents=[3])
def short_time_fourier_transform(
    node: OnnxNode, x: Value, step: Array, window: Value | None = None, length: Array | None = None
) -> Value:
    node.check(x.ndim in (2, 3), "the signal must have rank 2 or 3")
    x = x[..., None] if x.ndim == 2 else x  # onnxruntime takes a real signal without its last axis.
    node.check(step.item() >= 1, "frame_step must be positive")
    implied = x.shape[1] if window is None else window.shape[0]
    size = implied if length is None else length.item()
    slide = Slide(x.shape[1], size, stride=step.item(), dilation=1, low=0, high=0)
    frames = _numbers(node, x)[:, slide.positions().T]
    if window is not None:
        frames = frames * widened(window).reshape([size])
    return _parts(_TRANSFORMS[False, bool(node.attr("onesided"))](frames)).astype(x.dtype)


@translates("MelWeightMatrix", static=range(5))
def mel_weights(node: OnnxNode, *settings: Array) -> Value:
    """Triangular filters, whose corners are evenly spaced in mels and then rounded down to bins."""
    bands, length, rate, *hertz = (setting.item() for setting in settings)
    node.check(min(bands, length, rate) > 0, "the counts and the sample rate must be positive")
    if bands > _MOST_BANDS:
        node.refuse(f"it has more than {_MOST_BANDS:,} mel bins")
    low, high = np.log1p(np.array(hertz) / 700)
    corners = 700 * np.expm1(np.linspace(low, high, bands + 2, endpoint=False))
    corners = (length + 1) * corners // rate
    dtype = node.dtype("output_datatype")
    exact = dtype != snp.float64 and max(length, abs(corners).max()) <= 2**24
    wide = snp.float32 if exact else snp.float64
    left, peak, right = (snp.asarray(corners[i : i + bands].astype(wide.storage)) for i in range(3))
    bins = snp.arange(length // 2 + 1, dtype=wide)[:, None]
    slope = snp.maximum(snp.where(bins < peak, peak - left, right - peak), 1)
    return (snp.maximum(slope - abs(bins - peak), 0) / slope).astype(dtype)
