"""Ops that stand for a few of ONNX's own in a row."""

from __future__ import annotations

from functools import reduce
from typing import Any

import semprog.numpy as snp
from semprog.frontends.importers import OnnxNode
from semprog.frontends.onnx.table import contributed
from semprog.ir import Value

_WINDOW = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")
_PARAMETERS = {
    "HardSigmoid": ("alpha", "beta"),
    "LeakyRelu": ("alpha",),
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh"), ()),
}
"""The activations of a convolution, with the attributes that `activation_params` lists."""


def total(*terms: Value | None) -> Value:
    """The sum of those that are not left out."""
    return reduce(snp.add, (term for term in terms if term is not None))


def _passed(node: OnnxNode, *names: str) -> dict[str, Any]:
    return {name: node.attr(name) for name in names}


@contributed("BiasGelu", "FastGelu", "Gelu")
def gelu(node: OnnxNode, x: Value, bias: Value | None = None) -> list[Value]:
    approximate = "tanh" if node.op_type == "FastGelu" else "none"
    return node.apply("Gelu", total(x, bias), approximate=approximate)


@contributed("QuickGelu")
def quick_gelu(node: OnnxNode, x: Value) -> list[Value]:
    return node.apply("Swish", x, alpha=node.attr("alpha", 1.702))


def _transposed(node: OnnxNode, x: Value, side: str) -> Value:
    x = snp.moveaxis(x, 0, -2) if node.attr(f"transBatch{side}") else x
    return snp.matrix_transpose(x) if node.attr(f"trans{side}") and x.ndim > 1 else x


@contributed("FusedMatMul", "TransposeMatMul")
def matmul(node: OnnxNode, a: Value, b: Value) -> Value:
    y, alpha = _transposed(node, a, "A") @ _transposed(node, b, "B"), node.attr("alpha", 1)
    return y if alpha == 1 else y * alpha


@contributed("FusedGemm")
def gemm(node: OnnxNode, *inputs: Value | None) -> list[Value]:
    ys = node.apply("Gemm", *inputs, **_passed(node, "alpha", "beta", "transA", "transB"))
    settings = {name: node.attr(f"activation_{name}") for name in ("alpha", "beta", "gamma")}
    activation = node.attr("activation")
    return node.apply(activation, *ys, **settings) if activation else ys


@contributed("FusedConv")
def convolution(
    node: OnnxNode, x: Value, w: Value, bias: Value | None = None, skip: Value | None = None
) -> list[Value]:
    y = total(*node.apply("Conv", x, w, bias, **_passed(node, *_WINDOW)), skip)
    activation, numbers = node.attr("activation"), node.attr("activation_params", ())
    if activation == "Clip":
        return [snp.clip(y, *numbers)]
    if activation and activation not in _PARAMETERS:
        node.refuse(f"activation={activation!r} is not supported")
    settings = dict(zip(_PARAMETERS.get(activation, ()), numbers, strict=True))
    return node.apply(activation, y, **settings) if activation else [y]


@contributed("SimplifiedLayerNormalization", domain="")
def rms_normalization(node: OnnxNode, x: Value, scale: Value) -> list[Value]:
    return node.apply(
        "RMSNormalization", x, scale, **_passed(node, "axis", "epsilon", "stash_type")
    )


def _normalized(node: OnnxNode, op_type: str, *inputs: Value | None) -> Value:
    return node.apply(op_type, *inputs, epsilon=node.attr("epsilon", 1e-12))[0]


@contributed("SkipLayerNormalization")
def skip_normalization(
    node: OnnxNode,
    x: Value,
    skip: Value,
    scale: Value,
    shift: Value | None = None,
    bias: Value | None = None,
) -> list[Value | None]:
    summed = total(x, skip, bias)
    return [_normalized(node, "LayerNormalization", summed, scale, shift), None, None, summed]


@contributed("SkipSimplifiedLayerNormalization")
def skip_rms_normalization(
    node: OnnxNode, x: Value, skip: Value, scale: Value, bias: Value | None = None
) -> list[Value | None]:
    summed = total(x, skip, bias)
    return [_normalized(node, "RMSNormalization", summed, scale), None, None, summed]


@contributed("EmbedLayerNormalization")
def embed(
    node: OnnxNode,
    words: Value,
    segments: Value | None,
    word_table: Value,
    position_table: Value,
    segment_table: Value | None,
    scale: Value,
    shift: Value,
    mask: Value | None = None,
    positions: Value | None = None,
) -> list[Value]:
    """Its second result counts the ones in each row of the mask."""
    node.attr("mask_index_type")  # It only guides shape inference.
    node.check(words.ndim == 2, "input_ids must be a matrix")
    node.check((segments is None) == (segment_table is None), "segments need their embedding")
    (batch, length), kinds = words.shape, None if segment_table is None else segment_table[segments]
    places = position_table[:length] if positions is None else position_table[positions]
    summed = total(word_table[words], places, kinds)
    ones = snp.zeros((batch, 1), snp.bool_) if mask is None else snp.equal(mask, 1)
    lengths = snp.sum(ones, 1, dtype=snp.int32)
    return [_normalized(node, "LayerNormalization", summed, scale, shift), lengths, summed]
