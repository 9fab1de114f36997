"""NumPy rules for reductions and their running forms.

Each is a `Monoid` applied in some pattern. The window rules apply the same monoids in another.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array
from semprog.types.dtypes import as_dtype, c128, f64


def is_float(x: Array) -> bool:
    """Whether the elements are real floats, which NumPy does not say of bfloat16."""
    return as_dtype(x.dtype).kind == "float"


def _flip_negatives(bits: Array) -> Array:
    """Turns sign and magnitude into two's complement, and back."""
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def total_order(x: Array) -> Array:
    """Integers in the order of `x`. For floats it is IEEE 754's total order."""
    return _flip_negatives(x.view(f"i{x.itemsize}")) if is_float(x) else x


@dataclass(frozen=True)
class Monoid:
    """A way to combine elements, on a working form of them in which its ufunc is exact enough."""

    ufunc: np.ufunc
    identity: int | float

    def encode(self, x: Array) -> Array:
        """The working form: here, floats in double precision."""
        wide = {"float": f64, "complex": c128}.get(as_dtype(x.dtype).kind)
        return x if wide is None else x.astype(wide.storage, copy=False)

    def decode(self, y: Array, like: Array) -> Array:
        """A result in working form as an array of the operand's dtype."""
        return y.astype(like.dtype, copy=False)

    def neutral(self, dtype: np.dtype[Any]) -> Array:
        """The identity, in this dtype."""
        return np.array(self.identity).astype(dtype)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        """Combines the elements along some axes."""
        work, start = self.encode(x), self.encode(self.neutral(x.dtype))
        return self.decode(np.asarray(self.ufunc.reduce(work, axes, work.dtype, initial=start)), x)

    def accumulate(self, x: Array, axis: int) -> Array:
        """Combines each element with those before it."""
        work = self.encode(x)
        return self.decode(self.ufunc.accumulate(work, axis, work.dtype), x)


class Extreme(Monoid):
    """The maximum or minimum. NumPy's do not order zeros, so this one works on integer keys."""

    def encode(self, x: Array) -> Array:
        """Keys in the elements' order, with every NaN at the end that wins."""
        if not is_float(x):
            return x
        keys = total_order(x)
        limits = np.iinfo(keys.dtype)
        return np.where(np.isnan(x), limits.max if self.identity < 0 else limits.min, keys)

    def decode(self, y: Array, like: Array) -> Array:
        """The elements that have these keys."""
        if not is_float(like):
            return y
        floats = _flip_negatives(y).view(like.dtype)
        return np.where(np.isnan(floats), np.array(np.nan, like.dtype), floats)

    def neutral(self, dtype: np.dtype[Any]) -> Array:
        """The element of this dtype that loses to every other."""
        if dtype.kind == "b":
            return np.array(self.identity > 0)
        if dtype.kind not in "iu":
            return super().neutral(dtype)
        limits = np.iinfo(dtype)
        return np.array(limits.max if self.identity > 0 else limits.min, dtype)


SUM = Monoid(np.add, 0)
PRODUCT = Monoid(np.multiply, 1)
ALL = Monoid(np.bitwise_and, -1)
MAX = Extreme(np.maximum, -np.inf)
MIN = Extreme(np.minimum, np.inf)


def _reduction(monoid: Monoid, op: Any, x: Array) -> Array:
    return monoid.reduce(x, op.axes)


def _cumulative(monoid: Monoid, op: Any, x: Array) -> Array:
    flipped = (op.axis,) if op.reverse else ()
    return np.flip(monoid.accumulate(np.flip(x, flipped), op.axis), flipped)


def _index(find: Callable[..., Any], op: Any, x: Array) -> Array:
    comparable = x.astype(np.float64) if is_float(x) else x
    return np.asarray(find(comparable, op.axis)).astype(op.dtype.storage)


def fold(
    combine: Callable[[Iterable[Array]], Sequence[Array]],
    tensors: Sequence[Array],
    initial: Sequence[Array],
    rank: int,
    present: Array | None = None,
) -> list[Array]:
    """Combines scalars in row-major order, for each index into the first `rank` axes.

    Places where `present` is false are passed over.
    """
    outer, inner = tensors[0].shape[:rank], tensors[0].shape[rank:]
    results = [np.empty(outer, start.dtype) for start in initial]
    for index in np.ndindex(outer):
        state = initial
        for offset in np.ndindex(inner):
            if present is None or present[index + offset]:
                state = combine([*state, *(np.asarray(x[index + offset]) for x in tensors)])
        for result, scalar in zip(results, state, strict=True):
            result[index] = scalar
    return results


def _reduce(op: ops.Reduce, run: Any, *operands: Array) -> list[Array]:
    count, reduced = len(operands) // 2, sorted(op.axes)
    kept = [axis for axis in range(operands[0].ndim) if axis not in reduced]
    tensors = [x.transpose(kept + reduced) for x in operands[:count]]
    return fold(partial(run.call, op.bodies[0]), tensors, operands[count:], len(kept))


RULES: Rules = {
    ops.Argmax: partial(_index, np.argmax),
    ops.Argmin: partial(_index, np.argmin),
    ops.CumLogSumExp: partial(_cumulative, Monoid(np.logaddexp, -np.inf)),
    ops.CumMax: partial(_cumulative, MAX),
    ops.CumMin: partial(_cumulative, MIN),
    ops.CumProd: partial(_cumulative, PRODUCT),
    ops.CumSum: partial(_cumulative, SUM),
    ops.Reduce: _reduce,
    ops.ReduceAll: partial(_reduction, ALL),
    ops.ReduceAny: partial(_reduction, Monoid(np.bitwise_or, 0)),
    ops.ReduceMax: partial(_reduction, MAX),
    ops.ReduceMin: partial(_reduction, MIN),
    ops.ReduceProd: partial(_reduction, PRODUCT),
    ops.ReduceSum: partial(_reduction, SUM),
    ops.ReduceXor: partial(_reduction, Monoid(np.bitwise_xor, 0)),
}
