"""A random program while it is drawn.

Nothing in it rounds. Integers wrap, and floats hold whole numbers: each float value has a bound on
its magnitude, and an op is rejected if its dtype could not hold every whole number up to that.
So the backends must agree exactly, in whatever order they add.
"""

import random
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

import ml_dtypes
import numpy as np

import semprog as sp
from semprog import ops

MAX_SIZE = 2**18
MAX_RANK = 9
SMALL = 3
"""The greatest magnitude of a float in an argument or a constant."""

_NARROW = (*[sp.i32] * 5, *[sp.f32] * 6, sp.i8, sp.i8, sp.u8, sp.i16, sp.u16, sp.u32, sp.bool_)
_RARE = (sp.f16, sp.bf16)
_WIDE = (sp.i64, sp.u64, sp.f64)
_THRESHOLDS = (16, 32, 64, 128, 256, 1024, 4096, 16384, 32768)
"""Extents near which XLA changes how it vectorizes, tiles or splits work, or calls a library."""


class Case(NamedTuple):
    """A program with an array for each input."""

    program: sp.Program
    arguments: list[np.ndarray]


class Rejected(Exception):
    """A step does not apply here, or would be too large or inexact."""


def require(condition):
    if not condition:
        raise Rejected


class Draft(random.Random):
    """A builder, and the seeded choices of what to add to it."""

    def __init__(self, seed):
        super().__init__(seed)
        self.builder = sp.Builder(f"seed_{seed}")
        self.arguments = {}
        self.values = []
        """What a step may read."""
        self.depth = 0
        """How many bodies are open."""
        self.dtypes = (*_NARROW * 2, *_RARE, *(_WIDE * 12 if self.chance(0.15) else ()))
        self._bounds = {}
        self._arrays = np.random.default_rng(seed)
        self._literal_share = self.choice([0.1, 0.3, 0.3, 0.6, 1.0])

    def chance(self, probability):
        return self.random() < probability

    def axes(self, rank, least=0):
        """Some of the axes, in order."""
        require(rank >= least)
        return tuple(sorted(self.sample(range(rank), self.randint(least, rank))))

    def permutation(self, rank):
        return tuple(self.sample(range(rank), rank))

    def extent(self):
        return self.choice([1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 17])

    def shape(self):
        """A shape that is small, large, or of high rank."""
        if self.chance(0.1):
            shape = [self.choice([1, 1, 2, 3, 4, 5, 8]) for _ in range(self.randint(5, 8))]
        else:
            shape = [self.extent() for _ in range(self.choice([1, 1, 2, 2, 2, 3, 3, 4]))]
            for _ in range(self.choice([0, 0, 0, 1, 2, 3])):
                near = self.choice(_THRESHOLDS) + self.choice([-1, 0, 0, 1, 7])
                shape[self.randrange(len(shape))] = near
        return tuple(shape) if prod(shape) <= MAX_SIZE // 2 else self.shape()

    def integer_dtype(self):
        return self.choice([d for d in self.dtypes if d.kind in ("signed", "unsigned")])

    def array(self, dtype, shape):
        """Small whole numbers, or for an integer dtype, any, or those at which arithmetic wraps."""
        if dtype.kind == "bool":
            return np.asarray(self._arrays.random(shape) < self.choice([0.05, 0.5, 0.5, 0.95]))
        if dtype.kind == "float" or self.chance(0.4):
            return np.asarray(self._arrays.integers(-SMALL, SMALL + 1, shape)).astype(dtype.storage)
        limits = np.iinfo(dtype.storage)
        if self.chance(0.5):
            return self._arrays.integers(limits.min, limits.max, shape, dtype.storage, True)
        edges = [0, 1, 2, 4, 7, 8, 16, limits.bits, limits.max // 2 + 1, limits.max, limits.min]
        return np.asarray(self._arrays.choice(np.array(edges, dtype.storage), shape))

    def literal(self, array):
        return self._keep(self.builder.constant(array), _magnitude(array))

    def given(self, array):
        """An input or a constant that holds `array`. A body cannot add inputs."""
        array = np.asarray(array)
        if self.depth or self.chance(self._literal_share if array.size < 5000 else 0.05):
            return self.literal(array)
        name = f"x{len(self.arguments)}"
        self.arguments[name] = array
        return self._keep(self.builder.input(name, type_of(array)), _magnitude(array))

    def operand(self, dtype, shape):
        """A value of this type: an earlier one, a part of one, a broadcast, an iota, or new."""
        shape = tuple(shape)
        require(prod(shape) <= MAX_SIZE)
        alike = [x for x in self.values if x.dtype == dtype and x.ndim == len(shape)]
        holders = [x for x in alike if all(np.greater_equal(x.shape, shape))]
        if holders and self.chance(0.5):
            return self.part(self.choice(holders[-4:]), shape)
        if shape and self.chance(0.35):
            axes = self.axes(len(shape))[1:]
            repeated = self.given(self.array(dtype, [shape[axis] for axis in axes]))
            return self.add(ops.BroadcastInDim(shape, axes), repeated)
        if shape and dtype.kind != "bool" and self.chance(0.1):
            return self.add(ops.Iota(dtype, shape, self.randrange(len(shape))))
        return self.given(self.array(dtype, shape))

    def part(self, x, shape):
        """A slice of `x` with this shape."""
        if x.shape == shape:
            return x
        starts = [self.randint(0, n - size) for n, size in zip(x.shape, shape, strict=True)]
        limits = [start + size for start, size in zip(starts, shape, strict=True)]
        return self.add(ops.Slice(tuple(starts), tuple(limits), (1,) * x.ndim), x)

    def indices(self, shape, last, dtype=None):
        """Indices that are mostly from 0 to `last`, and now and then outside or computed."""
        dtype = dtype or (self.integer_dtype() if self.chance(0.25) else sp.i32)
        if self.chance(0.15):
            return self.operand(dtype, shape)
        margin = self.choice([0, 0, 2, 9])
        drawn = self._arrays.integers(-margin, np.add(last, margin + 1), shape)
        return self.given(np.asarray(drawn).astype(dtype.storage))

    def add(self, op, *operands):
        """The first result of an op."""
        return self.add_all(op, *operands)[0]

    def add_all(self, op, *operands):
        try:
            results = self.builder.add_op(op, *operands)
        except sp.errors.ProgramBuildError as error:
            raise Rejected from error
        y = results[0]
        require(prod(y.shape) <= MAX_SIZE and y.ndim <= MAX_RANK)
        bound = (
            self._grown(op, operands, y) if y.dtype.kind == "float" else self._greatest(operands)
        )
        return [self._keep(result, bound) for result in results]

    def bounded(self, x):
        """`x`, clamped if it is a float that may not be small."""
        if x.dtype.kind != "float" or self._bounds[x] <= SMALL:
            return x
        low, high = (self.full(x.dtype, x.shape, limit) for limit in (-SMALL, SMALL))
        return self._keep(self.add(ops.Clamp(), low, x, high), SMALL)

    def full(self, dtype, shape, number):
        scalar = self.literal(np.array(number).astype(dtype.storage))
        return self.add(ops.BroadcastInDim(shape), scalar) if shape else scalar

    def small(self, values):
        """Takes note of values from a body's boundary, where every float has been `bounded`."""
        return [self._keep(x, SMALL) for x in values]

    @contextmanager
    def body(self, *parameters):
        outer, self.values = self.values, list(self.values)
        self.depth += 1
        try:
            self.small(parameters)
            yield
        finally:
            self.values = outer
            self.depth -= 1

    def _keep(self, x, bound):
        self._bounds[x] = bound
        self.values.append(x)
        return x

    def _greatest(self, values):
        return max((self._bounds[x] for x in values if x.dtype.kind == "float"), default=0)

    def _grown(self, op, operands, y):
        """A bound on the float result of an op, and on its partial results."""
        greatest = self._greatest(operands)
        x, last = (operands[0], operands[-1]) if operands else (y, y)
        match op:
            case ops.Add() | ops.Sub():
                bound = self._bounds[x] + self._bounds[last]
            case ops.Mul():
                bound = self._bounds[x] * self._bounds[last]
            case ops.IntegerPow():
                bound = greatest**op.exponent
            case ops.DotGeneral():
                terms = prod(x.shape[axis] for axis in op.lhs_contracting)
                bound = terms * self._bounds[x] * self._bounds[last]
            case ops.Convolution():
                terms = prod(last.shape[axis] for axis in op.rhs_layout[1:])
                bound = terms * self._bounds[x] * self._bounds[last]
            case ops.ReduceSum():
                bound = greatest * prod(x.shape[axis] for axis in op.axes)
            case ops.CumSum():
                bound = greatest * x.shape[op.axis]
            case ops.ReduceWindowSum() | ops.SelectAndScatterAdd():
                bound = greatest * prod(op.window)
            case ops.Scatter(combine="add" | "sub"):
                bound = greatest * (1 + prod(operands[1].shape))
            case ops.ReduceProd() | ops.CumProd() | ops.Scatter(combine="mul"):
                bound = greatest if greatest <= 1 else np.inf
            case ops.Iota():
                bound = op.shape[op.axis]
            case ops.Convert() if x.dtype.kind != "float":
                bound = 1 if x.dtype.kind == "bool" else 2 ** (8 * x.dtype.itemsize)
            case ops.Convert():
                bound = greatest
            case ops.Sign():
                bound = 1
            case ops.ReduceMax() | ops.ReduceMin() if 0 in x.shape:
                return np.inf
            case ops.ReduceWindowMax() | ops.ReduceWindowMin():
                dense = max(op.base_dilation) == 1 and np.max(op.padding) <= 0
                return greatest if dense else np.inf  # The extreme of padding alone is infinite.
            case _:  # It picks among its operands' elements.
                return greatest
        require(bound <= 2 ** ml_dtypes.finfo(y.dtype.storage).nmant)
        return max(bound, 1)


def type_of(array):
    return sp.TensorType(array.dtype, array.shape)


def _magnitude(array):
    return float(np.abs(array.astype(np.float64)).max(initial=1))
