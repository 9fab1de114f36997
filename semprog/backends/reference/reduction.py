"""NumPy rules for reductions and their running forms.

Each is the op's monoid applied in some pattern. The window rules apply the same monoids in another.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array
from semprog.ir.facts import monoid_of
from semprog.ir.op import Op
from semprog.ir.traits import Monoid
from semprog.ops.reduction import Cumulative, Reduction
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
class Combiner:
    """Applies a monoid to a working form of the elements, in which its ufunc is exact enough."""

    monoid: Monoid

    @property
    def ufunc(self) -> np.ufunc:
        return getattr(np, self.monoid.value)  # type: ignore[no-any-return]

    def encode(self, x: Array) -> Array:
        """The working form: here, floats in double precision."""
        wide = {"float": f64, "complex": c128}.get(as_dtype(x.dtype).kind)
        return x if wide is None else x.astype(wide.storage, copy=False)

    def decode(self, y: Array, like: Array) -> Array:
        """A result in working form as an array of the operand's dtype."""
        return y.astype(like.dtype, copy=False)

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        """Combines the elements along some axes."""
        work, start = self.encode(x), self.encode(self.monoid.identity(x.dtype))
        return self.decode(np.asarray(self.ufunc.reduce(work, axes, work.dtype, initial=start)), x)

    def accumulate(self, x: Array, axis: int) -> Array:
        """Combines each element with those before it."""
        work = self.encode(x)
        return self.decode(self.ufunc.accumulate(work, axis, work.dtype), x)


class Extreme(Combiner):
    """The maximum or minimum. NumPy's do not order zeros, so this one works on integer keys."""

    def encode(self, x: Array) -> Array:
        """Keys in the elements' order, with every NaN at the end that wins."""
        if not is_float(x):
            return x
        keys = total_order(x)
        limits = np.iinfo(keys.dtype)
        return np.where(np.isnan(x), limits.max if self.monoid is Monoid.MAX else limits.min, keys)

    def decode(self, y: Array, like: Array) -> Array:
        """The elements that have these keys."""
        if not is_float(like):
            return y
        floats = _flip_negatives(y).view(like.dtype)
        return np.where(np.isnan(floats), np.array(np.nan, like.dtype), floats)


def combiner_of(op: Op) -> Combiner:
    monoid = monoid_of(op) or Monoid.SUM
    return Extreme(monoid) if monoid in (Monoid.MAX, Monoid.MIN) else Combiner(monoid)


def _reduction(op: Reduction, x: Array) -> Array:
    return combiner_of(op).reduce(x, op.axes)


def _cumulative(op: Cumulative, x: Array) -> Array:
    flipped = (op.axis,) if op.reverse else ()
    return np.flip(combiner_of(op).accumulate(np.flip(x, flipped), op.axis), flipped)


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
    ops.Reduce: _reduce,
    **dict.fromkeys(Cumulative.__subclasses__(), _cumulative),
    **dict.fromkeys(Reduction.__subclasses__(), _reduction),
}
