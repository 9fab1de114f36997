"""Counts by index, and the coordinates of a flat index."""

from __future__ import annotations

from typing import Literal

from semprog import ops
from semprog.errors import ArgumentError
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy import _applying, _indices
from semprog.numpy._arithmetic import clip
from semprog.numpy._creation import ones, zeros
from semprog.numpy._guards import require
from semprog.numpy._options import as_choice
from semprog.numpy._promotion import as_shape, asvalue, extent_of
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reduction import accumulator
from semprog.numpy._reshaping import ShapeLike
from semprog.numpy._subscripts import Subscript, as_indices
from semprog.types import ExtentLike, max_dim
from semprog.types.dims import product
from semprog.types.dtypes import BITS, i32


@recorded
def bincount(
    x: Operand,
    /,
    weights: Operand | None = None,
    minlength: ExtentLike = 0,
    *,
    length: ExtentLike | None = None,
) -> Value:
    """How often each integer from 0 occurs in a vector, or the sum of its weights there.

    NumPy takes the result's extent from the data. Here it is `length`, which must be given, or
    `minlength` if that is more. Negative integers and those beyond it are not counted.
    """
    if length is None:
        fix = "the number of bins cannot come from the data, and minlength is only a lower limit"
        raise ArgumentError.InvalidValue("length", "given", "None", fix=fix)
    bins, c = asvalue(x), Constraints()
    c.kind(None, bins.dtype, BITS)
    c.rank(None, "x", bins.ndim, 1)
    limits = extent_of(length), extent_of(minlength)
    for limit in limits:
        require(limit, ">=", 0, "a length must be at least 0")
    given = ones(bins.shape, i32) if weights is None else accumulator(weights, None)
    terms = _applying.widened(given)
    op = ops.Scatter((), (0,), (0,), index_vector_dim=1, combine="add")
    totals = emit(op, zeros(max_dim(*limits), terms.dtype), _indices.widened(bins), terms)
    return asvalue(totals, given.dtype)


@recorded
def unravel_index(
    indices: Operand, shape: ShapeLike, order: Literal["C", "F"] = "C"
) -> tuple[Value, ...]:
    """For each axis of `shape`, the coordinates of flat indices, which act as in a subscript."""
    extents, given = as_shape(shape), as_indices(indices)
    for extent in extents:
        require(extent, ">=", 0, "an extent must be at least 0")
    size = product(extents)
    Subscript(given, (size,)).add_guards()
    rest = clip(_indices.widened(_indices.from_start(given, size)), 0, max_dim(size - 1, 0))
    fastest_first = -1 if as_choice(order, "order", ("C", "F")) == "C" else 1
    coordinates = []
    for extent in extents[::fastest_first]:
        rest, coordinate = divmod(rest, extent)
        coordinates.append(coordinate)
    return tuple(coordinates[::fastest_first])
