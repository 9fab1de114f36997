"""The usual layers. Each is a call whose label is its name, and whose options are its keywords."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

import semprog.numpy as snp
from semprog.errors import ArgumentError
from semprog.errors.argument import as_int, checked_call
from semprog.frontends.functions import function
from semprog.ir.arrays import as_literal
from semprog.ir.value import Operand, Value
from semprog.numpy._applying import widened
from semprog.numpy._promotion import inexact

__all__ = [
    "dot_product_attention",
    "gelu",
    "layer_norm",
    "log_softmax",
    "rms_norm",
    "silu",
    "softmax",
]

_Axes = int | Sequence[int] | None
_HUGE = 0.7 * float(np.finfo(np.float32).max)


def _layer(label: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    return partial(function, name=label)


def _float(x: Value) -> Value:
    return x.astype(inexact(x.dtype))


def _axes(axis: _Axes) -> Any:
    return tuple(axis) if isinstance(axis, list | range) else axis


def _operands(first: Operand, *others: Operand | None) -> list[Any]:
    """Lists as arrays, which are operands and not static. A later number stays weakly typed."""
    rest = (as_literal(x) if isinstance(x, list | tuple) else x for x in others)
    return [first if isinstance(first, Value) else as_literal(first), *rest]


def _window(size: Any) -> tuple[int, ...] | None:
    pair = size if isinstance(size, tuple | list) else (size, size)
    if len(pair) != 2:
        raise ArgumentError.InvalidValue("local_window_size", "a size or a pair", repr(size))
    return None if size is None else tuple(as_int(x, "local_window_size") for x in pair)


@_layer("softmax")
def _softmax(x: Value, where: Value | None, *, axis: Any) -> Value:
    if where is None:
        return snp.special.softmax(x, axis)
    return snp.where(where, snp.special.softmax(snp.where(where, _float(x), -math.inf), axis), 0)


@_layer("log_softmax")
def _log_softmax(x: Value, where: Value | None, *, axis: Any) -> Value:
    if where is None:
        return snp.special.log_softmax(x, axis)
    masked = snp.where(where, _float(x), -math.inf)
    return snp.where(where, snp.special.log_softmax(masked, axis), -math.inf)


def _normalized(x: Value, scale: Any, axis: Any, epsilon: float) -> Value:
    y = x / snp.sqrt(snp.mean(x * x, axis, keepdims=True) + epsilon)
    return y if scale is None else y * scale


@_layer("layer_norm")
def _layer_norm(x: Value, scale: Any, bias: Any, *, axis: Any, epsilon: float) -> Value:
    wide = widened(x := _float(x))
    y = _normalized(wide - snp.mean(wide, axis, keepdims=True), scale, axis, epsilon)
    return (y if bias is None else y + bias).astype(x.dtype)


@_layer("rms_norm")
def _rms_norm(x: Value, scale: Any, *, axis: Any, epsilon: float) -> Value:
    return _normalized(widened(x := _float(x)), scale, axis, epsilon).astype(x.dtype)


@_layer("gelu")
def _gelu(x: Value, *, approximate: bool) -> Value:
    x = _float(x)
    if approximate:
        return x * (0.5 * (1 + snp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
    return 0.5 * x * snp.special.erfc(-x * math.sqrt(0.5))


@_layer("silu")
def _silu(x: Value) -> Value:
    return _float(x) * snp.special.expit(x)


@_layer("dot_product_attention")
def _attention(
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
    local_window_size: tuple[int, int] | None,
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


@checked_call
def softmax(x: Operand, axis: _Axes = -1, where: Operand | None = None) -> Value:
    """`exp(x)`, scaled to sum to 1 along `axis`. Elements outside `where` give 0."""
    return _softmax(*_operands(x, where), axis=_axes(axis))


@checked_call
def log_softmax(x: Operand, axis: _Axes = -1, where: Operand | None = None) -> Value:
    """`log(softmax(x, axis, where))`, without underflow."""
    return _log_softmax(*_operands(x, where), axis=_axes(axis))


@checked_call
def layer_norm(
    x: Operand,
    scale: Operand | None = None,
    bias: Operand | None = None,
    *,
    axis: _Axes = -1,
    epsilon: float = 1e-5,
) -> Value:
    """`x` with mean 0 and variance 1 along `axis`, times `scale`, plus `bias`."""
    return _layer_norm(*_operands(x, scale, bias), axis=_axes(axis), epsilon=epsilon)


@checked_call
def rms_norm(
    x: Operand, scale: Operand | None = None, *, axis: _Axes = -1, epsilon: float = 1e-5
) -> Value:
    """`x` over its root mean square along `axis`, times `scale`."""
    return _rms_norm(*_operands(x, scale), axis=_axes(axis), epsilon=epsilon)


@checked_call
def gelu(x: Operand, approximate: bool = True) -> Value:
    """`x` times the normal distribution function of `x`, or an approximation of that by `tanh`."""
    return _gelu(*_operands(x), approximate=approximate)


@checked_call
def silu(x: Operand) -> Value:
    """`x` times its logistic function."""
    return _silu(*_operands(x))


@checked_call
def dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    bias: Operand | None = None,
    mask: Operand | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
    query_seq_lengths: Operand | None = None,
    key_value_seq_lengths: Operand | None = None,
    local_window_size: int | tuple[int, int] | None = None,
) -> Value:
    """Attention over `[batch, length, heads, width]`, as in `jax.nn`. The batch may be left out.

    Several heads of the query may share one of the key and the value.
    """
    window = _window(local_window_size)
    operands = _operands(query, key, value, bias, mask, query_seq_lengths, key_value_seq_lengths)
    return _attention(*operands, scale=scale, is_causal=is_causal, local_window_size=window)
