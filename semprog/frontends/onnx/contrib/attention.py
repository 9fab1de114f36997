"""Attention, with its projections, masks and cache. Heads are `[batch, head, token, width]`."""

from __future__ import annotations

from itertools import accumulate, pairwise
from math import inf

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.importers import OnnxNode
from semprog.frontends.onnx.contrib.fused import total
from semprog.frontends.onnx.contrib.quantized import scaled_matmul
from semprog.frontends.onnx.layers import padded_to, widened
from semprog.frontends.onnx.table import contributed
from semprog.ir import Value
from semprog.types import Extent


def _heads(node: OnnxNode, x: Value) -> Value:
    count = node.attr("num_heads", 0)
    node.check(count > 0, "num_heads must be positive")
    if x.ndim != 3:
        node.refuse(f"it takes a batch of tokens, and not {x.type}")
    batch, length, width = x.shape
    return x.reshape(batch, length, count, width // count).swapaxes(1, 2)


def _visible(node: OnnxNode, mask: Value, batch: Extent, keys: Extent) -> Value:
    """Which keys count, for the scores of all heads. A vector holds ends, and then maybe starts."""
    if mask.ndim in (2, 3):
        return snp.expand_dims(mask > 0, range(1, 5 - mask.ndim))
    if mask.ndim != 1:
        node.refuse(f"its mask has rank {mask.ndim}")
    node.builder.add_op(ops.Require((mask.size - batch) * (mask.size - 2 * batch), "==", 0))
    ends, starts = padded_to(mask, 0, 2 * batch).reshape(2, batch, 1, 1, 1)
    return (snp.arange(keys) >= starts) & (snp.arange(keys) < ends)


def _attend(
    node: OnnxNode, q: Value, k: Value, v: Value, mask: Value | None, bias: Value | None
) -> Value:
    """A mask lowers a score by a finite amount, so a row with no key is still an average."""
    (batch, heads, length, width), keys = q.shape, k.shape[2]
    scores = widened(q) @ snp.matrix_transpose(widened(k)) * (node.attr("scale") or width**-0.5)
    penalty = node.attr("mask_filter_value", -10000.0)
    if mask is not None:
        scores += snp.where(_visible(node, mask, batch, keys), 0.0, penalty)
    if node.attr("unidirectional"):
        is_past = snp.arange(keys) <= snp.arange(length)[:, None] + (keys - length)
        scores = snp.where(is_past, scores, -inf)
    (shares,) = node.apply("Softmax", total(scores, bias))
    y = shares.astype(v.dtype) @ v
    return y.swapaxes(1, 2).reshape(batch, length, heads * v.shape[-1])


def _self_attention(
    node: OnnxNode, projected: Value, mask: Value | None, past: Value | None, bias: Value | None
) -> list[Value | None]:
    node.attr("rotary_embedding_dim")
    if node.attr("do_rotary") or node.attr("past_present_share_buffer"):
        node.refuse("rotary embeddings and a shared buffer are not supported")
    widths = node.attr("qkv_hidden_sizes") or [projected.shape[-1] // 3] * 3
    node.builder.add_op(ops.Require(sum(widths), "==", projected.shape[-1]))
    spans = pairwise(accumulate(widths, initial=0))
    q, k, v = (_heads(node, projected[..., start:end]) for start, end in spans)
    if past is not None:
        k, v = snp.concatenate([past[0], k], 2), snp.concatenate([past[1], v], 2)
    return [_attend(node, q, k, v, mask, bias), snp.stack([k, v]) if node.wants(1) else None]


@contributed("Attention")
def attention(
    node: OnnxNode,
    x: Value,
    weights: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    past: Value | None = None,
    score_bias: Value | None = None,
    past_length: Value | None = None,
) -> list[Value | None]:
    """`past_length` matters only in a shared buffer."""
    return _self_attention(node, total(x @ weights, bias), mask, past, score_bias)


@contributed("QAttention")
def quantized_attention(
    node: OnnxNode,
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    mask: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    past: Value | None = None,
) -> list[Value | None]:
    projected = scaled_matmul(node, x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return _self_attention(node, projected, mask, past, None)


@contributed("MultiHeadAttention")
def multi_head_attention(
    node: OnnxNode,
    q: Value,
    k: Value | None = None,
    v: Value | None = None,
    bias: Value | None = None,
    mask: Value | None = None,
    score_bias: Value | None = None,
    past_k: Value | None = None,
    past_v: Value | None = None,
    *buffers: Value | None,
) -> list[Value]:
    """Keys and values that come in heads have had their bias."""
    if k is None or v is None or any(x is not None for x in buffers):
        node.refuse("packed inputs and a shared buffer are not supported")
    node.check((past_k is None) == (past_v is None), "past keys and values go together")
    width = q.shape[-1]
    spans = slice(width), slice(width, 2 * width), slice(2 * width, None)

    def in_heads(x: Value, span: slice) -> Value:
        return x if x.ndim == 4 else _heads(node, x if bias is None else x + bias[span])

    q, k, v = map(in_heads, (q, k, v), spans)
    if node.attr("unidirectional"):
        node.builder.add_op(ops.Require(q.shape[2], "==", k.shape[2]))
    if past_k is not None and past_v is not None:
        k, v = snp.concatenate([past_k, k], 2), snp.concatenate([past_v, v], 2)
    return [_attend(node, q, k, v, mask, score_bias), k, v]


@contributed("RotaryEmbedding")
def rotate(node: OnnxNode, x: Value, positions: Value, cos: Value, sin: Value) -> list[Value]:
    """A lone position is that of the first token."""
    if node.attr("is_packed_batching") or node.attr("scale", 1) != 1:
        node.refuse("packed batches and a scale are not supported")
    batch, length = x.shape[0], x.shape[-2]
    if positions.ndim < 2:
        positions = positions.reshape(()) + snp.arange(length, dtype=positions.dtype)
    heads = node.attr("num_heads") or (x.shape[2] // (2 * cos.shape[1]) if x.ndim == 3 else None)
    settings = {name: node.attr(name) for name in ("interleaved", "rotary_embedding_dim")}
    places = snp.broadcast_to(positions, (batch, length))
    return node.apply("RotaryEmbedding", x, cos, sin, places, num_heads=heads, **settings)
