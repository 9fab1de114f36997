"""Linear quantization to integers, and the products of quantized tensors."""

from __future__ import annotations

import numpy as np

import semprog.numpy as snp
from semprog.frontends.onnx.convolution import convolve
from semprog.frontends.onnx.layers import along, widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.ir import Value
from semprog.types import DType


def _spread(parameter: Value, x: Value, axis: int) -> Value:
    """A scale or zero point for all of `x`, for each index of an axis, or ready to broadcast."""
    if parameter.ndim > 1:
        return parameter
    return parameter.reshape(()) if parameter.size == 1 else along(parameter, x, axis % x.ndim)


def _granular(node: OnnxNode, parameter: Value, x: Value) -> Value:
    """A scale or zero point, at the granularity that `axis` and `block_size` give it."""
    axis, block = node.attr("axis", 1), node.attr("block_size")
    if parameter.size == 1:
        return parameter.reshape(())
    axis = node.axis(axis, x.ndim)
    if not block:
        node.check(parameter.ndim == 1, "without block_size, a scale is a scalar or a vector")
        return along(parameter, x, axis)
    node.check(block > 0, "block_size must be positive")
    blocks = [(n + block - 1) // block if i == axis else n for i, n in enumerate(x.shape)]
    return snp.take(snp.broadcast_to(parameter, blocks), snp.arange(x.shape[axis]) // block, axis)


def _saturated(steps: Value, zero: Value | int, dtype: DType) -> Value:
    """The nearest integer, counted from a zero point and brought into the range of `dtype`."""
    limits = np.iinfo(dtype.storage)
    return snp.clip(snp.rint(widened(steps)) + zero, limits.min, limits.max).astype(dtype)


def _centred(x: Value, zero: Value | None, axis: int) -> Value:
    x = x.astype(snp.int32)
    return x if zero is None else x - _spread(zero, x, axis).astype(snp.int32)


@translates("QuantizeLinear")
def quantize(node: OnnxNode, x: Value, scale: Value, zero: Value | None = None) -> Value:
    dtype = node.dtype("output_dtype", snp.uint8 if zero is None else zero.dtype)
    node.check(zero is None or zero.dtype == dtype, "output_dtype must be the zero point's type")
    node.check(dtype.kind in ("signed", "unsigned"), f"{dtype} is not a quantized type")
    node.attr("saturate")  # It concerns only 8-bit floats; integers always saturate.
    precision = node.dtype("precision", scale.dtype)
    steps = x.astype(precision) / _granular(node, scale, x).astype(precision)
    return _saturated(steps, 0 if zero is None else _granular(node, zero, x), dtype)


@translates("DequantizeLinear")
def dequantize(node: OnnxNode, x: Value, scale: Value, zero: Value | None = None) -> Value:
    steps = _centred(x, None if zero is None else _granular(node, zero, x), 0)
    y = steps.astype(snp.float32) * _granular(node, scale, x)
    return y.astype(node.dtype("output_dtype", scale.dtype))


@translates("MatMulInteger")
def integer_matmul(
    node: OnnxNode, a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None
) -> Value:
    return _centred(a, a_zero, -2) @ _centred(b, b_zero, -1)


@translates("ConvInteger")
def integer_convolution(
    node: OnnxNode, x: Value, w: Value, x_zero: Value | None = None, w_zero: Value | None = None
) -> Value:
    return convolve(node, _centred(x, x_zero, 1), _centred(w, w_zero, 0))


@translates("QLinearMatMul")
def quantized_matmul(node: OnnxNode, *inputs: Value) -> Value:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    y = integer_matmul(node, a, b, a_zero, b_zero)
    scale = _spread(a_scale, y, -2) * _spread(b_scale, y, -1) / _spread(y_scale, y, -2)
    return _saturated(y * widened(scale), _spread(y_zero, y, -2), y_zero.dtype)


@translates("QLinearConv")
def quantized_convolution(node: OnnxNode, *inputs: Value) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    y = convolve(node, _centred(x, x_zero, 1), _centred(w, w_zero, 0), *bias)
    scale = x_scale.reshape(()) * _spread(w_scale, y, 1) / y_scale.reshape(())
    return _saturated(y * scale, y_zero.reshape(()), y_zero.dtype)
