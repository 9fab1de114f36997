"""Which elements of an op's operands each element of its results is computed from.

A *mark* is a positive integer on an element, and 0 is no mark. A rule takes the op, the operands'
arrays and their marks. It gives each element of a result the greatest mark among those that the
element is computed from, as an array that broadcasts to the result's shape.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from semprog import ops
from semprog.backends.reference.table import RULES
from semprog.ir import Op
from semprog.ir.arrays import Array
from semprog.ir.op import CoreOp, fields
from semprog.ops._elementwise import Elementwise
from semprog.ops.reduction import Cumulative, Reduction
from semprog.ops.window import WindowReduction

Arrays: TypeAlias = Sequence[Array]
_Rule: TypeAlias = Callable[[Any, Arrays, Arrays], Any]


def carry_marks(op: Op, operands: Arrays, marks: Arrays, results: Arrays) -> list[Array]:
    """The marks of an op's results. Without a rule, each element depends on every other."""
    rule = next((_RULES[cls] for cls in type(op).__mro__ if cls in _RULES), _everything)
    given = rule(op, operands, marks)
    each = given if isinstance(given, list | tuple) else [given] * len(results)
    return [_spread(np.asarray(m), result) for m, result in zip(each, results, strict=True)]


def _spread(marks: Array, result: Array) -> Array:
    """Marks for the leading axes, repeated along the others."""
    padded = marks.reshape(marks.shape + (1,) * (result.ndim - marks.ndim))
    return np.broadcast_to(padded, result.shape)


def _greatest(marks: Arrays, axes: Sequence[int] = ()) -> Any:
    return reduce(np.maximum, [m.max(tuple(axes), initial=0) for m in marks])


def _run(op: Op, *operands: Array) -> Any:
    return RULES[type(op)](op, *operands)


def _like(cls: type[CoreOp], op: Op, **changes: object) -> Op:
    """An op of another class with the same attributes."""
    return cls(**{f.name: changes.get(f.name, getattr(op, f.name, None)) for f in fields(cls)})


def _everything(op: Op, operands: Arrays, marks: Arrays) -> Any:
    return max((m.max(initial=0) for m in marks), default=0)


def _moved(op: Op, operands: Arrays, marks: Arrays) -> Any:
    """An op that only moves elements moves their marks. Predicates and indices stay as they are."""
    return _run(
        op, *(x if x.dtype.kind in "biu" else m for x, m in zip(operands, marks, strict=True))
    )


def _scatter(op: Any, operands: Arrays, marks: Arrays) -> Any:
    combine = "set" if getattr(op, "combine", None) == "set" else "max"
    scattered = _moved(_like(ops.Scatter, op, combine=combine), operands[:3], marks[:3])
    return np.maximum(scattered, _everything(op, (), marks[3:]))


def _reduce(op: ops.Reduce, operands: Arrays, marks: Arrays) -> Any:
    count = len(marks) // 2
    return np.maximum(_greatest(marks[:count], op.axes), _everything(op, (), marks[count:]))


def _window(op: Op, operands: Arrays, marks: Arrays) -> Any:
    count = max(len(marks) // 2, 1)
    windows = _run(_like(ops.ReduceWindowMax, op), _greatest(marks[:count]))
    return np.maximum(windows, _everything(op, (), marks[count:]))


def _dot(op: ops.DotGeneral, operands: Arrays, marks: Arrays) -> Any:
    def rows(m: Array, batch: tuple[int, ...], free: Sequence[int], summed: tuple[int, ...]) -> Any:
        return _greatest([m.transpose(*batch, *free, *summed)], range(-len(summed), 0))

    lhs_free, rhs_free = op._free_axes(marks[0].ndim, marks[1].ndim)
    lhs = rows(marks[0], op.lhs_batch, lhs_free, op.lhs_contracting)
    rhs = rows(marks[1], op.rhs_batch, rhs_free, op.rhs_contracting)
    return np.maximum(
        np.expand_dims(lhs, tuple(range(-len(rhs_free), 0))),
        np.expand_dims(rhs, tuple(range(len(op.rhs_batch), lhs.ndim))),
    )


def _convolution(op: ops.Convolution, operands: Arrays, marks: Arrays) -> Any:
    """Convolves NaN in the place of each mark in turn, and sees where it lands."""
    plain, found = op._replace({"dtype": None}), np.zeros((), np.int64)
    for mark in np.union1d(*marks):
        reached = np.isnan(_run(plain, *(np.where(m == mark, np.nan, 0.0) for m in marks)))
        found = np.where(reached, mark, found)
    return found


def _sort(op: ops.Sort, operands: Arrays, marks: Arrays) -> Any:
    return _run(op, *operands[: op.num_keys], *marks)[op.num_keys :]


def _top_k(op: ops.TopK, operands: Arrays, marks: Arrays) -> Any:
    return np.take_along_axis(marks[0], _run(op, *operands)[1], op.axis)


def _batched(rank: int, op: Op, operands: Arrays, marks: Arrays) -> Any:
    """Each problem of a batch is apart from the others. `rank` is that of its first operand."""
    batch = marks[0].ndim - rank
    return _greatest([_greatest([m], range(batch, m.ndim)) for m in marks])


_MOVING = (
    ops.BroadcastInDim,
    ops.Concatenate,
    ops.DynamicSlice,
    ops.DynamicTruncate,
    ops.DynamicUpdateSlice,
    ops.EmbedDiagonal,
    ops.ExtractDiagonal,
    ops.Gather,
    ops.Pad,
    ops.PadToMatch,
    ops.Reshape,
    ops.Reverse,
    ops.Select,
    ops.Slice,
    ops.Transpose,
    ops.Tril,
    ops.Triu,
)
_ON_MATRICES = (ops.Cholesky, ops.Eig, ops.Eigh, ops.Lu, ops.Qr, ops.Svd, ops.TriangularSolve)

_RULES: dict[type, _Rule] = {
    **dict.fromkeys(_MOVING, _moved),
    **dict.fromkeys(_ON_MATRICES, partial(_batched, 2)),
    Cumulative: lambda op, operands, marks: _run(_like(ops.CumMax, op), *marks),
    Elementwise: lambda op, operands, marks: _greatest(marks),
    Reduction: lambda op, operands, marks: _greatest(marks, op.axes),
    WindowReduction: _window,
    ops.Convolution: _convolution,
    ops.DotGeneral: _dot,
    ops.Fft: lambda op, operands, marks: _batched(len(op.lengths), op, operands, marks),
    ops.Reduce: _reduce,
    ops.ReduceWindow: _window,
    ops.Scatter: _scatter,
    ops.ScatterWith: _scatter,
    ops.Sort: _sort,
    ops.TopK: _top_k,
    ops.TridiagonalSolve: partial(_batched, 1),
}
