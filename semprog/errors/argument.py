"""Misuse of a function of the library itself."""

from __future__ import annotations

from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class ArgumentError(SemprogError):
    """A function of the library was given something that it cannot use."""

    WrongType: TypeAlias = "_WrongType"
    InvalidValue: TypeAlias = "_InvalidValue"
    Signature: TypeAlias = "_Signature"


@variant("{e.argument} must be {e.expected}, but is {e.actual}")
class _WrongType(ArgumentError, TypeError):
    argument: str
    expected: str
    actual: str


@variant("{e.argument} must be {e.expected}, but is {e.actual}")
class _InvalidValue(ArgumentError, ValueError):
    argument: str
    expected: str
    actual: str


@variant("{e.function}: {e.reason}")
class _Signature(ArgumentError, TypeError):
    function: str
    reason: str
