"""`pad`, whose modes other than `constant` are margins taken from the operand and joined to it."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.ir.arrays import Array
from semprog.ir.value import Operand, Value
from semprog.numpy._arithmetic import minimum, remainder, subtract
from semprog.numpy._guards import require
from semprog.numpy._joining import cut, flip, joined
from semprog.numpy._literals import cast
from semprog.numpy._options import as_choice
from semprog.numpy._promotion import asvalue, extent_of
from semprog.numpy._ranges import arange
from semprog.numpy._recording import emit, recorded
from semprog.numpy._repeating import repeat
from semprog.numpy._reshaping import replaced
from semprog.types import Extent, ExtentLike
from semprog.types.dims import max_dim, proves

Mode: TypeAlias = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
Widths: TypeAlias = ExtentLike | Sequence[ExtentLike] | Sequence[Sequence[ExtentLike]] | Array
Fills: TypeAlias = Operand | Sequence[Operand] | Sequence[Sequence[Operand]]


@recorded
def pad(
    array: Operand,
    pad_width: Widths,
    mode: Mode = "constant",
    *,
    constant_values: Fills | None = None,
) -> Value:
    """Adds a margin before and after each axis.

    `pad_width` and `constant_values` (0 by default) each give one item for all margins, one pair
    for all axes, or a pair for each axis. The other modes repeat the outermost element (`edge`),
    mirror the axis about that element (`reflect`) or about its end (`symmetric`), or repeat the
    axis (`wrap`).
    """
    x = asvalue(array)
    as_choice(mode, "mode", get_args(Mode))
    widths = [extent_of(width) for width in _for_each_margin(pad_width, x.ndim, "pad_width")]
    for width in widths:
        require(width, ">=", 0, "a margin's width must be at least 0")
    if mode == "constant":
        return _pad_with(x, widths, 0 if constant_values is None else constant_values)
    if constant_values is not None:
        raise ArgumentError.Signature("snp.pad", f"mode {mode!r} takes no constant_values")
    for axis, (low, high) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        before = [_margin(x, axis, low, mode, before=True)] if low != 0 else []
        after = [_margin(x, axis, high, mode, before=False)] if high != 0 else []
        x = joined([*before, x, *after], axis)
    return x


def _for_each_margin(given: Any, rank: int, argument: str) -> list[Any]:
    """An item for the margin before axis 0, then for that after it, and so on."""

    def stretched(items: Any, count: int) -> list[Any]:
        listed = list(items) if _is_sequence(items) else [items]
        if len(listed) not in (1, count):
            expected = f"one item, one pair, or a pair for each of {rank} axes"
            raise ArgumentError.InvalidValue(argument, expected, describe(given))
        return listed if len(listed) == count else listed * count

    nested = _is_sequence(given) and any(map(_is_sequence, given))
    pairs = stretched(given if nested else [given], rank)
    return [item for pair in pairs for item in stretched(pair, 2)]


def _is_sequence(thing: object) -> bool:
    return isinstance(thing, tuple | list) or (isinstance(thing, np.ndarray) and thing.ndim > 0)


def _pad_with(x: Value, widths: Sequence[Extent], fills: Any) -> Value:
    """Fills all margins at once, or else one by one, so that a later axis takes the corners."""
    steps = [(widths, fills)]
    if _is_sequence(fills):
        each = enumerate(_for_each_margin(fills, x.ndim, "constant_values"))
        steps = [(replaced([0] * len(widths), i, widths[i]), fill) for i, fill in each]
    for margins, fill in steps:
        if any(width != 0 for width in margins):
            op = ops.Pad(tuple(margins[::2]), tuple(margins[1::2]), (0,) * x.ndim)
            x = emit(op, x, cast(fill, x.dtype))
    return x


def _margin(x: Value, axis: int, width: Extent, mode: Mode, *, before: bool) -> Value:
    """What goes on one side of `x`: a slice where one is proved to be enough, else a gather."""
    extent, skipped = x.shape[axis], int(mode == "reflect")
    require(extent, ">=", 1, f"mode {mode!r} needs an element on axis {axis}")
    if mode == "edge":
        start = 0 if before else extent - 1
        return repeat(cut(x, axis, start, start + 1), width, axis)
    if proves(skipped + width, "<=", extent):
        start = skipped if before != (mode == "wrap") else extent - skipped - width
        piece = cut(x, axis, start, start + width)
        return piece if mode == "wrap" else flip(piece, axis)
    others = tuple(other for other in range(x.ndim) if other != axis)
    op = ops.Gather(others, (axis,), (axis,), replaced(x.shape, axis, 1), index_vector_dim=1)
    return emit(op, x, _sources(-width if before else extent, width, extent, mode))


def _sources(start: Extent, count: Extent, extent: Extent, mode: Mode) -> Value:
    """The indices that `count` places from `start` copy, when an axis is continued for ever."""
    turn = 2 * extent - (2 if mode == "reflect" else 1)  # Place `i` mirrors place `turn - i`.
    period = {"wrap": extent, "symmetric": 2 * extent, "reflect": max_dim(turn, 1)}[mode]
    places = remainder(arange(start, start + count), period)
    return places if mode == "wrap" else minimum(places, subtract(turn, places))
