"""Turns what users pass into arrays, and keeps the arrays that programs hold safe from change."""

from __future__ import annotations

import sys
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from semprog.errors import ArgumentError, ProgramBindingError
from semprog.errors.base import describe
from semprog.ir.containers import excess
from semprog.types import DType, TensorType
from semprog.types.dtypes import BREADTH, BY_STORAGE, INEXACT, PYTHON_DEFAULTS, as_dtype

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]

_ADOPTED: WeakValueDictionary[int, Array] = WeakValueDictionary()


def immutable(array: Any) -> Array:
    """A copy that nobody can write to. An array that is such a copy already is shared."""
    if is_immutable(array):
        return array  # type: ignore[no-any-return]
    array = concrete(array)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    # NumPy refuses to make an array writable again when `bytes` is behind it.
    return np.ndarray(array.shape, array.dtype, array.tobytes())


def is_immutable(array: Any) -> bool:
    """Whether an array is a plain one over memory that cannot change."""
    if type(array) is not np.ndarray or array.flags.writeable:
        return False
    over_bytes = isinstance(array.base, bytes) and array.flags.c_contiguous and array.flags.aligned
    return (over_bytes and array.dtype in BY_STORAGE) or id(array) in _ADOPTED


def concrete(array: object) -> Array:
    """The contents of any library's array."""
    try:
        return np.asarray(array)
    except (TypeError, RuntimeError) as error:  # A JAX tracer, or a donated array.
        raise ArgumentError.WrongType("an array", "concrete", describe(array)) from error


def adopt(array: Array) -> Array:
    """Marks an array over immutable memory as one that needs no private copy."""
    _ADOPTED[id(array)] = array
    return array


def read_only(array: Array) -> Array:
    """A view that refuses writes."""
    view = array.view()
    view.flags.writeable = False
    return view


def is_array(thing: object) -> bool:
    """Whether `thing` is NumPy's or another library's array. A NumPy scalar is just a number."""
    if isinstance(thing, np.ndarray):
        return not thing.dtype.hasobject and not hasattr(thing, "mask")
    if isinstance(thing, np.generic) or type(thing).__module__.startswith("semprog."):
        return False
    return all(hasattr(type(thing), name) for name in ("shape", "dtype", "__array__"))


def type_of(array: Any) -> TensorType:
    """The exact type of an array."""
    return TensorType(array.dtype, array.shape)


def same_bits(array: Array, other: Any) -> bool:
    """Whether `other` is an array with this one's dtype, shape and bits."""
    if array is other:
        return True
    alike = is_array(other) and (array.dtype, array.shape) == (other.dtype, other.shape)
    return alike and array.tobytes() == concrete(other).tobytes()


def _numbers(data: object) -> Array | None:
    """Nested lists of numbers as an object array, which keeps each number exactly."""
    if excess(data):
        return None
    pending = [data]
    while pending:
        if isinstance(item := pending.pop(), list | tuple | range):
            pending.extend(item)
        elif _number_dtype(item) is None:
            return None
    numbers = np.array(data, dtype=object)
    return numbers if all(map(_number_dtype, numbers.flat)) else None


def _number_dtype(number: object) -> DType | None:
    if isinstance(number, np.generic):
        return BY_STORAGE.get(number.dtype)
    return next((d for cls, d in PYTHON_DEFAULTS.items() if isinstance(number, cls)), None)


def _breadth(numbers: Array) -> int:
    return max((BREADTH[d.kind] for d in set(map(_number_dtype, numbers.flat)) if d), default=0)


def _convert(numbers: Array, dtype: DType) -> Array | None:
    """The numbers in `dtype`; None if one is of a broader kind, or is out of range."""
    storage = BY_STORAGE[dtype.storage]
    if _breadth(numbers) > BREADTH[storage.kind]:
        return None
    if storage.kind in ("signed", "unsigned"):
        limits = np.iinfo(storage.storage)
        if not all(limits.min <= int(number) <= limits.max for number in numbers.flat):
            return None
    if storage.kind not in ("float", "complex"):
        return numbers.astype(storage.storage)
    try:
        wide = numbers.astype(np.complex128 if storage.kind == "complex" else np.float64)
    except OverflowError:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = wide.astype(storage.storage)
        return narrow if np.array_equal(np.isfinite(narrow), np.isfinite(wide)) else None


def _strengthen(array: Any, dtype: DType) -> Any:
    """A Python number that JAX has wrapped, in `dtype` if that can take any number of its kind."""
    own = BY_STORAGE[array.dtype]
    fits = dtype.kind in INEXACT and BREADTH[own.kind] <= BREADTH[dtype.kind]
    return array.astype(dtype.storage) if fits and not array.shape else array


def as_tensor(data: Any, dtype: DType, input: str) -> Any:
    """What a user gave for an input: an array as it is, and numbers or lists in `dtype`."""
    if isinstance(data, np.ndarray) and not data.dtype.isnative:
        data = data.astype(data.dtype.newbyteorder("="))
    if is_array(data):
        if dtype.name == "u32" and str(data.dtype) == "key<fry>":  # One of JAX's random keys.
            return sys.modules["jax"].random.key_data(data)
        if getattr(data, "weak_type", False) and data.dtype != dtype.storage:
            return _strengthen(data, dtype)
        return data
    numbers = _numbers(data)
    if numbers is None or (array := _convert(numbers, dtype)) is None:
        raise ProgramBindingError.InvalidTensor(input, dtype, excess(data) or describe(data))
    return array


def as_literal(data: object, dtype: DType | None = None) -> Array:
    """A constant. Python numbers take `dtype`, or 32 bits; an array keeps its own dtype."""
    if dtype is None and isinstance(data, np.generic):
        data = np.asarray(data)
    if is_array(data):
        array = concrete(data)
        if as_dtype(array.dtype) != (dtype or as_dtype(array.dtype)):
            raise ArgumentError.WrongType("the constant", f"of dtype {dtype}", describe(data))
        return array
    if (numbers := _numbers(data)) is None:
        expected = "an array, a number or a rectangular list of numbers"
        raise ArgumentError.WrongType("a constant", expected, excess(data) or describe(data))
    if dtype is None:
        dtype = list(PYTHON_DEFAULTS.values())[_breadth(numbers) if numbers.size else 2]
    if (converted := _convert(numbers, dtype)) is None:
        raise ArgumentError.InvalidValue("a constant", f"what {dtype} can hold", describe(data))
    return converted
