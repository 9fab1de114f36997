"""The transposes of the core ops that are linear in some of their operands.

`rule(op, cotangent, position, *operands)` gives the cotangent of the operand at a position. The
linear operands are only types.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff import convolutions
from semprog.autodiff.values import (
    Typed,
    clamped_starts,
    converted,
    full,
    is_inexact,
    numbered,
    or_zeros,
    padded,
    placed,
    replaced,
    restored,
    rows,
    scalar,
    shifted,
    sliced,
    summed,
    zeros,
)
from semprog.autodiff.windows import at_windows, batch_axes
from semprog.errors import LoweringError
from semprog.ir import Op, Value
from semprog.ir.op import with_attributes
from semprog.numpy._recording import current, emit
from semprog.ops.contraction import free_axes
from semprog.ops.indexing import Layout
from semprog.types import TensorType, max_dim
from semprog.types.dims import product
from semprog.types.dtypes import bool_, i32

Transpose: TypeAlias = Callable[..., Any]
NOT_LINEAR = "a custom rule uses it on a tangent in a way that is not linear"

_ONLY: dict[type[Op], Sequence[Sequence[int]]] = {
    **dict.fromkeys((ops.Convolution, ops.DotGeneral, ops.Mul), ([0], [1])),
    **dict.fromkeys((ops.Div, ops.SelectAndGatherAdd, ops.SelectAndScatterAdd), ([0],)),
    ops.TriangularSolve: ([1],),
    ops.TridiagonalSolve: ([3],),
}
"""The sets of operands in which an op is linear, unless that is all its inexact ones together."""


def transpose_of(
    op: Op, cotangents: Sequence[Any], operands: Sequence[Typed]
) -> list[Value | None]:
    """The cotangent of each operand."""
    linear = [i for i, x in enumerate(operands) if isinstance(x, TensorType)]
    if isinstance(op, ops.OptimizationBarrier):
        return list(current().add_op(op, *map(or_zeros, cotangents, operands)))
    rule = (
        TRANSPOSES.get(type(op)) if getattr(op, "combine", "add") in ("set", "add", "sub") else None
    )
    exact = not all(is_inexact(operands[i]) for i in linear)
    if rule is None or exact or linear not in _ONLY.get(type(op), [linear]):
        raise LoweringError.NotDifferentiable(op.name, NOT_LINEAR)
    found = {i: rule(op, cotangents[0], i, *operands) for i in linear}
    return list(map(found.get, range(len(operands))))


def _itself(op: Op, ct: Value, position: int, *operands: Typed) -> Value:
    return emit(op, ct)


def _imag(op: Op, ct: Value, position: int, x: Typed) -> Value | None:
    return emit(ops.Complex(), zeros(ct), -ct) if x.dtype.kind == "complex" else None


def _select(op: Op, ct: Value, position: int, predicate: Value, *_: Typed) -> Value:
    return emit(op, predicate, *(ct, zeros(ct))[:: 1 if position == 1 else -1])


def _broadcast(op: ops.BroadcastInDim, ct: Value, position: int, x: Typed) -> Value:
    own = {axis: i for i, axis in enumerate(op.axes) if x.shape[i] != 1 or op.shape[axis] == 1}
    return placed(summed(ct, (a for a in range(ct.ndim) if a not in own)), x.shape, own.values())


def _pad(op: ops.Pad, ct: Value, position: int, x: Typed, fill: Typed) -> Value:
    if position == 0:
        return sliced(ct, x.shape, op.low, [gap + 1 for gap in op.interior])
    inside = emit(op, full(bool_[x.shape], True), scalar(False, bool_))
    return summed(snp.where(inside, 0, ct), range(ct.ndim))


def _concatenate(op: ops.Concatenate, ct: Value, position: int, *parts: Typed) -> Value:
    start = sum(part.shape[op.axis] for part in parts[:position])
    return rows(ct, op.axis, start, parts[position].shape[op.axis])


def _update_slice(
    op: Op, ct: Value, position: int, x: Typed, update: Typed, *starts: Value
) -> Value:
    if position == 0:
        return emit(op, ct, zeros(update), *starts)
    return emit(ops.DynamicSlice(update.shape), ct, *starts)


def _dot(op: ops.DotGeneral, ct: Value, position: int, *operands: Any) -> Value:
    """Contracts the cotangent with the other operand, over that one's free axes."""
    x, other = operands[position], converted(operands[1 - position], ct.dtype)
    frees = free_axes(op, operands[0].ndim, operands[1].ndim)
    sides = list(
        zip(
            frees,
            (op.lhs_contracting, op.rhs_contracting),
            (op.lhs_batch, op.rhs_batch),
            strict=True,
        )
    )
    own_free, own_paired, own_batch = sides[position]
    other_free, other_paired, other_batch = sides[1 - position]
    batch = tuple(range(len(own_batch)))
    start = len(batch) + (0 if position else len(own_free))
    met = tuple(range(start, start + len(other_free)))
    paired = [own_paired[other_paired.index(axis)] for axis in sorted(other_paired)]
    if position:  # In this order, the product of two plain matrices needs no transpose.
        y = emit(ops.DotGeneral(other_free, met, other_batch, batch, op.precision), other, ct)
    else:
        y = emit(ops.DotGeneral(met, other_free, batch, other_batch, op.precision), ct, other)
    axes = [*own_batch, *((*paired, *own_free) if position else (*own_free, *paired))]
    return converted(snp.transpose(y, _inverse(axes)), x.dtype)


def _inverse(permutation: Sequence[int]) -> list[int]:
    return sorted(range(len(permutation)), key=permutation.__getitem__)


def _gather(op: ops.Gather, ct: Value, position: int, x: Typed, indices: Value) -> Value:
    layout = Layout.of(op)
    starts = clamped_starts(layout, indices, x.shape, op.slice_sizes)
    return emit(ops.Scatter(*vars(layout).values(), combine="add"), zeros(x), starts, ct)  # type: ignore[misc]


def _scatter(
    op: ops.Scatter, ct: Value, position: int, x: Typed, indices: Value, updates: Typed
) -> Value:
    if position == 0:
        return emit(op, ct, indices, zeros(updates)) if op.combine == "set" else ct
    found = at_windows(op, ct, indices, updates.shape)
    if op.combine != "set" or op.unique_indices:
        return -found if op.combine == "sub" else found
    # Of the updates that meet at an element, only the last is seen.
    axes = batch_axes(Layout.of(op), updates.ndim)
    turns = placed(numbered(tuple(updates.shape[axis] for axis in axes)), updates.shape, axes)
    last = emit(with_attributes(op, {"combine": "max"}), zeros(i32[x.shape]), indices, turns)
    return snp.where(snp.equal(at_windows(op, last, indices, updates.shape), turns), found, 0)


def _fft(op: ops.Fft, ct: Value, position: int, x: Typed) -> Value:
    """A full transform is symmetric. A half spectrum's inner terms each stand for two."""
    if op.kind in ("fft", "ifft"):
        return emit(op, ct)
    if op.kind == "rfft":
        return snp.real(emit(ops.Fft("fft", op.lengths), padded(ct, x.shape)))
    inner = full(ct.dtype[max_dim((op.lengths[-1] - 1) // 2, 0)], 1)
    count = emit(ops.Size(max_dim(product(op.lengths), 1), ct.dtype))
    weights = (1 + padded(inner, x.shape[-1:], [1])) / count
    return snp.conjugate(emit(ops.Fft("rfft", op.lengths), ct)) * weights


def _tridiagonal(
    op: Op, ct: Value, position: int, below: Value, main: Value, above: Value, b: Typed
) -> Value:
    axis = main.ndim - 1
    return emit(op, shifted(above, axis, 1), main, shifted(below, axis, -1), ct)


def _resized(op: Op, ct: Value, position: int, x: Typed, *_: Typed) -> Value | None:
    return None if position else padded(ct, x.shape)


TRANSPOSES: dict[type[Op], Transpose] = {
    **convolutions.TRANSPOSES,
    **dict.fromkeys(
        (ops.Conj, ops.Hint, ops.Neg, ops.ReducePrecision, ops.Reverse, ops.Tril, ops.Triu), _itself
    ),
    **dict.fromkeys((ops.Convert, ops.Real), lambda op, ct, i, x: converted(ct, x.dtype)),
    **dict.fromkeys((ops.DynamicTruncate, ops.PadToMatch), _resized),
    ops.Add: lambda op, ct, i, *_: ct,
    ops.BroadcastInDim: _broadcast,
    ops.Complex: lambda op, ct, i, *_: -emit(ops.Imag(), ct) if i else emit(ops.Real(), ct),
    ops.Concatenate: _concatenate,
    ops.CumSum: lambda op, ct, i, x: emit(ops.CumSum(op.axis, not op.reverse), ct),
    ops.Div: lambda op, ct, i, x, y: emit(op, ct, y),
    ops.DotGeneral: _dot,
    ops.DynamicSlice: lambda op, ct, i, x, *starts: emit(
        ops.DynamicUpdateSlice(), zeros(x), ct, *starts
    ),
    ops.DynamicUpdateSlice: _update_slice,
    ops.EmbedDiagonal: lambda op, ct, i, x: padded(
        emit(ops.ExtractDiagonal(**op.attributes), ct), x.shape
    ),
    ops.ExtractDiagonal: lambda op, ct, i, x: padded(
        emit(ops.EmbedDiagonal(**op.attributes), ct), x.shape
    ),
    ops.Fft: _fft,
    ops.Gather: _gather,
    ops.Imag: _imag,
    ops.Mul: lambda op, ct, i, *xs: emit(op, *replaced(xs, i, ct)),
    ops.Pad: _pad,
    ops.ReduceSum: lambda op, ct, i, x: restored(ct, x.shape, op.axes),
    ops.Reshape: lambda op, ct, i, x: emit(ops.Reshape(x.shape), ct),
    ops.Scatter: _scatter,
    ops.Select: _select,
    ops.Slice: lambda op, ct, i, x: padded(ct, x.shape, op.starts, [k - 1 for k in op.strides]),
    ops.StopGradient: lambda op, ct, i, x: ct,
    ops.Sub: lambda op, ct, i, *_: -ct if i else ct,
    ops.Transpose: lambda op, ct, i, x: snp.transpose(ct, _inverse(op.permutation)),
    ops.TriangularSolve: lambda op, ct, i, a, b: emit(
        with_attributes(op, {"transpose_a": not op.transpose_a}), a, ct
    ),
    ops.TridiagonalSolve: _tridiagonal,
}
