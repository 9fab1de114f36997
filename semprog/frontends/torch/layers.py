"""The layers that `semprog.nn` has formulas for, and their kin."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

import semprog.numpy as snp
from semprog.frontends import layers
from semprog.frontends.torch.node import Node, along, lined, shaped, working
from semprog.frontends.torch.table import translate_all, translates
from semprog.ir import Value
from semprog.types.dtypes import bool_


def _softmax(formula: Callable[..., Value], node: Node, x: Value, dim: int, dtype: object) -> Value:
    x, axis = lined(x.astype(node.dtype), dim)
    return node.layer(formula, x, None, axis=axis - x.ndim).reshape(node.shape)


_SOFTMAX = {"_softmax softmax": layers.softmax, "_log_softmax log_softmax": layers.log_softmax}
translate_all(_softmax, _SOFTMAX)


@translates("gelu")
def gelu(node: Node, x: Value, *, approximate: str) -> Value:
    wide = x.astype(working(x.dtype))
    return node.layer(layers.gelu, wide, approximate=approximate == "tanh").astype(x.dtype)


@translates("silu")
def silu(node: Node, x: Value) -> Value:
    return node.layer(layers.silu, x.astype(working(x.dtype))).astype(x.dtype)


def _trailing(shape: Sequence[object]) -> int | tuple[int, ...]:
    return -1 if len(shape) == 1 else tuple(range(-len(shape), 0))


@translates("layer_norm")
def layer_norm(
    node: Node, x: Value, shape: Any, scale: Any, bias: Any, eps: float, *_: bool
) -> Any:
    return node.layer(layers.layer_norm, x, scale, bias, axis=_trailing(shape), epsilon=eps)


@translates("native_layer_norm")
def layer_norm_with_moments(
    node: Node, x: Value, shape: Any, scale: Any, bias: Any, eps: Any
) -> Any:
    y = layer_norm(node, x, shape, scale, bias, eps)
    if not node.wants(1) and not node.wants(2):
        return [y, None, None]
    wide, axes = x.astype(working(x.dtype)), _trailing(shape)
    return shaped(node, y, snp.mean(wide, axes), snp.rsqrt(snp.var(wide, axes) + eps))


@translates("rms_norm")
def rms_norm(node: Node, x: Value, shape: Any, scale: Value | None, eps: float | None) -> Value:
    if x.dtype.kind != "float":
        node.refuse("its operand must be real")
    eps = float(ml_dtypes.finfo(working(x.dtype).storage).eps) if eps is None else eps
    y = node.layer(layers.rms_norm, x, scale, axis=_trailing(shape), epsilon=eps)
    return y.astype(node.dtype)


@translates("_native_batch_norm_legit_no_training")
def batch_norm(node: Node, x: Value, scale: Any, bias: Any, *statistics: Any) -> list[Any]:
    mean, variance, _, eps = statistics
    factor = snp.rsqrt(variance.astype(working(x.dtype)) + eps)
    factor = factor if scale is None else factor * scale
    y = (x.astype(factor.dtype) - along(mean, 1, x.ndim)) * along(factor, 1, x.ndim)
    y = y if bias is None else y + along(bias, 1, x.ndim)
    unsaved = [snp.zeros(0, node.result_types[i].dtype) if node.wants(i) else None for i in (1, 2)]
    return [y.astype(x.dtype), *unsaved]


def _require_no_dropout(node: Node, rate: float) -> None:
    if rate > 0:
        node.refuse("dropout is random; call the module's eval() first")


@translates("dropout")
def dropout(node: Node, x: Value, rate: float, training: bool) -> Value:
    _require_no_dropout(node, rate * training)
    return x


@translates("native_dropout")
def dropout_with_mask(node: Node, x: Value, rate: float, training: bool | None) -> list[Value]:
    return [dropout(node, x, rate, training is not False), snp.ones(x.shape, bool_)]


def _by_heads(x: Value, batch: Sequence[Any]) -> Value:
    """`[batch, heads, rows, columns]`, with the batch as one axis."""
    own = (1,) * (3 - x.ndim) + x.shape[-3:]
    if all(extent == 1 for extent in x.shape[:-3]) and not batch:
        return x.reshape(1, *own)
    return snp.broadcast_to(x, (*batch, *own)).reshape(math.prod(batch), *own)


@translates("scaled_dot_product_attention")
def attention(
    node: Node, q: Value, k: Value, v: Value, mask: Any, *more: Any, **options: Any
) -> Any:
    """A query that may attend to nothing gives zeros."""
    (rate, is_causal), batch = more, node.shape[:-3]
    _require_no_dropout(node, rate)
    q, k, v = (_by_heads(x, batch) for x in (q, k, v))
    q = snp.broadcast_to(q, (q.shape[0], *(1, *node.shape)[-3:-1], q.shape[3]))
    if k.shape[1] != v.shape[1]:
        k, v = (snp.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    bias = attends = None
    if mask is not None:
        mask = _by_heads(mask, batch)
        allowed = mask if mask.dtype == bool_ else snp.not_equal(mask, -np.inf)
        attends = snp.any(allowed, -1, keepdims=True)
        if mask.dtype != bool_:
            bias, mask = snp.where(attends, mask, 0), None
    operands = (*(x.swapaxes(1, 2) for x in (q, k, v)), bias, mask, None, None)
    own = {"scale": options["scale"], "is_causal": is_causal, "local_window_size": None}
    y = node.layer(layers.dot_product_attention, *operands, **own).swapaxes(1, 2)
    return (y if attends is None else snp.where(attends, y, 0)).reshape(node.shape)
