"""Random numbers, as `jax.random` draws them from its default generator.

A key is a `u32[2]`, which is what `jax.random.key_data` gives. Each element is drawn from the key
and its own row-major position, so a shape may be symbolic, or depend on data.
"""

import math

import ml_dtypes
import numpy as np

from semprog import ops
from semprog.errors import ArgumentError
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy import _arithmetic as A
from semprog.numpy import _transcendental as T
from semprog.numpy._guards import require
from semprog.numpy._joining import stack
from semprog.numpy._promotion import as_axis, as_shape, asvalue, broadcast
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy._reduction import argmax
from semprog.numpy._reshaping import ShapeLike, reshaped
from semprog.numpy.special import erfinv
from semprog.types import DType, DTypeLike, Shape, TensorType
from semprog.types.dims import product, upper_bounds
from semprog.types.dtypes import FLOAT, INEXACT, INTEGER, as_dtype, c64, f32, f64, u8, u32, u64

__all__ = ["bernoulli", "bits", "categorical", "fold_in", "key", "normal", "split", "uniform"]


def _word(number: int) -> Value:
    return asvalue(number % 2**32, u32)


def _integer(number: Operand, argument: str) -> Value:
    x, c = asvalue(number), Constraints()
    c.kind(None, x.dtype, INTEGER)
    c.rank(None, argument, x.ndim, 0)
    return x


def _hashed(key: Operand, counters: Value) -> tuple[Value, ...]:
    """The two words that a key gives for each counter."""
    words, c = asvalue(key), Constraints()
    c.type(None, "the key", words.type, TensorType(u32, (2,)))
    words = reshaped(words, (2,))
    scalars = (broadcast(x, counters.shape) for x in (words[0], words[1], _word(0)))
    return current().add_op(ops.Threefry2x32(), *scalars, counters)


def _positions(shape: Shape) -> Value:
    Constraints().extents(None, shape)
    *_, most = upper_bounds(size := product(shape))
    require(most, "<=", 2**32, "the number of elements must fit in u32")
    return reshaped(emit(ops.Iota(u32, (size,))), shape)


def _dtype(given: DTypeLike | None, default: DType) -> DType:
    return default if given is None else as_dtype(given)


@recorded
def key(seed: Operand) -> Value:
    """The key of an integer. A Python integer counts as a 32-bit one if it can."""
    if type(seed) is int:
        if not -(2**63) <= seed < 2**63:
            raise ArgumentError.InvalidValue("seed", "a 64-bit integer", "beyond that range")
        return stack([_word(seed >> 32 if seed < -(2**31) or seed > 0 else 0), _word(seed)])
    x = _integer(seed, "the seed")
    high = asvalue(x >> 32, u32) if x.dtype.itemsize == 8 else _word(0)
    return stack([high, asvalue(x, u32)])


@recorded
def split(key: Operand, num: ShapeLike = 2) -> Value:
    """So many new keys, or a shape of them. Each key lies along the last axis."""
    return stack(_hashed(key, _positions(as_shape(num))), axis=-1)


@recorded
def fold_in(key: Operand, data: Operand) -> Value:
    """A new key for each integer, of which the low 32 bits count."""
    counter = _word(data) if type(data) is int else asvalue(_integer(data, "data"), u32)
    return stack(_hashed(key, counter))


@recorded
def bits(key: Operand, shape: ShapeLike = (), dtype: DTypeLike | None = None) -> Value:
    """Unsigned integers whose bits are all random, by default `u32`."""
    Constraints().kind(None, element := _dtype(dtype, u32), ("unsigned",))
    high, low = _hashed(key, _positions(as_shape(shape)))
    if element == u64:
        return asvalue(high, u64) << 32 | asvalue(low, u64)
    return asvalue(high ^ low, element)


@recorded
def uniform(
    key: Operand,
    shape: ShapeLike = (),
    dtype: DTypeLike | None = None,
    minval: Operand = 0.0,
    maxval: Operand = 1.0,
) -> Value:
    """Floats from `minval` up to but not including `maxval`, by default `f32`."""
    Constraints().kind(None, element := _dtype(dtype, f32), FLOAT)
    digits, unsigned = ml_dtypes.finfo(element.storage).nmant, as_dtype(f"u{8 * element.itemsize}")
    drawn = bits(key, shape, u8 if digits < 8 else unsigned)
    # Random digits under the exponent of 1.0 make a float between 1 and 2.
    mantissas = asvalue(drawn >> 8 * drawn.dtype.itemsize - digits, unsigned)
    one = np.ones((), element.storage).view(unsigned.storage)
    fractions = emit(ops.Bitcast(element), mantissas | one) - 1
    low, high = (broadcast(asvalue(end, element), drawn.shape) for end in (minval, maxval))
    return A.maximum(low, fractions * (high - low) + low)


@recorded
def normal(key: Operand, shape: ShapeLike = (), dtype: DTypeLike | None = None) -> Value:
    """Floats or complex numbers of mean 0 and variance 1, by default `f32`."""
    Constraints().kind(None, element := _dtype(dtype, f32), INEXACT)
    if element.kind == "complex":
        parts = (normal(own, shape, f32 if element == c64 else f64) for own in split(key))
        return emit(ops.Complex(), *(part / math.sqrt(2) for part in parts))
    least = float(ml_dtypes.finfo(element.storage).epsneg) - 1
    return erfinv(uniform(key, shape, element, least, 1.0)) * math.sqrt(2)


@recorded
def bernoulli(key: Operand, p: Operand = 0.5, shape: ShapeLike | None = None) -> Value:
    """Bools that are true with probability `p`, by default in the shape of `p`."""
    chance = asvalue(p)
    drawn = uniform(key, chance.shape if shape is None else shape, chance.dtype)
    return drawn < broadcast(chance, drawn.shape)


@recorded
def categorical(
    key: Operand, logits: Operand, axis: int = -1, shape: ShapeLike | None = None
) -> Value:
    """Indices along an axis, with the probabilities `softmax(logits, axis)`.

    The other axes of `logits` broadcast to `shape`, which is theirs by default.
    """
    scores, c = asvalue(logits), Constraints()
    c.kind(None, scores.dtype, FLOAT)
    along = as_axis(axis, scores.ndim)
    batch = (*scores.shape[:along], *scores.shape[along + 1 :])
    result = batch if shape is None else as_shape(shape)
    c.rank(None, "shape", len(result), max(len(result), len(batch)))
    place = len(result) - len(batch) + along
    whole = (*result[:place], scores.shape[along], *result[place:])
    tiny = float(ml_dtypes.finfo(scores.dtype.storage).tiny)
    gumbel = -T.log(-T.log(uniform(key, whole, scores.dtype, tiny, 1.0)))
    return argmax(gumbel + broadcast(scores, whole), place)
