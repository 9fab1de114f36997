"""Faults that the testing and debugging tools find."""

from __future__ import annotations

from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class CheckError(SemprogError):
    """Something that was checked does not hold."""

    BrokenDeclaration: TypeAlias = "_BrokenDeclaration"
    NonFinite: TypeAlias = "_NonFinite"
    NotEquivalent: TypeAlias = "_NotEquivalent"
    Overflow: TypeAlias = "_Overflow"


@variant("{e.op} breaks its declaration of {e.declaration}: {e.reason}")
class _BrokenDeclaration(CheckError):
    """`testing.check_op` finds that an op does not do what it declares."""

    op: str
    declaration: str
    reason: str


@variant("{e.context}: {e.nan_count} NaN and {e.inf_count} infinite among {e.total} elements")
class _NonFinite(CheckError, FloatingPointError):
    """`debug.check_finite` meets a NaN or an infinity."""

    context: str
    nan_count: int
    inf_count: int
    total: int


@variant("the programs are not equivalent: {e.difference}")
class _NotEquivalent(CheckError, AssertionError):
    """`testing.assert_equivalent` finds a difference."""

    difference: str


@variant("a result of {e.op} does not fit in 32 bits")
class _Overflow(CheckError, OverflowError):
    """A program from `transforms.narrow(check=True)` meets an integer that would wrap."""

    op: str
