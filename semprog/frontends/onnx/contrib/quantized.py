"""Products and lookups whose weights are integers: of 8 bits, or packed in blocks of fewer."""

from __future__ import annotations

import semprog.numpy as snp
from semprog.frontends.importers import OnnxNode
from semprog.frontends.onnx.contrib.fused import total
from semprog.frontends.onnx.layers import padded_to, widened
from semprog.frontends.onnx.table import contributed
from semprog.ir import Value
from semprog.types import Extent


@contributed("MatMulIntegerToFloat")
def scaled_matmul(
    node: OnnxNode,
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    if a_scale.ndim == 1 and a_scale.size != 1:
        node.refuse("a vector of scales for A may be meant for its rows or its columns")
    (sums,) = node.apply("MatMulInteger", a, b, a_zero, b_zero)
    scale = widened(a_scale) * widened(b_scale)
    return total(sums.astype(scale.dtype) * scale, bias).astype(b_scale.dtype)


@contributed("DynamicQuantizeMatMul")
def quantizing_matmul(
    node: OnnxNode,
    x: Value,
    b: Value,
    b_scale: Value,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    a, a_scale, a_zero = node.apply("DynamicQuantizeLinear", x, outputs=3)
    return scaled_matmul(node, a, b, a_scale, b_scale, a_zero, b_zero, bias)


def _unpacked(node: OnnxNode, packed: Value, count: Extent) -> Value:
    """The first numbers along the last axis. A byte holds its first in its lowest bits."""
    bits = node.attr("bits", 4)
    if bits not in (2, 4, 8) or packed.dtype != snp.uint8:
        node.refuse(f"it cannot unpack {bits} bits from {packed.dtype}")
    numbers: Value = packed[..., None] >> snp.arange(0, 8, bits, snp.uint8) & 2**bits - 1
    return numbers.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)[..., :count]


def _zeros(node: OnnxNode, given: Value | None, scales: Value) -> Value:
    """Each block's zero point, which by default is the middle of the range."""
    if given is None:
        return snp.full(scales.shape, 2 ** (node.attr("bits", 4) - 1), scales.dtype)
    rows = given.reshape(*scales.shape[:-1], -1)
    return rows if given.dtype.kind == "float" else _unpacked(node, rows, scales.shape[-1])


def _dequantized(numbers: Value, scales: Value, zeros: Value, block: int) -> Value:
    """Each run of `block` numbers along the last axis has one scale and one zero point."""
    whole = padded_to(numbers, numbers.ndim - 1, scales.shape[-1] * block)
    wide = widened(scales)[..., None]
    steps = whole.reshape(*scales.shape, block).astype(wide.dtype) - zeros[..., None]
    return (steps * wide).reshape(whole.shape)[..., : numbers.shape[-1]].astype(scales.dtype)


@contributed("MatMulNBits")
def packed_matmul(
    node: OnnxNode,
    x: Value,
    packed: Value,
    scales: Value,
    zeros: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
) -> Value:
    node.attr("accuracy_level")  # It allows `x` to be rounded, and does not ask for that.
    if node.attr("weight_prepacked") or groups is not None:
        node.refuse("its weights are laid out for one device, or reordered by g_idx")
    depth, features, block = (node.attr(name, 0) for name in ("K", "N", "block_size"))
    node.check(min(depth, features, block) > 0, "it needs a positive K, N and block_size")
    blocks = (depth + block - 1) // block
    rows = packed.reshape(features, blocks * block * node.attr("bits", 4) // 8)
    scales = scales.reshape(features, blocks)
    zeros = _zeros(node, zeros, scales)
    return total(x @ _dequantized(_unpacked(node, rows, depth), scales, zeros, block).T, bias)


@contributed("GatherBlockQuantized")
def packed_gather(
    node: OnnxNode, packed: Value, indices: Value, scales: Value, zeros: Value | None = None
) -> Value:
    """Only the chosen rows are unpacked. An index that is out of range gives zeros."""
    axes = node.attr("gather_axis", 0), node.attr("quantize_axis", 1)
    if packed.ndim < 2 or [axis % packed.ndim for axis in axes] != [0, packed.ndim - 1]:
        node.refuse("it must gather along the first axis, and have its blocks along the last")
    count, block = packed.shape[-1] * 8 // node.attr("bits", 4), node.attr("block_size", 128)
    node.check(scales.shape[-1] == (count + block - 1) // block, "each block needs one scale")
    numbers, zeros = _unpacked(node, packed[indices], count), _zeros(node, zeros, scales)
    rows = _dequantized(numbers, scales[indices], zeros[indices], block)
    inside = (indices >= -packed.shape[0]) & (indices < packed.shape[0])
    return snp.where(snp.expand_dims(inside, range(indices.ndim, rows.ndim)), rows, 0)
