"""How core ops are batched. A batched value has the batch as its first axis.

Most ops map over a new first axis of every tensor as they are, once their attributes name it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff.values import (
    clamped,
    converted,
    full,
    merged_into,
    placed,
    scalar,
    split_axis,
    zeros,
)
from semprog.ir import Op, Value
from semprog.ir.op import with_attributes
from semprog.numpy._recording import current, emit
from semprog.ops.convolution import geometry
from semprog.ops.indexing import Layout
from semprog.types import Extent
from semprog.types.dtypes import bool_, i32

Item: TypeAlias = tuple[Value, bool]
"""A value, and whether it is batched."""

Batcher: TypeAlias = Callable[..., Any]
"""`rule(op, size, *items)` gives the batched result or results, or None if only a loop will do."""


def batched(item: Item, size: Extent) -> Value:
    x, has_batch = item
    return x if has_batch else placed(x, (size, *x.shape), range(1, x.ndim + 1))


def _later(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis + 1 for axis in axes)


_ATTRIBUTES: dict[str, Callable[[Any, Extent], Any]] = {
    **dict.fromkeys(("axis", "axis1", "axis2"), lambda axis, size: axis + 1),
    **dict.fromkeys(("limits", "shape", "sizes"), lambda extents, size: (size, *extents)),
    **dict.fromkeys(("high", "interior", "low", "starts"), lambda edges, size: (0, *edges)),
    **dict.fromkeys(
        ("base_dilation", "strides", "window", "window_dilation"), lambda steps, size: (1, *steps)
    ),
    "axes": lambda axes, size: _later(axes),
    "padding": lambda edges, size: ((0, 0), *edges),
    "permutation": lambda axes, size: (0, *_later(axes)),
}
"""What each attribute that speaks of axes becomes."""


def _widened(op: Op, size: Extent) -> Op:
    own = [(name, x) for name, x in op.attributes.items() if name in _ATTRIBUTES and x is not None]
    return with_attributes(op, {name: _ATTRIBUTES[name](x, size) for name, x in own}) if own else op


def mapped(op: Op, size: Extent, *items: Item, scalars: Sequence[Value] = ()) -> Sequence[Value]:
    return current().add_op(_widened(op, size), *(batched(item, size) for item in items), *scalars)


def _with_scalars(tensors: Callable[[int], int]) -> Batcher:
    """For an op whose operands after the first few must stay scalars."""

    def rule(op: Op, size: Extent, *items: Item) -> Sequence[Value] | None:
        count = tensors(len(items))
        if any(has_batch for _, has_batch in items[count:]):
            return None
        return mapped(op, size, *items[:count], scalars=[x for x, _ in items[count:]])

    return rule


def _broadcast(op: ops.BroadcastInDim, size: Extent, item: Item) -> Value:
    return emit(ops.BroadcastInDim((size, *op.shape), (0, *_later(op.axes))), item[0])


def _pad(op: Op, size: Extent, x: Item, fill: Item) -> Value:
    (y,) = mapped(op, size, x, scalars=[scalar(0, x[0].dtype) if fill[1] else fill[0]])
    if not fill[1]:
        return y
    inside = emit(op, full(bool_[x[0].shape[x[1] :]], True), scalar(False, bool_))
    return emit(ops.Select(), batched((inside, False), size), y, placed(fill[0], y.shape, [0]))


def _dot(op: ops.DotGeneral, size: Extent, lhs: Item, rhs: Item) -> Value:
    """With one operand batched, the batch is one more of its free axes."""
    both, changes = lhs[1] and rhs[1], {}
    for side, (_, has_batch) in (("lhs", lhs), ("rhs", rhs)):
        if has_batch:
            changes[f"{side}_contracting"] = _later(getattr(op, f"{side}_contracting"))
            changes[f"{side}_batch"] = (*[0] * both, *_later(getattr(op, f"{side}_batch")))
    y = emit(with_attributes(op, changes), lhs[0], rhs[0])
    place = 0 if both else len(op.lhs_batch) if lhs[1] else lhs[0].ndim - len(op.lhs_contracting)
    return snp.moveaxis(y, place, 0)


def _convolution(op: ops.Convolution, size: Extent, lhs: Item, rhs: Item) -> Value | None:
    """The batch joins the inputs' own batch, or else the kernel's outputs, in groups if need be."""
    (x, _), (kernel, _), g = lhs, rhs, geometry(op, lhs[0].ndim - lhs[1])
    if op.batch_groups > 1:
        return None
    if not rhs[1]:
        y = emit(op, merged_into(x, 0, g.lhs_layout[0]), kernel)
        axis, rest = g.result_layout[0], x.shape[1 + g.lhs_layout[0]]
    else:
        if lhs[1] or op.feature_groups > 1:
            if not isinstance(size, int) or not size:
                return None
            x = merged_into(batched(lhs, size), 0, g.lhs_layout[1])
            op = with_attributes(op, {"feature_groups": op.feature_groups * size})
        y = emit(op, x, merged_into(kernel, 0, g.rhs_layout[0]))
        axis, rest = g.result_layout[1], kernel.shape[1 + g.rhs_layout[0]]
    return snp.moveaxis(split_axis(y, axis, size, rest), axis, 0)


def _layout(op: Any, indices: Item, *, paired: bool = True) -> dict[str, Any]:
    """The dimension numbers for batched indices, and if `paired`, for a batched operand too."""
    own, names = Layout.of(op), [name for name in op.attributes if name != "slice_sizes"]
    operand = own.collapsed_dims, own.index_map, own.operand_batching_dims
    collapsed, index_map, batching = map(_later, operand) if paired else operand
    first, vector = (0,) * paired, own.vector_dim(indices[0].ndim - indices[1]) + 1
    pairs = (*first, *batching), (*first, *_later(own.indices_batching_dims))
    return dict(
        zip(names, (_later(own.window_dims), collapsed, index_map, *pairs, vector), strict=False)
    )


def _gather(op: ops.Gather, size: Extent, x: Item, indices: Item) -> Value:
    changes = _layout(op, indices, paired=x[1]) | {"slice_sizes": (*[1] * x[1], *op.slice_sizes)}
    return emit(with_attributes(op, changes), x[0], batched(indices, size))


def _scatter(op: Op, size: Extent, *items: Item) -> Value | None:
    if any(has_batch for _, has_batch in items[3:]):
        return None
    operands = [*(batched(item, size) for item in items[:3]), *(x for x, _ in items[3:])]
    return emit(with_attributes(op, _layout(op, items[1])), *operands)


def _starts(size: Extent, shape: Any, window: Any, starts: Sequence[Item]) -> tuple[Any, Value]:
    """The axes along which a window can move, and a vector of its starts on those for each row."""
    axes = tuple(axis for axis, extent in enumerate(shape) if extent != window[axis])
    columns = [
        converted(clamped(batched(starts[a], size), shape[a] - window[a]), i32) for a in axes
    ]
    return axes, snp.stack(columns, 1) if axes else zeros(i32[size, 0])


def _dynamic_slice(op: ops.DynamicSlice, size: Extent, x: Item, *starts: Item) -> Any:
    if not any(has_batch for _, has_batch in starts):
        return mapped(op, size, x, scalars=[scalar(0, i32), *(start for start, _ in starts)])
    axes, indices = _starts(size, x[0].shape[x[1] :], op.sizes, starts)
    one = ops.Gather(tuple(range(len(starts))), (), axes, op.sizes)
    return _gather(one, size, x, (indices, True))


def _update_slice(op: Op, size: Extent, x: Item, update: Item, *starts: Item) -> Any:
    if not any(has_batch for _, has_batch in starts):
        return mapped(
            op, size, x, update, scalars=[scalar(0, i32), *(start for start, _ in starts)]
        )
    axes, indices = _starts(size, x[0].shape[x[1] :], update[0].shape[update[1] :], starts)
    one = ops.Scatter(tuple(range(len(starts))), (), axes, unique_indices=True)
    return _scatter(one, size, x, (indices, True), update)


BATCHERS: dict[type[Op], Batcher] = {
    **dict.fromkeys((ops.Reduce, ops.ReduceWindow), _with_scalars(lambda count: count // 2)),
    **dict.fromkeys((ops.Scatter, ops.ScatterWith), _scatter),
    ops.BroadcastInDim: _broadcast,
    ops.Convolution: _convolution,
    ops.DotGeneral: _dot,
    ops.DynamicSlice: _dynamic_slice,
    ops.DynamicTruncate: _with_scalars(lambda count: 1),
    ops.DynamicUpdateSlice: _update_slice,
    ops.Gather: _gather,
    ops.Hint: lambda op, size, x: x[0] if op.kind == "sharding" else emit(op, x[0]),
    ops.Pad: _pad,
}
"""The rules of the ops that are not simply `mapped`."""
