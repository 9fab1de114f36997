"""Misuse of a function of the library itself."""

from __future__ import annotations

from typing import Any, TypeAlias, TypeVar, get_args

from semprog.errors.base import SemprogError, describe, variant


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


_T = TypeVar("_T")


def require_type(thing: _T, cls: Any, argument: str) -> _T:
    """A user's argument, checked to be an instance of a class or of a union of classes."""
    if not isinstance(thing, cls):
        expected = " or ".join(option.__name__ for option in get_args(cls) or [cls])
        raise ArgumentError.WrongType(argument, f"of type {expected}", describe(thing))
    return thing
