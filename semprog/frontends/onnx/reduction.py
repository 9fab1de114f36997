"""Reductions, the places of extremes, and running totals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import TypeAlias

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.layers import widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array
from semprog.ir import Op, Value

Axes: TypeAlias = tuple[int, ...]
Reducer: TypeAlias = Callable[[OnnxNode, Value, Axes], Value]


def _core(op: Callable[[Axes], Op], node: OnnxNode, x: Value, axes: Axes) -> Value:
    return node.emit(op(axes), x)


def _mean(node: OnnxNode, x: Value, axes: Axes) -> Value:
    if x.dtype.kind == "float":
        return snp.mean(x, axes)
    # Quotients and remainders are summed apart, since the elements' own sum may overflow.
    count = snp.full((), prod(x.shape[i] for i in axes), x.dtype)
    rest = snp.sum(parts := snp.fmod(x, count), axes)
    floor = snp.sum((x - parts) // count, axes) + rest // count
    return snp.where((floor < 0) & snp.not_equal(rest % count, 0), floor + 1, floor)


def _length(node: OnnxNode, x: Value, axes: Axes) -> Value:
    """The Euclidean norm. That of integers is rounded down, and exact if it is below 2**53."""
    root = snp.sqrt(snp.sum(snp.square(widened(x)), axes))
    if x.dtype.kind == "float":
        return root
    # The squares wrap, but their differences from that of a root so near do not.
    total, guess = snp.sum(snp.square(x.astype(snp.int64)), axes), root.astype(snp.int64)
    guess += (total - guess * guess) // snp.maximum(2 * guess, 1)
    exact = snp.where(total - guess * guess < 0, guess - 1, guess)
    return snp.where(root <= 2.0**53, exact.astype(x.dtype), root.astype(x.dtype))


_REDUCERS: dict[str, Reducer] = {
    "ReduceMax": partial(_core, ops.ReduceMax),
    "ReduceMean": _mean,
    "ReduceMin": partial(_core, ops.ReduceMin),
    "ReduceProd": partial(_core, ops.ReduceProd),
    "ReduceSum": partial(_core, ops.ReduceSum),
    "ReduceL1": lambda node, x, axes: snp.sum(abs(x), axes),
    "ReduceL2": _length,
    "ReduceLogSum": lambda node, x, axes: snp.log(snp.sum(widened(x), axes)),
    "ReduceLogSumExp": lambda node, x, axes: snp.special.logsumexp(widened(x), axes),
    "ReduceSumSquare": lambda node, x, axes: snp.sum(snp.square(x), axes),
}
"""Several have a function body, but one that overflows or rounds to 32 bits on the way."""


def reduced_axes(node: OnnxNode, rank: int, axes: Array | None) -> Axes:
    listed: Sequence[int] = node.attr("axes", []) if axes is None else axes.ravel().tolist()
    default = range(0 if node.attr("noop_with_empty_axes") else rank)
    return tuple(sorted({node.axis(axis, rank) for axis in listed or default}))


@translates(*_REDUCERS, static=[1])
def reduce(node: OnnxNode, x: Value, axes: Array | None = None) -> Value:
    reduced, keep = reduced_axes(node, x.ndim, axes), node.attr("keepdims")
    y = _REDUCERS[node.op_type](node, x, reduced).astype(x.dtype)
    return snp.expand_dims(y, reduced) if keep else y


@translates("ArgMax", "ArgMin")
def place_of_extreme(node: OnnxNode, x: Value) -> Value:
    axis = node.axis(node.attr("axis"), x.ndim)
    find = partial(
        snp.argmax if node.op_type == "ArgMax" else snp.argmin,
        axis=axis,
        keepdims=bool(node.attr("keepdims")),
        dtype=snp.int64,
    )
    if node.attr("select_last_index"):
        return snp.subtract(x.shape[axis] - 1, find(snp.flip(x, axis)))
    return find(x)


_RUNNING = {"CumSum": (ops.CumSum, 0), "CumProd": (ops.CumProd, 1)}


@translates(*_RUNNING, static=[1])
def running_total(node: OnnxNode, x: Value, axis: Array) -> Value:
    op, identity = _RUNNING[node.op_type]
    along, reverse = node.axis(axis.item(), x.ndim), bool(node.attr("reverse"))
    if node.attr("exclusive"):
        shift = [(-1 if reverse else 1) * (each == along) for each in range(x.ndim)]
        delay = ops.Pad(tuple(shift), tuple(-step for step in shift), (0,) * x.ndim)
        x = node.emit(delay, x, snp.asarray(identity, x.dtype))
    return node.emit(op(along, reverse), x)
