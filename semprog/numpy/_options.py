"""Checks of the arguments that are flags, or one of a few words."""

from collections.abc import Collection
from typing import TypeVar

import numpy as np

from semprog.errors import ArgumentError
from semprog.errors.base import describe

_T = TypeVar("_T")


def as_flag(flag: object, argument: str) -> bool:
    """A user's option that is true or false."""
    if not isinstance(flag, bool | np.bool_):
        raise ArgumentError.WrongType(argument, "a bool", describe(flag))
    return bool(flag)


def as_choice(choice: _T, argument: str, options: Collection[object]) -> _T:
    """A user's option that is one of a few words or integers, or None."""
    if not isinstance(choice, str | int | np.integer | None) or choice not in options:
        raise ArgumentError.InvalidValue(argument, f"one of {tuple(options)}", describe(choice))
    return choice
