"""Misuse of a function of the library itself."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast, get_args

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
_Function = TypeVar("_Function", bound=Callable[..., Any])


def require_type(thing: _T, cls: Any, argument: str) -> _T:
    """A user's argument, checked to be an instance of a class or of a union of classes."""
    if not isinstance(thing, cls):
        expected = " or ".join(option.__name__ for option in get_args(cls) or [cls])
        raise ArgumentError.WrongType(argument, f"of type {expected}", describe(thing))
    return thing


def require_signature(
    function: Callable[..., Any], name: str, args: tuple[Any, ...], keywords: dict[str, Any]
) -> None:
    """Refuses arguments that do not fit the parameters of `function`."""
    signature = inspect.signature(function)
    try:
        signature.bind(*args, **keywords)
    except TypeError as error:
        names = ", ".join(p for p in signature.parameters if p not in ("self", "cls"))
        raise ArgumentError.Signature(name, f"{error}; its parameters are ({names})") from None


def checked_call(function: _Function) -> _Function:
    """Makes a missing, extra or misspelt argument of a public function a typed error."""
    name = function.__qualname__.partition(".__")[0]

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            return function(*args, **keywords)
        except TypeError as error:
            if not isinstance(error, SemprogError):
                require_signature(function, name, args, keywords)
            raise

    return cast(_Function, call)
