"""The usual layers. Each is a call whose label is its name, and whose options are its keywords."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from semprog.errors import ArgumentError
from semprog.errors.argument import as_int, checked_call
from semprog.frontends import layers
from semprog.frontends.functions import function
from semprog.ir.arrays import as_literal
from semprog.ir.value import Operand, Value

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

_softmax = function(layers.softmax)
_log_softmax = function(layers.log_softmax)
_layer_norm = function(layers.layer_norm)
_rms_norm = function(layers.rms_norm)
_gelu = function(layers.gelu)
_silu = function(layers.silu)
_attention = function(layers.dot_product_attention)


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
