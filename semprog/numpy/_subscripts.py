"""Reads a NumPy subscript into what it does to each axis, for both `x[i]` and `x.at[i]`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from semprog.errors import ArgumentError, InferenceError
from semprog.errors.argument import as_int
from semprog.errors.base import describe
from semprog.ir.arrays import Array, as_literal, concrete, is_array
from semprog.ir.value import Value
from semprog.numpy._guards import add_guards
from semprog.numpy._promotion import IDENTITY, broadcast_shapes, extent_of
from semprog.types import Dim, Extent, Guard, Shape
from semprog.types.dims import Relation, cuts, is_extent, max_dim, min_dim, proves, strongest
from semprog.types.dtypes import INTEGER, as_dtype, i64

Indices: TypeAlias = Value | Array
"""Integers that count from the end if negative. Those of a NumPy array are checked for range."""

_LONG_STEP = 2**30
"""A step from which a slice's length may need more than the 32 bits that padded sizes have."""


@dataclass(frozen=True)
class Span:
    """Every `step`th position from `start` up to `limit`, counted from the end if `backward`."""

    start: Extent
    limit: Extent
    step: int = 1
    backward: bool = False

    @property
    def length(self) -> Extent:
        """The number of positions."""
        return (self.limit - self.start + self.step - 1) // self.step


Selector: TypeAlias = Span | Extent | Indices | None
"""What one axis gets: a slice, one position that is in range, or indices. None is a new axis."""


class Subscript:
    """A subscript of a tensor of a known shape."""

    def __init__(self, index: object, shape: Shape) -> None:
        self.selectors: list[Selector] = []
        """One for each axis of the tensor and each new axis, in order."""
        self.guards: list[Guard] = []
        """What the literals in the subscript need of the extents."""

        items = [_item(item) for item in (index if isinstance(index, tuple) else (index,))]
        omitted = _omitted_axes(items, len(shape))
        extents = iter(shape)
        shapes: list[Shape] = []
        for item in items if any(item is ... for item in items) else [*items, ...]:
            if item is ...:
                self.selectors += [Span(0, next(extents)) for _ in range(omitted)]
            elif _is_mask(item):
                self.selectors += self._mask(item, extents)
                shapes.append((int(item.sum()),))
            else:
                self.selectors.append(None if item is None else self._select(item, next(extents)))
                shapes.append(getattr(item, "shape", ()))

        self.batch: Shape = broadcast_shapes(*shapes)
        """The shape that the arrays of indices broadcast to."""
        self.batch_axis: int = _batch_axis(items, omitted)
        """The axis of the result at which `batch` begins."""

    @property
    def parts(self) -> list[Span | Shape | None]:
        """Where the result's axes come from, in order: slices, new axes and the batch."""
        kept = [s for s in self.selectors if s is None or isinstance(s, Span)]
        return [*kept[: self.batch_axis], self.batch, *kept[self.batch_axis :]]

    @property
    def shape(self) -> Shape:
        """The shape of what is selected."""
        shapes = (
            (p.length,) if isinstance(p, Span) else (1,) if p is None else p for p in self.parts
        )
        return tuple(extent for shape in shapes for extent in shape)

    def add_guards(self, held: Sequence[Guard] = ()) -> None:
        """Adds the guards to the program, except those that an op holds already."""
        if self.guards:
            add_guards(guard for guard in strongest([*held, *self.guards]) if guard not in held)

    def _require(self, lhs: Extent, relation: Relation, rhs: Extent, reason: str) -> None:
        if proves(lhs, relation, rhs):
            return
        if (answer := (guard := Guard(lhs, relation, rhs)).decide()) is None:
            self.guards.append(guard)
        elif not answer:
            raise InferenceError.InvalidIndex(reason)

    def _select(self, item: Any, extent: Extent) -> Selector:
        if isinstance(item, slice):
            return self._span(item, extent)
        if isinstance(item, Value):
            return item
        if not isinstance(item, np.ndarray):
            return self._position(item, extent)
        for extreme in (item.min(), item.max()) if item.size else ():
            self._position(int(extreme), extent)
        return item

    def _is_negative(self, number: Extent) -> bool:
        """Whether a number counts from the end. An open sign is guarded: `-k` is, `n - k` not."""
        if proves(number, ">=", 0):
            return False
        negative = proves(number, "<=", 0)
        self._require(
            -1 - number if negative else number, ">=", 0, f"the sign of {number} must be known"
        )
        return negative

    def _position(self, index: Extent, extent: Extent) -> Extent:
        reason = f"index {index} is out of range for an axis of extent {extent}"
        if self._is_negative(index):
            self._require(index + extent, ">=", 0, reason)
            return index + extent
        self._require(index + 1, "<=", extent, reason)
        return index

    def _span(self, item: slice, extent: Extent) -> Span:
        step = 1 if item.step is None else as_int(item.step, "a slice's step")
        if step == 0:
            raise InferenceError.InvalidIndex("a slice's step cannot be 0")

        def position(bound: object, default: Extent) -> Extent:
            if bound is None:
                return default
            number = _slice_bound(bound)
            from_end = self._is_negative(number)
            if step < 0:  # Position `i` is position `-1 - i` of the reversed axis.
                number, from_end = -1 - number, not from_end
            return extent + number if from_end else number

        # Clamping no more than it must keeps `x[1:-1]` and `x[2:]` of one and the same form.
        first, end = (
            max_dim(position(item.start, 0), 0),
            min_dim(position(item.stop, extent), extent),
        )
        start = min_dim(first, extent)
        covered = max_dim(end - first, 0)
        if isinstance(extent, int):
            step = max(-extent - 1, min(step, extent + 1))
        elif abs(step) >= _LONG_STEP and self._is_within(extent, abs(step)):
            return Span(start, start + min_dim(covered, 1), 1, step < 0)
        return Span(start, start + covered, abs(step), step < 0)

    def _is_within(self, extent: Extent, most: int) -> bool:
        """Whether an extent is known to be at most `most`. A cut is guarded to fit in 32 bits."""
        if cuts([extent]) and most >= 2**31 - 1:
            self._require(extent, "<=", most, "an extent must fit in 32 bits")
            return True
        return proves(extent, "<=", most)

    def _mask(self, mask: Array, extents: Iterator[Extent]) -> Sequence[Array]:
        for size, extent in zip(mask.shape, extents, strict=False):
            reason = f"a mask of shape {mask.shape} does not match an axis of extent {extent}"
            self._require(extent, "==", size, reason)
        return np.nonzero(mask) if mask.ndim else ()


def _slice_bound(bound: object) -> Extent:
    if isinstance(bound, Value):
        fix = "a value can only end a slice that is read, as in x[:k]; see snp.dynamic_slice"
        raise ArgumentError.WrongType("a slice's bound", "an int or a Dim", repr(bound), fix=fix)
    return extent_of(bound) if isinstance(bound, Dim) else as_int(bound, "a slice's bound")


def _item(item: object) -> Any:
    """One item of a subscript, checked: None, `...`, a slice, an extent, a value or an array."""
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, Value) and item.dtype.kind == "bool":
        argument = "the mask of an update" if item.ndim else "a mask of rank 0"
        raise ArgumentError.WrongType(argument, "a constant", repr(item), fix="use snp.where")
    return as_indices(item, masks=True)


def as_indices(item: object, *, masks: bool = False) -> Extent | Indices:
    """A user's integer or integers, and a constant mask if `masks`."""
    if is_extent(item):
        return extent_of(item)
    indices: Indices
    if isinstance(item, Value):
        indices = item
    elif is_array(item) or isinstance(item, np.generic):
        indices = concrete(item)
    elif isinstance(item, list | tuple | range):
        indices = _from_list(item)
    else:
        expected = "an integer, a Dim or an array of integers"
        fix = IDENTITY if isinstance(item, bool) else ""
        raise ArgumentError.WrongType("an index", expected, describe(item), fix=fix)
    dtype = as_dtype(indices.dtype)
    if dtype.kind not in INTEGER and not (masks and dtype.kind == "bool"):
        raise InferenceError.InvalidIndex(f"indices must be integers, but have dtype {dtype}")
    return int(indices) if _is_integer_scalar(indices) else indices


def _is_integer_scalar(indices: Indices) -> bool:
    return isinstance(indices, np.ndarray) and indices.ndim == 0 and not _is_mask(indices)


def _from_list(items: Sequence[object]) -> Array:
    indices = as_literal(items, i64)
    return indices.astype(bool) if indices.size and _is_mask(np.array(items)) else indices


def _is_mask(item: object) -> bool:
    return isinstance(item, np.ndarray) and item.dtype == bool


def _omitted_axes(items: Sequence[Any], rank: int) -> int:
    """How many axes `...` stands for."""
    if sum(item is ... for item in items) > 1:
        raise InferenceError.InvalidIndex("a subscript can have only one ellipsis")
    used = sum(i.ndim if _is_mask(i) else i is not None and i is not ... for i in items)
    if used > rank:
        raise InferenceError.InvalidIndex(f"{used} indices are too many for rank {rank}")
    return rank - used


def _batch_axis(items: Sequence[Any], omitted: int) -> int:
    """NumPy's rule: in place of the integers and arrays if they are adjacent, and else first."""
    basic = [item is None or item is ... or isinstance(item, slice) for item in items]
    advanced = [position for position, is_basic in enumerate(basic) if not is_basic]
    if not advanced or any(basic[advanced[0] : advanced[-1]]):
        return 0
    return sum(omitted if item is ... else 1 for item in items[: advanced[0]])
