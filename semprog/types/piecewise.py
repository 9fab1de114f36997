"""Extents that are piecewise linear in one quantity, as a chain of slices or windows gives.

On the integers, such a function is a line plus multiples of `max(u - t, 0)` in exactly one way. So
it has a flat form however deeply its `min` and `max` nest, and its sign can be decided exactly.
"""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from math import gcd
from typing import NamedTuple

from semprog.types import polynomials as P
from semprog.types.polynomials import Poly


class Piecewise(NamedTuple):
    """`slope * u + offset`, plus `c * max(u - t, 0)` for each `(t, c)` of `kinks`."""

    u: Poly
    slope: int
    offset: int
    kinks: tuple[tuple[int, int], ...]

    def at(self, u: int) -> int:
        return self.slope * u + self.offset + sum([c * (u - t) for t, c in self.kinks if u > t])

    def positive_part(self) -> Piecewise:
        """Its kinks are at the old ones, and beside the points where a piece crosses zero."""
        points = {t for t, _ in self.kinks} or {0}
        for t in list(points):
            for side in (-1, 1):
                if rise := self.at(t + side) - self.at(t):
                    root = t + side * (-self.at(t) // rise)
                    points |= {root, root + side}
        first = min(points)
        value = {u: max(self.at(u), 0) for t in points for u in (t - 1, t, t + 1)}
        bends = ((t, value[t - 1] - 2 * value[t] + value[t + 1]) for t in sorted(points))
        slope = value[first] - value[first - 1]
        return Piecewise(self.u, slope, value[first] - slope * first, _nonzero(dict(bends)))

    def never_negative(self) -> bool:
        """Whether it is at least 0 wherever `u` may be."""
        natural = all(c > 0 and all(a.kind != "quotient" for a in m) for m, c in self.u)
        atom = P.as_atom(self.u)
        high = P.as_constant(atom.lhs) if atom and atom.kind == "bounded" else None
        points = [t for t, _ in self.kinks if not natural or t > 0] + [0]
        if high is not None:
            points = [min(t, high) for t in (*points, high)]
        elif self.slope + sum(c for _, c in self.kinks) < 0:
            return False
        return (natural or self.slope <= 0) and min(map(self.at, points)) >= 0


def _nonzero(kinks: dict[int, int]) -> tuple[tuple[int, int], ...]:
    return tuple(item for item in kinks.items() if item[1])


@lru_cache(maxsize=4096)
def as_piecewise(poly: Poly) -> Piecewise | None:
    """`poly` as a function of one quantity, if it is one."""
    line, parts = [], []
    for monomial, c in poly:
        if len(monomial) == 1 and monomial[0].kind == "positive":
            parts.append((_positive_part(monomial[0].lhs), c))
        elif monomial:
            line.append((monomial, c))
    if line:
        scale = gcd(*(c for _, c in line)) * (1 if line[0][1] > 0 else -1)
        parts.append((Piecewise(tuple((m, c // scale) for m, c in line), 1, 0, ()), scale))
    slope, offset, kinks = 0, dict(poly).get((), 0), Counter[int]()
    quantities = {part and part.u for part, _ in parts}
    if len(quantities) != 1 or (u := quantities.pop()) is None:
        return None
    for part, c in parts:
        assert part is not None
        slope, offset = slope + c * part.slope, offset + c * part.offset
        kinks.update({t: c * bend for t, bend in part.kinks})
    return Piecewise(u, slope, offset, _nonzero(kinks))


@lru_cache(maxsize=4096)
def _positive_part(poly: Poly) -> Piecewise | None:
    return (function := as_piecewise(poly)) and function.positive_part()
