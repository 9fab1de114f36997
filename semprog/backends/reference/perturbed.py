"""Runs a program as another correct backend might: with other roundings, and other open choices.

How far such runs spread says how far a result can be trusted. The noise on a result is a function
of the number alone, and adding it twice changes nothing, so equal numbers stay equal and an op that
only moves data stays exact.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from semprog.ir.arrays import Array
from semprog.types.dtypes import BY_STORAGE, INEXACT

_EXACT = 2**7
"""Whole numbers up to this are taken for exponents, counts and masks, which nothing rounds."""


def is_inexact(x: Array) -> bool:
    return x.dtype in BY_STORAGE and BY_STORAGE[x.dtype].kind in INEXACT


class Noise:
    """Seeded changes to the last `bits` bits of floats. An odd seed also flushes subnormals."""

    def __init__(self, seed: int, bits: int) -> None:
        self._seed, self._bits = seed, bits
        self._random = np.random.default_rng(seed)

    def input(self, x: Array) -> Array:
        """Moves each element on its own. Only an odd seed moves small whole numbers."""
        return self._on_parts(x, self._moved)

    def result(self, x: Array) -> Array:
        """Rounds as some other arithmetic would."""
        return self._on_parts(x, self._rounded)

    def unspecified(self, x: Array) -> Array:
        """Stands for any other valid result: one of the other sign, or in another basis."""
        factors = self._random.normal(size=x.shape) if self._seed else -1
        return np.asarray(x * factors).astype(x.dtype)

    def _on_parts(self, x: Array, change: Callable[[Array], Array]) -> Array:
        if not is_inexact(x):
            return x
        limits = ml_dtypes.finfo(x.dtype)
        parts = np.ascontiguousarray(x).reshape(-1).view(limits.dtype)
        with np.errstate(all="ignore"):
            changed = change(parts)
            changed = np.where(np.isfinite(parts) & np.isfinite(changed), changed, parts)
            if self._seed % 2:
                changed = np.where(abs(changed) < limits.tiny, np.zeros_like(parts), changed)
        return changed.view(x.dtype).reshape(x.shape)

    def _bits_of(self, x: Array) -> int:
        return min(self._bits, int(ml_dtypes.finfo(x.dtype).nmant) // 2)

    def _moved(self, x: Array) -> Array:
        step = 2.0 ** (self._bits_of(x) - 1) * float(ml_dtypes.finfo(x.dtype).eps)
        moved = (x * (1 + step * self._random.choice([-1, 1], x.shape))).astype(x.dtype)
        return moved if self._seed % 2 else np.where(_is_exact(x), x, moved)

    def _rounded(self, x: Array) -> Array:
        words: Any = abs(x).view(f"u{x.itemsize}").astype(np.uint64)
        bits = self._bits_of(x)
        hashed = ((words >> bits) + self._seed) * np.uint64(0x9E3779B97F4A7C15) >> (64 - bits)
        rounded = (words >> bits << bits | hashed).astype(f"u{x.itemsize}").view(x.dtype)
        return np.where(_is_exact(x), x, np.where(x < 0, -rounded, rounded))


def _is_exact(x: Array) -> Array:
    return np.asarray((x == np.trunc(x)) & (abs(x) <= _EXACT))


def overflows(operands: Sequence[Array], results: Sequence[Array]) -> bool:
    """Whether an op made an infinity from finite floats, as exact arithmetic may not."""
    floats = list(filter(is_inexact, operands))
    infinite = any(np.isinf(y).any() for y in filter(is_inexact, results))
    return infinite and bool(floats) and all(np.isfinite(x).all() for x in floats)
