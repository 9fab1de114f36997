"""Functions that put elements in order, or find their place in one."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

from semprog import ops
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy._applying import apply
from semprog.numpy._guards import add_guards
from semprog.numpy._options import as_choice, as_flag
from semprog.numpy._promotion import as_axis, asvalue, extent_of, promote
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reshaping import along_axis
from semprog.ops.reduction import require_indexable
from semprog.types import DType, DTypeLike, ExtentLike
from semprog.types.dtypes import as_dtype, i32

SortKind: TypeAlias = Literal["quicksort", "mergesort", "heapsort", "stable"]
Side: TypeAlias = Literal["left", "right"]


@recorded
def sort(
    a: Operand, axis: int | None = -1, kind: SortKind | None = None, *, stable: bool | None = None
) -> Value:
    """The elements in ascending order, NaN last. With `axis=None`, `a` is flattened.

    The sort is always stable, which satisfies every `kind` and `stable`.
    """
    _check_algorithm(kind, stable)
    x, along = along_axis(asvalue(a), axis)
    return emit(ops.Sort(along), x)


@recorded
def argsort(
    a: Operand,
    axis: int | None = -1,
    kind: SortKind | None = None,
    *,
    stable: bool | None = None,
    dtype: DTypeLike = i32,
) -> Value:
    """The indices that `sort` would take the elements from."""
    _check_algorithm(kind, stable)
    x, along = along_axis(asvalue(a), axis)
    return _order(x, along, as_dtype(dtype))


@recorded
def top_k(a: Operand, k: ExtentLike, /, *, axis: int = -1) -> tuple[Value, Value]:
    """The `k` greatest elements in descending order, and their indices. Of equals, the first wins.

    As in `jax.lax.top_k`, a NaN is greatest, or least if its sign bit is set.
    """
    x = asvalue(a)
    values, indices = current().add_op(ops.TopK(extent_of(k), as_axis(axis, x.ndim)), x)
    return values, indices


@recorded
def searchsorted(a: Operand, v: Operand, side: Side = "left") -> Value:
    """Where each element of `v` goes in the sorted vector `a`: left or right of its equals.

    It costs two sorts of `a` and `v` together, so look up many elements in one call.
    """
    as_choice(side, "side", get_args(Side))
    table, queries = promote(a, v)
    Constraints().rank(None, "a", table.ndim, 1)
    flat, _ = along_axis(queries, None)
    # In a stable sort, whichever part comes first stays ahead of its equals in the other.
    left = side == "left"
    joined = emit(ops.Concatenate(0), *((flat, table) if left else (table, flat)))
    order = _order(joined, 0, i32)
    in_table = ops.Compare("ge" if left else "lt")
    counts = emit(
        ops.CumSum(0), asvalue(apply(in_table, order, (flat if left else table).size), i32)
    )
    _, places = current().add_op(ops.Sort(0), order, counts)
    start = 0 if left else table.size
    found = emit(ops.Slice((start,), (start + flat.size,), (1,)), places)
    return found if queries.ndim == 1 else emit(ops.Reshape(queries.shape), found)


def _order(x: Value, axis: int, dtype: DType) -> Value:
    """The permutation that sorts `x`."""
    c = Constraints()
    require_indexable(c, None, dtype, x.shape[axis])
    _, order = current().add_op(ops.Sort(axis), x, emit(ops.Iota(dtype, x.shape, axis)))
    add_guards(c.guards, on=order)
    return order


def _check_algorithm(kind: object, stable: object) -> None:
    if kind is not None:
        as_choice(kind, "kind", get_args(SortKind))
    if stable is not None:
        as_flag(stable, "stable")
