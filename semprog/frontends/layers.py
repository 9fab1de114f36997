"""The formulas of `semprog.nn`'s layers, which an importer adds as they are or as calls."""

from __future__ import annotations

import math
from functools import reduce
from typing import Any

import numpy as np

import semprog.numpy as snp
from semprog.errors import ArgumentError
from semprog.ir.value import Value
from semprog.numpy._applying import widened
from semprog.numpy._promotion import inexact

_HUGE = 0.7 * float(np.finfo(np.float32).max)


def _float(x: Value) -> Value:
    return x.astype(inexact(x.dtype))


def softmax(x: Value, where: Value | None, *, axis: Any) -> Value:
    if where is None:
        return snp.special.softmax(x, axis)
    return snp.where(where, snp.special.softmax(snp.where(where, _float(x), -math.inf), axis), 0)


def log_softmax(x: Value, where: Value | None, *, axis: Any) -> Value:
    if where is None:
        return snp.special.log_softmax(x, axis)
    masked = snp.where(where, _float(x), -math.inf)
    return snp.where(where, snp.special.log_softmax(masked, axis), -math.inf)


def _normalized(x: Value, scale: Any, axis: Any, epsilon: float) -> Value:
    y = x / snp.sqrt(snp.mean(x * x, axis, keepdims=True) + epsilon)
    return y if scale is None else y * scale


def layer_norm(x: Value, scale: Any, bias: Any, *, axis: Any, epsilon: float) -> Value:
    wide = widened(x := _float(x))
    y = _normalized(wide - snp.mean(wide, axis, keepdims=True), scale, axis, epsilon)
    return (y if bias is None else y + bias).astype(x.dtype)


def rms_norm(x: Value, scale: Any, *, axis: Any, epsilon: float) -> Value:
    return _normalized(widened(x := _float(x)), scale, axis, epsilon).astype(x.dtype)


def gelu(x: Value, *, approximate: bool) -> Value:
    x = _float(x)
    if approximate:
        return x * (0.5 * (1 + snp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
    return 0.5 * x * snp.special.erfc(-x * math.sqrt(0.5))


def silu(x: Value) -> Value:
    return _float(x) * snp.special.expit(x)


def dot_product_attention(
    q: Value,
    k: Value,
    v: Value,
    bias: Any,
    mask: Any,
    q_lengths: Any,
    k_lengths: Any,
    *,
    scale: float | None,
    is_causal: bool,
    local_window_size: tuple[int, ...] | None,
) -> Value:
    q, k, v = map(snp.asarray, (q, k, v))
    if not q.ndim == k.ndim == v.ndim or q.ndim not in (3, 4):
        expected, ranks = "all of rank 3 or all of rank 4", f"{q.ndim}, {k.ndim} and {v.ndim}"
        raise ArgumentError.InvalidValue("query, key and value", expected, f"of ranks {ranks}")
    if k.shape[-2] == 0:
        raise ArgumentError.InvalidValue("the number of the key's heads", "at least 1", "0")
    *batch, length, heads, width = q.shape
    sources, groups = k.shape[-3:-1]
    grouped = q.reshape(*batch, length, groups, heads // groups, width)
    scores = snp.einsum("...tkgh,...skh->...kgts", widened(grouped), widened(k))
    factor = width**-0.5 if scale is None else scale
    scores = scores.reshape(*batch, heads, length, sources) * factor
    scores = scores if bias is None else scores + bias
    row, column = snp.arange(length)[:, None], snp.arange(sources)
    masks = [] if mask is None else [mask]
    masks += [column <= row] if is_causal else []
    if local_window_size is not None:
        masks += [row - local_window_size[0] <= column, column <= row + local_window_size[1]]
    if k_lengths is not None:
        masks.append(column < snp.reshape(k_lengths, (*batch, 1, 1, 1)))
    if masks:
        scores = snp.where(reduce(snp.logical_and, masks), scores, -_HUGE)
    shares = snp.special.softmax(scores, -1).astype(k.dtype)
    shares = shares.reshape(*batch, groups, heads // groups, length, sources)
    y = snp.einsum("...kgts,...skh->...tkgh", shares, v).reshape(*batch, length, heads, v.shape[-1])
    if q_lengths is None:
        return y
    return snp.where(row[..., None] < snp.reshape(q_lengths, (*batch, 1, 1, 1)), y, 0)
