"""How other libraries reach a value: through NumPy's dispatch, or the array API's namespace."""

import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from semprog.errors import ProgramBuildError
from semprog.errors.argument import checked_call
from semprog.ir.value import Value
from semprog.numpy._options import as_choice

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

DEVICE = "program"
"""The one device of all values. Where a program runs is chosen when it is lowered."""

_COUNTERPARTS = {
    "numpy": "semprog.numpy",
    "numpy.fft": "semprog.numpy.fft",
    "numpy.linalg": "semprog.numpy.linalg",
    "scipy.special": "semprog.numpy.special",
}
_EQUALITIES = (np.equal, np.not_equal)
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal)


def _counterpart(function: Any) -> Callable[..., Any] | None:
    """Our function for one of theirs. Another library's may have the same name and not be it."""
    name = function.__name__
    for theirs, ours in _COUNTERPARTS.items():
        module = sys.modules[ours]
        if name in module.__all__ and getattr(sys.modules.get(theirs), name, None) is function:
            found: Callable[..., Any] = getattr(module, name)
            return found
    return None


def _refuse(value: Value, use: str) -> NoReturn:
    fix = "write it with the functions of semprog.numpy"
    raise ProgramBuildError.NotConcrete(repr(value), use, fix=fix)


def array_function(self: Value, function: Any, types: Any, args: Any, keywords: Any) -> Any:
    """NumPy calls this for `np.sum(value)` and its like."""
    if (ours := _counterpart(function)) is None:
        _refuse(self, f"np.{function.__module__}.{function.__name__}".replace(".numpy.", ".", 1))
    return ours(*args, **keywords)


def array_ufunc(self: Value, ufunc: Any, method: str, *operands: Any, **keywords: Any) -> Any:
    """NumPy calls this for `np.tanh(value)`, and for `array + value`."""
    (first, *others), name = operands, ufunc.__name__
    if "out" in keywords:
        use, fix = "an update of a NumPy array", "write a = a + x in place of a += x"
        raise ProgramBuildError.NotConcrete(repr(self), use, fix=fix)
    if method != "__call__" or (ours := _counterpart(ufunc)) is None:
        _refuse(self, f"np.{name}.{method}".removesuffix(".__call__"))
    if ufunc in _EQUALITIES and not isinstance(first, Value):  # This may be `array == value`.
        raise ProgramBuildError.NotConcrete(repr(self), f"np.{name}", fix=f"use snp.{name}")
    if ufunc in _COMPARISONS and isinstance(first, np.ndarray) and not first.shape:
        first = first[()]  # NumPy wraps the scalar of `scalar < value`, which must stay weak.
    return ours(first, *others, **keywords)


@checked_call
def array_namespace(self: Value, /, *, api_version: str | None = None) -> ModuleType:
    """The functions of the Python array API standard, for values."""
    as_choice(api_version, "api_version", (None, *API_VERSIONS))
    return import_module("semprog.numpy._array_api")


def check_device(device: object) -> None:
    """Refuses a device other than that of all values."""
    as_choice(device, "device", (None, DEVICE))


@checked_call
def to_device(self: Value, device: str, /, *, stream: None = None) -> Value:
    """The value itself, since all values have one `device`. The array API asks for this method."""
    check_device(device)
    as_choice(stream, "stream", (None,))
    return self
