"""Translations of the primitives on random keys. A key is carried as its 32-bit words."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry_prng_impl as threefry

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translation, Translations
from semprog.frontends.jax.words import generator, is_key
from semprog.ir import Value
from semprog.types import Guard
from semprog.types.dims import product
from semprog.types.dtypes import u32


def _each(function: Callable[..., Any], rank: int) -> Callable[..., Any]:
    """`function` mapped over `rank` leading axes."""
    return _each(jax.vmap(function), rank - 1) if rank else function


def _key_dtype(e: Equation) -> Any:
    return next(v.aval.dtype for v in (*e.eqn.invars, *e.eqn.outvars) if is_key(v.aval.dtype))


def _of_threefry(translate: Translation) -> Translation:
    """A translation that holds for JAX's default generator alone."""

    def translation(e: Equation, *operands: Value) -> Value | Sequence[Value]:
        if (name := generator(_key_dtype(e))[0]) != "threefry2x32":
            e.refuse(f"its generator is {name}, and only threefry2x32 has an op")
        return translate(e, *operands)

    return translation


def _seed(e: Equation, seeds: Value) -> Sequence[Value]:
    return e.expand(_each(threefry.seed, seeds.ndim), seeds)


def _split(e: Equation, keys: Value) -> Sequence[Value]:
    return e.expand(_each(lambda key: threefry.split(key, e.params["shape"]), keys.ndim - 1), keys)


def _bits(e: Equation, keys: Value) -> Sequence[Value]:
    def draw(key: Any) -> Any:
        return threefry.random_bits(key, e.params["bit_width"], e.params["shape"])

    return e.expand(_each(draw, keys.ndim - 1), keys)


def _fold_in(e: Equation, keys: Value, data: Value) -> Sequence[Value]:
    def fold(keys: Any, data: Any) -> Any:
        shape = jnp.broadcast_shapes(keys.shape[:-1], data.shape)
        stretched = jnp.broadcast_to(keys, (*shape, 2)), jnp.broadcast_to(data, shape)
        return _each(threefry.fold_in, len(shape))(*stretched)

    return e.expand(fold, keys, data)


def _counters(e: Equation) -> Sequence[Value]:
    """The high and low words of each element's row-major position."""
    shape = e.result_types[0].shape
    flat = e.emit(ops.Iota(u32, (product(shape),)))
    e.builder.guard(flat, Guard(product(shape), "<=", 2**32))
    high = e.emit(ops.BroadcastInDim(shape), e.builder.constant(np.uint32(0)))
    return [high, e.emit(ops.Reshape(shape), flat)]


def word_by_word(e: Equation, *operands: Value) -> Sequence[Value]:
    """A primitive that moves or compares keys, applied to each of their words in turn."""
    eqn = e.eqn

    def function(*arrays: Any) -> list[Any]:
        keyed = [is_key(var.aval.dtype) for var in eqn.invars]
        words = [
            eqn.primitive.bind(
                *(x[..., word] if key else x for x, key in zip(arrays, keyed, strict=True)),
                **eqn.params,
            )
            for word in range(*generator(_key_dtype(e))[1])
        ]
        groups = zip(*words, strict=True) if eqn.primitive.multiple_results else [words]
        results = [jnp.stack(group, axis=-1) for group in groups]
        return [_COMPARISONS[e.name](*results, axis=-1)] if e.name in _COMPARISONS else results

    return e.expand(function, *operands)


_COMPARISONS: dict[str, Callable[..., Any]] = {"eq": jnp.all, "ne": jnp.any}

WORD_BY_WORD = {
    *_COMPARISONS,
    *("broadcast_in_dim", "concatenate", "dynamic_slice", "dynamic_update_slice", "gather", "pad"),
    *("reshape", "rev", "scatter", "select_n", "slice", "split", "squeeze", "stack", "tile"),
    *("copy", "transpose", "unstack"),
}

TRANSLATIONS: Translations = {
    "iota_2x32_shape": _counters,
    "random_bits": _of_threefry(_bits),
    "random_fold_in": _of_threefry(_fold_in),
    "random_seed": _of_threefry(_seed),
    "random_split": _of_threefry(_split),
    **dict.fromkeys(("random_clone", "random_unwrap", "random_wrap"), lambda e, keys: keys),
}
