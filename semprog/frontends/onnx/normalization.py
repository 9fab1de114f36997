"""Normalizations, in at least 32 bits whatever `stash_type` says.

A variance is the mean of squared deviations. ONNX's function bodies subtract the squared mean from
the mean square, which cancels where the mean is far greater than the deviation.
"""

from __future__ import annotations

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.layers import along, spatial_axes, widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.ir import Value


def _standardized(
    node: OnnxNode, x: Value, scale: Value, bias: Value, mean: Value, variance: Value
) -> Value:
    node.attr("consumed_inputs")  # A hint about memory in opset 1, with no effect on results.
    gain = widened(scale) / snp.sqrt(widened(variance) + node.attr("epsilon"))
    return ((widened(x) - mean) * gain + bias).astype(x.dtype)


def _moments(x: Value, axes: tuple[int, ...]) -> list[Value]:
    return [moment(widened(x), axes, keepdims=True) for moment in (snp.mean, snp.var)]


def _is_training(node: OnnxNode) -> bool:
    if node.version < 7:
        return not node.attr("is_test")
    return bool(node.attr("training_mode", any(map(node.wants, range(1, node.output_count)))))


@translates("BatchNormalization")
def batch_normalization(node: OnnxNode, x: Value, *parameters: Value) -> list[Value]:
    if x.ndim == 1:  # A vector is a batch of one channel.
        y, *running = batch_normalization(node, x[:, None], *parameters)
        return [y[:, 0], *running]
    if node.wants(3) or node.wants(4):
        node.refuse("ONNX does not define the saved mean and variance")
    pooled = spatial_axes(x) if node.attr("spatial", 1) else ()
    shape = [1 if axis in pooled else x.shape[axis] for axis in range(1, x.ndim)]
    scale, bias, *stored = (parameter.reshape(shape) for parameter in parameters)
    momentum = node.attr("momentum")
    if not _is_training(node):
        node.check(not (node.wants(1) or node.wants(2)), "only training gives running statistics")
        return [_standardized(node, x, scale, bias, *stored)]
    moments = _moments(x, (0, *pooled))
    running = [
        (old * momentum + new.reshape(old.shape) * (1 - momentum)).astype(old.dtype)
        for old, new in zip(parameters[2:], moments, strict=True)
    ]
    return [_standardized(node, x, scale, bias, *moments), *running]


@translates("InstanceNormalization")
def instance_normalization(node: OnnxNode, x: Value, scale: Value, bias: Value) -> Value:
    return _standardized(node, x, along(scale, x), along(bias, x), *_moments(x, spatial_axes(x)))


def _trailing_axes(node: OnnxNode, x: Value) -> tuple[int, ...]:
    return tuple(range(node.axis(node.attr("axis"), x.ndim), x.ndim))


@translates("LayerNormalization")
def layer_normalization(
    node: OnnxNode, x: Value, scale: Value, bias: Value | None = None
) -> list[Value]:
    mean, variance = _moments(x, _trailing_axes(node, x))
    inverse, stash = 1 / snp.sqrt(variance + node.attr("epsilon")), node.dtype("stash_type")
    y = ((x - mean) * inverse).astype(x.dtype) * snp.broadcast_to(scale, x.shape)
    y = y if bias is None else y + snp.broadcast_to(bias, x.shape)
    return [y, *(value.astype(stash) for value in (mean, inverse)[: node.output_count - 1])]


@translates("RMSNormalization")
def rms_normalization(node: OnnxNode, x: Value, scale: Value) -> Value:
    node.attr("stash_type")
    power = snp.mean(snp.square(widened(x)), _trailing_axes(node, x), keepdims=True)
    y = x / snp.sqrt(power + node.attr("epsilon"))
    return y.astype(scale.dtype) * snp.broadcast_to(scale, x.shape)


@translates("GroupNormalization")
def group_normalization(node: OnnxNode, x: Value, scale: Value, bias: Value) -> Value:
    """The scale and the bias have an item for each channel; before opset 21, for each group."""
    node.attr("stash_type")
    groups = node.attr("num_groups")
    node.check(groups > 0 and x.ndim > 1, "it needs at least one group, and an axis of channels")
    split = x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])
    shape = split.shape[1 : 2 if node.version < 21 else 3]
    scale, bias = (p.reshape(*shape, *[1] * (x.ndim - len(shape))) for p in (scale, bias))
    moments = _moments(split, spatial_axes(split))
    return _standardized(node, split, scale, bias, *moments).reshape(x.shape)


@translates("MeanVarianceNormalization")
def mean_variance_normalization(node: OnnxNode, x: Value) -> Value:
    axes = {node.axis(axis, x.ndim) for axis in node.attr("axes") or range(x.ndim)}
    mean, variance = _moments(x, tuple(sorted(axes)))
    y: Value = (x - mean) / (snp.sqrt(variance) + node.attr("epsilon", 1e-9))
    return y.astype(x.dtype)


@translates("LRN")
def local_response_normalization(node: OnnxNode, x: Value) -> Value:
    size, rest = node.attr("size"), x.ndim - 2
    neighbours = ops.ReduceWindowSum(
        window=(1, size, *[1] * rest),
        padding=((0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * rest),
    )
    energy = node.emit(neighbours, snp.square(widened(x)))
    divisor: Value = (node.attr("bias") + node.attr("alpha") / size * energy) ** node.attr("beta")
    return (x / divisor).astype(x.dtype)


@translates("LpNormalization")
def lp_normalization(node: OnnxNode, x: Value) -> Value:
    axis, p = node.axis(node.attr("axis"), x.ndim), node.choice("p", {1: 1, 2: 2})
    # Dividing by the peak first keeps the powers from overflowing or vanishing.
    peak = snp.max(abs(snp.stop_gradient(widened(x))), axis, keepdims=True, initial=0)
    scaled = x / snp.where((peak > 0) & snp.isfinite(peak), peak, 1)
    total = snp.where(snp.equal(peak, 0), 1, snp.sum(abs(scaled) ** p, axis, keepdims=True))
    return (scaled / (total if p == 1 else snp.sqrt(total))).astype(x.dtype)
