"""Ops whose derivative is that of another way to compute them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff.values import (
    flattened,
    full,
    numbered,
    padded,
    placed,
    replaced,
    rows,
    taken_along,
)
from semprog.autodiff.walk import Plain
from semprog.autodiff.windows import at_windows, batch_axes, taps
from semprog.ir import Op, Value
from semprog.ir.facts import monoid_of
from semprog.ir.internal import block_of, index_of
from semprog.ir.nodes import make_node
from semprog.ir.regions import add_region
from semprog.ir.walking import walk
from semprog.numpy._recording import current, emit
from semprog.ops.indexing import Layout
from semprog.types.dtypes import i32

Values: TypeAlias = Sequence[Value]
Decomposition: TypeAlias = Callable[..., Values]


def _sort(op: ops.Sort, *xs: Value) -> Values:
    keys = [emit(ops.StopGradient(), x) for x in xs[: op.num_keys]]
    order = current().add_op(op, *keys, emit(ops.Iota(i32, xs[0].shape, op.axis)))[-1]
    return [taken_along(x, order, op.axis) for x in xs]


def _with_vectors(op: ops.Eig, a: Value) -> Values:
    return current().add_op(ops.Eig(op.left), a)[:-1]


def replacement(op: Op) -> Decomposition | None:
    """What is computed in place of an op, because its derivative needs more than it gives."""
    match op:
        case ops.Sort():
            return _sort
        case ops.Svd(compute_uv=False):
            return lambda op, a: current().add_op(ops.Svd(), a)[1:2]
        case ops.Eig(right=False):
            return _with_vectors
    return None


def folded(
    step: Callable[[Values, Values], Values], start: Values, xs: Values, **options: Any
) -> Values:
    """A scan whose `step(carry, rows)` gives the next carry, and then further results' rows."""
    count = len(start)
    make = partial(
        ops.Scan, length=xs[0].shape[0], carry_count=count, scanned_count=len(xs), **options
    )
    types = [*(x.type for x in start), *(x.dtype[x.shape[1:]] for x in xs)]
    return add_region(current(), make, [*start, *xs], types, lambda *v: step(v[:count], v[count:]))


def _prefixes(combine: Callable[[Value, Value], Value], x: Value) -> Value:
    """Combines neighbours, then those pairs' prefixes with what lies between them, as JAX does."""
    if (count := int(x.shape[0])) < 2:
        return x
    odd = _prefixes(combine, combine(x[:-1:2], x[1::2]))
    even = snp.concatenate([x[:1], combine(odd[: (count - 1) // 2], x[2::2])])
    gaps, origin = replaced((0,) * x.ndim, 0, 1), (0,) * x.ndim
    return padded(even, x.shape, origin, gaps) + padded(odd, x.shape, gaps, gaps)


def _cumulative(op: Any, x: Value) -> Values:
    monoid: Any = monoid_of(op)
    combine, x = getattr(snp, monoid.value), snp.moveaxis(x, op.axis, 0)
    if isinstance(x.shape[0], int):
        y = _prefixes(combine, x[::-1])[::-1] if op.reverse else _prefixes(combine, x)
    else:
        start = full(x.dtype[x.shape[1:]], monoid.identity(x.dtype.storage))
        y = folded(
            lambda total, row: [combine(*total, *row)] * 2, [start], [x], reverse=op.reverse
        )[1]
    return [snp.moveaxis(y, 0, op.axis)]


def _combined(op: Op, left: Values, right: Values) -> Values:
    """A fold's body on each element of some tensors. It is straight-line code on scalars."""
    body, shape = block_of(op.bodies[0]), left[0].shape

    def step(index: int, node: Any, operands: Values) -> Values:
        if operands and type(node.op) not in _SAME_SCALAR:
            return current().add_op(node.op, *operands)
        return operands[:1] or [placed(y, shape, ()) for y in current().add_op(node.op)]

    values = walk(body, [*left, *right], step)
    return [values[y] for y in body.outputs]


_SAME_SCALAR = (ops.BroadcastInDim, ops.Reshape, ops.Transpose, ops.ReduceSum)


def _reduce(op: ops.Reduce, *operands: Value) -> Values:
    count = len(operands) // 2
    shape = [extent for axis, extent in enumerate(operands[0].shape) if axis not in op.axes]
    xs: Values = [flattened(x, op.axes) for x in operands[:count]]
    while isinstance(length := xs[0].shape[0], int) and length > 1:  # In halves, as JAX does.
        half, rest = divmod(length, 2)
        pairs = _combined(op, [x[:half] for x in xs], [x[half + rest :] for x in xs])
        xs = [snp.concatenate([y, x[half : half + rest]]) for y, x in zip(pairs, xs, strict=True)]
    start = [placed(x, xs[0].shape[1:], ()) for x in operands[count:]]
    return [emit(ops.Reshape(tuple(shape)), y) for y in folded(partial(_combined, op), start, xs)]


def _reduce_window(op: ops.ReduceWindow, *operands: Value) -> Values:
    count, shape = (
        len(operands) // 2,
        make_node(op, tuple(x.type for x in operands)).result_types[0].shape,
    )
    places = zip(
        *(taps(op, x, shape, fill) for x, fill in zip(operands, operands[count:], strict=False)),
        strict=True,
    )
    start: Values = [placed(x, shape, ()) for x in operands[count:]]
    return reduce(partial(_combined, op), places, start)


def _scatter_with(
    op: ops.ScatterWith, x: Value, indices: Value, updates: Value, *captures: Value
) -> Values:
    """One update at a time. Those that are dropped go to an extra element at the start."""
    first = batch_axes(Layout.of(op), updates.ndim)
    places = at_windows(op, numbered(x.shape) + 1, indices, updates.shape)

    def step(carry: Values, row: Values) -> Values:
        old, copy = emit(ops.DynamicSlice((1,)), *carry, row[0])[0], Plain()
        (new,) = copy.inline(block_of(op.bodies[0]), map(index_of, (old, row[1], *captures)))
        return [emit(ops.DynamicUpdateSlice(), *carry, copy.table.value(new)[None], row[0])]

    start = padded(emit(ops.Reshape((x.size,)), x), [x.size + 1], [1])
    (y,) = folded(
        step,
        [start],
        [emit(ops.Reshape((z.size,)), flattened(z, first)) for z in (places, updates)],
    )
    return [emit(ops.Reshape(x.shape), rows(y, 0, 1, x.size))]


DECOMPOSITIONS: dict[type[Op], Decomposition] = {
    **dict.fromkeys((ops.CumLogSumExp, ops.CumMax, ops.CumMin, ops.CumProd), _cumulative),
    ops.Reduce: _reduce,
    ops.ReduceWindow: _reduce_window,
    ops.ScatterWith: _scatter_with,
}
"""These give only the tangents. The op itself still gives its results."""
