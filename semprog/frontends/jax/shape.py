"""Translations of the primitives that rearrange elements."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import Any

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Value
from semprog.numpy import concatenate, flip, reshape, stack, tile, transpose, unstack
from semprog.numpy._joining import cut
from semprog.types import Dim


def _reshape(e: Equation, x: Value) -> Value:
    order = e.params["dimensions"]
    return reshape(x if order is None else transpose(x, order), e.result_types[0].shape)


def _broadcast_in_dim(e: Equation, x: Value) -> Value:
    """JAX's axes may come in any order, and ours ascend."""
    axes, shape = e.params["broadcast_dimensions"], e.result_types[0].shape
    x = transpose(x, sorted(range(x.ndim), key=axes.__getitem__))
    return x if x.shape == shape else e.emit(ops.BroadcastInDim(shape, tuple(sorted(axes))), x)


def _slice(e: Equation, x: Value) -> Value:
    starts, limits = e.shape(e.params["start_indices"]), e.shape(e.params["limit_indices"])
    strides = _literal(e, e.params["strides"] or [1] * x.ndim, "a stride")
    return e.emit(ops.Slice(starts, limits, strides), x)


def _pad(e: Equation, x: Value, padding: Value) -> Value:
    low, high, interior = ([axis[i] for axis in e.params["padding_config"]] for i in range(3))
    op = ops.Pad(e.shape(low), e.shape(high), _literal(e, interior, "an interior padding"))
    return e.emit(op, x, padding)


def _split(e: Equation, x: Value) -> list[Value]:
    places = accumulate(e.shape(e.params["sizes"]), initial=0)
    return [cut(x, e.params["axis"], start, limit) for start, limit in pairwise(places)]


def _literal(e: Equation, sizes: Iterable[Any], what: str) -> tuple[int, ...]:
    """Sizes that no op takes in symbolic form."""
    extents = e.shape(sizes)
    if any(isinstance(extent, Dim) for extent in extents):
        e.refuse(f"{what} is symbolic")
    return tuple(map(int, extents))


TRANSLATIONS: Translations = {
    "broadcast_in_dim": _broadcast_in_dim,
    "concatenate": lambda e, *parts: concatenate(parts, e.params["dimension"]),
    "pad": _pad,
    "reshape": _reshape,
    "rev": lambda e, x: flip(x, e.params["dimensions"]),
    "slice": _slice,
    "split": _split,
    "squeeze": lambda e, x: reshape(x, e.result_types[0].shape),
    "stack": lambda e, *parts: stack(parts, e.params["axis"]),
    "tile": lambda e, x: tile(x, e.shape(e.params["reps"])),
    "transpose": lambda e, x: transpose(x, e.params["permutation"]),
    "unstack": lambda e, x: unstack(x, axis=e.params["axis"]),
}
