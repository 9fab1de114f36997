"""Square systems and inverses."""

from __future__ import annotations

from functools import partial
from typing import Literal

from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.ir.constraints import Constraints
from semprog.ir.regions import add_region
from semprog.ir.value import Operand, Value
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy._guards import add_guards, require
from semprog.numpy._options import as_flag
from semprog.numpy._promotion import asvalue, broadcast, broadcast_shapes, promote
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reshaping import expand_dims, moveaxis, squeeze
from semprog.numpy._sorting import argsort
from semprog.numpy.linalg._matrices import choose, factor, require_matrix, square
from semprog.types import Shape
from semprog.types.dtypes import INTEGER, i32

_FORMS = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}


@recorded
def solve_triangular(
    a: Operand,
    b: Operand,
    trans: Literal[0, 1, 2, "N", "T", "C"] = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
) -> Value:
    """`solve` for one triangle of `a`: as it is, transposed (`"T"`), or conjugated too (`"C"`)."""
    form = choose(trans, "trans", _FORMS)
    op = ops.TriangularSolve(
        lower=as_flag(lower, "lower"),
        transpose_a=form > 0,
        conjugate_a=form == 2,
        unit_diagonal=as_flag(unit_diagonal, "unit_diagonal"),
    )
    matrix, given = promote(a, b, to_inexact=True)
    columns = _right_hand_sides(matrix, given)
    x = emit(op, _rebatch(matrix, columns.shape[:-2]), columns)
    return squeeze(x, -1) if given.ndim == 1 else x


@recorded
def solve(a: Operand, b: Operand) -> Value:
    """The `x` of `a @ x == b`. `b` is a vector only if its rank is 1; batches broadcast."""
    matrix, given = promote(a, b, to_inexact=True)
    lu, _, order = factor(ops.Lu(), square(matrix))
    return _from_factors(lu, order, given)


@recorded
def lu_solve(
    lu_and_piv: tuple[Operand, Operand], b: Operand, trans: Literal[0, 1, 2, "N", "T", "C"] = 0
) -> Value:
    """`solve` from what `lu_factor` gives. `trans` is as for `solve_triangular`."""
    if not isinstance(lu_and_piv, tuple | list) or len(lu_and_piv) != 2:
        raise ArgumentError.WrongType("lu_and_piv", "what lu_factor gives", describe(lu_and_piv))
    matrix, given = promote(lu_and_piv[0], b, to_inexact=True)
    lu, pivots, c = square(matrix), asvalue(lu_and_piv[1]), Constraints()
    c.kind(None, pivots.dtype, INTEGER)
    c.shape(None, "the pivots", pivots.shape, lu.shape[:-1])
    add_guards(c.guards)
    order = _after_swaps(asvalue(pivots, i32))
    return _from_factors(lu, order, given, choose(trans, "trans", _FORMS))


def _after_swaps(pivots: Value) -> Value:
    """The order of the rows, once each in turn is swapped with its pivot."""
    places = emit(ops.Iota(i32, pivots.shape, pivots.ndim - 1))

    def swap(order: Value, *pair: Value) -> list[Value]:
        here, there = (L.equal(places, expand_dims(row, -1)) for row in pair)
        first, second = (R.sum(order, -1, keepdims=True, where=row) for row in (here, there))
        return [L.where(here, second, L.where(there, first, order))]

    steps = [moveaxis(x, -1, 0) for x in (places, pivots)]
    scan = partial(ops.Scan, length=pivots.shape[-1], carry_count=1, scanned_count=2)
    parameters = [places.type, *[i32[pivots.shape[:-1]]] * 2]
    return add_region(current(), scan, [places, *steps], parameters, swap)[0]


def _from_factors(lu: Value, order: Value, b: Value, form: int = 0) -> Value:
    """The `x` of `a @ x == b`, or of a transposed form of it, where `a[order] == l @ u`."""
    columns = _right_hand_sides(lu, b)
    order = broadcast(order, (*columns.shape[:-2], order.shape[-1]))
    lu = _rebatch(lu, columns.shape[:-2])
    if form:
        op = partial(ops.TriangularSolve, transpose_a=True, conjugate_a=form == 2)
        reordered = emit(op(lower=True, unit_diagonal=True), lu, emit(op(), lu, columns))
        x = _reorder_rows(reordered, argsort(order))
    else:
        x = _substitute(lu, _reorder_rows(columns, order))
    return squeeze(x, -1) if b.ndim == 1 else x


@recorded
def inv(a: Operand) -> Value:
    """The inverse."""
    lu, _, order = factor(ops.Lu(), square(a))
    return _substitute(lu, unit_rows(order, lu))


def _rebatch(x: Value, batch: Shape) -> Value:
    return broadcast(x, (*batch, *x.shape[-2:]))


def _right_hand_sides(a: Value, b: Value) -> Value:
    """`b` as matrices, in the batch shape that it and `a` broadcast to."""
    columns = expand_dims(b, -1) if b.ndim == 1 else b
    require_matrix(a, "a matrix")
    require_matrix(columns, "a right-hand side that is not a vector")
    return _rebatch(columns, broadcast_shapes(a.shape[:-2], columns.shape[:-2]))


def _reorder_rows(b: Value, order: Value) -> Value:
    rows, batch = b.ndim - 2, tuple(range(b.ndim - 2))
    requirement = "the right-hand side must have as many rows as the matrix"
    require(b.shape[rows], "==", order.shape[rows], requirement)
    sizes = (*[1] * order.ndim, b.shape[-1])
    return emit(ops.Gather((rows + 1,), (rows,), (rows,), sizes, batch, batch, rows + 1), b, order)


def unit_rows(order: Value, like: Value) -> Value:
    """The rows of the identity, in this order, as matrices of the type of `like`."""
    columns = emit(ops.Iota(i32, like.shape, like.ndim - 1))
    rows = emit(ops.BroadcastInDim(like.shape, tuple(range(order.ndim))), order)
    return asvalue(L.equal(rows, columns), like.dtype)


def _substitute(lu: Value, b: Value) -> Value:
    """The `x` of `l @ u @ x == b`."""
    halfway = emit(ops.TriangularSolve(lower=True, unit_diagonal=True), lu, b)
    return emit(ops.TriangularSolve(), lu, halfway)
