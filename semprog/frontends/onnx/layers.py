"""Small steps that the translations of neural-network layers share."""

from __future__ import annotations

from collections.abc import Sequence
from math import floor
from typing import Any

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.node import OnnxNode
from semprog.ir import Value
from semprog.ir.builder import builder_for
from semprog.types import Extent


def widened(x: Value) -> Value:
    """A float of at least 32 bits, for a computation of several steps that rounds only once.

    Integers that 32 bits would round get 64.
    """
    wide = x.dtype.itemsize > (4 if x.dtype.kind == "float" else 2)
    return x.astype(snp.float64 if wide else snp.float32)


def exceeds(x: Value, threshold: float) -> Value:
    """`x > threshold`, with neither rounded to the other's type."""
    if x.dtype.kind == "float":
        return widened(x) > threshold
    limits = np.iinfo(x.dtype.storage)
    if limits.min <= threshold < limits.max:
        return x > floor(threshold)
    return snp.full(x.shape, threshold < limits.min)


def placed(x: Value, axes: Sequence[int], rank: int) -> Value:
    """`x` with its axes at the ascending `axes` of a tensor of this rank, ready to broadcast."""
    extents = dict(zip(axes, x.shape, strict=True))
    return x.reshape([extents.get(axis, 1) for axis in range(rank)])


def along(vector: Value, x: Value, axis: int = 1) -> Value:
    """A vector with an item for each index of an axis of `x`, by default its channels."""
    return placed(vector.reshape([x.shape[axis]]), [axis], x.ndim)


def padded_to(x: Value, axis: int, extent: Extent) -> Value:
    """`x` with zeros at the end of an axis, or cut short, so that the axis has this extent."""
    if x.shape[axis] == extent:
        return x
    none = (0,) * x.ndim
    high = (*none[:axis], extent - x.shape[axis], *none[axis + 1 :])
    return builder_for([x], "pad").add_op(ops.Pad(none, high, none), x, snp.zeros((), x.dtype))[0]


def sliced(x: Value, axis: int, span: slice) -> Value:
    """`x` with a slice of one axis."""
    return x[*[slice(None)] * axis, span]


def spatial_axes(x: Value) -> tuple[int, ...]:
    """The axes after the batch and the channels."""
    return tuple(range(2, x.ndim))


def as_layer(node: OnnxNode, rank: int) -> tuple[str, dict[str, Any]] | None:
    """The label and the options of the layer of `semprog.nn` that a node is, if it is one."""

    def axes() -> int | tuple[int, ...]:
        first = node.axis(node.attr("axis"), rank) - rank
        is_one = first == -1 or (node.op_type.endswith("Softmax") and node.version >= 13)
        return first if is_one else tuple(range(first, 0))

    match node.op_type:
        case "Softmax" | "LogSoftmax":
            return "softmax" if node.op_type == "Softmax" else "log_softmax", {"axis": axes()}
        case "LayerNormalization" | "RMSNormalization" if node.output_count == 1:
            label = "layer_norm" if node.op_type == "LayerNormalization" else "rms_norm"
            return label, {"axis": axes(), "epsilon": node.attr("epsilon")}
        case "Gelu":
            return "gelu", {"approximate": node.attr("approximate") == "tanh"}
        case "Swish" if node.attr("alpha") == 1:
            return "silu", {}
    return None
