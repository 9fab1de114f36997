"""Tensor types. They are interned, so comparing or hashing one costs a pointer."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from semprog.errors import ArgumentError, DimensionError
from semprog.errors.argument import as_size, checked_call
from semprog.errors.base import describe
from semprog.types.dims import Dim, Extent, all_ints, as_extent, is_extent, product, proves
from semprog.types.dtypes import DType, DTypeLike, as_dtype

MAX_RANK = 64
"""NumPy's limit on the number of axes."""


@dataclass(frozen=True)
class UpTo:
    """An unnamed extent with a bound."""

    max: int

    def __repr__(self) -> str:
        return f"upto({self.max})"


@checked_call
def upto(max: int) -> UpTo:
    """An extent of at most `max`. Each input axis that has one gets a dimension of its own."""
    return UpTo(as_size(max, "the bound"))


Shape: TypeAlias = tuple[Extent, ...]
"""An extent for each axis."""
AxisLike: TypeAlias = int | str | Dim | UpTo | None

_INTERNED: WeakValueDictionary[tuple[str, Any], TensorType] = WeakValueDictionary()
_INTERNING = threading.RLock()


@dataclass(frozen=True, eq=False, repr=False, init=False)
class TensorType:
    """A dtype and a shape. `sp.f32[2, "n"]` is short for `TensorType(sp.f32, (2, "n"))`.

    A type written for an input may hold `None` or `sp.upto(8)`; the type of a value never does.
    """

    dtype: DType
    shape: Shape

    @checked_call
    def __new__(cls, dtype: DTypeLike, shape: Iterable[AxisLike]) -> TensorType:
        if type(shape) not in (tuple, list) and not _is_sequence(shape):
            raise ArgumentError.WrongType("a shape", "a sequence of extents", describe(shape))
        element = as_dtype(dtype)
        extents: Any = tuple(shape)
        if not all_ints(extents) or (extents and not 0 <= min(extents) <= max(extents) < 2**63):
            extents = tuple(map(_as_axis, extents))
        return _INTERNED.get((element.name, extents)) or _intern(element, extents)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> Extent:
        """The number of elements."""
        if not all(map(is_extent, self.shape)):
            raise DimensionError.NotConcrete(f"an unnamed axis of {self}", "a product")
        return product(self.shape)

    def __repr__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"

    def __reduce__(self) -> tuple[Any, ...]:
        return TensorType, (self.dtype, self.shape)


def _intern(dtype: DType, shape: Any) -> TensorType:
    if len(shape) > MAX_RANK:
        raise ArgumentError.InvalidValue("a rank", f"at most {MAX_RANK}", str(len(shape)))
    new = object.__new__(TensorType)
    vars(new).update(dtype=dtype, shape=shape)
    with _INTERNING:
        return _INTERNED.setdefault((dtype.name, shape), new)


def _is_sequence(shape: object) -> bool:
    """Whether iterating gives items in order. A value is not iterated, as that would add ops."""
    if hasattr(shape, "ndim"):
        return isinstance(shape, np.ndarray) and shape.ndim == 1
    return isinstance(shape, Iterable) and not isinstance(shape, str | bytes | set | dict)


def _as_axis(axis: object) -> Any:
    if axis is None or isinstance(axis, UpTo):
        return axis
    extent = as_extent(axis)
    if isinstance(extent, int):
        return as_size(extent, "an extent")
    if extent.name is None and proves(extent, "<=", -1):
        raise ArgumentError.InvalidValue("an extent", "at least 0", str(extent))
    return extent


def map_shape(type: TensorType, function: Callable[[Extent], Extent]) -> TensorType:
    """`type` with `function` applied to each extent."""
    return TensorType(type.dtype, map(function, type.shape))


def same_type(a: TensorType, b: TensorType) -> bool:
    """Whether two types are proved to be the same for all sizes."""
    if a is b:
        return True
    alike = a.dtype == b.dtype and a.ndim == b.ndim
    return alike and all(proves(m, "==", n) for m, n in zip(a.shape, b.shape, strict=True))


def write_types(types: Iterable[object]) -> str:
    """Types as a list in a message."""
    return ", ".join(map(str, types))
