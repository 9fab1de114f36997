"""What an array holds, in one line."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, overload

import numpy as np

from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call
from semprog.errors.base import describe
from semprog.errors.escaping import printable
from semprog.ir import Value
from semprog.ir.arrays import Array, as_literal, is_array, type_of
from semprog.ir.internal import table_of
from semprog.types import DType, Extent, Shape, TensorType


@dataclass(frozen=True)
class _Typed:
    type: TensorType
    """The dtype and the shape."""

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        """The extents."""
        return self.type.shape

    @property
    def nbytes(self) -> Extent:
        """The size in bytes, which is symbolic if the shape is."""
        return self.type.size * self.dtype.itemsize


@dataclass(frozen=True)
class ValueSummary(_Typed):
    """What is known of a value before its program runs."""

    number: int
    """Its number in the program's text, where all inputs come first."""
    name: str | None
    """An input's name; None for any other value."""

    def __str__(self) -> str:
        named = "" if self.name is None else f" (input {printable(self.name)})"
        return f"%{self.number}{named}: {self.type}"


@dataclass(frozen=True)
class ArraySummary(_Typed):
    """Where an array is, and what it holds.

    `min`, `max` and `mean` are None if no element is finite. For complex numbers they are of the
    magnitudes.
    """

    device: str
    """`"host"` for a NumPy array, and otherwise the devices that hold it, such as `"gpu:0"`."""
    nan_count: int
    """How many elements are NaN."""
    inf_count: int
    """How many elements are infinite, with either sign."""
    min: float | None
    """The least finite element."""
    max: float | None
    """The greatest finite element."""
    mean: float | None
    """The mean of the finite elements."""

    @property
    def total(self) -> int:
        """The number of elements."""
        return int(self.type.size)

    def __str__(self) -> str:
        parts = [f"{self.type}", f"{self.nbytes} bytes on {self.device}"]
        parts += [f"{self.nan_count} NaN", f"{self.inf_count} inf"]
        for name, number in (("min", self.min), ("max", self.max), ("mean", self.mean)):
            if number is not None:
                parts.append(f"{name} {number:{'d' if isinstance(number, int) else '.6g'}}")
        return ", ".join(parts)


@overload
def inspect(x: Value, /) -> ValueSummary: ...  # type: ignore[overload-overlap]
@overload
def inspect(x: np.typing.ArrayLike, /) -> ArraySummary: ...
@checked_call
def inspect(x: object, /) -> ValueSummary | ArraySummary:
    """The statistics of an array, or the number and type of a value. It adds no op."""
    if isinstance(x, Value):
        return ValueSummary(x.type, table_of(x).number(table_of(x).require_own(x)), x.name)
    array = _as_array(x)
    finite = array[np.isfinite(array)]
    nan_count = int(np.count_nonzero(np.isnan(array)))
    inf_count = array.size - finite.size - nan_count
    return ArraySummary(type_of(array), _device(x), nan_count, inf_count, *_spread(finite))


def _as_array(x: object) -> Array:
    try:
        return as_literal(x)
    except ArgumentError:
        if is_array(x):
            raise
    expected = "a value, an array, or Python numbers that fit in 32 bits"
    raise ArgumentError.WrongType("x", expected, describe(x))


def _device(array: Any) -> str:
    if not hasattr(array, "devices"):
        return "host"
    return " ".join(f"{d.platform}:{d.id}" for d in sorted(array.devices(), key=lambda d: d.id))


def _spread(finite: Array) -> tuple[float | None, float | None, float | None]:
    """The least, the greatest and the mean."""
    if not finite.size:
        return None, None, None
    if finite.dtype.kind in "biu":
        return int(finite.min()), int(finite.max()), float(finite.mean(dtype=np.float64))
    with np.errstate(all="ignore"):
        wide = abs(finite.astype(complex)) if finite.dtype.kind == "c" else finite.astype(float)
        mean = float(wide.mean())
        if not math.isfinite(mean):  # The sum overflowed, though the mean cannot.
            mean = float((wide / wide.size).sum())
    return float(wide.min()), float(wide.max()), mean
