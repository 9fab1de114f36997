"""Activations whose function bodies are missing, round, need 64 bits or have NaN derivatives."""

from __future__ import annotations

from collections.abc import Callable
from math import ceil, floor, inf, prod

import numpy as np

import semprog.numpy as snp
from semprog.frontends.onnx.layers import exceeds, placed, widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import LATER_BODY, translates
from semprog.ir import Value

LATER_BODY.update(["HardSigmoid", "LeakyRelu", "PRelu", "Relu"])


def _elu(x: Value, alpha: float, width: float = 1) -> Value:
    """The exponential never sees a positive number, whose overflow would reach the derivative."""
    return snp.where(x < 0, alpha * snp.expm1(snp.where(x < 0, x, 0) / width), x)


_SMOOTH: dict[str, Callable[[OnnxNode, Value], Value]] = {
    "Celu": lambda node, x: _elu(x, node.attr("alpha"), node.attr("alpha")),
    "Elu": lambda node, x: _elu(x, node.attr("alpha")),
    "Mish": lambda node, x: x * snp.tanh(snp.logaddexp(x, 0)),
    "Selu": lambda node, x: node.attr("gamma") * _elu(x, node.attr("alpha")),
    "Softplus": lambda node, x: snp.logaddexp(x, 0),
}


@translates(*_SMOOTH)
def smooth(node: OnnxNode, x: Value) -> Value:
    node.attr("consumed_inputs")  # A hint about memory in opset 1, with no effect on results.
    return _SMOOTH[node.op_type](node, widened(x)).astype(x.dtype)


@translates("ThresholdedRelu", since=10)
def thresholded(node: OnnxNode, x: Value) -> Value:
    return snp.where(exceeds(x, node.attr("alpha")), x, 0)


@translates("Shrink")
def shrink(node: OnnxNode, x: Value) -> Value:
    threshold, bias = node.attr("lambd"), node.attr("bias")
    below = widened(x) < -threshold if x.dtype.kind == "float" else _below(x, -threshold)
    return snp.where(below, _plus(x, bias), snp.where(exceeds(x, threshold), _plus(x, -bias), 0))


def _below(integers: Value, threshold: float) -> Value:
    return ~exceeds(integers, ceil(threshold) - 1 if abs(threshold) < inf else threshold)


def _plus(x: Value, number: float) -> Value:
    """The sum in the type of `x`. An integer's is rounded toward zero, and wraps."""
    if x.dtype.kind == "float":
        return (widened(x) + number).astype(x.dtype)
    down, up = (np.uint64(to(number) % 2**64).astype(x.dtype.storage) for to in (floor, ceil))
    return snp.where(exceeds(x, -number), x + down, x + up)


@translates("PRelu", until=6)
def prelu_by_channel(node: OnnxNode, x: Value, slope: Value) -> Value:
    """Before opset 7, a vector of slopes has one for each channel."""
    if slope.ndim == 1:
        slope = snp.reshape(slope, (*slope.shape, *[1] * (x.ndim - 2)))
    return snp.where(x < 0, slope * x, x)


def _log_softmax(x: Value, axis: int) -> Value:
    """A peak's 1 stays out of the sum, which keeps a result near 0 precise.

    What is left of its term is 0, but has the term's derivatives.
    """
    shifted = widened(x) - snp.max(widened(x), axis, keepdims=True, initial=-inf)
    peaks = snp.equal(shifted, 0)
    others = snp.sum(snp.where(peaks, snp.expm1(shifted), snp.exp(shifted)), axis, keepdims=True)
    ties = snp.sum(peaks, axis, keepdims=True) - 1
    return (shifted - snp.log1p(others + ties)).astype(x.dtype)


def _hardmax(x: Value, axis: int) -> Value:
    places = placed(snp.arange(x.shape[axis]), [axis], x.ndim)
    return snp.equal(places, snp.argmax(x, axis, keepdims=True)).astype(x.dtype)


_MAXIMA: dict[str, Callable[[Value, int], Value]] = {
    "Hardmax": _hardmax,
    "LogSoftmax": _log_softmax,
    "Softmax": snp.special.softmax,
}


@translates(*_MAXIMA, until=12)
def over_trailing_axes(node: OnnxNode, x: Value) -> Value:
    """Before opset 13, these ops treat all axes from `axis` on as one."""
    axis = node.axis(node.attr("axis"), x.ndim)
    rows = x.reshape(*x.shape[:axis], prod(x.shape[axis:]))
    return _MAXIMA[node.op_type](rows, axis).reshape(x.shape)


@translates("Hardmax", "LogSoftmax", since=13)
def over_one_axis(node: OnnxNode, x: Value) -> Value:
    return _MAXIMA[node.op_type](x, node.axis(node.attr("axis"), x.ndim))
