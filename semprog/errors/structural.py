"""Faults in the SSA structure of a program."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class ProgramStructuralError(SemprogError):
    """The values and operations do not form a valid SSA program."""

    InvalidValueReference: TypeAlias = "_InvalidValueReference"
    InvalidSsaOrder: TypeAlias = "_InvalidSsaOrder"


@variant("{e.user} names value {e.value}, which does not exist")
class _InvalidValueReference(ProgramStructuralError, ValueError):
    """An op or output names a value outside the table."""

    _: KW_ONLY
    user: str = "an operation"
    value: int | None = None


@variant("{e.user} {e.fault}; values are defined once, in order, and before they are used")
class _InvalidSsaOrder(ProgramStructuralError, ValueError):
    """A value is used before it is defined, or is defined twice or out of order."""

    _: KW_ONLY
    user: str = "an operation"
    fault: str = "is out of order"
