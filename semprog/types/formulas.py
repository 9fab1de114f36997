"""Arithmetic on extents that leaves the integers, such as `1 / n` and `n ** -0.5`.

With a literal extent Python gives a float, which takes the precision of the value that it meets.
With a symbolic one the arithmetic is kept as a `Formula` until then, and so does the same.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, NoReturn, TypeAlias

import numpy as np

from semprog.errors import ArgumentError, DimensionError
from semprog.errors.argument import as_int
from semprog.errors.base import describe
from semprog.types.polynomials import MAX_BITS, MAX_DEPTH, MAX_SIZE, require_within

Operator: TypeAlias = Literal["+", "-", "*", "/", "**", "abs"]
Term: TypeAlias = "Symbolic | int | float | complex"


class Symbolic:
    """A number that depends on sizes: a `Dim`, or a `Formula` of them."""

    __slots__ = ()
    __array_ufunc__ = None

    def __index__(self) -> NoReturn:
        raise DimensionError.NotConcrete(str(self), "place of a Python number")


def is_number(thing: object) -> bool:
    """Whether `thing` can be a term of a formula."""
    return isinstance(thing, Symbolic | int | float | complex | np.number)


def refuse_data(number: Symbolic, other: object) -> None:
    """Refuses what Python or NumPy would otherwise repeat, or treat element by element."""
    if isinstance(other, str | np.ndarray):
        fix = "sp.dim(name) makes a dimension, and snp.asarray makes a value of one"
        argument, expected = f"what {number} meets in arithmetic", "a number, a Dim or a value"
        raise ArgumentError.WrongType(argument, expected, describe(other), fix=fix)


def inexact(operator: Operator, *, reflected: bool = False) -> Callable[[Symbolic, Any], Formula]:
    """The method that makes a formula with this operator."""

    def method(self: Symbolic, other: Any) -> Formula:
        if not is_number(other):
            refuse_data(self, other)
            return NotImplemented  # type: ignore[no-any-return]
        terms = self, _as_term(other)
        return Formula(operator, *(terms[::-1] if reflected else terms))

    return method


def _as_term(number: Any) -> Term:
    if isinstance(number, Symbolic):
        return number
    if isinstance(number, int | np.integer):
        whole = as_int(number, "a number that meets a Dim")
        require_within("bits in a number", whole.bit_length(), MAX_BITS)
        return whole
    return complex(number) if isinstance(number, complex | np.complexfloating) else float(number)


def _refused(use: str) -> Callable[..., Any]:
    """A method that needs the number itself, unless it meets a value, which then takes over."""

    def method(self: Formula, *others: object) -> Any:
        if all(map(is_number, others)):
            raise DimensionError.NotConcrete(str(self), use)
        return NotImplemented

    return method


class Formula(Symbolic):
    """A float or a complex number that is worked out from sizes. It has no dtype of its own."""

    __slots__ = ("depth", "is_complex", "operator", "size", "terms")

    def __init__(self, operator: Operator, *terms: Term) -> None:
        if operator == "/" and not isinstance(terms[1], Symbolic) and terms[1] == 0:
            raise DimensionError.InvalidDivisor(0)
        self.operator, self.terms = operator, terms
        inner = [term for term in terms if isinstance(term, Formula)]
        self.depth: int = 1 + max((term.depth for term in inner), default=0)
        self.size: int = len(terms) + sum(term.size for term in inner)
        require_within("levels of nesting", self.depth, MAX_DEPTH)
        require_within("parts", self.size, MAX_SIZE)
        self.is_complex: bool = operator != "abs" and any(map(is_complex, terms))

    __add__, __radd__ = inexact("+"), inexact("+", reflected=True)
    __sub__, __rsub__ = inexact("-"), inexact("-", reflected=True)
    __mul__, __rmul__ = inexact("*"), inexact("*", reflected=True)
    __truediv__, __rtruediv__ = inexact("/"), inexact("/", reflected=True)
    __pow__, __rpow__ = inexact("**"), inexact("**", reflected=True)
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refused("a division with a remainder")
    __divmod__ = __rdivmod__ = __mod__
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = _refused("a comparison")
    __bool__ = __round__ = _refused("place of a Python number")
    __hash__ = object.__hash__

    def __neg__(self) -> Formula:
        return Formula("*", -1, self)

    def __pos__(self) -> Formula:
        return self

    def __abs__(self) -> Formula:
        return Formula("abs", self)

    def __repr__(self) -> str:
        if self.operator == "abs":
            return f"abs({self.terms[0]})"
        texts = (f"({t})" if " " in t or t[0] == "-" else t for t in map(str, self.terms))
        return f" {self.operator} ".join(texts)


def is_complex(term: Term) -> bool:
    """Whether a term may have an imaginary part."""
    return term.is_complex if isinstance(term, Formula) else isinstance(term, complex)
