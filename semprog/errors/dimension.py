"""Faults in arithmetic on symbolic extents."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, TypeAlias

from semprog.errors.base import SemprogError, variant

if TYPE_CHECKING:
    from semprog.types import Guard


class DimensionError(SemprogError):
    """An expression of dimensions has no answer."""

    Undecided: TypeAlias = "_Undecided"
    NotConcrete: TypeAlias = "_NotConcrete"
    InvalidDivisor: TypeAlias = "_InvalidDivisor"
    TooComplex: TypeAlias = "_TooComplex"


@variant(
    "whether {e.guard} depends on sizes that are not known yet; bound the dimension with "
    "sp.dim(name, max=...), require the relation with b.guard, or use sp.min_dim or sp.max_dim"
)
class _Undecided(DimensionError, TypeError):
    """Python asks for the truth of a relation that depends on sizes."""

    guard: Guard


@variant("the size of {e.extent} is not known yet, so it cannot be used in {e.use}")
class _NotConcrete(DimensionError, TypeError):
    """A symbolic extent is used as a Python number, or with a float."""

    extent: str
    use: str
    _: KW_ONLY
    fix: str = "snp.asarray(size, dtype) makes a value of it"


@variant("an extent cannot be divided by {e.divisor}")
class _InvalidDivisor(DimensionError, ZeroDivisionError):
    """An extent is divided by zero."""

    divisor: int


@variant("an expression of dimensions may have at most {e.limit} {e.subject}")
class _TooComplex(DimensionError, ValueError):
    """An expression passes a limit."""

    subject: str
    limit: int
