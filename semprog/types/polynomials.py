"""Integer polynomials over atoms: the canonical form behind every symbolic extent.

An atom is a named dimension, `max(p, 0)` or `p // q`. Those three are enough: `min`, `max` and `%`
are written in terms of them, so that equal extents mostly have equal forms. Everything here is a
plain sorted tuple, so forms compare, hash and pickle by structure. The exception is the bound of a
cut, which may mention a long chain of earlier cuts, and so is an object that they share.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from semprog.errors import DimensionError

if TYPE_CHECKING:
    from semprog.types.cuts import Bound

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
    | `cut`      | a size found in data, up to `bound` |
    | `positive` | `max(lhs, 0)`                       |
    | `quotient` | `lhs // rhs`, where `rhs >= 1`      |
    """

    depth: int
    """Greater than that of each atom that it is defined by, so that sorting puts those first."""
    kind: Literal["free", "bounded", "cut", "positive", "quotient"]
    name: str = ""
    lhs: Poly = ()
    rhs: Poly = ()
    size: int = 1
    nesting: int = 0
    bound: Bound | None = None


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
    inner = outer_atoms(lhs + rhs)
    depth, nesting = 1 + max(a.depth for a in inner), 1 + max(a.nesting for a in inner)
    require_within("levels of nesting", nesting, MAX_DEPTH)
    return of_atom(Atom(depth, kind, "", lhs, rhs, 1 + size(lhs) + size(rhs), nesting))


def collect(terms: Iterable[tuple[Monomial, int]]) -> Poly:
    """Sums terms into canonical order: highest degree first, the constant last."""
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    poly = tuple(sorted([term for term in total.items() if term[1]], key=_order))
    require_within(
        "bits in a number", max(map(int.bit_length, total.values()), default=0), MAX_BITS
    )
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
    products = (reduce(multiply, map(replace, m), constant(c)) for m, c in poly)
    return collect(term for product in products for term in product)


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


def outer_atoms(poly: Poly) -> list[Atom]:
    """The factors of the terms of `poly`."""
    return [atom for monomial, _ in poly for atom in monomial]


def atoms(poly: Poly) -> Iterator[Atom]:
    """Every atom in `poly`, inner ones first. Of a cut's bound it gives only the dimensions."""
    for monomial, _ in poly:
        for atom in monomial:
            if not atom.name:
                yield from atoms(atom.lhs + atom.rhs)
            elif atom.bound:
                yield from atom.bound.dimensions
            yield atom
