"""The values of the special functions at their poles and at the ends of their domains.

SciPy and the releases of JAX disagree there, so both backends take these values from one table. An
entry takes the array library and the operands, and gives pairs of a condition and a value. The
first pair whose condition holds wins.
"""

from collections.abc import Callable
from math import inf, nan
from types import ModuleType
from typing import Any, TypeAlias

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.op import Op

_Cases: TypeAlias = list[tuple[Any, float]]


def _whole(xp: Any, x: Any) -> Any:
    return xp.isfinite(x) & (xp.floor(x) == x)


def _digamma(xp: Any, x: Any) -> _Cases:
    return [((x == 0) & xp.signbit(x), inf), (x == 0, -inf), ((x < 0) & (xp.floor(x) == x), nan)]


def _polygamma(xp: Any, m: Any, x: Any) -> _Cases:
    pole = (x <= 0) & _whole(xp, x)
    return [
        (~_whole(xp, m) | (m < 0) | xp.isnan(x) | (x == -inf), nan),
        *((condition & (m == 0), value) for condition, value in _digamma(xp, x)),
        (pole & (m % 2 == 1), inf),
        (pole, nan),
        ((x == inf) & (m == 0), inf),
        (x == inf, 0),
    ]


def _zeta(xp: Any, s: Any, q: Any) -> _Cases:
    pole = (q <= 0) & _whole(xp, q)
    return [
        (~xp.isfinite(s) | (s < 1) | xp.isnan(q) | (q == -inf), nan),
        ((s == 1) | pole & (s % 2 == 0), inf),
        (pole | (q < 0) & ~_whole(xp, s), nan),
        (q == inf, 0),
    ]


def _incomplete_gamma(at_start: int, at_end: int) -> Callable[..., _Cases]:
    def cases(xp: Any, a: Any, x: Any) -> _Cases:
        start, end = (x == 0) | (a == inf), (a == 0) | (x == inf)
        return [(~((a >= 0) & (x >= 0)) | start & end, nan), (start, at_start), (end, at_end)]

    return cases


def _betainc(xp: Any, a: Any, b: Any, x: Any) -> _Cases:
    inside = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1)
    at_zero, at_one = (a == 0) | (b == inf), (b == 0) | (a == inf)  # Where all the mass is.
    return [(~inside | at_zero & at_one, nan), (x == 0, 0), ((x == 1) | at_zero, 1), (at_one, 0)]


_EDGES: dict[type[Op], Callable[..., _Cases]] = {
    ops.Betainc: _betainc,
    ops.Digamma: _digamma,
    ops.Igamma: _incomplete_gamma(0, 1),
    ops.IgammaGradA: lambda xp, a, x: [(a <= 0, nan), *_incomplete_gamma(0, 0)(xp, a, x)],
    ops.Igammac: _incomplete_gamma(1, 0),
    ops.Lgamma: lambda xp, x: [(xp.isinf(x), inf)],
    ops.Polygamma: _polygamma,
    ops.Zeta: _zeta,
}


def with_edges(xp: ModuleType, rules: Rules) -> Rules:
    """A backend's rules, each made to give the table's values. `xp` is its array library."""

    def settled(op: Op, *xs: Any) -> Any:
        result = rules[type(op)](op, *xs)
        for condition, value in reversed(_EDGES[type(op)](xp, *xs)):
            result = xp.where(condition, xp.asarray(value, result.dtype), result)
        return result

    return {op: settled if op in _EDGES else rule for op, rule in rules.items()}
