"""Integer polynomials over atoms: the canonical form behind every symbolic extent.

An atom is a named dimension, `max(p, 0)` or `p // q`. Those three are enough: `min`, `max` and `%`
are written in terms of them, so that equal extents mostly have equal forms. Everything here is a
plain sorted tuple, so forms compare, hash and pickle by structure.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias

from semprog.errors import DimensionError

CUT = "cut#"
"""What the name of a dimension that depends on data begins with. A number follows."""
MAX_SIZE = 2000
"""The most symbols and numbers that one expression may have."""
MAX_DEPTH = 40
"""How deeply `//`, `%`, `min` and `max` may nest."""
MAX_BITS = 256
"""The most bits in a coefficient."""

Monomial: TypeAlias = "tuple[Atom, ...]"
Poly: TypeAlias = "tuple[tuple[Monomial, int], ...]"


class Atom(NamedTuple):
    """A factor that a polynomial cannot look into.

    | kind       | stands for                          |
    |------------|-------------------------------------|
    | `free`     | the dimension `name`                |
    | `bounded`  | the dimension `name`, at most `lhs` |
    | `cut`      | the same, with a size found in data |
    | `positive` | `max(lhs, 0)`                       |
    | `quotient` | `lhs // rhs`, where `rhs >= 1`      |
    """

    depth: int
    kind: Literal["free", "bounded", "cut", "positive", "quotient"]
    name: str = ""
    lhs: Poly = ()
    rhs: Poly = ()
    size: int = 1


ZERO: Poly = ()


def constant(value: int) -> Poly:
    return (((), value),) if value else ZERO


def of_atom(atom: Atom) -> Poly:
    return (((atom,), 1),)


def as_constant(poly: Poly) -> int | None:
    if not poly:
        return 0
    return None if poly[0][0] else poly[0][1]


def as_atom(poly: Poly) -> Atom | None:
    match poly:
        case (((atom,), 1),):
            return atom
    return None


def size(poly: Poly) -> int:
    return sum(sum(atom.size for atom in monomial) or 1 for monomial, _ in poly)


def require_within(what: str, actual: int, limit: int) -> None:
    if actual > limit:
        raise DimensionError.TooComplex(what, limit)


def apply(kind: Literal["positive", "quotient"], lhs: Poly, rhs: Poly = ZERO) -> Poly:
    """The atom `kind` of these arguments, with no simplification."""
    depth = 1 + max(atom.depth for monomial, _ in lhs + rhs for atom in monomial)
    require_within("levels of nesting", depth, MAX_DEPTH)
    return of_atom(Atom(depth, kind, "", lhs, rhs, 1 + size(lhs) + size(rhs)))


def cut(name: str, bound: Poly) -> Poly:
    """A dimension that depends on data. Its bound may be symbolic."""
    depth = 1 + max((atom.depth for monomial, _ in bound for atom in monomial), default=0)
    require_within("levels of nesting", depth, MAX_DEPTH)
    return of_atom(Atom(depth, "cut", name, bound, ZERO, 1 + size(bound)))


def collect(terms: Iterable[tuple[Monomial, int]]) -> Poly:
    """Sums terms into canonical order: highest degree first, the constant last."""
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
        require_within("bits in a number", total[monomial].bit_length(), MAX_BITS)
    poly = tuple(sorted((term for term in total.items() if term[1]), key=_order))
    require_within("parts", size(poly), MAX_SIZE)
    return poly


def _order(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return -len(term[0]), term[0]


def add(a: Poly, b: Poly) -> Poly:
    return collect(a + b)


def negate(poly: Poly) -> Poly:
    return tuple((monomial, -coefficient) for monomial, coefficient in poly)


def subtract(a: Poly, b: Poly) -> Poly:
    return collect(a + negate(b))


def shift(poly: Poly, offset: int) -> Poly:
    return add(poly, constant(offset))


def multiply(a: Poly, b: Poly) -> Poly:
    require_within("parts", len(a) * len(b), MAX_SIZE)
    return collect((tuple(sorted(m + n)), c * d) for m, c in a for n, d in b)


def map_atoms(poly: Poly, replace: Callable[[Atom], Poly]) -> Poly:
    """`poly` with each of its outermost atoms replaced."""
    total = ZERO
    for monomial, coefficient in poly:
        term = constant(coefficient)
        for atom in monomial:
            term = multiply(term, replace(atom))
        total = add(total, term)
    return total


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def factor_out(poly: Poly, atom: Atom) -> tuple[Poly, Poly]:
    """The `factor` and `rest` for which `poly == factor * atom + rest`."""
    divided = [(_without(monomial, (atom,)), c) for monomial, c in poly]
    factor = collect((monomial, c) for monomial, c in divided if monomial is not None)
    return factor, tuple(term for term in poly if atom not in term[0])


def divide_exactly(poly: Poly, divisor: Poly) -> Poly | None:
    """The polynomial `poly / divisor`, if there is one."""
    lead, scale = divisor[0]
    quotient = ZERO
    while poly:
        monomial = _without(poly[0][0], lead)
        if monomial is None or poly[0][1] % scale:
            return None
        step: Poly = ((monomial, poly[0][1] // scale),)
        quotient, poly = add(quotient, step), subtract(poly, multiply(step, divisor))
    return quotient


def atoms(poly: Poly) -> Iterator[Atom]:
    """Every atom in `poly`, at any depth, inner ones first."""
    for monomial, _ in poly:
        for atom in monomial:
            yield from atoms(atom.lhs + atom.rhs)
            yield atom
