"""Reductions, norms and running totals."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.torch.node import Node, along, axes_of, cast, lined, shaped, working
from semprog.frontends.torch.table import translate_all, translates
from semprog.ir import Op, Value
from semprog.numpy._recording import emit
from semprog.types import DType
from semprog.types.dims import cuts, product
from semprog.types.dtypes import bool_, i64

_Function = Callable[..., Value]


def extreme(dtype: DType, greatest: bool) -> Any:
    """The greatest or the least number of a dtype."""
    if dtype.kind in ("signed", "unsigned"):
        return int(np.iinfo(dtype.storage).max if greatest else np.iinfo(dtype.storage).min)
    return greatest if dtype == bool_ else math.inf if greatest else -math.inf


def _peak(function: _Function, greatest: bool) -> _Function:
    """PyTorch refuses an empty axis, which for a cut is not known until the program runs."""

    def reduce(x: Value, axes: tuple[int, ...], keepdims: bool = False) -> Value:
        start = cast(extreme(x.dtype, not greatest), x.dtype) if cuts(x.shape) else None
        return function(x, axes, keepdims=keepdims, initial=start)

    return reduce


def _reduced(
    function: _Function, node: Node, x: Value, dims: Any = None, keep: bool = False
) -> Any:
    wide = cast(x, node.dtype).astype(working(node.dtype))
    return function(wide, axes_of(x, dims), keepdims=keep).astype(node.dtype)


def _tested(function: _Function, node: Node, x: Value, dims: Any = None, keep: bool = False) -> Any:
    axes = () if dims == [] else axes_of(x, dims)
    return function(x.astype(bool_), axes, keepdims=keep).astype(node.dtype)


def _placed(function: _Function, node: Node, x: Value, dim: int | None, keep: bool) -> Value:
    x, axis = (x.ravel(), 0) if dim is None else lined(x, dim)
    return function(x, axis, dtype=i64).reshape(node.shape)


def _with_place(function: _Function, node: Node, x: Value, dim: int, keep: bool) -> list[Value]:
    x, axis = lined(x, dim)
    place = function(x, axis, keepdims=True, dtype=i64)
    return shaped(node, snp.take_along_axis(x, place, axis), place)


def _running(op: Callable[[int], Op], node: Node, x: Value, dim: int) -> Value:
    wide, axis = lined(cast(x, node.dtype).astype(working(node.dtype)), dim)
    return shaped(node, emit(op(axis), wide))[0]


def _running_peak(op: Callable[[int], Op], node: Node, x: Value, dim: int) -> list[Value]:
    """With the last place so far that has the peak."""
    x, axis = lined(x.astype(snp.uint8) if x.dtype == bool_ else x, dim)
    peaks, steps = emit(op(axis), x), along(snp.arange(x.shape[axis]), axis, x.ndim)
    places = snp.where(snp.equal(x, peaks) | snp.isnan(x), steps, 0)
    return shaped(node, peaks, emit(ops.CumMax(axis), places))


_REDUCTIONS: dict[str, _Function] = {
    "amax max.default": _peak(snp.max, True),
    "amin min.default": _peak(snp.min, False),
    "logsumexp": snp.special.logsumexp,
    "mean": snp.mean,
    "prod": snp.prod,
    "sum": snp.sum,
}
_RUNNING = {"cumprod": ops.CumProd, "cumsum": ops.CumSum, "logcumsumexp": ops.CumLogSumExp}

translate_all(_reduced, _REDUCTIONS)
translate_all(_tested, {"all": snp.all, "any": snp.any})
translate_all(_placed, {"argmax": snp.argmax, "argmin": snp.argmin})
translate_all(_with_place, {"max.dim": snp.argmax, "min.dim": snp.argmin})
translate_all(_running, _RUNNING)
translate_all(_running_peak, {"cummax": ops.CumMax, "cummin": ops.CumMin})


def _moments(x: Value, dims: Any, correction: Any) -> tuple[Value, Value]:
    x, axes = x.astype(working(x.dtype)), axes_of(x, dims)
    mean = snp.mean(x, axes, keepdims=True)
    squares = snp.sum(snp.real((x - mean) * snp.conj(x - mean)), axes)
    count = cast(product(x.shape[axis] for axis in axes), squares.dtype)
    return squares / snp.maximum(count - (1 if correction is None else correction), 0), mean


@translates("var.correction var_mean.correction")
def variance(node: Node, x: Value, dims: Any, *, correction: Any, keepdim: bool) -> list[Value]:
    return shaped(node, *_moments(x, dims, correction)[: len(node.result_types)])


@translates("std.correction std_mean.correction")
def deviation(node: Node, x: Value, dims: Any, *, correction: Any, keepdim: bool) -> list[Value]:
    variance, mean = _moments(x, dims, correction)
    return shaped(node, *(snp.sqrt(variance), mean)[: len(node.result_types)])


@translates("prims::var")
def primitive_variance(node: Node, x: Value, dims: Any, correction: Any, **dtype: Any) -> Any:
    return variance(node, x, dims, correction=correction, keepdim=False)


def norm(x: Value, order: float, axes: tuple[int, ...]) -> Value:
    """A vector norm. As in PyTorch, its gradient at zero is zero."""
    sizes = abs(x)
    if order == math.inf:
        return snp.max(sizes, axes, initial=0)
    if order == -math.inf:
        return snp.min(sizes, axes, initial=math.inf)
    if order in (0, 1):
        return snp.sum(sizes if order else snp.not_equal(sizes, 0).astype(sizes.dtype), axes)
    total = snp.sum(sizes * sizes if order == 2 else sizes**order, axes)
    is_zero = snp.equal(total, 0)
    safe = snp.where(is_zero, 1, total)
    root = snp.sqrt(safe) if order == 2 else safe ** (1 / order)
    return snp.where(is_zero, 0 if order > 0 else math.inf, root)


@translates("linalg_vector_norm")
def vector_norm(node: Node, x: Value, order: float, dims: Any, keepdim: bool) -> list[Value]:
    wide = x if x.dtype.kind == "complex" else x.astype(working(node.dtype))
    return shaped(node, norm(wide, order, axes_of(x, dims)))


@translates("_cdist_forward")
def distances(node: Node, x: Value, y: Value, order: float, compute_mode: object) -> Value:
    return norm(x[..., :, None, :] - y[..., None, :, :], order, (-1,))


@translates("_pdist_forward")
def pair_distances(node: Node, x: Value, order: float) -> Value:
    if not isinstance(count := x.shape[0], int):
        node.refuse("the number of rows must be a constant")
    first, second = np.triu_indices(count, 1)
    return norm(x[first] - x[second], order, (-1,))
