"""The standard's questions about dtypes, and about the library itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call
from semprog.ir.value import Value
from semprog.numpy._options import as_choice
from semprog.numpy._promotion import result_dtype
from semprog.numpy._protocols import DEVICE, check_device
from semprog.types import DType
from semprog.types import dtypes as D
from semprog.types.formulas import Symbolic
from semprog.types.tensor import MAX_RANK

__all__ = ["__array_namespace_info__", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

_KINDS: dict[str, Sequence[D.Kind]] = {
    "bool": ["bool"],
    "signed integer": ["signed"],
    "unsigned integer": ["unsigned"],
    "integral": D.INTEGER,
    "real floating": D.FLOAT,
    "complex floating": ["complex"],
    "numeric": D.NUMBER,
}
_STANDARD = [dtype for dtype in D.BY_NAME.values() if dtype not in (D.f16, D.bf16)]


class FloatInfo(NamedTuple):
    """The limits of a float."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    """The limits of an integer."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(thing: object, kind: str | None = None) -> DType:
    dtype = thing.dtype if isinstance(thing, Value) else D.as_dtype(thing)
    if kind and not isdtype(D.real_part(dtype), kind):
        raise ArgumentError.InvalidValue("the dtype", kind, str(dtype))
    return dtype


@checked_call
def finfo(type: DType | Value, /) -> FloatInfo:
    """The limits of a float dtype, or of the parts of a complex one."""
    dtype = D.real_part(_dtype_of(type, "real floating"))
    info = ml_dtypes.finfo(dtype.storage)
    eps, most, smallest = map(float, (info.eps, info.max, info.smallest_normal))
    return FloatInfo(info.bits, eps, most, -most, smallest, dtype)


@checked_call
def iinfo(type: DType | Value, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type, "integral")
    info = np.iinfo(dtype.storage)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


@checked_call
def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether a dtype is another, or is of a kind such as `"integral"`, or is one of several."""
    if isinstance(kind, tuple):
        return True in [isdtype(dtype, each) for each in kind]
    if isinstance(kind, str):
        return D.as_dtype(dtype).kind in _KINDS[as_choice(kind, "kind", _KINDS)]
    return D.as_dtype(dtype) == D.as_dtype(kind)


@checked_call
def result_type(*arrays_and_dtypes: Value | DType | complex) -> DType:
    """The dtype that an operator promotes these to."""
    if not arrays_and_dtypes:
        raise ArgumentError.Signature("result_type", "give at least one array or dtype")
    given = (np.bool_(x) if isinstance(x, bool) else x for x in arrays_and_dtypes)
    scalars = int | float | complex | np.generic | Symbolic
    return result_dtype(*(x if isinstance(x, scalars) else _dtype_of(x) for x in given))


@checked_call
def can_cast(from_: DType | Value, to: DType, /) -> bool:
    """Whether one dtype promotes to another, which holds all of its numbers."""
    source, target = _dtype_of(from_), D.as_dtype(to)
    return result_dtype(source, target) == target and np.can_cast(source.storage, target.storage)


class Info:
    """What the library supports."""

    def capabilities(self) -> dict[str, Any]:
        """A shape that depends on data is a cut."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> str:
        """The only device."""
        return DEVICE

    def devices(self) -> tuple[str, ...]:
        """The only device."""
        return (DEVICE,)

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The dtypes that Python's numbers and indices take."""
        check_device(device)
        inexact = {"real floating": D.f32, "complex floating": D.c64}
        return inexact | {"integral": D.i32, "indexing": D.i32}

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes by name: all, or those of a kind."""
        check_device(device)
        return {each.storage.name: each for each in _STANDARD if not kind or isdtype(each, kind)}


def __array_namespace_info__() -> Info:
    """What the library supports."""
    return Info()
