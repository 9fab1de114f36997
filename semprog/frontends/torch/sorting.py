"""Ops that put elements in order. As in PyTorch, NaN is the greatest and a sort is stable."""

from __future__ import annotations

from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.torch.node import Node, cast, lined, shaped
from semprog.frontends.torch.shape import window
from semprog.frontends.torch.table import translate_all, translates
from semprog.ir import Value
from semprog.numpy._recording import emit
from semprog.types import Extent
from semprog.types.dtypes import i64


def _sorted(x: Value, axis: int, descending: bool = False) -> tuple[Value, Value]:
    if descending:  # Reversed twice, equal elements keep their order.
        order = x.shape[axis] - 1 - snp.flip(snp.argsort(snp.flip(x, axis), axis), axis)
    else:
        order = snp.argsort(x, axis)
    return (x if x.size == 0 else snp.take_along_axis(x, order, axis)), order


@translates("sort")
def sort(node: Node, x: Value, dim: int, descending: bool, stable: object = None) -> list[Value]:
    return shaped(node, *_sorted(*lined(x, dim), descending))


@translates("topk")
def top_k(node: Node, x: Value, k: Any, dim: int, largest: bool, ordered: bool) -> list[Value]:
    x, axis = lined(x, dim)
    if largest and isinstance(k, int) and x.dtype.kind == "float":
        keys = snp.where(snp.isnan(x), snp.nan, x)  # A NaN with its sign bit set would be least.
        return shaped(node, *snp.top_k(keys, k, axis=axis))
    return shaped(node, *(window(y, axis, 0, k) for y in _sorted(x, axis, largest)))


@translates("kthvalue")
def kth_value(node: Node, x: Value, k: Extent, dim: int, keepdim: bool) -> list[Value]:
    x, axis = lined(x, dim)
    return shaped(node, *(window(y, axis, k - 1, 1) for y in _sorted(x, axis)))


def _median(
    skips_nan: bool, node: Node, x: Value, dim: int | None = None, keep: bool = False
) -> Any:
    """The lower of two middles, with its place."""
    if x.size == 0 and dim is None:
        return cast(snp.nan if x.dtype.kind == "float" else 0, x.dtype)
    x, axis = (x.ravel(), 0) if dim is None else lined(x, dim)
    numbers = snp.count_nonzero(~snp.isnan(x), axis, keepdims=True)
    middle = snp.maximum(numbers - 1, 0) // 2
    middle = middle if skips_nan else snp.where(numbers < x.shape[axis], numbers, middle)
    results = [snp.take_along_axis(y, middle, axis) for y in _sorted(x, axis)]
    return shaped(node, *results[: len(node.result_types)])


translate_all(_median, {"median": False, "nanmedian": True})


@translates("mode")
def mode(node: Node, x: Value, dim: int, keepdim: bool) -> list[Value]:
    """The least of the commonest elements, with its last place."""
    x, axis = lined(x, dim)
    ordered, order = _sorted(x, axis)
    steps = emit(ops.Iota(order.dtype, x.shape, axis))
    is_first = snp.not_equal(ordered, snp.roll(ordered, 1, axis))
    runs = steps - emit(ops.CumMax(axis), snp.where(is_first, steps, 0))
    longest = snp.argmax(runs, axis, keepdims=True)
    return shaped(node, *(snp.take_along_axis(y, longest, axis) for y in (ordered, order)))


@translates("searchsorted")
def search(node: Node, table: Value, x: Any, *, right: bool, **options: Any) -> Value:
    table, x = (cast(operand, node.common_dtype) for operand in (table, x))
    right = right or options.get("side") == "right"
    if (sorter := options.get("sorter")) is not None:
        table = snp.take_along_axis(table, sorter, -1)
    if table.ndim == 1:
        return snp.searchsorted(table, x, "right" if right else "left").astype(node.dtype)
    table, x = table[..., None, :], x[..., None]
    return snp.count_nonzero(~(table > x if right else table >= x), -1).astype(node.dtype)


@translates("bucketize")
def bucketize(node: Node, x: Any, table: Value, *, out_int32: bool, right: bool) -> Value:
    return search(node, table, x, right=right)


@translates("_unique2")
def unique(node: Node, x: Value, ordered: bool, has_inverse: bool, has_counts: bool) -> list[Any]:
    found = snp.unique(x.ravel(), return_inverse=True, return_counts=True, equal_nan=False)
    values, inverse, counts = found
    inverse = inverse.reshape(x.shape).astype(i64) if has_inverse else snp.zeros(0, i64)
    return [values, inverse, counts.astype(i64) if has_counts else snp.zeros(0, i64)]


@translates("histc")
def histogram(node: Node, x: Value, bins: int, least: float, greatest: float) -> Value:
    x, low, high = x.ravel(), cast(least, x.dtype), cast(greatest, x.dtype)
    if least == greatest:
        low, high = (snp.min(x), snp.max(x)) if x.size != 0 else (low, high)
        margin = snp.equal(low, high).astype(x.dtype)
        low, high = low - margin, high + margin
    places = snp.minimum(((x - low) * bins / (high - low)).astype(snp.int32), bins - 1)
    return snp.zeros(bins, x.dtype).at[snp.where((x >= low) & (x <= high), places, bins)].add(1)
