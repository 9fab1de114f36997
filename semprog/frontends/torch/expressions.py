"""Reads PyTorch's formulas of sizes, in the Python that it prints them and stores its guards in.

One walk serves two arithmetics. That of extents is exact, and gives up on whatever is not. That of
scalar values is Python's own, in 64 bits.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial, reduce
from typing import Any, NamedTuple

import numpy as np
from torch.utils._sympy.printers import PythonPrinter

import semprog.numpy as snp
from semprog.ir import Value
from semprog.types import Extent, Guard, max_dim, min_dim
from semprog.types.dims import proves


class Unreadable(Exception):
    """A formula has a name or a function that the arithmetic does not."""


class _Ratio(NamedTuple):
    """A float that is known exactly, or an integer if `bottom` is 1."""

    top: Extent
    bottom: Extent = 1

    @property
    def whole(self) -> Extent:
        if self.bottom != 1:
            raise Unreadable
        return self.top

    @property
    def exact(self) -> _Ratio:
        """Itself, unless a float would have rounded it, which only the last step may do."""
        if not isinstance(self.bottom, int) or self.bottom.bit_count() != 1 or self.bottom > 2**16:
            raise Unreadable
        return self


def _sum(sign: int, a: _Ratio, b: _Ratio) -> _Ratio:
    return _Ratio(a.exact.top * b.bottom + sign * b.exact.top * a.bottom, a.bottom * b.bottom)


def _truncated(a: _Ratio) -> _Ratio:
    return _Ratio(max_dim(a.top, 0) // a.bottom - max_dim(-a.top, 0) // a.bottom)


def _power(base: Extent, exponent: Extent) -> Any:
    if not isinstance(exponent, int) or exponent < 0:
        raise Unreadable
    return base**exponent


def _positive(extent: Extent) -> Extent:
    """1 or 0, as truths are among extents."""
    return min_dim(max_dim(extent, 0), 1)


def _on_integers(function: Callable[..., Extent]) -> Callable[..., _Ratio]:
    return lambda *ratios: _Ratio(function(*(ratio.whole for ratio in ratios)))


_INTEGERS: dict[str, Callable[..., Any]] = {
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": _power,
    "abs": abs,
    "max": max_dim,
    "min": min_dim,
    "Eq": lambda a, b: 1 - _positive(abs(a - b)),
    "NotEq": lambda a, b: _positive(abs(a - b)),
    "Lt": lambda a, b: _positive(b - a),
    "LtE": lambda a, b: _positive(b - a + 1),
    "Gt": lambda a, b: _positive(a - b),
    "GtE": lambda a, b: _positive(a - b + 1),
    "And": min_dim,
    "Or": max_dim,
    "Not": lambda a: 1 - a,
    "IfExp": lambda test, a, b: test * a + (1 - test) * b,
}

_EXTENTS: dict[str, Callable[..., _Ratio]] = {
    **{name: _on_integers(function) for name, function in _INTEGERS.items()},
    "Constant": lambda number: _Ratio(*number.as_integer_ratio()).exact,
    "Name": _Ratio,
    "Add": partial(_sum, 1),
    "Sub": partial(_sum, -1),
    "USub": lambda a: _Ratio(-a.top, a.bottom),
    "Mult": lambda a, b: _Ratio(a.exact.top * b.exact.top, a.bottom * b.bottom),
    "Div": lambda a, b: _Ratio(a.exact.top * b.bottom, a.bottom * b.exact.top),
    "sym_float": lambda a: a,
    "floor": lambda a: _Ratio(a.top // a.bottom),
    "ceil": lambda a: _Ratio((a.top + a.bottom - 1) // a.bottom),
    "trunc": _truncated,
}


def _rounding(function: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: function(x.astype(snp.float64)).astype(snp.int64)


def _folding(function: Callable[[Value, Value], Value]) -> Callable[..., Value]:
    return lambda *values: reduce(function, values)


_SAME_NAMES = "abs acos asin atan cos cosh log2 sin sinh tan tanh"

_VALUES: dict[str, Callable[..., Value]] = {
    **{name: getattr(snp, name) for name in _SAME_NAMES.split()},
    **{name: _rounding(getattr(snp, name)) for name in ("ceil", "floor", "round", "trunc")},
    "Constant": lambda number: snp.asarray(np.asarray(number)),
    "Name": lambda x: x if isinstance(x, Value) else snp.asarray(x, snp.int64),
    "Add": snp.add,
    "Sub": snp.subtract,
    "USub": snp.negative,
    "Mult": snp.multiply,
    "Div": snp.divide,
    "FloorDiv": snp.floor_divide,
    "Mod": snp.mod,
    "Pow": snp.power,
    "BitAnd": snp.bitwise_and,
    "BitOr": snp.bitwise_or,
    "BitXor": snp.bitwise_xor,
    "Eq": snp.equal,
    "NotEq": snp.not_equal,
    "Lt": snp.less,
    "LtE": snp.less_equal,
    "Gt": snp.greater,
    "GtE": snp.greater_equal,
    "And": _folding(snp.logical_and),
    "Or": _folding(snp.logical_or),
    "Not": snp.logical_not,
    "IfExp": snp.where,
    "max": _folding(snp.maximum),
    "min": _folding(snp.minimum),
    "sym_float": lambda x: x.astype(snp.float64),
    "_sym_sqrt": snp.sqrt,
}

_RELATIONS: dict[type, Callable[[Extent, Extent], Guard]] = {
    ast.Eq: lambda a, b: Guard(a, "==", b),
    ast.Lt: lambda a, b: Guard(a + 1, "<=", b),
    ast.LtE: lambda a, b: Guard(a, "<=", b),
    ast.Gt: lambda a, b: Guard(a, ">=", b + 1),
    ast.GtE: lambda a, b: Guard(a, ">=", b),
}


@lru_cache(maxsize=4096)
def parsed(formula: Any) -> ast.expr:
    """A SymPy expression, or the text of a guard."""
    try:
        text = formula if isinstance(formula, str) else PythonPrinter().doprint(formula)
        return ast.parse(text, mode="eval").body
    except (NotImplementedError, SyntaxError) as error:
        raise Unreadable from error


def _step(tree: ast.expr) -> tuple[str, list[ast.expr]]:
    match tree:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return type(op).__name__, [left, right]
        case ast.UnaryOp(unary, operand):
            return type(unary).__name__, [operand]
        case ast.BoolOp(joint, operands):
            return type(joint).__name__, operands
        case ast.IfExp(test, body, other):
            return "IfExp", [test, body, other]
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), operands, []):
            return name, operands if name != "round" or len(operands) == 1 else []
    return "", []


def _evaluate(tree: ast.expr, rules: Mapping[str, Any], names: Mapping[str, Any]) -> Any:
    if isinstance(tree, ast.Constant) and isinstance(tree.value, int | float):
        if not math.isfinite(tree.value):
            raise Unreadable
        return rules["Constant"](tree.value)
    if isinstance(tree, ast.Name | ast.Subscript) and (name := ast.unparse(tree)) in names:
        return rules["Name"](names[name])
    step, operands = _step(tree)
    if step not in rules or not operands:
        raise Unreadable
    return rules[step](*(_evaluate(operand, rules, names) for operand in operands))


def as_extent(tree: ast.expr, names: Mapping[str, Extent]) -> Extent:
    ratio: _Ratio = _evaluate(tree, _EXTENTS, names)
    return ratio.whole


def as_value(tree: ast.expr, names: Mapping[str, Extent | Value]) -> Value:
    value: Value = _evaluate(tree, _VALUES, names)
    return value


def as_guards(tree: ast.expr, names: Mapping[str, Extent]) -> Iterator[Guard]:
    """Guards that together say what a condition does."""
    match tree:
        case ast.BoolOp(ast.And(), parts):
            for part in parts:
                yield from as_guards(part, names)
        case ast.Compare(left, [op], [right]):
            a, b = (_evaluate(side, _EXTENTS, names).exact for side in (left, right))
            lhs, rhs = a.top * b.bottom, b.top * a.bottom
            if type(op) in _RELATIONS:
                yield _RELATIONS[type(op)](lhs, rhs)
            elif proves(lhs, ">=", rhs):
                yield Guard(lhs, ">=", rhs + 1)
            else:
                yield Guard(abs(lhs - rhs), ">=", 1)
        case _:
            yield Guard(as_extent(tree, names), ">=", 1)
