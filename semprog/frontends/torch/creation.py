"""Ops that make a tensor from numbers, or copy one. What PyTorch leaves unset is zero."""

from __future__ import annotations

from functools import partial
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.torch.node import Node, cast, working
from semprog.frontends.torch.table import translate_all, translates
from semprog.ir import Value
from semprog.numpy._recording import emit


def _filled(filling: Any, node: Node, *shapes: object) -> Value:
    """The arguments say the shape, which the node has too."""
    return snp.broadcast_to(cast(filling, node.dtype), node.shape)


_ZEROS = "zeros zeros_like new_zeros empty empty_like new_empty"
_STRIDED = "empty_strided new_empty_strided empty_permuted"
translate_all(_filled, {f"{_ZEROS} {_STRIDED}": 0, "ones ones_like new_ones": 1})


@translates("fill full full_like new_full scalar_tensor")
def full(node: Node, *args: Any) -> Value:
    return _filled(args[-1], node)


@translates("copy")
def copy(node: Node, target: Value, source: Value, non_blocking: bool) -> Value:
    return _filled(source, node)


@translates("_to_copy alias clone contiguous lift_fresh_copy resolve_conj resolve_neg to type_as")
@translates("prims::convert_element_type")
def convert(node: Node, x: Value, *placement: object, copy: bool = False) -> Value:
    return cast(x, node.dtype)


@translates("view.dtype")
def bitcast(node: Node, x: Value, dtype: object) -> Value:
    if (parts := node.dtype.itemsize // x.dtype.itemsize) > 1:
        x = x.reshape(*node.shape, parts)
    return emit(ops.Bitcast(node.dtype), x).reshape(node.shape)


def _progression(node: Node, start: Any, step: Any) -> Value:
    if node.shape[0] is None:
        node.refuse("its length depends on data, and has no bound")
    is_whole = not any(isinstance(x, float) for x in (start, step))
    is_exact = is_whole or node.dtype.kind == "float"
    if not is_exact:
        start, step = (int(x) if isinstance(x, float) else x for x in (start, step))
    number = partial(cast, dtype=working(node.dtype))
    steps = emit(ops.Iota(working(node.dtype), node.shape))
    steps = steps if step == 1 else steps * number(step)
    return (steps if start == 0 else steps + number(start)).astype(node.dtype)


@translates("arange")
def arange(node: Node, first: Any, end: Any = None, step: Any = 1) -> Value:
    return _progression(node, 0 if end is None else first, step)


@translates("prims::iota")
def iota(node: Node, length: object, *, start: Any, step: Any, requires_grad: bool) -> Value:
    return _progression(node, start, step)
