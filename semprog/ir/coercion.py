"""Turns what a user gives for a core op's attribute into the form that its annotation names."""

import types
import typing
from collections.abc import Callable
from typing import Any, Literal

from semprog.errors import ArgumentError
from semprog.errors.argument import as_int
from semprog.errors.base import describe
from semprog.ir.arrays import Array, as_literal, hold, is_array
from semprog.types import DType, Extent
from semprog.types.dims import as_extent
from semprog.types.dtypes import as_dtype


def coerce(value: Any, hint: Any, argument: str) -> Any:
    """`value` in the one form that an attribute of type `hint` takes."""
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if hint in _COERCIONS:
        return _COERCIONS[hint](value, argument)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else coerce(value, options[0], argument)
    if origin is Literal:
        if isinstance(value, str) and value in options:
            return str(value)
        raise ArgumentError.InvalidValue(argument, f"one of {options}", describe(value))
    if origin is not tuple:
        if isinstance(value, hint):
            return value
        raise ArgumentError.WrongType(argument, f"a {hint.__name__}", describe(value))
    if not isinstance(value, tuple | list | range) and not (is_array(value) and value.ndim == 1):
        raise ArgumentError.WrongType(argument, "a sequence", describe(value))
    if options[-1] is not ... and len(value) != len(options):
        raise ArgumentError.InvalidValue(argument, f"{len(options)} long", describe(value))
    return tuple(coerce(item, options[0], f"each item of {argument}") for item in value)


_COERCIONS: dict[Any, Callable[[Any, str], Any]] = {
    int: as_int,
    Extent: lambda value, _: as_extent(value),
    DType: lambda value, _: as_dtype(value),
    Array: lambda value, _: hold(as_literal(value)),
}
