"""Normalizations that have no function body, and the softmax family before it had one."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.layers import along, placed, spatial_axes, widened
from semprog.frontends.onnx.node import Node
from semprog.frontends.onnx.table import translates
from semprog.ir import Value


def _standardized(
    node: Node, x: Value, scale: Value, bias: Value, mean: Value, variance: Value
) -> Value:
    node.attr("consumed_inputs")  # A hint about memory in opset 1, with no effect on results.
    gain = widened(scale) / snp.sqrt(widened(variance) + node.attr("epsilon"))
    return ((widened(x) - mean) * gain + bias).astype(x.dtype)


def _moments(x: Value, axes: tuple[int, ...]) -> list[Value]:
    return [moment(widened(x), axes, keepdims=True) for moment in (snp.mean, snp.var)]


def _is_training(node: Node) -> bool:
    if node.version < 7:
        return not node.attr("is_test")
    return bool(node.attr("training_mode", any(map(node.wants, range(1, node.output_count)))))


@translates("BatchNormalization")
def batch_normalization(node: Node, x: Value, *parameters: Value) -> list[Value]:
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
def instance_normalization(node: Node, x: Value, scale: Value, bias: Value) -> Value:
    return _standardized(node, x, along(scale, x), along(bias, x), *_moments(x, spatial_axes(x)))


@translates("LRN")
def local_response_normalization(node: Node, x: Value) -> Value:
    size, rest = node.attr("size"), x.ndim - 2
    neighbours = ops.ReduceWindowSum(
        window=(1, size, *[1] * rest),
        padding=((0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * rest),
    )
    energy = node.emit(neighbours, snp.square(widened(x)))
    divisor: Value = (node.attr("bias") + node.attr("alpha") / size * energy) ** node.attr("beta")
    return (x / divisor).astype(x.dtype)


@translates("LpNormalization")
def lp_normalization(node: Node, x: Value) -> Value:
    axis, p = node.axis(node.attr("axis"), x.ndim), node.choice("p", {1: 1, 2: 2})
    # Dividing by the peak first keeps the powers from overflowing or vanishing.
    peak = snp.max(abs(snp.stop_gradient(widened(x))), axis, keepdims=True, initial=0)
    scaled = x / snp.where((peak > 0) & snp.isfinite(peak), peak, 1)
    total = snp.where(snp.equal(peak, 0), 1, snp.sum(abs(scaled) ** p, axis, keepdims=True))
    return (scaled / (total if p == 1 else snp.sqrt(total))).astype(x.dtype)


def _hardmax(x: Value, axis: int) -> Value:
    places = placed(snp.arange(x.shape[axis]), [axis], x.ndim)
    return snp.equal(places, snp.argmax(x, axis, keepdims=True)).astype(x.dtype)


_MAXIMA: dict[str, Callable[[Value, int], Value]] = {
    "Hardmax": _hardmax,
    "LogSoftmax": snp.special.log_softmax,
    "Softmax": snp.special.softmax,
}


@translates(*_MAXIMA, until=12)
def over_trailing_axes(node: Node, x: Value) -> Value:
    """Before opset 13, these ops treat all axes from `axis` on as one."""
    axis = node.axis(node.attr("axis"), x.ndim)
    rows = x.reshape(*x.shape[:axis], prod(x.shape[axis:]))
    return _MAXIMA[node.op_type](rows, axis).reshape(x.shape)


@translates("Hardmax", since=13)
def hardmax(node: Node, x: Value) -> Value:
    return _hardmax(x, node.axis(node.attr("axis"), x.ndim))
