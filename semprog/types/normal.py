"""The normal form of `max`, `min`, `//` and `%`: the rules that look at nothing but coefficients.

Files are read in this form, and their fingerprints depend on it, so these rules never change.
Whatever needs a proof, or is added later, goes in `simplify`.
"""

from __future__ import annotations

from collections.abc import Callable
from math import gcd

from semprog.errors import DimensionError
from semprog.types import polynomials as P
from semprog.types.polynomials import ZERO, Atom, Poly


class NormalForm:
    """The operations on extents that are not polynomial."""

    def never_negative(self, poly: Poly) -> bool:
        return all(c > 0 and all(a.kind != "quotient" for a in monomial) for monomial, c in poly)

    def positive_part(self, poly: Poly) -> Poly:
        """`max(poly, 0)`."""
        if self.never_negative(poly):
            return poly
        if self.never_negative(P.negate(poly)):
            return ZERO
        if poly[0][1] < 0:
            return P.add(poly, self.positive_part(P.negate(poly)))
        if (scale := gcd(*(c for _, c in poly))) > 1:
            reduced = tuple((monomial, c // scale) for monomial, c in poly)
            return P.multiply(P.constant(scale), self.positive_part(reduced))
        match poly:
            case (((Atom(kind="positive") as inner,), 1), ((), offset)) if offset < 0:
                return self.positive_part(P.shift(inner.lhs, offset))
        return P.apply("positive", poly)

    def maximum(self, a: Poly, b: Poly) -> Poly:
        return P.add(b, self.positive_part(P.subtract(a, b)))

    def minimum(self, a: Poly, b: Poly) -> Poly:
        return P.subtract(a, self.positive_part(P.subtract(a, b)))

    def floor_divide(self, poly: Poly, divisor: Poly) -> Poly:
        """`poly // divisor`. A symbolic divisor is taken to be positive; a builder guards that."""
        by = P.as_constant(divisor)
        if by is None:
            exact = P.divide_exactly(poly, divisor)
            return P.apply("quotient", poly, divisor) if exact is None else exact
        if by == 0:
            raise DimensionError.InvalidDivisor(0)
        if by < 0:
            return self.floor_divide(P.negate(poly), P.constant(-by))
        whole = P.collect((monomial, c // by) for monomial, c in poly)
        rest = P.collect((monomial, c % by) for monomial, c in poly)
        return P.add(whole, self._divide_remainder(rest, by))

    def _divide_remainder(self, rest: Poly, by: int) -> Poly:
        """`rest // by`, where every coefficient is between 0 and `by`."""
        if self.never_negative(rest) and self.never_negative(P.subtract(P.constant(by - 1), rest)):
            return ZERO
        if (scale := gcd(by, *(c for monomial, c in rest if monomial))) > 1:
            reduced = P.collect((monomial, c // scale) for monomial, c in rest)
            return self.floor_divide(reduced, P.constant(by // scale))
        for monomial, c in rest:
            if c == 1 and len(monomial) == 1 and (inner := monomial[0]).kind == "quotient":
                others = P.subtract(rest, P.of_atom(inner))
                if P.as_constant(inner.rhs) is not None:  # (a // j + b) // k is (a + b*j) // (j*k).
                    dividend = P.add(inner.lhs, P.multiply(others, inner.rhs))
                    return self.floor_divide(dividend, P.multiply(inner.rhs, P.constant(by)))
        return P.apply("quotient", rest, P.constant(by))

    def remainder(self, poly: Poly, divisor: Poly) -> Poly:
        return P.subtract(poly, P.multiply(divisor, self.floor_divide(poly, divisor)))

    def substitute(self, poly: Poly, replace: Callable[[Atom], Poly]) -> Poly:
        """`poly` with each dimension replaced, in this form again."""

        def substituted(atom: Atom) -> Poly:
            if atom.name:
                return replace(atom)
            lhs = self.substitute(atom.lhs, replace)
            if atom.kind == "positive":
                return self.positive_part(lhs)
            return self.floor_divide(lhs, self.substitute(atom.rhs, replace))

        return P.map_atoms(poly, substituted)


NORMAL = NormalForm()
