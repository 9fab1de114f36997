"""Ops that make a tensor from attributes and shapes."""

from __future__ import annotations

import math

import numpy as np

import semprog.numpy as snp
from semprog.frontends.onnx.arithmetic import range_length
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array, Known, Ratio, Tensor, value_of
from semprog.ir import Value
from semprog.types import DType, max_dim

_CONSTANT_FORMS = {
    "value": None,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}


@translates("Constant", folds=False)
def constant(node: OnnxNode) -> Known:
    node.check(len(node.proto.attribute) == 1, "it must have exactly one attribute")
    if (form := node.proto.attribute[0].name) not in _CONSTANT_FORMS:
        node.refuse(f"the attribute {form!r} is not supported")
    return Known.of(np.asarray(node.attr(form), _CONSTANT_FORMS[form]))


@translates("ConstantOfShape", extents=[0])
def constant_of_shape(node: OnnxNode, shape: Array) -> Value:
    fill = node.attr("value", np.zeros((), np.float32))
    return snp.broadcast_to(value_of(Known.of(fill.reshape(()))), shape.tolist())


@translates("EyeLike", raw=True)
def eye_like(node: OnnxNode, x: Tensor) -> Value:
    rows, columns = x.shape
    return snp.eye(rows, columns, node.attr("k"), node.dtype("dtype", x.dtype))


@translates("Range", extents=[0, 1, 2])
def count(node: OnnxNode, *bounds: Array) -> Value:
    """Written out, because the loop in its function body would hide the result's length."""
    dtype, stash = node.input_dtypes[0], node.dtype("stash_type", snp.float32)
    start, limit, delta = (bound.item() for bound in bounds)
    if dtype.kind != "float":
        return snp.arange(start, limit, delta, dtype)
    wide = stash if dtype.itemsize < 4 else dtype
    if any(bound.dtype == object for bound in bounds):
        length = range_length(node, dtype, start, limit, delta)
        start, delta = (_as_float(Ratio.of(bound), wide) for bound in (start, delta))
    else:
        length = math.ceil((limit - start) / delta)
    return snp.astype(start + snp.arange(max_dim(length, 0), dtype=wide) * delta, dtype)


def _as_float(x: Ratio, dtype: DType) -> Value:
    return snp.asarray(x.top, dtype) / snp.asarray(x.bottom, dtype)


@translates("OneHot", extents=[1])
def one_hot(node: OnnxNode, indices: Value, depth: Array, values: Value) -> Value:
    classes = (ratio := Ratio.of(depth.item())).top // ratio.bottom
    node.check(values.shape == (2,), "it must have one value for off and one for on")
    chosen = snp.astype(indices, snp.int64)
    if node.version >= 11:
        chosen = snp.where(chosen < 0, chosen + classes, chosen)
    hot = snp.equal(chosen[..., None], snp.arange(classes, dtype=snp.int64))
    return snp.moveaxis(snp.where(hot, values[1], values[0]), -1, node.attr("axis"))
