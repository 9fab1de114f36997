"""The copy of one block while its repeats are replaced. Some values are made only when read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from semprog import ops
from semprog.errors.location import Loc
from semprog.ir.copying import Copy, require_guards
from semprog.repeats.listing import Listing
from semprog.repeats.template import Slot, append
from semprog.types.dims import strongest


class _Row(NamedTuple):
    stack: int
    position: int


class Assembly:
    def __init__(self, copy: Copy, listing: Listing, inputs: Iterable[int]) -> None:
        self.copy, self.listing, self.block = copy, listing, listing.block
        self.known = dict(zip(self.block.inputs.values(), inputs, strict=True))
        self._rows: dict[int, _Row] = {}
        self._indices: dict[int, int] = {}
        self._floats: dict[int, int] = {}
        self._start = len(copy.table.nodes)

    def add(self, index: int) -> Sequence[int]:
        """Copies an operation."""
        operands = tuple(map(self.value, self.block.operands[index]))
        return self.copy.emit(self.block, index, self.block.nodes[index], operands)

    def keep(self, places: Iterable[int]) -> None:
        """Copies some operations as they are. They share no float with those before a repeat."""
        self._floats = {}
        for index in map(self.listing.order.__getitem__, places):
            self.known.update(zip(self.block.results(index), self.add(index), strict=True))

    def value(self, value: int) -> int:
        if value in self.known:
            return self.known[value]
        if value in self._rows:
            loc = self.block.locs[self.listing.order[self.listing.places[value]]]
            stack, position = self._rows[value]
            shape = self.copy.table.types[stack].shape[1:]
            row = self._rows_of(stack, [position], loc)
            return self.known.setdefault(value, append(self.copy, loc, ops.Reshape(shape), row))
        if value not in self._floats:
            self._floats[value] = self.add(self.listing.floats[value])[0]
        return self._floats[value]

    def argument(self, slot: Slot, position: int, loc: Loc) -> int:
        """What one occurrence takes in a slot."""
        item = slot.items[position]
        if slot.is_index and item not in self._indices:
            self._indices[item] = append(self.copy, loc, ops.Constant(np.array(item, np.int32)))
        return self._indices[item] if slot.is_index else self.value(item)

    def prepare(self, slot: Slot, loc: Loc) -> None:
        """Makes a slot's literals now, so that no operation need stand between two calls."""
        for position, item in enumerate(slot.items):
            if slot.is_index:
                self.argument(slot, position, loc)
            elif self._literal(item) is not None:
                self.known[item] = self.value(item)

    def scatter(self, stack: int, values: Sequence[int]) -> None:
        """Notes that these values are the rows of a stack."""
        self._rows.update((value, _Row(stack, at)) for at, value in enumerate(values))

    def stack(self, slot: Slot, loc: Loc) -> int:
        """What all occurrences take in a slot, along a leading axis."""
        literals = (
            np.array(slot.items, np.int32) if slot.is_index else map(self._literal, slot.items)
        )
        arrays = list(literals)
        if all(x is not None for x in arrays):
            return append(self.copy, loc, ops.Constant(np.stack(arrays)))
        parts = []
        for source, positions in self._stretches(slot.items):
            if positions:
                parts.append(self._rows_of(source, positions, loc))
            else:
                shape = 1, *self.copy.table.types[source].shape
                parts.append(append(self.copy, loc, ops.Reshape(shape), source))
        return append(self.copy, loc, ops.Concatenate(0), *parts) if parts[1:] else parts[0]

    def outputs(self) -> list[int]:
        """Ends the block, with each guard that went with an operation that was not copied."""
        table, block = self.copy.table, self.block
        outputs = list(map(self.value, block.outputs))
        held = {guard for node in table.nodes[self._start :] for guard in node.guards}
        rows = zip(block.nodes, block.locs, strict=True) if block.guards else ()
        lost = {g: loc for node, loc in rows for g in self.copy.guards(node) if g not in held}
        for guard in strongest(lost):
            require_guards(table, [guard], lost[guard])
        for guard in lost:
            table.journal.assign(table.moved_guards, guard, True)
        return outputs

    def _literal(self, value: int) -> Any:
        index = self.listing.floats.get(value)
        op = None if index is None else self.block.nodes[index].op
        return op.value if isinstance(op, ops.Constant) else None

    def _stretches(self, values: Sequence[int]) -> Iterator[tuple[int, list[int]]]:
        """Neighbouring rows of one stack, and each other value with no positions."""
        source, positions = -1, list[int]()
        for value in values:
            row = self._rows.get(value)
            step = row.position - positions[-1] if row and positions and row.stack == source else 0
            if positions and (abs(step) != 1 or positions[-2:-1] == [positions[-1] + step]):
                yield source, positions
                positions = []
            if row is None:
                yield self.value(value), []
            else:
                source = row.stack
                positions.append(row.position)
        if positions:
            yield source, positions

    def _rows_of(self, stack: int, positions: Sequence[int], loc: Loc) -> int:
        count, *shape = self.copy.table.types[stack].shape
        if len(positions) != count:
            starts, limits = (min(positions), *[0] * len(shape)), (max(positions) + 1, *shape)
            stack = append(self.copy, loc, ops.Slice(starts, limits, (1,) * len(starts)), stack)
        is_reversed = positions[0] > positions[-1]
        return append(self.copy, loc, ops.Reverse((0,)), stack) if is_reversed else stack
