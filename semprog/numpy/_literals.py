"""Numbers and arrays in a dtype that the user asked for, converted as NumPy converts them.

They are converted before they enter the program, so that a 64-bit source leaves no trace in it.
The exception is an array that would lose its fractions or imaginary parts, which `Convert` defines.
"""

import math
from typing import Any

import numpy as np

from semprog.ir.arrays import as_literal, is_array
from semprog.ir.value import Value
from semprog.numpy._promotion import asvalue
from semprog.types import Dim, DType
from semprog.types.dtypes import BY_STORAGE, INEXACT, INTEGER, as_dtype


def is_number(thing: object) -> bool:
    """Whether `thing` is a Python or NumPy scalar."""
    return isinstance(thing, int | float | complex) or (
        isinstance(thing, np.generic) and thing.dtype in BY_STORAGE
    )


def cast_number(number: Any, dtype: DType) -> Any:
    """A number of a kind that `dtype` holds, unless it is complex or has no integer part."""
    if dtype.kind == "bool" or isinstance(number, bool):
        return np.bool_(number)
    truncated = dtype.kind in INTEGER and isinstance(number, float | np.floating)
    return int(number) if truncated and math.isfinite(number) else number


def cast(item: object, dtype: DType) -> Value:
    """A number, array, extent or value as a value of `dtype`. An integer must fit in it."""
    if is_number(item):
        return asvalue(cast_number(item, dtype), dtype)
    if isinstance(item, Dim) and dtype.kind == "bool":
        item = asvalue(item)
    elif is_array(item):
        array = as_literal(item)
        kind = as_dtype(array.dtype).kind
        if kind not in INEXACT or dtype.kind in (kind, "complex", "bool"):
            with np.errstate(over="ignore"):
                item = array.astype(dtype.storage, copy=False)
    return asvalue(item, dtype)
