"""The operations on extents that are not polynomial, each reduced to canonical form."""

from __future__ import annotations

from collections.abc import Callable
from math import gcd

from semprog.errors import DimensionError
from semprog.types import polynomials as P
from semprog.types.polynomials import ZERO, Atom, Poly
from semprog.types.proofs import never_negative


def positive_part(poly: Poly) -> Poly:
    """`max(poly, 0)`."""
    if never_negative(poly):
        return poly
    if never_negative(P.negate(poly)):
        return ZERO
    if poly[0][1] < 0:
        return P.add(poly, positive_part(P.negate(poly)))
    if (scale := gcd(*(c for _, c in poly))) > 1:
        reduced = tuple((monomial, c // scale) for monomial, c in poly)
        return P.multiply(P.constant(scale), positive_part(reduced))
    match poly:
        case (((Atom(kind="positive") as inner,), 1), ((), offset)):  # The offset is negative.
            return positive_part(P.shift(inner.lhs, offset))
    return P.apply("positive", poly)


def maximum(a: Poly, b: Poly) -> Poly:
    return P.add(b, positive_part(P.subtract(a, b)))


def minimum(a: Poly, b: Poly) -> Poly:
    return P.subtract(a, positive_part(P.subtract(a, b)))


def floor_divide(poly: Poly, divisor: Poly) -> Poly:
    """`poly // divisor`. A symbolic divisor is taken to be positive; the builder guards that."""
    by = P.as_constant(divisor)
    if by is None:
        exact = P.divide_exactly(poly, divisor)
        return P.apply("quotient", poly, divisor) if exact is None else exact
    if by == 0:
        raise DimensionError.InvalidDivisor(0)
    if by < 0:
        return floor_divide(P.negate(poly), P.constant(-by))
    whole = P.collect((monomial, c // by) for monomial, c in poly)
    rest = P.collect((monomial, c % by) for monomial, c in poly)
    return P.add(whole, _divide_remainder(rest, by))


def _divide_remainder(rest: Poly, by: int) -> Poly:
    """`rest // by`, where every coefficient is between 0 and `by`."""
    if never_negative(rest) and never_negative(P.subtract(P.constant(by - 1), rest)):
        return ZERO
    if (scale := gcd(by, *(c for monomial, c in rest if monomial))) > 1:
        return floor_divide(P.collect((m, c // scale) for m, c in rest), P.constant(by // scale))
    for monomial, c in rest:
        if c == 1 and len(monomial) == 1 and (inner := monomial[0]).kind == "quotient":
            others = P.subtract(rest, P.of_atom(inner))
            if P.as_constant(inner.rhs) is not None:  # (a // j + b) // k is (a + b*j) // (j*k).
                dividend = P.add(inner.lhs, P.multiply(others, inner.rhs))
                return floor_divide(dividend, P.multiply(inner.rhs, P.constant(by)))
    return P.apply("quotient", rest, P.constant(by))


def remainder(poly: Poly, divisor: Poly) -> Poly:
    return P.subtract(poly, P.multiply(divisor, floor_divide(poly, divisor)))


def substitute(poly: Poly, replace: Callable[[Atom], Poly]) -> Poly:
    """`poly` with each dimension replaced, in canonical form again."""
    return P.map_atoms(poly, lambda atom: _substitute_atom(atom, replace))


def _substitute_atom(atom: Atom, replace: Callable[[Atom], Poly]) -> Poly:
    if atom.name:
        return replace(atom)
    lhs = substitute(atom.lhs, replace)
    if atom.kind == "positive":
        return positive_part(lhs)
    return floor_divide(lhs, substitute(atom.rhs, replace))
