"""Products of many matrices: chains, powers and the exponential."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import pairwise

from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.argument import as_int
from semprog.ir.constraints import Constraints
from semprog.ir.regions import add_region
from semprog.ir.value import Operand, Value
from semprog.numpy import _logic as L
from semprog.numpy import _reduction as R
from semprog.numpy._applying import widened
from semprog.numpy._arithmetic import add, clip, fmin, maximum, multiply, stop_gradient
from semprog.numpy._contraction import matmul
from semprog.numpy._creation import eye
from semprog.numpy._einsum import einsum
from semprog.numpy._exponents import frexp, ldexp
from semprog.numpy._guards import require
from semprog.numpy._joining import listed
from semprog.numpy._promotion import asvalue, promote
from semprog.numpy._ranges import arange
from semprog.numpy._recording import current, emit, recorded
from semprog.numpy.linalg._matrices import square
from semprog.numpy.linalg._solving import inv, solve, unit_rows
from semprog.types.dtypes import i32, real_part

_PADE = {4: (7, 2.0), 8: (13, 4.0)}
"""By a float's bytes: a degree of Padé approximant, and a norm up to which it is exact."""


@recorded
def matrix_power(a: Operand, n: int) -> Value:
    """`a` multiplied by itself `n` times, a literal. A negative `n` takes the inverse."""
    x, exponent = square(a), as_int(n, "the exponent")
    if exponent == 0:
        return unit_rows(emit(ops.Iota(i32, x.shape[:-1], x.ndim - 2)), x)
    squares = [x if exponent > 0 else inv(x)]
    for _ in range(abs(exponent).bit_length() - 1):
        squares.append(matmul(squares[-1], squares[-1]))
    return reduce(matmul, [each for bit, each in enumerate(squares) if abs(exponent) >> bit & 1])


@recorded
def multi_dot(arrays: Sequence[Operand]) -> Value:
    """The product of matrices, in an order that `einsum` picks. The two ends may be vectors."""
    factors = promote(*listed(arrays, "arrays"))
    if (count := len(factors)) < 2:
        raise ArgumentError.InvalidValue("arrays", "at least two arrays", "one")
    labels, kept = [[i, i + 1] for i in range(count)], [0, count]
    for end in (0, -1):
        if factors[end].ndim == 1:
            del labels[end][end], kept[end]
    for x, own in zip(factors, labels, strict=True):
        Constraints().rank(None, "a matrix", x.ndim, len(own))
    for left, right in pairwise(factors):
        require(left.shape[-1], "==", right.shape[0], "neighbours must share an extent")
    return einsum(*(item for i, x in enumerate(factors) for item in (x, labels[i])), kept)


@recorded
def expm(A: Operand) -> Value:
    """The matrix exponential, by halving, a Padé approximant, and squaring as often.

    It is NaN for a matrix that needs more halvings than its floats have bits, which takes a norm
    above 8e9 in `f32`, or 7e19 in `f64`.
    """
    (given,) = promote(square(A), to_inexact=True)
    x = widened(given)
    real = real_part(x.dtype)
    (degree, reach), limit = _PADE[real.itemsize], 8 * real.itemsize
    size = _growth(x) / reach
    halvings = clip(frexp(size)[1], 0, limit)
    small = x * ldexp(asvalue(1, real), -halvings)
    result = _squared(_pade(small, degree), halvings, limit)
    return asvalue(L.where(size < 2.0**limit, result, math.nan), given.dtype)


def _growth(x: Value) -> Value:
    """A bound on how fast the norms of high powers grow. It keeps the matrix axes, at extent 1.

    As Al-Mohy and Higham show, the fourth and sixth powers give one, which can be far below the
    norm. Each needless halving costs accuracy.
    """
    magnitudes = abs(stop_gradient(x))
    sums = [R.sum(magnitudes, -2, keepdims=True)]
    for _ in range(5):
        sums.append(matmul(sums[-1], magnitudes))
    norm, *roots = (R.max(sums[k - 1], -1, keepdims=True, initial=0) ** (1 / k) for k in (1, 4, 6))
    return fmin(norm, maximum(*roots))


def _pade(x: Value, degree: int) -> Value:
    """The diagonal approximant of an odd degree: `p(x) / p(-x)`."""
    powers = [eye(x.shape[-1], dtype=x.dtype), matmul(x, x)]
    while 2 * len(powers) <= degree:
        powers.append(matmul(powers[-1], powers[1]))
    weights = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    even, odd = (reduce(add, map(multiply, weights[first::2], powers)) for first in (0, 1))
    odd = matmul(x, odd)
    return solve(even - odd, even + odd)


def _squared(x: Value, counts: Value, limit: int) -> Value:
    """Each matrix squared its count of times. A fixed number of steps has a reverse derivative."""

    def step(x: Value, number: Value) -> Sequence[Value]:
        due = number < counts
        branches = (lambda x: [L.where(due, matmul(x, x), x)]), (lambda x: [x])
        return add_region(current(), ops.Cond, [R.any(due), x], [x.type], *branches)

    scan = partial(ops.Scan, length=limit, carry_count=1, scanned_count=1)
    return add_region(current(), scan, [x, arange(limit)], [x.type, i32[()]], step)[0]
