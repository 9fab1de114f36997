"""Ops that read or write chosen elements."""

from __future__ import annotations

from collections.abc import Sequence
from math import nan
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.shape import listed
from semprog.frontends.onnx.table import translates
from semprog.frontends.onnx.tensors import Array, Known, Tensor, value_of
from semprog.ir import Value
from semprog.types import Shape, max_dim

_SUMS = {"float": snp.float32, "signed": snp.int64, "unsigned": snp.int64}
"""The dtype in which a mean of narrower elements is summed."""


def _positions(node: OnnxNode, shape: Shape, axis: int) -> Value:
    """Each element's own index along an axis."""
    return node.emit(ops.Iota(snp.int64, shape, axis))


@translates("Gather", raw=True)
def gather(node: OnnxNode, data: Tensor, indices: Tensor) -> Value:
    literal = isinstance(indices, Known) and not indices.symbolic
    chosen = indices.array if isinstance(indices, Known) and literal else value_of(indices)
    return snp.take(value_of(data), chosen, node.attr("axis"))


@translates("ai.onnx.ml.ArrayFeatureExtractor")
def extract_features(node: OnnxNode, x: Value, indices: Value) -> Value:
    return snp.take(snp.atleast_2d(x), snp.ravel(indices), -1)


@translates("NonZero")
def nonzero(node: OnnxNode, x: Value) -> Value:
    """A row of indices for each axis, and so none for a scalar."""
    return snp.stack(snp.nonzero(snp.atleast_1d(x)))[: x.ndim].astype(snp.int64)


@translates("Compress")
def compress(node: OnnxNode, x: Value, condition: Value) -> Value:
    node.check(condition.ndim == 1, "its condition must be a vector")
    x, axis = (snp.ravel(x), 0) if node.attr("axis") is None else (x, node.attr("axis"))
    node.builder.add_op(ops.Require(condition.shape[0], "<=", x.shape[node.axis(axis, x.ndim)]))
    return snp.take(x, snp.nonzero(condition)[0], axis)


@translates("GatherElements")
def gather_elements(node: OnnxNode, x: Value, indices: Value) -> Value:
    axis = node.axis(node.attr("axis"), x.ndim)
    limits = (*indices.shape[:axis], x.shape[axis], *indices.shape[axis + 1 :])
    if limits != x.shape:
        x = node.emit(ops.Slice((0,) * x.ndim, limits, (1,) * x.ndim), x)
    return snp.take_along_axis(x, indices, axis)


@translates("GatherND")
def gather_nd(node: OnnxNode, x: Value, indices: Value) -> Value:
    batches = [_positions(node, indices.shape[:-1], a) for a in range(node.attr("batch_dims", 0))]
    return x[_subscript(node, indices, x.ndim, batches)]


def _subscript(
    node: OnnxNode, indices: Value, rank: int, batches: Sequence[Value] = ()
) -> tuple[Value, ...]:
    """The subscript for the index vectors along the last axis of `indices`."""
    if not isinstance(indices.shape[-1], int) or indices.shape[-1] == 0:
        node.refuse(f"its index vectors have {indices.shape[-1]} components")
    node.check(indices.shape[-1] <= rank, f"its index vectors must have at most {rank} components")
    return (*batches, *snp.unstack(indices, axis=-1))


def _combined(node: OnnxNode, x: Value, index: tuple[Value, ...], updates: Value) -> Value:
    """`x` with updates combined into `x[index]`, as the node's reduction says."""
    methods = {"none": "set", "add": "add", "mul": "multiply", "max": "max", "min": "min"}
    method = node.choice("reduction", methods | {"mean": "add"}, "none")
    if node.attr("reduction") != "mean":
        return getattr(x.at[index], method)(updates)  # type: ignore[no-any-return]
    node.check(x.dtype.kind in _SUMS, f"there is no mean of {x.dtype}")
    wide = x.dtype if x.dtype.itemsize == 8 else _SUMS[x.dtype.kind]
    sums = snp.astype(x, wide).at[index].add(snp.astype(updates, wide))
    counts = snp.ones(x.shape, wide).at[index].add(1)
    return snp.astype(sums / counts if wide.kind == "float" else sums // counts, x.dtype)


@translates("Scatter", "ScatterElements")
def scatter_elements(node: OnnxNode, x: Value, indices: Value, updates: Value) -> Value:
    axis = node.axis(node.attr("axis"), x.ndim)
    index = [indices if a == axis else _positions(node, indices.shape, a) for a in range(x.ndim)]
    return _combined(node, x, tuple(index), updates)


@translates("ScatterND")
def scatter_nd(node: OnnxNode, x: Value, indices: Value, updates: Value) -> Value:
    return _combined(node, x, _subscript(node, indices, x.ndim), updates)


@translates("TensorScatter")
def update_cache(node: OnnxNode, cache: Value, update: Value, starts: Value | None = None) -> Value:
    axis = node.axis(node.attr("axis"), cache.ndim)
    node.check(axis > 0, "its axis cannot be the batch's")
    cache, update = (snp.moveaxis(x, axis, 1) for x in (cache, update))
    rows, columns = (_positions(node, update.shape[:2], a) for a in (0, 1))
    if starts is not None:
        columns = columns + starts[:, None]
    if node.choice("mode", {"linear": False, "circular": True}):
        columns = columns % cache.shape[1]
    return snp.moveaxis(cache.at[rows, columns].set(update), 1, axis)


@translates("Pad", since=2, extents=[1], static=[3])
def pad(
    node: OnnxNode,
    x: Value,
    pads: Array | None = None,
    fill: Value | None = None,
    axes: Array | None = None,
) -> Value:
    chosen = [node.axis(axis, x.ndim) for axis in listed(node, "axes", axes, range(x.ndim))]
    widths = listed(node, "pads", pads)
    node.check(len(widths) == 2 * len(chosen), "it must have two widths for each axis")
    halves = (dict(zip(chosen, widths[at:], strict=False)) for at in (0, len(chosen)))
    low, high = (tuple(half.get(axis, 0) for axis in range(x.ndim)) for half in halves)
    number = node.attr("value", 0)
    fill = snp.full((), number, x.dtype) if fill is None else snp.reshape(fill, ())
    modes: dict[str, Any] = {mode: mode for mode in ("constant", "edge", "reflect", "wrap")}
    mode, dense = node.choice("mode", modes), (0,) * x.ndim
    if mode == "constant":
        return node.emit(ops.Pad(low, high, dense), x, fill)
    cuts = [tuple(-max_dim(-width, 0) for width in side) for side in (low, high)]
    if cuts != [dense, dense]:
        x = node.emit(ops.Pad(cuts[0], cuts[1], dense), x, fill)
    return snp.pad(
        x, [(max_dim(a, 0), max_dim(b, 0)) for a, b in zip(low, high, strict=True)], mode
    )


@translates("Trilu")
def triangle(node: OnnxNode, x: Value, k: Value | None = None) -> Value:
    node.check(x.ndim >= 2, "its input must have at least two axes")
    rows, columns = (_positions(node, x.shape[-2:], axis) for axis in (0, 1))
    keeps = snp.greater_equal if node.attr("upper") else snp.less_equal
    kept = keeps(columns - rows, 0 if k is None else snp.reshape(k, ()))
    return snp.where(kept, x, snp.zeros((), x.dtype))


@translates("TopK", extents=[1])
def top_k(node: OnnxNode, x: Value, k: Array | None = None) -> tuple[Value, Value]:
    """Always sorted, which `sorted=0` allows. Both zeros are equal, and any NaN is greatest."""
    node.attr("sorted")
    count, axis = node.attr("k") if k is None else k.item(), node.axis(node.attr("axis"), x.ndim)
    reverse = snp.negative if x.dtype.kind == "float" else snp.invert
    largest = node.attr("largest", 1)
    keys = x if largest else reverse(x)
    if x.dtype.kind == "float":
        keys = snp.where(
            snp.isnan(x), nan if largest else -nan, snp.where(snp.equal(x, 0), 0, keys)
        )
    _, indices = snp.top_k(keys, count, axis=axis)
    return snp.take_along_axis(x, indices, axis), snp.astype(indices, snp.int64)


@translates("ReverseSequence")
def reverse_sequences(node: OnnxNode, x: Value, lengths: Value) -> Value:
    time, batch = node.attr("time_axis"), node.attr("batch_axis")
    node.check({time, batch} == {0, 1}, "its time and batch axes must be 0 and 1")
    steps, ends = _positions(node, x.shape[:2], time), snp.expand_dims(lengths, time)
    sources = snp.where(steps < ends, ends - 1 - steps, steps)
    return snp.take_along_axis(x, snp.expand_dims(sources, tuple(range(2, x.ndim))), time)
