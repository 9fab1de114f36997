"""Reads types, extents, guards and attributes: the inverse of how `ir.attributes` writes them.

Extents are read in their normal form, and are not simplified until they are assembled.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from lark import Token, Transformer

from semprog.errors import FileError
from semprog.formats.description import EnumMember
from semprog.formats.grammar import Fault, Reader, Source
from semprog.ir.arrays import Array, as_literal, immutable
from semprog.types import Dim, DType, Extent, Guard, TensorType, dim
from semprog.types import polynomials as P
from semprog.types.cuts import make_cut
from semprog.types.dims import from_poly, to_poly
from semprog.types.dtypes import BY_NAME, c128, f64, real_part
from semprog.types.normal import NORMAL

_ARITHMETIC: Mapping[str, Callable[[P.Poly, P.Poly], P.Poly]] = {
    "+": P.add,
    "-": P.subtract,
    "*": P.multiply,
    "//": NORMAL.floor_divide,
    "%": NORMAL.remainder,
}


@dataclass(frozen=True)
class Reading:
    """Some text, and what its names refer to."""

    source: Source
    bounded: dict[str, Dim] = field(default_factory=dict)
    tensors: Sequence[Array] = ()
    """The arrays that a file stores apart, which `@0` and so on name."""
    functions: dict[str, Any] = field(default_factory=dict)

    def read(self, reader: Reader, start: str) -> Any:
        token = READING.set(self)
        try:
            return reader.read(self.source, start)
        finally:
            READING.reset(token)


READING: ContextVar[Reading] = ContextVar("semprog text")
"""What is being read. A parser is slow to make, so all threads share it and its transformer."""


class _Nan(NamedTuple):
    bits: int


class _Complex(NamedTuple):
    real: Any
    imag: Any


class Literals(Transformer[Token, Any]):
    """One method for each rule of the grammar below the level of an operation."""

    def word(self, items: list[Token]) -> str:
        return str(items[0])

    def string(self, items: list[Token]) -> str:
        return unquote(items[0], items[0])

    def natural(self, items: list[Token]) -> int:
        try:
            return int(items[0])
        except ValueError:
            limit = sys.get_int_max_str_digits()
            raise FileError.LimitExceeded("the number of digits in an integer", limit) from None

    def built_in(self, items: list[Token]) -> DType:
        return BY_NAME[items[0]]

    def external(self, items: list[Any]) -> DType:
        return DType.external(items[0], identity=items[1])

    def type(self, items: list[Any]) -> TensorType:
        return TensorType(items[0], items[1:])

    def dimension(self, items: list[str]) -> Dim:
        bounded = READING.get().bounded
        return bounded[items[0]] if items[0] in bounded else dim(items[0])

    def arithmetic(self, items: list[Any]) -> Extent:
        lhs, operator, rhs = items
        return from_poly(_ARITHMETIC[operator](to_poly(lhs), to_poly(rhs)))

    def negative(self, items: list[Extent]) -> Extent:
        return -items[0]

    def cut(self, items: list[Any]) -> Extent:
        number, bound = items
        if bound is None:
            return from_poly(P.of_atom(P.Atom(0, "free", f"{P.CUT}{number}")))
        return from_poly(make_cut(number, to_poly(bound), abbreviate=False))

    def minimum(self, items: list[Extent]) -> Extent:
        return from_poly(reduce(NORMAL.minimum, map(to_poly, items)))

    def maximum(self, items: list[Extent]) -> Extent:
        return from_poly(reduce(NORMAL.maximum, map(to_poly, items)))

    def guard(self, items: list[Any]) -> Guard:
        return Guard(items[0], items[1].value, items[2])

    def none(self, _: list[Any]) -> None:
        return None

    def truth(self, items: list[Token]) -> bool:
        return str(items[0]) == "true"

    def real(self, items: list[Token]) -> float:
        if np.isinf(number := float(items[0])) and not items[0].endswith("inf"):
            raise Fault("this number is too large for a float; an infinity is written inf")
        return number

    def nan(self, items: list[int]) -> float | _Nan:
        return _Nan(items[0]) if items else float("nan")

    def complex(self, items: list[Any]) -> _Complex:
        return _Complex(*items)

    def number(self, items: list[Any]) -> Any:
        if isinstance(items[0], float):
            return items[0]
        return _elements(c128 if isinstance(items[0], _Complex) else f64, items).item()

    def hexadecimal(self, items: list[str]) -> bytes:
        try:
            return bytes.fromhex(items[0])
        except ValueError:
            raise Fault("bytes are written as pairs of hexadecimal digits") from None

    def member(self, items: list[str]) -> EnumMember:
        return EnumMember(*items)

    def sequence(self, items: list[Any]) -> tuple[Any, ...]:
        return tuple(items)

    def scalar(self, items: list[Any]) -> Any:
        return _elements(items[0], items[1:])[0]

    def array(self, items: list[Any]) -> Array:
        type, *elements = items
        if (count := type.size) != len(elements):
            raise Fault(f"{type} needs {count} elements, but has {len(elements)}")
        flat = _elements(type.dtype, elements)
        try:
            return immutable(flat.reshape(type.shape))
        except (TypeError, ValueError):  # It is empty, with another extent symbolic or too large.
            raise Fault(f"no array can have the type {type}") from None

    def stored(self, items: list[int]) -> Array:
        tensors = READING.get().tensors
        if items[0] >= len(tensors):
            raise Fault(f"there is no stored tensor {items[0]}")
        return tensors[items[0]]


def unquote(quoted: str, token: Token) -> str:
    """The contents of a string, which has JSON's escapes."""
    try:
        return str(json.loads(quoted, strict=False))
    except ValueError:
        raise Fault("this string has an invalid escape; write a backslash twice", token) from None


def _elements(dtype: DType, items: Sequence[Any]) -> Array:
    """A flat array with exactly the bits that are written."""
    if dtype.kind == "complex":
        parts = [part for x in items for part in (x if isinstance(x, _Complex) else (x, 0))]
        return _elements(real_part(dtype), parts).view(dtype.storage)
    if dtype.kind == "external" or any(isinstance(x, _Complex) for x in items):
        raise Fault(f"these are not elements of {dtype}")
    array = as_literal([float("nan") if isinstance(x, _Nan) else x for x in items], dtype)
    bits = array.view(f"u{dtype.itemsize}")
    for position, item in enumerate(items):
        if isinstance(item, _Nan):
            bits[position] = item.bits % 256**dtype.itemsize
            if bits[position] != item.bits or array[position] == array[position]:
                raise Fault(f"{item.bits} is not the bit pattern of a NaN of {dtype}")
    return array


FRAGMENTS = Reader(Literals(), "type", "guard", "literal")
"""Reads the strings in a spec or a file."""
