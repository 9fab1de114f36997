"""Convolution and correlation of vectors. For images and batches, add an `ops.Convolution`.

Operands are padded with zeros, so where the shorter one is not finite, the results at which it
overhangs the other may be NaN.
"""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

from semprog import ops
from semprog.errors import InferenceError
from semprog.ir.constraints import Constraints
from semprog.ir.value import Operand, Value
from semprog.numpy._guards import add_guards
from semprog.numpy._options import as_choice
from semprog.numpy._promotion import promote
from semprog.numpy._recording import emit, recorded
from semprog.numpy._reshaping import reshaped
from semprog.numpy._terms import conjugated
from semprog.ops.contraction import Precision
from semprog.types import Extent
from semprog.types.dims import max_dim, min_dim, proves, to_poly
from semprog.types.polynomials import size

Mode: TypeAlias = Literal["full", "same", "valid"]

_MAX_PARTS = 40
"""Either operand may be the longer, so the length after a chain of convolutions has ever more
cases. Where it would have more parts than this, a guard says that the kernel is the shorter."""


@recorded
def convolve(
    a: Operand, v: Operand, mode: Mode = "full", *, precision: Precision = "highest"
) -> Value:
    """The convolution of two nonempty vectors.

    `"full"` gives every overlap, `"same"` the middle ones, as many as the longer vector has
    elements, and `"valid"` those where the shorter lies wholly on the longer.
    """
    x, y = (_vector(value if value.ndim else reshaped(value, [1])) for value in promote(a, v))
    if proves(x.size + 1, "<=", y.size):
        x, y = y, x
    return _slide(x, _reversed(y), mode, 0, precision)


@recorded
def correlate(
    a: Operand, v: Operand, mode: Mode = "valid", *, precision: Precision = "highest"
) -> Value:
    """The sums of `a[n + k] * conj(v[n])` over `n`, for the shifts `k` that `mode` keeps.

    The modes are those of `convolve`.
    """
    x, y = map(_vector, promote(a, v))
    y, late = conjugated(y), min_dim(max_dim(y.size - x.size, 0), 1)
    if late == 1:
        x, y = _reversed(y), _reversed(x)
    return _slide(x, y, mode, late, precision)


def _vector(x: Value) -> Value:
    if x.ndim != 1:
        raise InferenceError.RankMismatch("each operand", 1, x.ndim)
    return x


def _reversed(x: Value) -> Value:
    return emit(ops.Reverse((0,)), x)


def _slide(x: Value, kernel: Value, mode: Mode, late: Extent, precision: Precision) -> Value:
    """The overlaps that `mode` keeps. If `late` is 1, a middle between two is the later one."""
    as_choice(mode, "mode", get_args(Mode))
    c = Constraints()
    for vector in (x, kernel):
        c.relation(None, vector.size, ">=", 1, "each operand must have an element")

    shorter = min_dim(x.size, kernel.size)
    if size(to_poly(shorter)) > _MAX_PARTS:
        c.relation(None, x.size, ">=", shorter := kernel.size, "the kernel must not be the longer")
    partial = shorter - 1  # The number of partial overlaps at each end.
    before = (partial + late) // 2
    cuts = {"full": (0, 0), "same": (before, partial - before), "valid": (partial, partial)}
    low, high = (kernel.size - 1 - cut for cut in cuts[mode])
    op = ops.Convolution(padding=((low, high),), precision=precision)
    sums = emit(op, reshaped(x, [1, 1, x.size]), reshaped(kernel, [1, 1, kernel.size]))
    add_guards(c.guards, on=sums)
    return reshaped(sums, [sums.size])
