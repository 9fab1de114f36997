"""The JAX values that no dtype matches: a key is carried as its words, and `float0` as `bool`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import jax
import numpy as np

from semprog.frontends.jax.versions import bind


def is_key(dtype: Any) -> bool:
    """Whether a dtype is that of JAX's random keys."""
    extended = dtype is not None and not isinstance(dtype, np.dtype)
    return extended and bool(jax.numpy.issubdtype(dtype, jax.dtypes.prng_key))


@cache
def generator(dtype: Any) -> tuple[Any, tuple[int, ...]]:
    """The generator of the keys of this dtype, and the shape of one key's words."""
    found = []

    def inspect(key: Any) -> None:
        found.append((jax.random.key_impl(key), jax.random.key_data(key).shape))

    jax.eval_shape(inspect, jax.ShapeDtypeStruct((), dtype))
    return found[0]


def to_jax(array: Any, aval: Any) -> Any:
    """A program's array as the JAX value that it stands for."""
    if is_key(aval.dtype):
        return jax.random.wrap_key_data(array, impl=generator(aval.dtype)[0])
    return np.zeros(array.shape, aval.dtype) if aval.dtype == jax.dtypes.float0 else array


def from_jax(value: Any) -> Any:
    """A JAX value as a program holds it."""
    if is_key(dtype := getattr(value, "dtype", None)):
        return jax.random.key_data(value)
    return np.zeros(value.shape, bool) if dtype == jax.dtypes.float0 else value


def replay(eqn: Any, arrays: Sequence[Any]) -> list[Any]:
    """Runs an equation on a program's arrays."""
    operands = [to_jax(x, var.aval) for x, var in zip(arrays, eqn.invars, strict=True)]
    return [from_jax(result) for result in bind(eqn, operands)]
