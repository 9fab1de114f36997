"""The steps that random programs are made of. Each adds an op, or a pattern that passes seek."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, get_args

from semprog import ops
from semprog.ir import Value
from semprog.ir.facts import kinds_of
from semprog.ops._elementwise import Elementwise
from semprog.ops.indexing import Combine
from semprog.testing.strategies._draft import Draft, Move
from semprog.types import Dim, Extent, Guard, max_dim, min_dim
from semprog.types.dims import product
from semprog.types.dtypes import ANY, INEXACT, INTEGER, NUMBER, ORDERED, REAL, bool_, f32, f64

_ARITHMETIC = (ops.Add(), ops.Mul(), ops.Sub(), ops.Div(), ops.Rem(), ops.Pow(), ops.IntegerPow(2))
_SIGNS = (ops.Neg(), ops.Abs(), ops.Sign())
_FUNCTIONS = (
    *(ops.Exp(), ops.Expm1(), ops.Log(), ops.Log1p(), ops.Sqrt(), ops.Rsqrt(), ops.Erf()),
    *(ops.Sin(), ops.Cos(), ops.Tan(), ops.Atan2(), ops.Tanh(), ops.Logistic()),
)
_CHOICES = (ops.Maximum(), ops.Minimum(), ops.Clamp(), ops.StopGradient())
_PARTS = (
    *(ops.Floor(), ops.Ceil(), ops.Round(), ops.Round("away"), ops.IsFinite()),
    *(ops.Conj(), ops.Real(), ops.Imag()),
)
_BITWISE = (
    *(ops.And(), ops.Or(), ops.Xor(), ops.Not()),
    *(ops.ShiftLeft(), ops.ShiftRightLogical(), ops.ShiftRightArithmetic()),
)
_ACCUMULATIONS = (ops.ReduceSum, ops.ReduceProd, ops.CumSum, ops.CumProd)


def _elementwise(choices: Sequence[Elementwise], d: Draft, *, rounds: bool = False) -> None:
    op = d.pick(choices)
    if kinds := d.rounding(kinds_of(op)) if rounds else kinds_of(op):
        x = d.operand(kinds)
        d.add(op, x, *(d.of_type(x.type) for _ in range((op.arity or 1) - 1)))


def _compare(d: Draft) -> None:
    direction: Any = d.pick(["lt", "le", "gt", "ge", "eq", "ne"])
    x = d.operand(ANY if direction in ("eq", "ne") else ORDERED)
    d.add(ops.Compare(direction), x, d.of_type(x.type))


def _select(d: Draft) -> None:
    x = d.operand()
    d.add(ops.Select(), d.of_type(bool_[x.shape]), x, d.of_type(x.type))


def _complex(d: Draft) -> None:
    x = d.of_type(d.pick([f32, f64])[d.operand().shape])
    d.add(ops.Complex(), x, d.of_type(x.type))


def _bitcast(d: Draft) -> None:
    x = d.operand(INTEGER)  # The bits of a NaN are not specified.
    if (dtype := d.dtype(d.rounding(REAL))).itemsize <= x.dtype.itemsize:
        d.add(ops.Bitcast(dtype), x)


def _convert(d: Draft, x: Value) -> Value:
    return d.add(ops.Convert(d.dtype(d.rounding(ANY)) if d.flip() else x.dtype), x)


def _conjugate(d: Draft, x: Value) -> Value:
    return d.add(ops.Conj(), x) if x.dtype.kind in INEXACT else x


def _transpose(d: Draft, x: Value) -> Value:
    return d.add(ops.Transpose(d.shuffled(range(x.ndim))), x)


def _reshape(d: Draft, x: Value) -> Value:
    extents, cut = d.shuffled(x.shape), d.between(0, x.ndim)
    shapes = [extents, (x.type.size,), (product(extents[:cut]), product(extents[cut:]))]
    if d.size(x.type.size) % 2 == 0:
        shapes.append((2, x.type.size // 2))
    return d.add(ops.Reshape(d.pick(shapes)), x)


def _broadcast(d: Draft, x: Value) -> Value:
    shape = [d.extent() if extent == 1 else extent for extent in x.shape]
    new = [d.between(0, x.ndim)] if d.flip() else []
    for axis in new:
        shape.insert(axis, d.extent())
    axes = tuple(axis for axis in range(len(shape)) if axis not in new)
    return d.add(ops.BroadcastInDim(tuple(shape), axes), x)


def _reverse(d: Draft, x: Value) -> Value:
    return d.add(ops.Reverse(d.axes(x)), x)


_LINKS = (_transpose, _reshape, _broadcast, _convert, _conjugate, _reverse)


def _chain(d: Draft) -> None:
    """A few ops in a row, most often of one kind, such as a pass may merge or cancel."""
    link = d.pick(_LINKS)
    x = d.operand(["complex"] if link is _conjugate else ANY)
    for _ in range(d.between(1, 3)):
        x = d.pick([link, link, d.pick(_LINKS)])(d, x)


def _within(d: Draft, extent: Extent) -> Extent:
    """An extent that is at most this one: provably, or under a guard."""
    literal = d.between(0, min(d.size(extent), 3))
    return d.pick([extent, extent // 2, min_dim(extent, 2), max_dim(extent - 1, 0), literal])


def _slice(d: Draft) -> None:
    x = d.operand(min_rank=1)
    limits = tuple(_within(d, extent) for extent in x.shape)
    starts = tuple(d.pick([0, min(d.size(limit), 1)]) for limit in limits)
    d.add(ops.Slice(starts, limits, tuple(d.between(1, 2) for _ in limits)), x)


def _pad(d: Draft) -> None:
    x = d.operand(min_rank=1)
    low = tuple(d.pick([0, 1, -min(d.size(extent), 1)]) for extent in x.shape)
    high = tuple(d.extent() if d.flip() else 0 for _ in x.shape)
    d.add(ops.Pad(low, high, tuple(d.between(0, 1) for _ in low)), x, d.of_type(x.dtype[()]))


def _concatenate(d: Draft) -> None:
    x = d.operand(min_rank=1)
    axis = d.axis(x)
    shapes = [(*x.shape[:axis], d.extent(), *x.shape[axis + 1 :]) for _ in range(d.between(0, 2))]
    d.add(ops.Concatenate(axis), x, *(d.of_type(x.dtype[shape]) for shape in shapes))


def _diagonal(d: Draft) -> None:
    x, offset = d.operand(min_rank=2), d.pick([0, 1, -1, d.extent()])
    one, other = d.shuffled(range(x.ndim))[:2]
    diagonals = [ops.ExtractDiagonal(one, other, offset), ops.EmbedDiagonal(one, other, offset)]
    d.add(d.pick([ops.Tril(offset), ops.Triu(offset), *diagonals]), x)


def _dynamic_slice(d: Draft) -> None:
    x, dtype = d.operand(min_rank=1), d.dtype(INTEGER)
    sizes = tuple(_within(d, extent) for extent in x.shape)
    starts = [d.scalar(dtype) for _ in sizes]
    if d.flip():
        d.add(ops.DynamicUpdateSlice(), x, d.of_type(x.dtype[sizes]), *starts)
    else:
        d.add(ops.DynamicSlice(sizes), x, *starts)


def _windows(d: Draft, x: Value) -> tuple[int, Value, tuple[Extent, ...]]:
    """An axis of `x`, indices along it, and a window's sizes on the other axes."""
    axis = d.axis(x)
    indices = d.of_type(d.dtype(INTEGER)[d.extent() if d.size(x.shape[axis]) else 0, 1])
    return axis, indices, tuple(_within(d, e) for e in x.shape[:axis] + x.shape[axis + 1 :])


def _gather(d: Draft) -> None:
    x = d.operand(min_rank=1)
    axis, indices, window = _windows(d, x)
    sizes = (*window[:axis], 1, *window[axis:])
    d.add(ops.Gather(tuple(range(1, x.ndim)), (axis,), (axis,), sizes), x, indices)


def _scatter(d: Draft) -> None:
    combine = d.pick(get_args(Combine))
    kinds = {"set": ANY, "min": ORDERED, "max": ORDERED}.get(combine, d.rounding(NUMBER))
    x = d.operand(kinds, min_rank=1)
    axis, indices, window = _windows(d, x)
    op = ops.Scatter(tuple(range(1, x.ndim)), (axis,), (axis,), combine=combine)
    d.add(op, x, indices, d.of_type(x.dtype[(indices.shape[0], *window)]))


def _dot(d: Draft) -> None:
    """A product whose operands are often transposes."""
    lhs = d.operand(d.rounding(NUMBER), min_rank=1)
    lhs = _transpose(d, lhs) if d.flip() else lhs
    paired = d.shuffled(range(lhs.ndim))[: d.between(1, lhs.ndim)]
    free = [d.extent() for _ in range(d.between(0, 1))]
    rhs = d.of_type(lhs.dtype[(*(lhs.shape[axis] for axis in paired), *free)])
    order = tuple(range(rhs.ndim))
    if d.flip():
        order = d.shuffled(order)
        rhs = d.add(ops.Transpose(order), rhs)
    partners, cut = tuple(map(order.index, range(len(paired)))), d.between(0, len(paired))
    d.add(ops.DotGeneral(paired[cut:], partners[cut:], paired[:cut], partners[:cut]), lhs, rhs)


def _reduce(d: Draft) -> None:
    op = d.pick([*_ACCUMULATIONS[:2], ops.ReduceMax, ops.ReduceMin, ops.ReduceAny, ops.ReduceAll])
    x = d.operand(d.rounding(kinds_of(op)) if op in _ACCUMULATIONS else kinds_of(op), min_rank=1)
    d.add(op(d.axes(x)), x)


def _accumulate(d: Draft) -> None:
    x = d.operand(d.rounding(NUMBER), min_rank=1)
    d.add(d.pick([ops.CumSum, ops.CumProd])(d.axis(x), d.flip()), x)


def _search(d: Draft) -> None:
    x = d.operand(ORDERED, min_rank=1)
    if d.size(x.shape[axis := d.axis(x)]):
        d.add(d.pick([ops.Argmax, ops.Argmin])(axis), x)


def _create(d: Draft) -> None:
    """A value that depends on no input's elements."""
    x, dtype = d.operand(min_rank=1), d.dtype(NUMBER)
    if d.flip():
        d.add(d.pick([ops.Iota(dtype, x.shape, d.axis(x)), ops.Size(d.extent(), dtype)]))
    else:
        d.add(ops.ShapeOf(), x)


def _literal(d: Draft) -> None:
    """A constant for the next steps to compute on."""
    d.constant(d.operand().type)


def _duplicate(d: Draft) -> None:
    if (operation := d.operand().producer) is not None:
        d.keep(*d.builder.add_op(operation.op, *operation.operands))


def _guard(d: Draft) -> None:
    extent, other = d.extent(), d.extent()
    if isinstance(extent, Dim):
        guard = Guard(extent, "<=" if d.size(extent) <= d.size(other) else ">=", other)
        d.builder.guard(d.add(ops.StopGradient(), d.operand()), guard)


STEPS: tuple[Move, ...] = (
    *[partial(_elementwise, _ARITHMETIC, rounds=True)] * 3,
    *(partial(_elementwise, table, rounds=True) for table in (_SIGNS, _FUNCTIONS, _FUNCTIONS)),
    *(partial(_elementwise, table) for table in (_CHOICES, _PARTS, _BITWISE)),
    *(_compare, _select, _complex, _bitcast),
    *[_chain] * 4,
    *(_slice, _pad, _concatenate, _diagonal, _dynamic_slice, _gather, _scatter),
    *(_dot, _dot, _reduce, _reduce, _accumulate, _search),
    *(_create, _literal, _duplicate, _duplicate, _guard),
)
"""A step that is listed twice is twice as likely."""
