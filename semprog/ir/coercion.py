"""Turns what a user gives for a core op's attribute into the form that its annotation names."""

import types
import typing
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import Any, Literal, TypeAlias

from semprog.errors import ArgumentError
from semprog.errors.argument import as_int
from semprog.errors.base import describe
from semprog.ir.arrays import Array, as_literal, immutable, is_array, is_immutable
from semprog.ir.attributes import Attribute, freeze_attribute
from semprog.types import DType, Extent
from semprog.types.dims import all_ints, as_extent
from semprog.types.dtypes import as_dtype

Coercion: TypeAlias = Callable[[Any], Any]


def coercion(hint: Any, argument: str) -> Coercion:
    """The function that gives a value the one form that an attribute of type `hint` takes."""
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if hint in _COERCIONS:
        return partial(_COERCIONS[hint], argument)
    if origin in (types.UnionType, typing.Union):
        present = coercion(options[0], argument)
        return lambda value: None if value is None else present(value)
    if origin is Literal:
        return partial(_choice, options, argument)
    if origin is not tuple:
        return partial(_instance, hint, argument)
    items = [coercion(x, f"each item of {argument}") for x in options if x is not ...]
    length = len(options)
    takes_ints = options[0] in (int, Extent) and options[-1] is ...

    def sequence(value: Any) -> tuple[Any, ...]:
        if takes_ints and type(value) is tuple and all_ints(value):
            return value
        if not isinstance(value, tuple | list | range) and not (
            is_array(value) and value.ndim == 1
        ):
            raise ArgumentError.WrongType(argument, "a sequence", describe(value))
        if options[-1] is not ... and len(value) != length:
            raise ArgumentError.InvalidValue(argument, f"{length} long", describe(value))
        return tuple([item(x) for item, x in zip(cycle(items), value)])

    return sequence


def _choice(options: tuple[str, ...], argument: str, value: object) -> str:
    if isinstance(value, str) and value in options:
        return str(value)
    raise ArgumentError.InvalidValue(argument, f"one of {options}", describe(value))


def _instance(cls: type, argument: str, value: object) -> object:
    if isinstance(value, cls):
        return value
    raise ArgumentError.WrongType(argument, f"a {cls.__name__}", describe(value))


_COERCIONS: dict[Any, Callable[[str, Any], Any]] = {
    int: lambda argument, value: value if type(value) is int else as_int(value, argument),
    Extent: lambda _, value: as_extent(value),
    Attribute: lambda argument, value: freeze_attribute(value, argument),
    DType: lambda _, value: as_dtype(value),
    Array: lambda _, value: value if is_immutable(value) else immutable(as_literal(value)),
}
