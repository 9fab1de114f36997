"""Symbolic extents, and the relations between them.

An extent is an `int` or a `Dim`. Arithmetic that leaves no dimension gives an `int` again, so code
written for integers works on both. Comparing extents gives a `Guard`, which is proved, refuted or
undecided; an undecided one is never taken for true or false.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import chain
from math import gcd, prod
from typing import Any, Literal, Protocol, TypeAlias, cast, overload

import numpy as np

from semprog._threads import cached_property
from semprog.errors import ArgumentError, DimensionError
from semprog.errors.argument import as_int, as_size, checked_call
from semprog.errors.base import describe
from semprog.types import notation
from semprog.types import polynomials as P
from semprog.types.cuts import ceiling, make_cut
from semprog.types.formulas import Formula, Operator, Symbolic, inexact, refuse_data
from semprog.types.polynomials import Atom, Poly
from semprog.types.proofs import never_negative, never_zero
from semprog.types.simplify import SIMPLE

Relation: TypeAlias = Literal["==", "<=", ">="]

_INT = frozenset({int})
_SHORTHAND = re.compile(r"[^\W\d][\w./]*")


class _Arithmetic(Protocol):
    """The type of an operator of `Dim`: integers give an extent, and other numbers a formula."""

    @overload
    def __call__(self, other: Extent, /) -> Extent: ...
    @overload
    def __call__(self, other: complex | Formula, /) -> Formula: ...


def _arithmetic(
    function: Callable[[Poly, Poly], Poly], sign: Operator | None = None, *, reflected: bool = False
) -> _Arithmetic:
    """The method for an operator. One that has a `sign` takes floats too."""

    def method(self: Dim, other: Any) -> Extent | Formula:
        if is_extent(other):
            a, b = self._poly, to_poly(other)
            return from_poly(function(b, a) if reflected else function(a, b))
        if not isinstance(other, float | complex | np.inexact):
            refuse_data(self, other)
            return NotImplemented  # type: ignore[no-any-return]
        if sign is None:
            raise DimensionError.NotConcrete(str(self), "a floored division with a float")
        return inexact(sign, reflected=reflected)(self, other)

    return cast(_Arithmetic, method)


def _comparison(relation: Relation, offset: int) -> Callable[[Dim, Extent], Guard]:
    def method(self: Dim, other: Extent) -> Guard:
        if isinstance(other, float | np.floating):
            raise DimensionError.NotConcrete(str(self), "a comparison with a float")
        if not is_extent(other):
            return NotImplemented  # type: ignore[no-any-return]
        return Guard(self, relation, as_extent(other) + offset)

    return method


class Dim(Symbolic):
    """A named dimension, or an expression of them in canonical form. Make one with `sp.dim`.

    `==` compares forms. `<`, `<=`, `>` and `>=` give a `Guard`. Arithmetic that Python would give a
    float for, such as `1 / n`, gives a number that takes the dtype of the value that it meets.
    """

    __slots__ = ("_hash", "_poly")

    def __init__(self, poly: Poly = None, *others: object, **keywords: object) -> None:  # type: ignore[assignment]
        if not isinstance(poly, tuple):
            raise ArgumentError.Signature("Dim", "make a dimension with sp.dim(name)")
        self._poly = poly
        self._hash = hash(poly)

    @property
    def name(self) -> str | None:
        """The name of a bare dimension; None for an expression."""
        atom = P.as_atom(self._poly)
        return atom.name if atom and atom.name else None

    @property
    def max(self) -> Extent | None:
        """The bound of a bare dimension, if it has one."""
        atom = P.as_atom(self._poly)
        if atom and atom.bound:
            return from_poly(atom.bound.poly)
        return from_poly(atom.lhs) if atom and atom.kind == "bounded" else None

    __add__ = __radd__ = _arithmetic(P.add, "+")
    __mul__ = __rmul__ = _arithmetic(P.multiply, "*")
    __sub__ = _arithmetic(P.subtract, "-")
    __rsub__ = _arithmetic(P.subtract, "-", reflected=True)
    __truediv__, __rtruediv__ = inexact("/"), inexact("/", reflected=True)
    __floordiv__ = _arithmetic(SIMPLE.floor_divide)
    __rfloordiv__ = _arithmetic(SIMPLE.floor_divide, reflected=True)
    __mod__ = _arithmetic(SIMPLE.remainder)
    __rmod__ = _arithmetic(SIMPLE.remainder, reflected=True)
    __le__ = _comparison("<=", 0)
    __lt__ = _comparison("<=", -1)
    __ge__ = _comparison(">=", 0)
    __gt__ = _comparison(">=", 1)

    def __neg__(self) -> Dim:
        return Dim(P.negate(self._poly))

    def __pos__(self) -> Dim:
        return self

    def __abs__(self) -> Extent:
        return max_dim(self, -self)

    def __divmod__(self, other: Extent) -> tuple[Extent, Extent]:
        return (self // other, self % other) if is_extent(other) else NotImplemented

    def __rdivmod__(self, other: Extent) -> tuple[Extent, Extent]:
        return (other // self, other % self) if is_extent(other) else NotImplemented

    def __rpow__(self, base: complex) -> Formula:
        if isinstance(base, int | np.integer | Dim):  # An integer, but no polynomial.
            fix = "a float base gives a float, as in 2.0 ** n"
            raise DimensionError.NotConcrete(str(self), "an exponent", fix=fix)
        return inexact("**", reflected=True)(self, base)

    def __pow__(self, exponent: Any) -> Any:
        if isinstance(exponent, Dim):
            return exponent.__rpow__(self)  # type: ignore[operator]
        if isinstance(exponent, int | np.integer) and exponent >= 0:
            P.require_within("parts", int(exponent), P.MAX_SIZE)
            return product([self] * exponent)
        return inexact("**")(self, exponent)

    def __bool__(self) -> bool:
        return not Guard(self, "==", 0)

    def __eq__(self, other: object) -> bool:
        return self._poly == other._poly if isinstance(other, Dim) else NotImplemented

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return notation.write(self._poly)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dim, (self._poly,)


Extent: TypeAlias = int | Dim
"""The length of an axis."""
ExtentLike: TypeAlias = int | str | Dim
"""An extent, or the name of a dimension."""
Substitution: TypeAlias = Mapping[str, Extent]


@checked_call
def dim(name: str, *, max: int | None = None) -> Dim:
    """The dimension called `name`, whose size is between 0 and `max`."""
    if not isinstance(name, str) or not name:
        raise ArgumentError.WrongType("a dimension's name", "a nonempty string", describe(name))
    if name.startswith(P.CUT):
        raise ArgumentError.InvalidValue("a dimension's name", f"without {P.CUT!r}", repr(name))
    if max is None:
        return Dim(P.of_atom(Atom(0, "free", name)))
    return bounded_dim(name, as_size(max, "max"))


def bounded_dim(name: str, bound: int) -> Dim:
    return Dim(P.of_atom(Atom(0, "bounded", name, P.constant(bound))))


@checked_call
def min_dim(first: ExtentLike, /, *others: ExtentLike) -> Extent:
    """The least of some extents."""
    return _extreme(min, SIMPLE.minimum, (first, *others))


@checked_call
def max_dim(first: ExtentLike, /, *others: ExtentLike) -> Extent:
    """The greatest of some extents."""
    return _extreme(max, SIMPLE.maximum, (first, *others))


def _extreme(
    of_ints: Callable[[Any], int], of_polys: Callable[[Poly, Poly], Poly], extents: tuple[Any, ...]
) -> Extent:
    if all_ints(extents):
        return of_ints(extents)
    return from_poly(reduce(of_polys, (to_poly(as_extent(e)) for e in extents)))


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Guard:
    """A relation between extents that must hold for a program to run.

    Guards that say the same are equal: `n >= 1`, `1 <= n` and `n - 1 >= 0`.
    """

    lhs: Extent
    relation: Relation
    rhs: Extent

    @checked_call
    def __init__(self, lhs: ExtentLike, relation: Relation, rhs: ExtentLike) -> None:
        if not isinstance(relation, str) or relation not in _RELATIONS:
            raise ArgumentError.InvalidValue("a relation", "'==', '<=' or '>='", describe(relation))
        vars(self).update(lhs=as_extent(lhs), relation=relation, rhs=as_extent(rhs))

    def decide(self) -> bool | None:
        """True if it holds for all sizes, False if for none, and None if neither is proved."""
        if isinstance(self.lhs, int) and isinstance(self.rhs, int):
            return _RELATIONS[self.relation](self.lhs, self.rhs)
        poly, equality = self._normal_form
        if not equality:
            if never_negative(poly):
                return True
            return False if never_negative(P.shift(P.negate(poly), -1)) else None
        if never_negative(poly) and never_negative(P.negate(poly)):
            return True
        return False if never_zero(poly) else None

    @cached_property
    def _normal_form(self) -> tuple[Poly, bool]:
        poly = P.subtract(to_poly(self.lhs), to_poly(self.rhs))
        equality = self.relation == "=="
        if self.relation == "<=" or (equality and poly and poly[0][1] < 0):
            poly = P.negate(poly)
        scale = gcd(*(c for monomial, c in poly if monomial)) or 1
        if equality and any(c % scale for _, c in poly):
            return P.constant(1), True
        return P.collect((monomial, c // scale) for monomial, c in poly), equality

    def __bool__(self) -> bool:
        if (answer := self.decide()) is None:
            raise DimensionError.Undecided(self)
        return answer

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Guard) and self._normal_form == other._normal_form

    def __hash__(self) -> int:
        return hash(self._normal_form)

    def __repr__(self) -> str:
        return f"{self.lhs} {self.relation} {self.rhs}"


_RELATIONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "<=": operator.le,
    ">=": operator.ge,
}


def normal_form(guard: Guard) -> tuple[Poly, bool]:
    """The `p` of `p == 0` or `p >= 0` in lowest terms, and whether it is the former."""
    return guard._normal_form


def tidied(guard: Guard) -> Guard:
    """The one form that all equal guards share, such as `n >= 1` or `n <= 8`."""
    poly, equality = guard._normal_form
    above = from_poly(tuple(term for term in poly if term[1] > 0))
    below = from_poly(P.negate(tuple(term for term in poly if term[1] < 0)))
    if isinstance(above, int):
        return Guard(below, "==" if equality else "<=", above)
    return Guard(above, "==" if equality else ">=", below)


def checkable(guard: Guard) -> Guard | None:
    """A guard that implies this one and can be checked before the program runs, if any.

    Of an extent that depends on data, only that it fits in 32 bits is asked of its bound.
    """
    if not cuts((guard.lhs, guard.rhs)):
        return guard
    poly, equality = guard._normal_form
    written = guard.rhs if guard.relation == "<=" and isinstance(guard.rhs, int) else 0
    # Lowest terms alone would hide the limit of `2 * cut <= 2**31 - 1`.
    wide = not equality and not poly[-1][0] and max(poly[-1][1], written) >= 2**31 - 2
    excess = ceiling(P.negate(poly)) if wide else None
    return None if excess is None else Guard(from_poly(excess), "<=", 0)


def map_guard(guard: Guard, function: Callable[[Extent], Extent]) -> Guard:
    """A guard with `function` applied to both sides."""
    return Guard(function(guard.lhs), guard.relation, function(guard.rhs))


def strongest(guards: Iterable[Guard]) -> list[Guard]:
    """The guards without those that another plainly implies, as `n <= 5` does `n <= 6`."""
    least: dict[Poly, int] = {}  # For `p + c >= 0`, the least `c` that is known of each `p`.
    limits = {guard: _limits(guard) for guard in guards}
    for poly, c in chain.from_iterable(limits.values()):
        least[poly] = min(c, least.get(poly, c))
    exact = {side for sides in limits.values() if len(sides) == 2 for side in sides}
    return [
        guard
        for guard, (side, *other) in limits.items()
        if other or (side[1] == least[side[0]] and side not in exact)
    ]


def _limits(guard: Guard) -> list[tuple[Poly, int]]:
    """The `p` and `c` of each `p + c >= 0` that a guard says. An equality says two."""
    poly, equality = guard._normal_form
    sides = (poly, P.negate(poly)) if equality else (poly,)
    return [(tuple(t for t in side if t[0]), dict(side).get((), 0)) for side in sides]


def all_ints(items: Iterable[object]) -> bool:
    """Whether each item is a plain `int`. Most extents are, and then need no algebra."""
    return _INT.issuperset(map(type, items))


def is_extent(thing: object) -> bool:
    return isinstance(thing, int | np.integer | Dim) and not isinstance(thing, bool)


def to_poly(extent: Extent) -> Poly:
    return extent._poly if isinstance(extent, Dim) else P.constant(int(extent))


def from_poly(poly: Poly) -> Extent:
    value = P.as_constant(poly)
    return Dim(poly) if value is None else value


def as_extent(thing: object) -> Extent:
    """A user's extent or offset: an integer of either sign, a `Dim` or a dimension's name."""
    if type(thing) is int or isinstance(thing, Dim):
        return thing
    if is_extent(thing):
        return as_int(thing, "an extent")
    if not isinstance(thing, str):
        raise ArgumentError.WrongType("an extent", "an integer, a name or a Dim", describe(thing))
    if not _SHORTHAND.fullmatch(thing):
        fix = "write arithmetic as sp.dim('n') + 1"
        raise ArgumentError.InvalidValue("a dimension's name", "one word", repr(thing), fix=fix)
    return dim(thing)


def product(extents: Iterable[Extent]) -> Extent:
    """The product of some extents; 1 for none."""
    return reduce(operator.mul, extents, 1)


def proves(lhs: Extent, relation: Relation, rhs: Extent) -> bool:
    """Whether a relation holds for all sizes. False may mean only that it is undecided."""
    if type(lhs) is int is type(rhs):
        return _RELATIONS[relation](lhs, rhs)
    return lhs == rhs or Guard(lhs, relation, rhs).decide() is True


def dimensions(extents: Iterable[object]) -> dict[Dim, None]:
    """The named dimensions in some extents, as an ordered set."""
    return _atoms_of_kind(extents, "free", "bounded")


def cuts(extents: Iterable[object]) -> dict[Dim, None]:
    """The dimensions in some extents that depend on data, as an ordered set."""
    return _atoms_of_kind(extents, "cut")


def _atoms_of_kind(extents: Iterable[object], *kinds: str) -> dict[Dim, None]:
    found = (atom for e in extents if isinstance(e, Dim) for atom in P.atoms(e._poly))
    return {Dim(P.of_atom(atom)): None for atom in found if atom.kind in kinds}


def cut(number: int, bound: Extent) -> Dim:
    """A dimension whose size, at most `bound`, an op finds as the program runs."""
    return Dim(make_cut(number, to_poly(bound)))


def cut_number(cut: Dim) -> int:
    return int((cut.name or "").removeprefix(P.CUT))


def upper_bounds(extent: Extent) -> Iterator[Extent]:
    """`extent`, and then ever looser bounds on it: by its cuts' bounds, and by no cut at all."""
    yield extent
    bounds = {cut.name or "": cut.max for cut in cuts([extent]) if cut.max is not None}
    if bounds and proves(extent, "<=", bound := substitute(extent, bounds)):
        yield bound
    if bounds and (top := ceiling(to_poly(extent))) is not None:
        yield from_poly(top)


def divisor_guards(extents: Iterable[object]) -> list[Guard]:
    """What must hold for these extents to have a value: each divisor is positive."""
    found = (atom for e in extents if isinstance(e, Dim) for atom in P.atoms(e._poly))
    return [Guard(from_poly(atom.rhs), ">=", 1) for atom in found if atom.kind == "quotient"]


def substitute(extent: Extent, substitution: Substitution) -> Extent:
    """`extent` with the named dimensions replaced, all at once. A cut keeps its own bound."""
    if not isinstance(extent, Dim):
        return extent

    def replace(atom: Atom) -> Poly:
        return to_poly(substitution[atom.name]) if atom.name in substitution else P.of_atom(atom)

    return from_poly(SIMPLE.substitute(extent._poly, replace))


def measure(
    extent: Extent, sizes: Mapping[str, Any], maximum: Callable[[Any, Any], Any] = max
) -> Any:
    """The size of `extent`, given all of its dimensions'. Sizes need only act like integers."""

    def of_poly(poly: Poly) -> Any:
        return sum(c * prod(map(of_atom, monomial)) for monomial, c in poly)

    def of_atom(atom: Atom) -> Any:
        if atom.name:
            return sizes[atom.name]
        if atom.kind == "positive":
            return maximum(of_poly(atom.lhs), 0)
        if isinstance(divisor := of_poly(atom.rhs), int) and divisor < 1:
            raise DimensionError.InvalidDivisor(divisor)
        return of_poly(atom.lhs) // divisor

    return of_poly(extent._poly) if isinstance(extent, Dim) else extent
