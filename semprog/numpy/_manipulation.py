"""Questions about a shape, diagonals and triangles, and differences along an axis."""

from typing import Any

from semprog import ops
from semprog.errors import ArgumentError, InferenceError
from semprog.errors.argument import as_size, checked_call
from semprog.errors.base import describe
from semprog.ir.arrays import is_array
from semprog.ir.containers import require_walkable
from semprog.ir.value import Operand, Value
from semprog.numpy._joining import (
    cut,
    joined,
)
from semprog.numpy._literals import is_number
from semprog.numpy._promotion import as_axis, asvalue, broadcast, extent_of, promote
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reshaping import (
    replaced,
)
from semprog.types import Extent, ExtentLike, Shape
from semprog.types.dims import max_dim, product
from semprog.types.formulas import Symbolic


@checked_call
def shape(a: Operand) -> Shape:
    """The extents, each an int or a `Dim`. Like `ndim` and `size`, it needs no builder."""
    require_walkable(a, "an operand")
    return _shape(a)


def _shape(a: Any) -> Shape:
    if isinstance(a, Value) or is_array(a):
        return tuple(a.shape)
    if isinstance(a, Symbolic) or is_number(a):
        return ()
    if isinstance(a, list | tuple | range) and len(inner := set(map(_shape, a))) <= 1:
        return (len(a), *next(iter(inner), ()))
    expected = "a value, an array, a number or a rectangular list of those"
    raise ArgumentError.WrongType("an operand", expected, describe(a))


@checked_call
def ndim(a: Operand) -> int:
    """The number of axes."""
    return len(shape(a))


@checked_call
def size(a: Operand, axis: int | None = None) -> Extent:
    """The number of elements, in all or along one axis."""
    extents = shape(a)
    return product(extents) if axis is None else extents[as_axis(axis, len(extents))]


@recorded
def diagonal(a: Operand, offset: ExtentLike = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The elements at `i` on `axis1` and `i + offset` on `axis2`, as a new last axis."""
    x = asvalue(a)
    op = ops.ExtractDiagonal(as_axis(axis1, x.ndim), as_axis(axis2, x.ndim), extent_of(offset))
    return emit(op, x)


@recorded
def diag(v: Operand, k: ExtentLike = 0) -> Value:
    """Diagonal `k` of a matrix; or for a vector, the square matrix that has it there."""
    x = asvalue(v)
    if x.ndim not in (1, 2):
        raise InferenceError.RankMismatch("the operand", "1 or 2", x.ndim)
    return emit((ops.EmbedDiagonal if x.ndim == 1 else ops.ExtractDiagonal)(0, 1, extent_of(k)), x)


@recorded
def tril(m: Operand, k: ExtentLike = 0) -> Value:
    """Zeroes what is above diagonal `k` of the last two axes."""
    return emit(ops.Tril(extent_of(k)), asvalue(m))


@recorded
def triu(m: Operand, k: ExtentLike = 0) -> Value:
    """Zeroes what is below diagonal `k` of the last two axes."""
    return emit(ops.Triu(extent_of(k)), asvalue(m))


@recorded
def diff(
    a: Operand,
    n: int = 1,
    axis: int = -1,
    prepend: Operand | None = None,
    append: Operand | None = None,
) -> Value:
    """Each element less the one before it, taken `n` times; for bools, whether the two differ.

    `prepend` and `append` are joined to `a` first. A scalar stands for one slice.
    """
    x, order = asvalue(a), as_size(n, "n")
    axis = as_axis(axis, x.ndim)
    if order == 0:
        return x
    parts = promote(*(part for part in (prepend, x, append) if part is not None))
    one_slice = replaced(x.shape, axis, 1)
    x = joined([part if part.ndim else broadcast(part, one_slice) for part in parts], axis)
    difference = ops.Xor() if x.dtype.kind == "bool" else ops.Sub()
    for _ in range(order):
        extent = x.shape[axis]
        shorter = max_dim(extent - 1, 0)
        x = emit(difference, cut(x, axis, extent - shorter, extent), cut(x, axis, 0, shorter))
    return x
