"""Cuts: dimensions whose sizes an op finds in data. Each has a number, and a bound.

A bound may mention earlier cuts, whose bounds mention others. Whatever would have to follow such a
chain is worked out once, when a cut is made, so that using a cut costs the same however long it is.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any
from weakref import WeakValueDictionary

from semprog.types import notation
from semprog.types import polynomials as P
from semprog.types.normal import NORMAL
from semprog.types.polynomials import CUT, Atom, Poly
from semprog.types.proofs import SAMPLES, never_negative, sample
from semprog.types.simplify import SIMPLE

_LONG_TEXT = 60
"""The length from which a bound names earlier cuts by their numbers alone."""
_LARGE_CEILING = 64
_MAX_TEXT = 2**20


class Bound:
    """The bound of a cut. Equal ones are one object."""

    def __init__(self, poly: Poly, text: str) -> None:
        self.poly, self.text = poly, text
        named = (atom for atom in P.atoms(poly) if atom.name and not atom.bound)
        self.dimensions = tuple(dict.fromkeys(named))
        """The dimensions in the whole chain that are no cuts."""
        self.samples = {size: sample(poly, size) for size in SAMPLES}
        self.ceiling = ceiling(poly)
        """A bound that mentions no cut, if one was found."""

    def __lt__(self, other: Bound) -> bool:
        return self.text < other.text

    def __reduce__(self) -> tuple[Any, ...]:
        return _bound, (self.poly, self.text)


_BOUNDS: WeakValueDictionary[tuple[Poly, str], Bound] = WeakValueDictionary()
_INTERNING = threading.RLock()


def _bound(poly: Poly, text: str) -> Bound:
    with _INTERNING:
        return _BOUNDS.get((poly, text)) or _BOUNDS.setdefault((poly, text), Bound(poly, text))


def make_cut(number: int, bound: Poly, *, abbreviate: bool = True) -> Poly:
    """The cut with this number and bound."""
    text = notation.write(bound)
    if abbreviate and len(text) > _LONG_TEXT:
        text = notation.write(NORMAL.substitute(bound, lambda a: reference(a) or P.of_atom(a)))
    P.require_within("characters", len(text), _MAX_TEXT)
    depth = 1 + max((atom.depth for atom in P.outer_atoms(bound)), default=0)
    return P.of_atom(Atom(depth, "cut", f"{CUT}{number}", bound=_bound(bound, text)))


def reference(atom: Atom) -> Poly:
    """A cut without its bound, as `cut(0)` writes it. Zero for any other atom."""
    return P.of_atom(Atom(0, "free", atom.name)) if atom.bound else P.ZERO


def ceiling(poly: Poly) -> Poly | None:
    """A short polynomial without cuts that is proved to be at least `poly`, if one is found."""
    bounds = [atom.bound for atom in P.atoms(poly) if atom.bound]
    if not bounds:
        return poly
    if any(bound.ceiling is None for bound in bounds):
        return None
    for relaxed in _relaxations(poly):
        top = SIMPLE.substitute(
            relaxed, lambda a: a.bound.ceiling or () if a.bound else P.of_atom(a)
        )
        if P.size(top) <= _LARGE_CEILING and never_negative(P.subtract(top, relaxed)):
            return top
    return None


def _relaxations(poly: Poly) -> Iterator[Poly]:
    """`poly`, and then it with each minimum in turn at either of its sides."""
    yield poly
    for monomial, c in poly:
        if c < 0 and len(monomial) == 1 and monomial[0].kind == "positive":
            rest = P.subtract(poly, ((monomial, c),))
            sides = rest, P.add(rest, P.multiply(P.constant(c), monomial[0].lhs))
            yield from sorted(sides, key=lambda side: sample(side, SAMPLES[-1]))
