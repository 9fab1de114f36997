"""Faults in arithmetic on symbolic extents."""

from __future__ import annotations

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
    guard: Guard


@variant(
    "the size of {e.extent} is not known yet, so it cannot be used in {e.use}; "
    "snp.asarray({e.extent}) makes it a value"
)
class _NotConcrete(DimensionError, TypeError):
    extent: str
    use: str


@variant("an extent cannot be divided by {e.divisor}")
class _InvalidDivisor(DimensionError, ZeroDivisionError):
    divisor: int


@variant("an expression of dimensions may have at most {e.limit} {e.subject}")
class _TooComplex(DimensionError, ValueError):
    subject: str
    limit: int
