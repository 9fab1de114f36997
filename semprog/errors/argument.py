"""Misuse of a function of the library itself."""

from __future__ import annotations

import inspect
import operator
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, field
from functools import wraps
from sys import _getframe
from typing import Any, TypeAlias, TypeVar, cast, get_args

from semprog.errors.base import SemprogError, describe, variant
from semprog.errors.escaping import printable
from semprog.errors.location import Location, is_plumbing
from semprog.errors.tracebacks import hide_frames, passed_user_code


class ArgumentError(SemprogError):
    """A function of the library was given something that it cannot use."""

    WrongType: TypeAlias = "_WrongType"
    InvalidValue: TypeAlias = "_InvalidValue"
    Signature: TypeAlias = "_Signature"

    function: str = ""
    """The name of the function that was called, where it is known."""

    @property
    def message(self) -> str:
        """What went wrong, after the name of the function."""
        return (f"{printable(self.function)}: " if self.function else "") + super().message


@variant("{e.argument} must be {e.expected}, but is {e.actual}")
class _WrongType(ArgumentError, TypeError):
    """An argument is of the wrong kind, such as a string for a value."""

    argument: str
    expected: str
    actual: str
    _: KW_ONLY
    fix: str = ""


@variant("{e.argument} must be {e.expected}, but is {e.actual}")
class _InvalidValue(ArgumentError, ValueError):
    """An argument is of the right kind but not allowed, such as a negative extent."""

    argument: str
    expected: str
    actual: str
    _: KW_ONLY
    fix: str = ""


@variant("{e.reason}")
class _Signature(ArgumentError, TypeError):
    """An argument is missing, extra or misspelt, or the call is not supported at all."""

    function: str = field()  # Required: without `field`, the enum's value would be a default.
    reason: str


_T = TypeVar("_T")
_Class = TypeVar("_Class", bound=type)
_Function = TypeVar("_Function", bound=Callable[..., Any])


def require_type(thing: _T, cls: Any, argument: str) -> _T:
    """A user's argument, checked to be an instance of a class or of a union of classes."""
    if not isinstance(thing, cls):
        names = " or ".join(option.__name__ for option in get_args(cls) or [cls])
        expected = "a function" if cls is Callable else f"of type {names}"
        raise ArgumentError.WrongType(argument, expected, describe(thing))
    return thing


def as_int(thing: object, argument: str) -> int:
    """A user's integer, Python's or NumPy's. A bool is not one."""
    if not isinstance(thing, bool):
        try:
            return operator.index(thing)  # type: ignore[arg-type]
        except TypeError:
            pass
    raise ArgumentError.WrongType(argument, "an integer", describe(thing))


def as_size(thing: object, argument: str) -> int:
    """A user's count, which fits in 63 bits."""
    if not 0 <= (size := as_int(thing, argument)) < 2**63:
        raise ArgumentError.InvalidValue(argument, "between 0 and 2**63 - 1", describe(size))
    return size


def as_path(path: object, argument: str = "path") -> str:
    """A user's path, checked to be one that a file can have."""
    if not isinstance(path, str | os.PathLike):
        raise ArgumentError.WrongType(argument, "a string or a path", describe(path))
    name = os.fsdecode(path)
    with suppress(UnicodeEncodeError):
        if b"\0" not in os.fsencode(name):
            return name
    raise ArgumentError.InvalidValue(argument, "a name that a file can have", repr(name))


def require_signature(
    function: Callable[..., Any], name: str, args: tuple[Any, ...], keywords: dict[str, Any]
) -> None:
    """Refuses arguments that do not fit the parameters of `function`."""
    signature = inspect.signature(function)
    try:
        signature.bind_partial(*args, **keywords)  # A misspelt keyword, before what it leaves out.
        signature.bind(*args, **keywords)
    except TypeError as error:
        shown = inspect.Signature(
            [
                p.replace(annotation=p.empty, default=p.empty)
                for p in signature.parameters.values()
                if p.name not in ("self", "cls")
            ]
        )
        raise ArgumentError.Signature(name, f"{error}; its parameters are {shown}") from None


def checked_call(function: _Function) -> _Function:
    """Marks a public function, whose refusals name it and show none of semprog's frames.

    A missing, extra or misspelt argument becomes a typed error too.
    """
    name = function.__qualname__.partition(".__")[0]

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        try:
            try:
                return function(*args, **keywords)
            except TypeError as error:
                if not isinstance(error, SemprogError):
                    require_signature(function, name, args, keywords)
                raise
        except SemprogError as error:
            if not is_plumbing(_getframe(1).f_globals.get("__name__")):
                hide_frames(error)
                # One that has passed through the user's own code is about a call that it made.
                if isinstance(error, ArgumentError) and not passed_user_code(error):
                    error.function = error.function or name
            raise

    return cast(_Function, call)


def checked_constructor(cls: _Class) -> _Class:
    """`checked_call` for the `__init__` that a dataclass is given."""
    cls.__init__ = checked_call(cls.__init__)  # type: ignore[misc]
    return cls


checked_constructor(Location)  # Here, since every error is built on `Location`.
