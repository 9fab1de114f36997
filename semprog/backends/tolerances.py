"""Compares two arrays, within tolerances that suit their dtype."""

from __future__ import annotations

from numbers import Real
from typing import TypeAlias

import numpy as np

from semprog.errors import ArgumentError
from semprog.errors.argument import require_type
from semprog.ir.arrays import Array, type_of
from semprog.types.dtypes import BY_STORAGE, INEXACT, real_part

Tolerances: TypeAlias = tuple[float | None, float | None]
"""`rtol` and `atol`, each None for the dtype's default."""

_TOLERANCES = {2: 2e-2, 4: 1e-4, 8: 1e-9}
"""The default `rtol` and `atol`, by the bytes in a float."""


def require_tolerances(rtol: float | None, atol: float | None) -> None:
    """Refuses a tolerance that is neither None nor a number of at least 0."""
    for option, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not require_type(tolerance, Real, option) >= 0:
            raise ArgumentError.InvalidValue(option, "at least 0", repr(tolerance))


def outside(want: Array, have: Array, rtol: float | None, atol: float | None) -> Array:
    """Which elements of a float or complex array miss the wanted ones."""
    default = _TOLERANCES[real_part(BY_STORAGE[want.dtype]).itemsize]
    relative, absolute = (default if t is None else float(t) for t in (rtol, atol))
    a, b = want.astype(np.complex128), have.astype(np.complex128)
    with np.errstate(all="ignore"):
        return np.asarray(~np.isclose(b, a, relative, absolute, equal_nan=True))


def mismatch(
    want: Array, have: Array, rtol: float | None, atol: float | None
) -> tuple[str, float | None] | None:
    """How an array differs from the wanted one, as a phrase and the greatest error; or None."""
    if (want.dtype, want.shape) != (have.dtype, have.shape):
        return f"is {type_of(have)}, and not {type_of(want)}", None
    if (dtype := BY_STORAGE.get(want.dtype)) is None:
        return None if want.tobytes() == have.tobytes() else ("has other bits", None)
    if dtype.kind in INEXACT:
        wrong = outside(want, have, rtol, atol)
        with np.errstate(all="ignore"):
            errors = np.abs(want.astype(np.complex128) - have.astype(np.complex128))
            errors = np.nan_to_num(errors, nan=np.inf, posinf=np.inf)
    else:  # The difference wraps to its exact size, which that of two floats would not have.
        low, high = (pick(want, have).astype(np.uint64) for pick in (np.minimum, np.maximum))
        wrong, errors = want != have, np.subtract(high, low)
    if not wrong.any():
        return None
    at = tuple(map(int, np.unravel_index(np.where(wrong, errors, 0).argmax(), wrong.shape)))
    message = (
        f"differs in {wrong.sum()} of {wrong.size} elements, by up to {errors[at]:.6g}: "
        f"at {list(at)} it is {have[at]!s}, and not {want[at]!s}"
    )
    return message, float(errors[at])
