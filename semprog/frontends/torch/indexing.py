"""Reading and writing at indices. Where PyTorch raises, a read clamps and a write is dropped."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.torch.node import Node, along, cast, lined
from semprog.frontends.torch.reduction import extreme
from semprog.frontends.torch.shape import window
from semprog.frontends.torch.table import translates
from semprog.ir import Value
from semprog.numpy._recording import emit
from semprog.numpy._subscripts import Subscript
from semprog.types import Dim, Extent, Shape
from semprog.types.dims import cuts, proves, upper_bounds
from semprog.types.dtypes import bool_, i64, u8

_ALL = slice(None)
_TO_THE_END = 2**62


def _at(axis: int, item: Any) -> tuple[Any, ...]:
    return (*[_ALL] * axis, item)


def _position(bound: Any, default: Extent, extent: Extent) -> Value:
    """A slice's bound as a place in an axis."""
    place = cast(default if bound is None else bound, i64)
    return snp.clip(snp.where(place < 0, place + extent, place), 0, extent)


def _is_plain(*bounds: Any) -> bool:
    """Whether it is known now which of a slice's bounds count from the end."""
    signed = (x for x in bounds if isinstance(x, Dim))
    is_open = any(not proves(x, ">=", 0) and not proves(x, "<=", -1) for x in signed)
    return not is_open and not any(isinstance(x, Value) for x in bounds)


def _step(node: Node, step: Any) -> int:
    return step if isinstance(step, int) else node.refuse("its step must be a constant")


def _end(end: Any) -> Any:
    return None if isinstance(end, int) and end >= _TO_THE_END else end


@translates("slice")
def slice_(node: Node, x: Value, dim: int, start: Any, end: Any, step: Any) -> Value:
    axis, step, end = dim % x.ndim, _step(node, step), _end(end)
    extent, length = x.shape[axis], node.shape[axis]
    if length is not None and _is_plain(start):
        if start in (None, 0) and step == 1:
            return window(x, axis, 0, length)
        if _is_plain(end):
            return x[_at(axis, slice(start, end, step))]
    first = _position(start, 0, extent)
    if length is None:
        count = (_position(end, extent, extent) - first + step - 1) // step
        length = snp.arange(extent)[: snp.maximum(count, 0)].shape[0]
    return take(x, first + snp.arange(length) * step, axis)


@translates("slice_scatter")
def slice_scatter(
    node: Node, x: Value, part: Value, dim: int, start: Any, end: Any, step: Any
) -> Any:
    axis, step, part = dim % x.ndim, _step(node, step), cast(part, x.dtype)
    if part.shape == x.shape:
        return part
    if _is_plain(start, end):
        return x.at[_at(axis, slice(start, _end(end), step))].set(part)
    places = _position(start, 0, x.shape[axis]) + snp.arange(part.shape[axis]) * step
    return x.at[_at(axis, places)].set(part, unique_indices=True)


@translates("select")
def select(node: Node, x: Value, dim: int, index: Any) -> Value:
    if cuts([x.shape[dim]]) or not _is_plain(index):
        place = cast(index, i64)
        return take(x, snp.where(place < 0, place + x.shape[dim], place), dim % x.ndim)
    return x[_at(dim % x.ndim, index)]


@translates("select_scatter")
def select_scatter(node: Node, x: Value, part: Value, dim: int, index: Any) -> Value:
    place = index if _is_plain(index) else cast(index, i64)
    return x.at[_at(dim % x.ndim, place)].set(cast(part, x.dtype))


def _not_empty(x: Value, axes: Sequence[int]) -> Value:
    """`x` with a zero after each of these axes that may be empty, for an index to be clamped to."""
    risky = [axis for axis in axes if x.shape[axis] == 0 or cuts([x.shape[axis]])]
    high = tuple(int(axis in risky) for axis in range(x.ndim))
    none = (0,) * x.ndim
    return emit(ops.Pad(none, high, none), x, cast(0, x.dtype)) if risky else x


def take(x: Value, index: Value, axis: int) -> Value:
    return snp.take(_not_empty(x, [axis]), index, axis, mode="clip")


@translates("index_select")
def index_select(node: Node, x: Value, dim: int, index: Value) -> Value:
    x, axis = lined(x, dim)
    return take(x, index.ravel(), axis).reshape(node.shape)


@translates("embedding")
def embedding(
    node: Node, table: Value, index: Value, pad: int, scaled: bool, sparse: bool
) -> Value:
    if scaled:
        node.refuse("scale_grad_by_freq would need a derivative of its own")
    rows = take(table, index, 0)
    if pad < 0:
        return rows
    return snp.where(snp.equal(index, pad)[..., None], snp.stop_gradient(rows), rows)


def _corner(x: Value, shape: Shape, skipped: int | None = None) -> Value:
    """The part of `x` that an index of this shape reaches."""
    for axis, extent in enumerate(shape):
        x = x if axis == skipped else window(x, axis, 0, extent)
    return x


@translates("gather")
def gather(node: Node, x: Value, dim: int, index: Value, *, sparse_grad: bool) -> Value:
    if index.size == 0:
        return snp.zeros(node.shape, x.dtype)
    (x, axis), index = lined(x, dim), snp.atleast_1d(index)
    lines = _not_empty(_corner(x, index.shape, axis), [axis])
    return snp.take_along_axis(lines, index, axis).reshape(node.shape)


def _subscript(indices: Sequence[Value | None]) -> list[Any]:
    """An item for each axis, with the places where a mask is true for the mask."""
    items: list[Any] = []
    for index in indices:
        is_mask = index is not None and index.dtype in (bool_, u8)
        items += [_ALL] if index is None else snp.nonzero(index) if is_mask else [index]
    return items


@translates("index.Tensor _unsafe_index")
def index(node: Node, x: Value, indices: Sequence[Value | None]) -> Value:
    items = _subscript(indices)
    axes = [axis for axis, item in enumerate(items) if item is not _ALL]
    if (padded := _not_empty(x, axes)) is not x:
        for axis in axes:
            items[axis] = snp.where(items[axis] < 0, items[axis] + x.shape[axis], items[axis])
    return padded[tuple(items)]


@translates("index_put _unsafe_index_put")
def index_put(node: Node, x: Value, indices: Sequence[Any], update: Value, accumulate: bool) -> Any:
    update, given = cast(update, x.dtype), [index for index in indices if index is not None]
    if len(given) == 1 and given[0].dtype in (bool_, u8) and update.size == 1:
        before = indices.index(given[0])
        after = x.ndim - before - given[0].ndim
        mask, number = given[0].astype(bool_)[(..., *[None] * after)], update.reshape(())
        return snp.where(mask, x + number if accumulate else number, x)
    items = tuple(_subscript(indices))
    shape = Subscript(items, x.shape).shape
    update = update.reshape(update.shape[max(update.ndim - len(shape), 0) :])
    pairs = zip(update.shape, shape[len(shape) - update.ndim :], strict=True)
    update = node.walk.sizes.fitted(update, [None if own == 1 else n for own, n in pairs])
    return x.at[items].add(update) if accumulate else x.at[items].set(update)


_COMBINERS = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "max", "amin": "min"}


def _combined(x: Value, at: tuple[Any, ...], update: Value, how: str, include_self: bool) -> Value:
    combiner = _COMBINERS.get(how, how)
    if not include_self:
        is_extreme = combiner in ("max", "min")
        start = extreme(x.dtype, combiner == "min") if is_extreme else int(combiner == "multiply")
        x = x.at[at].set(cast(start, x.dtype))
    result: Value = getattr(x.at[at], combiner)(update)
    if how != "mean":
        return result
    counts = snp.maximum(snp.full(x.shape, int(include_self)).at[at].add(1), 1).astype(x.dtype)
    return result // counts if x.dtype.kind in ("signed", "unsigned") else result / counts


@translates("scatter scatter_reduce")
def scatter(
    node: Node,
    x: Value,
    dim: int,
    index: Value,
    source: Any,
    reduce: str = "set",
    *,
    include_self: bool = True,
) -> Value:
    if index.size == 0:
        return x
    (x, axis), index, update = lined(x, dim), snp.atleast_1d(index), cast(source, x.dtype)
    grid = [along(snp.arange(extent), at, x.ndim) for at, extent in enumerate(index.shape)]
    update = _corner(update, index.shape) if update.ndim else update
    at = (*grid[:axis], index, *grid[axis + 1 :])
    return _combined(x, at, update, reduce, include_self).reshape(node.shape)


@translates("scatter_add")
def scatter_add(node: Node, x: Value, dim: int, index: Value, source: Value) -> Value:
    return scatter(node, x, dim, index, source, "sum")


@translates("index_copy")
def index_copy(node: Node, x: Value, dim: int, index: Value, source: Value) -> Value:
    return index_reduce(node, x, dim, index, source, "set", include_self=True)


@translates("index_reduce")
def index_reduce(
    node: Node, x: Value, dim: int, index: Value, source: Value, how: str, *, include_self: bool
) -> Value:
    x, axis = lined(x, dim)
    at = _at(axis, index.ravel())
    return _combined(x, at, snp.atleast_1d(source), how, include_self).reshape(node.shape)


@translates("put")
def put(node: Node, x: Value, index: Value, source: Value, accumulate: bool) -> Value:
    how = "sum" if accumulate else "set"
    return _combined(x.ravel(), (index.ravel(),), source.ravel(), how, True).reshape(x.shape)


@translates("masked_select")
def masked_select(node: Node, x: Value, mask: Value) -> Value:
    x, mask = snp.broadcast_arrays(snp.atleast_1d(x), mask)
    return index(node, x, [mask])


@translates("masked_scatter")
def masked_scatter(node: Node, x: Value, mask: Value, source: Value) -> Value:
    x, mask = snp.broadcast_arrays(x, mask)
    places = snp.cumsum(mask.ravel().astype(snp.int32)).reshape(x.shape) - 1
    return snp.where(mask, take(source.ravel(), places, 0), x)


@translates("nonzero")
def nonzero(node: Node, x: Value) -> Value:
    places = snp.stack(snp.nonzero(snp.atleast_1d(x)), 1)
    return places[:, : x.ndim].astype(i64)


@translates("nonzero_static")
def nonzero_static(node: Node, x: Value, *, size: Extent, fill_value: int) -> Value:
    found, steps = nonzero(node, x), snp.arange(size)
    return snp.where(steps[:, None] < found.shape[0], take(found, steps, 0), fill_value)


@translates("repeat_interleave.Tensor")
def repeat_interleave(node: Node, repeats: Value, *, output_size: Any) -> Value:
    if node.shape[0] is None:
        node.refuse("its length has no bound; give output_size")
    *_, capacity = upper_bounds(node.shape[0])
    steps = snp.arange(capacity, dtype=repeats.dtype)
    owners = snp.searchsorted(snp.cumsum(repeats), steps, "right")
    return window(owners, 0, 0, node.shape[0]).astype(node.dtype)


@translates("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(node: Node, table: Value, index: Value, offsets: Value, *options: Any) -> Any:
    scaled, mode, sparse, weights, _, pad = options
    rows = embedding(node, table, index, -1, scaled, sparse)
    rows = rows if weights is None else rows * weights[:, None]
    bags = snp.searchsorted(offsets, snp.arange(index.size, dtype=offsets.dtype), "right") - 1
    bags = snp.where(snp.equal(index, pad), node.shape[0], bags)  # A write past the end is dropped.
    how = ("sum", "mean", "amax")[mode]
    return [_combined(snp.zeros(node.shape, node.dtype), (bags,), rows, how, False), *[None] * 3]
