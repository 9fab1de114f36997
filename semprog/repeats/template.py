"""What the occurrences of a repeat have in common, and the *slots* in which they differ."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from semprog import ops
from semprog.errors.location import Loc, common_scope, with_scope
from semprog.ir import Op
from semprog.ir.copying import Copy
from semprog.ir.nodes import make_node
from semprog.repeats.kinds import offsets_of
from semprog.repeats.listing import Listing
from semprog.repeats.search import Repeat
from semprog.types import TensorType
from semprog.types.dtypes import i32

Column = tuple[int, ...]
"""The value, or the operation, that plays one part in each occurrence."""


class Slot(NamedTuple):
    """What each occurrence takes from outside: a value of the source, or else a static index."""

    items: Column
    is_index: bool = False


def append(copy: Copy, loc: Loc, op: Op, *operands: int) -> int:
    """Adds a core op with one result to a copy's table."""
    table = copy.table
    return table.append(make_node(op, tuple(table.types[x] for x in operands)), operands, loc)[0]


class Template:
    def __init__(self, listing: Listing, repeat: Repeat) -> None:
        self.listing, self.block, self.repeat = listing, listing.block, repeat
        self.windows = [listing.rows(start, repeat.length) for start in repeat.starts]
        self.rows: list[Column] = list(zip(*self.windows, strict=True))
        self.results: list[Column] = [
            column
            for row in self.rows
            for column in zip(*map(self.block.results, row), strict=True)
        ]
        self.slots = list(dict.fromkeys(self._slots()))
        scopes = [listing.scopes(window) for window in self.windows]
        self.scopes = list(map(common_scope, scopes))
        """The scope that each occurrence lies in."""
        pairs = zip(scopes, self.scopes, strict=True)
        inner = [[scope[len(own) :].lstrip("/") for scope in each] for each, own in pairs]
        self._inner_scopes = list(map(common_scope, zip(*inner, strict=True)))

    def type_of(self, slot: Slot) -> TensorType:
        return i32[()] if slot.is_index else self.block.types[slot.items[0]]

    def leaves(self, column: Column, ends: Sequence[int]) -> bool:
        """Whether any of these values is read from its own end on."""
        last_uses = self.listing.last_uses
        return any(last_uses[value] >= end for value, end in zip(column, ends, strict=False))

    def _operands(self, row: Column) -> Iterator[Column]:
        return zip(*map(self.block.operands.__getitem__, row), strict=True)

    def _common_float(self, column: Column) -> Column | None:
        """The operations that make these values, if they float and are alike."""
        listing = self.listing
        if not all(map(listing.floats.__contains__, column)):
            return None
        row = tuple(map(listing.floats.__getitem__, column))
        return row if len({listing.kinds.of(self.block.nodes[i]) for i in row}) == 1 else None

    def _offsets(self, row: Column) -> list[Column]:
        """The offsets along each axis, if they are not the same throughout."""
        found = [offsets_of(self.block.nodes[index]) or () for index in row]
        return list(zip(*found, strict=True)) if len(set(found)) > 1 else []

    def _slots(self) -> Iterator[Slot]:
        own = {column[0] for column in self.results}
        for row in self.rows:
            pending = [column for column in self._operands(row) if column[0] not in own]
            for column in pending:
                if floating := self._common_float(column):
                    pending += self._operands(floating)
                elif column[0] not in own:
                    yield Slot(column)
            yield from (Slot(axis, True) for axis in self._offsets(row) if len(set(axis)) > 1)

    def fill(self, copy: Copy, given: Callable[[Slot], int]) -> dict[int, int]:
        """Adds one occurrence, and gives what each result of the first has become."""
        block, made, floats = self.block, dict[int, int](), dict[Column, int]()

        def add(row: Column, loc: Loc) -> Sequence[int]:
            operands = tuple(read(column, loc) for column in self._operands(row))
            node = block.nodes[row[0]]
            if offsets := self._offsets(row):
                return [
                    self._indexed(copy, row[0], loc, operands, [index(x, loc) for x in offsets])
                ]
            return copy.emit(block, row[0], node, operands, loc)

        def read(column: Column, loc: Loc) -> int:
            if column[0] in made:
                return made[column[0]]
            if column not in floats and (row := self._common_float(column)):
                floats[column] = add(row, loc)[0]
            return floats[column] if column in floats else given(Slot(column))

        def index(axis: Column, loc: Loc) -> int:
            if len(set(axis)) > 1:
                return given(Slot(axis, True))
            return append(copy, loc, ops.Constant(np.array(axis[0], np.int32)))

        for row, scope in zip(self.rows, self._inner_scopes, strict=True):
            results = add(row, with_scope(block.locs[row[0]], scope))
            made.update(zip(block.results(row[0]), results, strict=True))
        return made

    def _indexed(
        self, copy: Copy, index: int, loc: Loc, operands: Column, starts: Sequence[int]
    ) -> int:
        """A slice or a pad whose offsets are operands."""
        shape = copy.type(self.block.nodes[index].result_types[0]).shape
        if len(operands) == 1:
            return append(copy, loc, ops.DynamicSlice(shape), *operands, *starts)
        filled = append(copy, loc, ops.BroadcastInDim(shape, ()), operands[1])
        return append(copy, loc, ops.DynamicUpdateSlice(), filled, operands[0], *starts)
