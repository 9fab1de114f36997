"""The forward derivatives of core ops. A linear op needs no row: it is its own derivative."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import Any, TypeAlias

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff import factorizations
from semprog.autodiff.pullback import stand_in
from semprog.autodiff.slopes import SLOPES
from semprog.autodiff.values import (
    conformed,
    converted,
    flattened,
    full,
    is_inexact,
    or_zeros,
    product_of_others,
    restored,
    summed,
    taken_along,
    zeros,
)
from semprog.autodiff.walk import spread
from semprog.autodiff.windows import at_windows
from semprog.ir import Op, Value
from semprog.ir.facts import traits
from semprog.ir.op import with_attributes
from semprog.ir.traits import Trait
from semprog.numpy._recording import current, emit

Values: TypeAlias = Sequence[Value]
Tangents: TypeAlias = Sequence[Any]
TangentRule: TypeAlias = Callable[[Any, Values, Values, Tangents], Any]
"""`rule(op, results, operands, tangents)`, where None is zero, gives a tangent or a list."""

CONSTANT = frozenset({ops.Bitcast, ops.Ceil, ops.Floor, ops.Round, ops.Sign, ops.StopGradient})
"""The ops with inexact results whose derivative is zero."""


def tangents_of(op: Op, ys: Values, xs: Values, dxs: Tangents) -> list[Value | None]:
    """The tangents of an op's results."""
    rule = TANGENTS.get(type(op)) or (_linear if Trait.LINEAR in traits(op) else _scatter)
    found = rule(op, ys, xs, dxs)
    return list(found) if isinstance(found, list | tuple) else [found]


def _total(terms: Sequence[Value], like: Value) -> Value | None:
    return reduce(add, [conformed(term, like) for term in terms]) if terms else None


def _elementwise(op: Op, ys: Values, xs: Values, dxs: Tangents) -> Any:
    terms = [
        term(dx, *ys, *xs)
        if term
        else stand_in(op.name, f"it has no derivative by operand {i}", ys, [dx])[0]
        for i, (term, dx) in enumerate(zip(SLOPES[type(op)], dxs, strict=True))
        if dx is not None
    ]
    return _total(terms, *ys)


def _linear(op: Op, ys: Values, xs: Values, dxs: Tangents) -> Any:
    return emit(
        op, *(or_zeros(dx, x) if is_inexact(x) else x for x, dx in zip(xs, dxs, strict=True))
    )


def _linear_in_first(op: Op, ys: Values, xs: Values, dxs: Tangents) -> Any:
    return None if dxs[0] is None else emit(op, dxs[0], *xs[1:])


def _bilinear(op: Op, ys: Values, xs: Values, dxs: Tangents) -> Any:
    pairs = (dxs[0], xs[1]), (xs[0], dxs[1])
    return _total([emit(op, a, b) for a, b in pairs if a is not None and b is not None], *ys)


def _barrier(op: Op, ys: Values, xs: Values, dxs: Tangents) -> Any:
    moving = [dx is not None for dx in dxs]
    return spread(moving, current().add_op(op, *(dx for dx in dxs if dx is not None)))


def _integer_pow(op: ops.IntegerPow, ys: Values, xs: Values, dxs: Tangents) -> Any:
    if op.exponent in (0, 1):
        return dxs[0] if op.exponent else None
    lower = xs[0] if op.exponent == 2 else emit(ops.IntegerPow(op.exponent - 1), *xs)
    return dxs[0] * (float(op.exponent) * lower)


def _extreme(op: Any, ys: Values, xs: Values, dxs: Tangents) -> Any:
    """Elements that tie share the derivative. The extreme of nothing is a constant."""
    (y,), (x,) = ys, xs
    ties = converted(snp.equal(x, restored(y, x.shape, op.axes)), x.dtype)
    count = snp.where(snp.isnan(y), y, snp.maximum(summed(ties, op.axes), 1))
    return summed(dxs[0] * ties, op.axes) / count


def _product(op: ops.ReduceProd, ys: Values, xs: Values, dxs: Tangents) -> Any:
    x, dx = (flattened(each, op.axes) for each in (*xs, *dxs))
    return emit(ops.Reshape(ys[0].shape), summed(dx * product_of_others(x, 0), [0]))


def _pool(op: Any, ys: Values, xs: Values, dxs: Tangents) -> Any:
    select: Any = "max" if isinstance(op, ops.ReduceWindowMax) else "min"
    return emit(ops.SelectAndGatherAdd(**op.attributes, select=select), *dxs, *xs)


def _scatter(op: Any, ys: Values, xs: Values, dxs: Tangents) -> Any:
    """A scatter by product or extreme."""
    (y,), (x, indices, updates), (dx, _, du) = ys, xs, dxs
    summing = with_attributes(op, {"combine": "add"})
    if op.combine == "mul":
        terms = [] if dx is None else [dx * emit(op, full(x, 1), indices, updates)]
        if du is not None and not op.unique_indices:
            return stand_in(op.name, "a product by its updates needs unique_indices", ys, [du])
        return _total(terms + ([] if du is None else [x * emit(summing, zeros(x), indices, du)]), y)
    kept, chosen = snp.equal(x, y), snp.equal(updates, at_windows(op, y, indices, updates.shape))
    count = emit(summing, converted(kept, x.dtype), indices, converted(chosen, x.dtype))
    dx, du = snp.where(kept, or_zeros(dx, x), 0), snp.where(chosen, or_zeros(du, updates), 0)
    return emit(summing, dx, indices, du) / count


TANGENTS: dict[type[Op], TangentRule] = {
    **dict.fromkeys(SLOPES, _elementwise),
    **factorizations.TANGENTS,
    ops.Convolution: _bilinear,
    ops.DotGeneral: _bilinear,
    ops.Hint: lambda op, ys, xs, dxs: dxs if op.kind == "name" else emit(op, *dxs),
    ops.IntegerPow: _integer_pow,
    ops.OptimizationBarrier: _barrier,
    ops.PadToMatch: _linear_in_first,
    ops.ReduceMax: _extreme,
    ops.ReduceMin: _extreme,
    ops.ReducePrecision: _linear,
    ops.ReduceProd: _product,
    ops.ReduceWindowMax: _pool,
    ops.ReduceWindowMin: _pool,
    ops.SelectAndGatherAdd: _linear_in_first,
    ops.SelectAndScatterAdd: _linear_in_first,
    ops.TopK: lambda op, ys, xs, dxs: [taken_along(dxs[0], ys[1], op.axis), None],
}
