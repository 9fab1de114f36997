"""Proves that a polynomial is never negative, from its dimensions' bounds alone.

The method removes one atom at a time. With `p = factor * atom + rest`, the atom is replaced by a
lower bound if `factor >= 0`, by an upper bound if `factor <= 0`, and otherwise by both ends of its
range. If that fails, a dimension that multiplies another is split into the cases 0 and at least 1.
A function of one quantity is decided outright.
The method is sound but not complete: False means "not proved", never "disproved".
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from math import prod

from semprog.errors import DimensionError
from semprog.types import polynomials as P
from semprog.types.piecewise import as_piecewise
from semprog.types.polynomials import ZERO, Atom, Poly

SAMPLES = (0, 1, 1009)
_STEPS = 400
_DEPTH = 48
"""How far one line of a search goes. A chain of cuts could pass Python's recursion limit."""


@lru_cache(maxsize=4096)
def never_negative(poly: Poly) -> bool:
    """Whether `poly >= 0` is proved for all sizes within their bounds."""
    try:
        search = _Search()
        return search.proves(poly) or any(all(map(search.proves, cases)) for cases in _splits(poly))
    except DimensionError.TooComplex:
        return False


def _splits(poly: Poly) -> Iterator[list[Poly]]:
    """For each dimension `d` in a product within a `max`, `poly` at 0 and at `d + 1`."""
    atoms = list(P.atoms(poly))
    if any(atom.kind == "quotient" for atom in atoms) or any(v < 0 for v in _samples(poly)):
        return
    factors = {f for atom in atoms for monomial, _ in atom.lhs if monomial[1:] for f in monomial}
    for dim in sorted(factor for factor in factors if factor.name):
        yield [_replace(poly, dim, by) for by in (ZERO, P.shift(P.of_atom(dim), 1))]


def _replace(poly: Poly, dim: Atom, by: Poly) -> Poly:
    """A polynomial that has no quotient, with `by` in place of a dimension."""

    def replace(atom: Atom) -> Poly:
        if atom.name:
            return by if atom == dim else P.of_atom(atom)
        inner = P.map_atoms(atom.lhs, replace)
        value = P.as_constant(inner)
        return P.apply("positive", inner) if value is None else P.constant(max(value, 0))

    return P.map_atoms(poly, replace)


def sample(poly: Poly, size: int) -> int:
    """The value of `poly` when each dimension is `size`, or its bound if that is less."""
    return sum(c * prod(_sample_atom(atom, size) for atom in monomial) for monomial, c in poly)


def _sample_atom(atom: Atom, size: int) -> int:
    if atom.kind == "free":
        return size
    if atom.bound:
        return min(atom.bound.samples[size], size)
    lhs = sample(atom.lhs, size)
    if atom.kind == "quotient":
        return lhs // max(sample(atom.rhs, size), 1)
    return max(lhs, 0) if atom.kind == "positive" else min(lhs, size)


def _samples(poly: Poly) -> Iterator[int]:
    """Values that `poly` really takes, which cut the search short when one is negative."""
    divisors = [atom.rhs for atom in P.atoms(poly) if atom.kind == "quotient"]
    for size in SAMPLES:
        if all(sample(divisor, size) >= 1 for divisor in divisors):
            yield sample(poly, size)


class _Search:
    """One proof attempt, which gives up after a fixed number of steps."""

    def __init__(self) -> None:
        self._steps, self._depth = _STEPS, 0

    def proves(self, poly: Poly) -> bool:
        if (value := P.as_constant(poly)) is not None:
            return value >= 0
        self._steps -= 1
        if self._steps < 0 or self._depth > _DEPTH:
            return False
        outer = sorted({atom for monomial, _ in poly for atom in monomial}, reverse=True)
        if all(c > 0 for _, c in poly) and all(map(self._natural, outer)):
            return True
        if any(value < 0 for value in _samples(poly)):
            return False
        if function := as_piecewise(poly):
            if function.never_negative():
                return True
            if (atom := P.as_atom(function.u)) and atom.kind in ("free", "bounded"):
                return False
        self._depth += 1
        removals = (cases for atom in outer for cases in self._remove(poly, atom))
        proved = any(all(map(self.proves, cases)) for cases in removals)
        self._depth -= 1
        return proved

    def _natural(self, atom: Atom) -> bool:
        return atom.kind != "quotient" or self.proves(atom.lhs)

    def _remove(self, poly: Poly, atom: Atom) -> Iterator[list[Poly]]:
        """Lists of simpler polynomials; if none in a list is ever negative, neither is `poly`."""
        factor, rest = P.factor_out(poly, atom)
        if atom.kind == "quotient":
            yield from self._remove_quotient(atom, factor, rest)
        if not self._natural(atom):
            return
        ends = (atom.bound.ceiling, atom.bound.poly) if atom.bound else (atom.lhs,)
        highs = [P.add(rest, P.multiply(factor, e)) for e in dict.fromkeys(ends) if e is not None]
        if self.proves(factor):
            yield [rest]
            if atom.kind == "positive":
                yield highs
        elif atom.kind != "free":
            yield from ([rest, high] for high in highs)

    def _remove_quotient(self, atom: Atom, factor: Poly, rest: Poly) -> Iterator[list[Poly]]:
        # divisor * atom lies between dividend - divisor + 1 and dividend.
        dividend, divisor = atom.lhs, atom.rhs
        if (exact := P.divide_exactly(factor, divisor)) is not None:
            factor = exact
        else:  # An integer is at least 0 exactly when `divisor` times it exceeds `-divisor`.
            rest = P.shift(P.multiply(P.shift(rest, 1), divisor), -1)
        least = P.shift(P.subtract(dividend, divisor), 1)
        low, high = (P.add(rest, P.multiply(factor, end)) for end in (least, dividend))
        yield [low] if self.proves(factor) else [low, high]


def never_zero(poly: Poly) -> bool:
    """Whether `poly != 0` is proved."""
    return poly != ZERO and any(never_negative(P.shift(p, -1)) for p in (poly, P.negate(poly)))
