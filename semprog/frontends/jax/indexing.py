"""Translations of the primitives that read or write windows.

`Gather` clamps and `Scatter` drops, and the other modes take a few more ops. Where indices are
promised to be in range and are not, JAX clamps a read, but drops its gradient.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

from jax import lax

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Value
from semprog.ir.arrays import as_literal
from semprog.numpy._indices import widened
from semprog.numpy._promotion import asvalue
from semprog.ops.indexing import Combine, Layout
from semprog.types import Shape
from semprog.types.dtypes import INEXACT

_Mode = lax.GatherScatterMode
_Axes: TypeAlias = tuple[int, ...]
_Numbers: TypeAlias = tuple[_Axes, _Axes, _Axes, _Axes, _Axes]
"""JAX's dimension numbers, which are in the order of the ops' attributes."""


def _mode(e: Equation) -> Any:
    mode = e.params["mode"]
    if mode not in (_Mode.CLIP, _Mode.FILL_OR_DROP, _Mode.PROMISE_IN_BOUNDS):
        e.refuse(f"JAX gives mode {mode} no meaning for this primitive")
    return mode


def _last_starts(layout: Layout, x: Value, indices: Value, sizes: Shape) -> Value:
    """The greatest index vector whose window fits, in the dtype of `indices`."""
    lasts = [x.shape[axis] - sizes[axis] for axis in layout.index_map]
    if all(isinstance(last, int) for last in lasts):
        return asvalue(as_literal(lasts, indices.dtype))
    return snp.stack([asvalue(last, indices.dtype) for last in lasts])


def _gather(e: Equation, x: Value, indices: Value) -> Value:
    numbers: _Numbers = e.params["dimension_numbers"]
    batching = numbers[3]  # JAX slices 0 from a batching axis if it is empty.
    given = enumerate(e.shape(e.params["slice_sizes"]))
    sizes = tuple(1 if axis in batching else size for axis, size in given)
    op = ops.Gather(*numbers[:3], sizes, *numbers[3:])
    result = e.emit(op, x, indices)
    promised = _mode(e) == _Mode.PROMISE_IN_BOUNDS
    if _mode(e) == _Mode.CLIP or (promised and x.dtype.kind not in INEXACT):
        return result

    indices = widened(indices)
    fits = snp.all((indices >= 0) & (indices <= _last_starts(Layout.of(op), x, indices, sizes)), -1)
    batch_axes = tuple(axis for axis in range(result.ndim) if axis not in op.offset_dims)
    if promised:
        fill = e.emit(ops.StopGradient(), result)
    else:
        (fill,) = e.expand(lambda: lax.full((), e.params["fill_value"], x.dtype.storage))
    return snp.where(e.emit(ops.BroadcastInDim(result.shape, batch_axes), fits), result, fill)


def _scatter(
    combine: Combine, e: Equation, x: Value, indices: Value, updates: Value
) -> Sequence[Value]:
    numbers: _Numbers = e.params["dimension_numbers"]
    unique = bool(e.params["unique_indices"])
    op = ops.Scatter(*numbers, combine=combine, unique_indices=unique)
    if _mode(e) == _Mode.CLIP:
        indices, sizes = widened(indices), Layout.of(op).window_sizes(updates.shape)
        indices = snp.clip(indices, 0, _last_starts(Layout.of(op), x, indices, sizes))
    if combine != "set" or e.params["update_jaxpr"] is None:
        return e.builder.add_op(op, x, indices, updates)
    if e.params["update_consts"]:
        e.refuse("its combiner closes over arrays")
    return e.region(
        lambda bodies: ops.ScatterWith(bodies, *numbers, unique_indices=unique),
        [x, indices, updates],
        [x.dtype[()]] * 2,
        e.params["update_jaxpr"],
    )


def _dynamic_slice(e: Equation, *operands: Value) -> Value:
    return e.emit(ops.DynamicSlice(e.shape(e.params["slice_sizes"])), *operands)


TRANSLATIONS: Translations = {
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": lambda e, *operands: e.emit(ops.DynamicUpdateSlice(), *operands),
    "gather": _gather,
    "scatter": partial(_scatter, "set"),
    "scatter-add": partial(_scatter, "add"),
    "scatter-sub": partial(_scatter, "sub"),
    "scatter-mul": partial(_scatter, "mul"),
    "scatter-min": partial(_scatter, "min"),
    "scatter-max": partial(_scatter, "max"),
}
