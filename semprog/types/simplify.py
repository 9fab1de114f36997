"""Simplifies extents: the normal form, with proofs, and with nested maxima flattened.

Anything here may improve from release to release, because no file's fingerprint depends on it.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from semprog.types import polynomials as P
from semprog.types.normal import NormalForm
from semprog.types.piecewise import as_piecewise
from semprog.types.polynomials import Atom, Poly
from semprog.types.proofs import never_negative


class _Simplifier(NormalForm):
    def never_negative(self, poly: Poly) -> bool:
        return never_negative(poly)

    def maximum(self, a: Poly, b: Poly) -> Poly:
        return _shortest(super().maximum(a, b))

    def minimum(self, a: Poly, b: Poly) -> Poly:
        return _shortest(super().minimum(a, b))

    def substitute(self, poly: Poly, replace: Callable[[Atom], Poly]) -> Poly:
        return _shortest(super().substitute(poly, replace))


SIMPLE = _Simplifier()


def _shortest(poly: Poly) -> Poly:
    """`poly`, or its flat form if that is shorter, as it is when nested terms cancel."""
    if all(atom.nesting < 2 for atom in P.outer_atoms(poly)):
        return poly
    return min(poly, P.map_atoms(poly, _flattened), key=P.size)


@lru_cache(maxsize=4096)
def _flattened(atom: Atom) -> Poly:
    """An atom without a maximum inside a maximum, where that can be done."""
    if atom.kind != "positive" or atom.nesting < 2:
        return P.of_atom(atom)
    if function := as_piecewise(P.of_atom(atom)):
        total = P.shift(P.multiply(P.constant(function.slope), function.u), function.offset)
        for t, c in function.kinks:
            total = P.add(
                total, P.multiply(P.constant(c), SIMPLE.positive_part(P.shift(function.u, -t)))
            )
        return total
    for monomial, c in atom.lhs:
        if len(monomial) == 1 and monomial[0].kind == "positive":
            # The argument is the greater of two sides, or for a negative `c` the lesser.
            rest = P.subtract(atom.lhs, ((monomial, c),))
            sides = rest, P.add(rest, P.multiply(P.constant(c), monomial[0].lhs))
            for settled, other in (sides, sides[::-1]):
                if c > 0 and never_negative(P.negate(settled)):
                    return SIMPLE.positive_part(other)
                if c < 0 and never_negative(settled):
                    return P.add(atom.lhs, SIMPLE.positive_part(P.negate(other)))
    return P.of_atom(atom)
