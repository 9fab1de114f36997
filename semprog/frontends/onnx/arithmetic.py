"""ONNX's arithmetic on tensors whose elements are extents. Every result is exact, or there is none.

An integer is an extent, and so is a bool: 0 or 1. A float is an extent or a `Ratio` of two. Floats
round, so a result holds only on conditions, which say that it has few enough digits.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.errors import DimensionError
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.reduction import reduced_axes
from semprog.frontends.onnx.tensors import Known, Ratio
from semprog.types import DType, Extent, Guard, max_dim, min_dim
from semprog.types.dims import product, proves, upper_bounds

Element: TypeAlias = Extent | Ratio | float

_DIGITS = {snp.float32: 24, snp.float64: 53}
_FINEST = 1000
"""The greatest denominator of a constant. A finer one would leave too few digits for a size."""


class _Inexact(Exception):
    """No extent is the result at every size."""


def _at_least(a: Extent, b: Extent) -> Extent:
    holds = Guard(a, ">=", b).decide()
    return min_dim(max_dim(a - b + 1, 0), 1) if holds is None else int(holds)


def _equal(a: Extent, b: Extent) -> Extent:
    holds = Guard(a, "==", b).decide()
    return _at_least(a, b) + _at_least(b, a) - 1 if holds is None else int(holds)


def select(condition: Extent, a: Extent, b: Extent) -> Extent:
    """`a` where the condition is 1, and `b` where it is 0."""
    for extreme, (high, low) in ((max_dim, (a, b)), (min_dim, (b, a))):
        if any(proves(condition, "==", _at_least(high, low + gap)) for gap in (0, 1)):
            return extreme(a, b)
    return b + condition * (a - b)


def _sign_of_divisor(b: Extent) -> int:
    if b == 0 or not (proves(b, ">=", 0) or proves(b, "<=", 0)):
        raise _Inexact
    return 1 if proves(b, ">=", 0) else -1


def truncated(a: Extent, b: Extent) -> Extent:
    """The quotient, rounded toward zero."""
    sign = _sign_of_divisor(b)
    return sign * (max_dim(a, 0) // (sign * b) - max_dim(-a, 0) // (sign * b))


def _floored_remainder(a: Extent, b: Extent) -> Extent:
    sign = _sign_of_divisor(b)
    return sign * (sign * a % (sign * b))


def _power(a: Extent, b: Extent) -> Extent:
    if not isinstance(b, int) or b not in range(5):
        raise _Inexact
    return product([a] * b)


_Table: TypeAlias = dict[str, Callable[..., Any]]

_SCALING: _Table = {
    "Abs": abs,
    "Add": operator.add,
    "Max": max_dim,
    "Min": min_dim,
    "Neg": operator.neg,
    "Sub": operator.sub,
    "Sum": lambda *terms: sum(terms),
}
"""The ops whose result is scaled as their operands are, and so serve for fractions too."""

_COMPARISONS: _Table = {
    "Equal": _equal,
    "Greater": lambda a, b: _at_least(a, b + 1),
    "Less": lambda a, b: _at_least(b, a + 1),
}
_ON_INTEGERS: _Table = {
    **_SCALING,
    **_COMPARISONS,
    "And": min_dim,
    "Div": truncated,
    "Mod": _floored_remainder,
    "Mul": operator.mul,
    "Not": lambda a: 1 - a,
    "Or": max_dim,
    "Pow": _power,
    "Sign": lambda a: min_dim(max_dim(a, -1), 1),
    "Where": select,
    "Xor": lambda a, b: abs(a - b),
}
_REDUCTIONS: dict[str, Callable[[list[Extent]], Extent]] = {
    "ReduceL1": lambda row: sum(map(abs, row)),
    "ReduceMax": partial(reduce, max_dim),
    "ReduceMean": lambda row: truncated(sum(row), len(row)),
    "ReduceMin": partial(reduce, min_dim),
    "ReduceProd": product,
    "ReduceSum": sum,
    "ReduceSumSquare": lambda row: sum(x * x for x in row),
}


class _Floats:
    """Arithmetic in one float dtype, which gathers the conditions on which it is exact."""

    def __init__(self, dtype: DType, conditions: list[Guard]) -> None:
        if dtype not in _DIGITS:
            raise _Inexact
        self.digits, self.conditions = _DIGITS[dtype], conditions

    def held(self, x: Ratio) -> Element:
        """A result. Each rounding halves its room, so their errors never reach an integer."""
        top, most = x.top, 2 ** (self.digits - x.roundings - bool(x.roundings))
        while not x.roundings and top != 0 and top % 2 == 0:
            top //= 2
        for side in (top, -top):
            fits = Guard(list(upper_bounds(side))[-1], "<=", most)
            if fits.decide() is False:
                raise _Inexact
            self.conditions += [] if fits.decide() else [fits]
        return x.top if x.bottom == 1 else x

    def exact(self, x: Element) -> Ratio:
        if isinstance(x, float) and not (math.isfinite(x) and Fraction(x).denominator <= _FINEST):
            raise _Inexact
        if (ratio := Ratio.of(x)).roundings:
            raise _Inexact
        return ratio

    def factor(self, x: Element) -> Ratio:
        """A constant such as 0.1 is a fraction, if whole multiples of it round to integers."""
        if isinstance(x, float) and math.isfinite(x) and x:
            near = Fraction(x).limit_denominator(_FINEST)
            error = (Fraction(x) - near) / (near or x) * 2 ** (self.digits + 1)
            if error and -1 < error <= 1:
                return Ratio(near.numerator, near.denominator, roundings=1)
        return self.exact(x)

    def aligned(self, xs: Sequence[Element]) -> list[Ratio]:
        """The numbers over one denominator. One that is rounded can meet only whole numbers."""
        ratios = [x if isinstance(x, Ratio) else self.exact(x) for x in xs]
        parts: list[Any] = [x for x in ratios if x.bottom != 1]
        if len(parts) > 1 and any(x.roundings for x in parts):
            raise _Inexact
        bottom = max((x.bottom for x in parts), default=1)
        scales = (1 if x.bottom == bottom else bottom // x.bottom for x in ratios)
        return [Ratio(x.top * k, bottom, x.roundings) for x, k in zip(ratios, scales, strict=True)]

    def scaling(self, function: Callable[..., Extent], *xs: Element) -> Element:
        ratios = self.aligned(xs)
        top, before = function(*(x.top for x in ratios)), max(x.roundings for x in ratios)
        return self.held(Ratio(top, ratios[0].bottom, before and before + 1))

    def compare(self, function: Callable[..., Extent], *xs: Element) -> Extent:
        return function(*(x.top for x in self.aligned(xs)))

    def select(self, condition: Extent, a: Element, b: Element) -> Element:
        return self.scaling(partial(select, condition), a, b)

    def multiply(self, x: Element, y: Element) -> Element:
        a, b = self.factor(x), self.factor(y)
        if a.roundings and b.roundings:
            raise _Inexact
        return self.held(Ratio(a.top * b.top, a.bottom * b.bottom, a.roundings + b.roundings))

    def divide(self, x: Element, y: Element) -> Element:
        if y == 1:
            return x
        a, b = (ratio.top for ratio in self.aligned([self.exact(x), self.exact(y)]))
        sign = _sign_of_divisor(b)
        halves = isinstance(b, int) and b.bit_count() == 1
        return self.held(Ratio(sign * a, sign * b, roundings=0 if halves else 1))

    def rounded(self, sign: int, x: Element) -> Extent:
        """The floor for a sign of 1, and the ceiling for -1."""
        ratio = _finite(x)
        return (ratio.top if sign > 0 else ratio.top + ratio.bottom - 1) // ratio.bottom

    def table(self) -> _Table:
        return {
            **{name: partial(self.scaling, f) for name, f in _SCALING.items() if name != "Sum"},
            **{name: partial(self.compare, f) for name, f in _COMPARISONS.items()},
            "Ceil": partial(self.rounded, -1),
            "Div": self.divide,
            "Floor": partial(self.rounded, 1),
            "Mul": self.multiply,
            "Where": self.select,
        }


OPS = frozenset({*_ON_INTEGERS, *_REDUCTIONS, "Cast", "Ceil", "Clip", "Floor"})
"""The ops that may have a result here."""


def computed(
    node: OnnxNode, operands: Sequence[Known | None], conditions: list[Guard]
) -> Known | None:
    """A node's result, if it has an exact one. What that needs is added to `conditions`."""
    with suppress(_Inexact, DimensionError):
        return _computed(node, operands, conditions)
    return None


def range_length(
    node: OnnxNode, dtype: DType, start: Element, limit: Element, delta: Element
) -> Extent:
    """`ceil((limit - start) / delta)` in floats, with the program guarded so that it is exact."""
    try:
        floats = _Floats(dtype, conditions := list[Guard]())
        length = floats.rounded(
            -1, floats.divide(floats.scaling(operator.sub, limit, start), delta)
        )
    except _Inexact:
        node.refuse("its length depends on how floats round")
    for guard in conditions:
        node.builder.add_op(ops.Require(guard.lhs, guard.relation, guard.rhs))
    return length


def _computed(node: OnnxNode, operands: Sequence[Any], conditions: list[Guard]) -> Known:
    name, dtype = node.op_type, operands[node.op_type == "Where"].dtype
    if dtype not in (snp.bool_, snp.int32, snp.int64, *_DIGITS):
        raise _Inexact
    if name in _REDUCTIONS:
        return _reduced(node, *operands)
    if name == "Cast":
        return _each(partial(_cast, node.dtype("to"), conditions), operands, node.dtype("to"))
    table = _Floats(dtype, conditions).table() if dtype.kind == "float" else _ON_INTEGERS
    settings = {attribute.name for attribute in node.proto.attribute} - {"fmod"}
    if settings or name not in {*table, "Clip"}:
        raise _Inexact
    if name == "Clip":
        x, *ends = operands
        for extreme, end in zip(("Max", "Min"), ends, strict=False):
            x = x if end is None else _each(table[extreme], [x, end], dtype)
        return x  # type: ignore[no-any-return]
    if name == "Mod" and node.choice("fmod", {0: False, 1: True}):
        return _each(lambda a, b: a - b * truncated(a, b), operands, dtype)
    return _each(table[name], operands, snp.bool_ if name in _COMPARISONS else dtype)


def _each(function: Callable[..., Element], operands: Sequence[Known], dtype: DType) -> Known:
    arrays = (x.array.astype(int) if x.array.dtype == bool else x.array for x in operands)
    elements = np.frompyfunc(function, len(operands), 1)(*(x.astype(object) for x in arrays))
    return Known.of_extents(elements, dtype)


def _finite(x: Element) -> Ratio:
    if isinstance(x, float) and not math.isfinite(x):
        raise _Inexact
    return Ratio.of(x)


def _cast(dtype: DType, conditions: list[Guard], x: Element) -> Element:
    ratio = _finite(x)
    if dtype in (snp.int32, snp.int64):
        return ratio.top if ratio.bottom == 1 else truncated(ratio.top, ratio.bottom)
    if dtype == snp.bool_:
        return 1 - _equal(ratio.top, 0)
    return _Floats(dtype, conditions).scaling(operator.pos, ratio)


def _reduced(node: OnnxNode, x: Known, axes: Known | None = None) -> Known:
    if x.dtype.kind != "signed" or (axes is not None and axes.symbolic) or not x.array.size:
        raise _Inexact
    chosen = reduced_axes(node, x.array.ndim, axes.array if axes else None)
    moved = np.moveaxis(x.array, chosen, range(-len(chosen), 0))
    kept = moved.shape[: moved.ndim - len(chosen)]
    rows = moved.reshape(math.prod(kept), -1).tolist()
    results = np.array(list(map(_REDUCTIONS[node.op_type], rows)), object).reshape(kept)
    return Known.of_extents(
        np.expand_dims(results, chosen if node.attr("keepdims") else ()), x.dtype
    )
