"""Attributes: the immutable data that an op holds.

Each attribute has one exact text. It is what the printer shows and the fingerprint hashes, and ops
are equal only if those texts are, so `0.0` is not `-0.0`, `1` is not `True`, and a NaN equals
itself.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NewType

import numpy as np

from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.ir.arrays import Array, immutable, is_array, type_of
from semprog.ir.containers import excess
from semprog.types import Dim, DType
from semprog.types.dtypes import as_dtype

Attribute = NewType("Attribute", object)
"""The annotation of a core op's attribute that may be whatever an extension op's may."""

MAX_DEPTH = 32
"""How deeply an attribute's tuples may nest."""

_EXPECTED = "None, a bool, number, string, bytes, enum, dtype, extent, array or tuple of these"


def freeze_attribute(value: Any, name: str, depth: int = 0) -> Any:
    """`value` checked, with a private copy of any array in it. Unchanged if it has none."""
    if depth == 0 and (reason := excess(value)):
        raise ArgumentError.WrongType(f"attribute {name!r}", _EXPECTED, reason)
    if isinstance(value, tuple) and depth < MAX_DEPTH:
        items = [freeze_attribute(item, name, depth + 1) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return tuple(items)
    if value is None or isinstance(value, Enum | Dim | DType):
        return value
    if type(value) in (bool, int, float, complex, str, bytes):
        return value
    try:
        if isinstance(value, np.generic):
            return value if as_dtype(value.dtype) else None
        if isinstance(value, np.dtype | type):
            return value if as_dtype(value) else None
        if is_array(value) and as_dtype(value.dtype):
            return immutable(value)
    except TypeError:
        pass
    raise ArgumentError.WrongType(f"attribute {name!r}", _EXPECTED, describe(value))


def leaves(value: Any) -> Iterator[Any]:
    """Everything in an attribute that is not a tuple."""
    if isinstance(value, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def map_dims(value: Any, function: Callable[[Dim], Any]) -> Any:
    """An attribute with `function` applied to each symbolic extent in it."""
    if isinstance(value, tuple):
        return tuple(map_dims(item, function) for item in value)
    return function(value) if isinstance(value, Dim) else value


def write_array(array: Array) -> str:
    """An array in full, as `f32[2](1.0, 2.0)`."""
    return f"{type_of(array)}({', '.join(map(_write_element, array.flat))})"


def digest_array(array: Array) -> str:
    """A short stand-in for an array, which differs whenever the array does."""
    return f"{type_of(array)}#{hashlib.sha256(array.reshape(-1).view(np.uint8).data).hexdigest()}"


def write_attribute(value: Any, array: Callable[[Array], str] = write_array) -> str:
    """The exact text of an attribute."""
    match value:
        case Enum():
            member = value.name or str(value.value)  # A flag may have no name.
            return f"enum({json.dumps(type(value).__name__)}, {json.dumps(member)})"
        case np.generic():
            return f"{as_dtype(value.dtype)}({_write_element(value)})"
        case None | bool():
            return str(value).lower()
        case int() | Dim():
            return str(value)
        case float() | complex():
            return _write_element(np.asarray(value)[()])
        case str():
            return json.dumps(value)
        case bytes():
            return f'bytes("{value.hex()}")'
        case tuple():
            items = [write_attribute(item, array) for item in value]
            return f"({', '.join(items)}{',' * (len(items) == 1)})"
        case np.ndarray():
            return array(value)
    return str(as_dtype(value))


def _write_element(number: Any) -> str:
    kind = as_dtype(number.dtype).kind
    if kind == "complex":
        return f"complex({_write_element(number.real)}, {_write_element(number.imag)})"
    if kind != "float":
        return str(number.item()).lower()
    if number == number:  # noqa: PLR0124 (a NaN test that bfloat16 has too)
        native = isinstance(number, np.floating)  # `str` would follow NumPy's print options.
        short = float(np.format_float_scientific(number) if native else f"{float(number):g}")
        return repr(short if type(number)(short) == number else float(number))
    if number.tobytes() == type(number)(float("nan")).tobytes():
        return "nan"
    return f"nan({int.from_bytes(number.tobytes(), 'little')})"
