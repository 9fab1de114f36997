"""Makes a run of occurrences one scan.

A slot is a capture if it never changes, and is scanned if all its values are there before the run.
Otherwise it is carried: its next value is a result of the step, or another carried value.
"""

from __future__ import annotations

import numpy as np

from semprog import ops
from semprog.errors.location import common_scope, with_scope
from semprog.ir.bodies import close_bodies, record_body
from semprog.ir.nodes import make_node
from semprog.repeats.assembly import Assembly
from semprog.repeats.listing import Listing
from semprog.repeats.search import Repeat
from semprog.repeats.template import Column, Slot, Template, append
from semprog.types import TensorType
from semprog.types.dims import cuts, dimensions, measure, product
from semprog.types.dtypes import INEXACT

_LONGEST_DELAY, _MOST_STAGES = 8, 4
_USUAL_SIZE = 64
"""What a size that is not known is taken to be."""


class Loop:
    """How a template's slots and results pass through a scan, if `is_possible`."""

    def __init__(self, template: Template) -> None:
        self.template, (starts, length) = template, template.repeat
        self._made = {column[0]: column for column in template.results}
        self._carried: dict[Column, Column] = {}
        """For each sequence of values that is carried, the sequence of its next values."""
        self._scanned: list[Slot] = []
        self.is_possible = all(map(self._place, template.slots))
        end = [starts[-1] + length] * len(starts)
        leaving = [column for column in template.results if template.leaves(column, end)]
        self._stacked = [column for column in leaving if template.leaves(column, end[1:])]
        self._last = [x for x in leaving if x not in self._stacked]
        """The results that only the last step gives away."""
        unfed = {x[0] for x in self._last} - {x[0] for x in self._carried.values()}
        self._extra = [x for x in self._last if x[0] in unfed]
        types = [
            *map(template.type_of, self._scanned),
            *map(self._type, self._stacked + self._extra),
        ]
        self.is_possible &= all(type.dtype.kind != "external" for type in types)
        self.stacked_bytes = sum(map(_bytes, types)) - sum(
            _bytes(self._type(x)) for x in self._extra
        )
        """How much each step reads from stacks and writes to them."""
        self.scatters = any(
            self._type(x).dtype.kind in INEXACT for x in self._stacked + self._extra
        )

    def _type(self, column: Column) -> TensorType:
        return self.template.block.types[column[0]]

    def _place(self, slot: Slot) -> bool:
        listing, start = self.template.listing, self.template.repeat.starts[0]
        if slot.is_index or all(listing.places[listing.roots[x]] < start for x in slot.items):
            self._scanned += [slot] if len(set(slot.items)) > 1 else []
            return True
        items = slot.items
        for _ in range(min(_LONGEST_DELAY, len(items) - 1)):
            if listing.places[listing.roots[items[0]]] >= start:
                break
            self._carried[items] = items = items[1:]
            if self._made.get(items[0], ())[: len(items)] == items:
                return True
        return False

    def add(self, assembly: Assembly) -> None:
        template, copy, carried = self.template, assembly.copy, self._carried
        scope = common_scope(template.scopes)
        loc = with_scope(template.block.locs[template.windows[0][0]], scope)
        start = [assembly.value(items[0]) for items in carried]
        for type in (copy.type(self._type(column)) for column in self._extra):
            zero = append(copy, loc, ops.Constant(np.zeros((), type.dtype.storage)))
            start.append(append(copy, loc, ops.BroadcastInDim(type.shape, ()), zero))
        stacks = [assembly.stack(slot, loc) for slot in self._scanned]
        varying = [*map(Slot, carried), *map(Slot, self._extra), *self._scanned]
        given = {s: assembly.argument(s, 0, loc) for s in template.slots if s not in varying}
        following = [*carried.values(), *self._extra]

        def fill(parameters: range) -> list[int]:
            given.update(zip(varying, parameters, strict=True))
            made = template.fill(copy, given.__getitem__)
            return [
                made[x[0]] if x[0] in made else given[Slot(x)] for x in following + self._stacked
            ]

        types = [copy.type(template.type_of(slot)) for slot in varying]
        bodies, captures = close_bodies(copy.table, [record_body(copy.table, types, fill)])
        op = ops.Scan(bodies, len(template.windows), len(start), len(stacks))
        operands = *start, *stacks, *captures
        node = make_node(op, tuple(copy.table.types[x] for x in operands))
        inner, operands = copy.copy_bodies(node, operands)  # Which finds the repeats within it.
        results = copy.table.append(copy.node(node, inner, operands, loc), operands, loc)
        finals = {items[0]: result for items, result in zip(following, results, strict=False)}
        assembly.known.update((column[-1], finals[column[0]]) for column in self._last)
        for column, stack in zip(self._stacked, results[len(start) :], strict=True):
            assembly.scatter(stack, column)


def loop_for(listing: Listing, run: Repeat) -> Loop | None:
    """A scan for a run, or else for all but an end of it, which may read other values.

    A step is one occurrence, or a few if those differ in what they read, like a solver's stages.
    """
    rows = listing.rows(run.starts[0], run.length)
    if any(listing.block.nodes[index].effects for index in rows):
        return None
    for stages in range(1, _MOST_STAGES + 1):
        for own in (run.starts, run.starts[1:], run.starts[:-1], run.starts[2:]):
            steps = Repeat(own[: len(own) - len(own) % stages : stages], run.length * stages)
            wirings = {listing.wiring(start, steps.length) for start in steps.starts}
            are_alike = len(steps.starts) > 1 and len(wirings) == 1
            if are_alike and (loop := Loop(Template(listing, steps))).is_possible:
                return loop
    return None


def _bytes(type: TensorType) -> int:
    sizes = {dim.name or "": _USUAL_SIZE for dim in (*dimensions(type.shape), *cuts(type.shape))}
    return int(measure(product(type.shape), sizes)) * type.dtype.itemsize
