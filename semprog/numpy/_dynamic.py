"""Functions whose result has an extent that depends on data, and the way back from one."""

from functools import reduce

import numpy as np

from semprog import ops
from semprog.errors import InferenceError
from semprog.ir.constraints import Constraints
from semprog.ir.internal import index_of, table_of
from semprog.ir.value import Operand, Value
from semprog.numpy._guards import add_guards, require
from semprog.numpy._promotion import as_axes, asvalue
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reshaping import Axes, reshaped
from semprog.numpy._subscripts import as_indices
from semprog.types import Shape
from semprog.types.dtypes import bool_, i32


@recorded
def nonzero(a: Operand, /) -> tuple[Value, ...]:
    """For each axis, the indices of the elements that are not zero, in row-major order."""
    x = asvalue(a)
    if x.ndim == 0:
        raise InferenceError.RankMismatch("the operand", "at least 1", 0)
    require(x.size, "<=", 2**31 - 1, "the number of elements must fit in i32")
    count = _count_of(x)
    absent = reshaped(emit(ops.Not(), asvalue(x, bool_)), (x.size,))
    indices = (reshaped(emit(ops.Iota(i32, x.shape, axis)), (x.size,)) for axis in range(x.ndim))
    _, *ordered = current().add_op(ops.Sort(0), absent, *indices)
    return tuple(emit(ops.DynamicTruncate(0), index, count) for index in ordered)


def _count_of(x: Value) -> Value:
    """The number of elements that are not zero. It is counted once, so that cuts by it agree."""
    table, steps = (
        table_of(x),
        (ops.Convert(bool_), ops.Convert(i32), ops.ReduceSum(tuple(range(x.ndim)))),
    )
    found = [index_of(x)]
    for op in steps:
        rows = [row for value in found for row in table.users.of(value)]
        found = [table.firsts[row] for row in rows if table.nodes[row].op == op]
    return table.value(found[0]) if found else reduce(lambda y, op: emit(op, y), steps, x)


@recorded
def pad_to_match(x: Operand, like: Operand, /, axis: Axes | None = None) -> Value:
    """`x` with zeros at the end of some axes, or of all, up to the extents that `like` has."""
    x, like = asvalue(x), asvalue(like)
    if x.ndim != like.ndim:
        raise InferenceError.RankMismatch("like", x.ndim, like.ndim)
    for position in as_axes(axis, x.ndim):
        if x.shape[position] != like.shape[position]:
            x = emit(ops.PadToMatch(position), x, like)
    return x


def resolve_data_dependence(x: Value, index: object) -> tuple[Value, tuple[object, ...]]:
    """`x` cut by each `:k` of a subscript, and the subscript with indices in place of each mask."""
    items = index if isinstance(index, tuple) else (index,)
    widths = [_width(item) for item in items]
    omitted = max(x.ndim - sum(widths), 0)
    axis, resolved = 0, list[object]()
    for item, width in zip(items, widths, strict=True):
        if isinstance(item, slice) and isinstance(item.stop, Value) and _from_the_start(item):
            x, item = emit(ops.DynamicTruncate(axis), x, item.stop), slice(None)
        if isinstance(item, Value) and item.dtype == bool_ and item.ndim:
            _require_shape(item, x.shape[axis : axis + width])
            resolved += nonzero(item)
        else:
            resolved.append(item)
        axis += omitted if item is ... else width
    return x, tuple(resolved)


def _from_the_start(item: slice) -> bool:
    pairs = ((item.start, 0), (item.step, 1))
    return all(given is None or (type(given) is int and given == usual) for given, usual in pairs)


def _width(item: object) -> int:
    """How many axes an item of a subscript takes."""
    if item is None or item is ...:
        return 0
    array = np.asarray(as_indices(item, masks=True)) if isinstance(item, list | tuple) else item
    return getattr(array, "ndim", 1) if getattr(array, "dtype", None) == bool_ else 1


def _require_shape(mask: Value, shape: Shape) -> None:
    c = Constraints()
    c.shape(None, "a mask", mask.shape, shape)
    add_guards(c.guards)
