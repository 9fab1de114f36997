"""A block as a string of tokens, which are equal for operations that one body could stand for.

Constants and broadcasts *float*: they are no part of the string, and are made again wherever they
are used. So it does not matter whether a program shares them, and none is passed at full size.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from semprog import ops
from semprog.errors.location import common_scope, scope_of
from semprog.ir.block import Block
from semprog.ir.facts import traits
from semprog.ir.nodes import Node
from semprog.ir.traits import Trait
from semprog.repeats.kinds import Kinds
from semprog.repeats.search import Integers, Repeat

_LONGEST_FLOAT = 3


class Listing:
    """The operations of a block that do not float. A *place* is a position among those."""

    def __init__(self, block: Block, kinds: Kinds, *, by_tensor: bool = False) -> None:
        self.block, self.kinds = block, kinds
        self.floats: dict[int, int] = {}
        """The operation that makes each floating value."""
        self.roots = list(range(len(block.types)))
        """For each value, the one that it is a broadcast of, or else itself."""
        self.order: list[int] = []
        depths: Counter[int] = Counter()
        for index, node in enumerate(block.nodes):
            first, operands = block.firsts[index], block.operands[index]
            if isinstance(node.op, ops.BroadcastInDim) and depths[operands[0]] < _LONGEST_FLOAT:
                self.floats[first], self.roots[first] = index, self.roots[operands[0]]
                depths[first] = depths[operands[0]] + 1
            elif isinstance(node.op, ops.Constant | ops.Iota | ops.Size):
                self.floats[first] = index
            elif not isinstance(node.op, ops.Require):
                self.order.append(index)
        if by_tensor:
            self._sort_tail()
        self.places = [-1] * len(block.types)
        """The place at which each value is made."""
        self.last_uses = [-1] * len(block.types)
        """The last place that reads each root."""
        for place, index in enumerate(self.order):
            for value in block.results(index):
                self.places[value] = place
            for value in block.operands[index]:
                self.last_uses[self.roots[value]] = place
        for value in block.outputs:
            self.last_uses[self.roots[value]] = len(self.order)
        nodes = [block.nodes[index] for index in self.order]
        tokens = [
            kinds.of(node) if kinds.may_repeat(node) else ~at for at, node in enumerate(nodes)
        ]
        self.tokens = np.array(tokens, np.int64)
        self.totals = np.cumsum([0, *map(kinds.weight, nodes)])

    def weight(self, repeat: Repeat) -> int:
        """The work of compiling one occurrence."""
        start = repeat.starts[0] if repeat.starts else 0
        return int(self.totals[min(start + repeat.length, len(self.order))] - self.totals[start])

    def rows(self, start: int, length: int) -> list[int]:
        return self.order[start : start + length]

    def chain(self, value: int) -> tuple[int, ...]:
        """The kinds of the broadcasts that lead to a value from its root."""
        if self.roots[value] == value:
            return ()
        index = self.floats[value]
        return *self.chain(self.block.operands[index][0]), self.kinds.of(self.block.nodes[index])

    def scopes(self, rows: Sequence[int]) -> list[str]:
        return [scope_of(self.block.locs[index]) for index in rows]

    def refined(self, repeat: Repeat, tokens: Integers) -> Repeat:
        """A repeat at its natural boundaries, with only the occurrences that are wired alike."""
        shift, groups = self._shift(repeat, tokens), dict[object, list[int]]()
        for start in repeat.starts:
            groups.setdefault(self.wiring(start + shift, repeat.length), []).append(start + shift)
        return Repeat(max(groups.values(), key=len), repeat.length)

    def wiring(self, start: int, length: int) -> tuple[object, ...]:
        """Where each operand comes from, if that is within the window."""
        block, found = self.block, list[object]()
        for index in self.rows(start, length):
            for value in block.operands[index]:
                place = self.places[root := self.roots[value]]
                if place < start:
                    found.append(None)
                else:
                    found.append(
                        (place - start, root - block.firsts[self.order[place]], self.chain(value))
                    )
        return tuple(found)

    def _shift(self, repeat: Repeat, tokens: Integers) -> int:
        """How far to move a repeat, so that it starts a scope and few values enter it."""
        (runs, (_, length)), slack = (repeat.runs(), repeat), repeat.length - 1
        if len(runs) == len(repeat.starts):
            return 0
        model, limits = tokens[repeat.starts[0] :][:length], [run.starts[0] for run in runs[1:]]
        for run, limit in zip(runs, [*limits, len(tokens)], strict=True):
            after = tokens[run.starts[-1] + length : limit][:slack]
            slack = int(np.logical_and.accumulate(after == model[: len(after)]).sum())
        start = max(runs, key=lambda run: len(run.starts)).starts[1]
        reach: dict[int, int] = {}
        for place in range(start, min(start + slack + length, len(self.order))):
            roots = (self.roots[value] for value in self.block.operands[self.order[place]])
            reach.update((x, place) for x in roots if 0 <= self.places[x] >= place - length)
        crossing = np.zeros(slack + length + 1, int)
        for value, place in reach.items():
            crossing[max(self.places[value] + 1 - start, 0) : place + 1 - start] += 1
        scopes = self.scopes(self.rows(start - 1, slack + 2))
        shared = [len(common_scope(scopes[shift : shift + 2])) for shift in range(slack + 1)]
        return min(range(slack + 1), key=lambda shift: (shared[shift], crossing[shift]))

    def _sort_tail(self) -> None:
        """Brings together the elementwise work on each tensor at the end of the block.

        An optimizer does each of its stages to all weights in turn, and XLA must see all stages of
        one weight to fuse them.
        """
        block, leaders = self.block, dict[int, int]()
        tail = [*takewhile(lambda i: _is_elementwise(block.nodes[i]), reversed(self.order))][::-1]

        def leader(value: int) -> int:
            while leaders.setdefault(value, value) != value:
                leaders[value] = value = leaders[leaders[value]]
            return value

        for index in tail:
            for root in (self.roots[value] for value in block.operands[index]):
                if block.types[root].ndim:
                    leaders[leader(root)] = leader(block.firsts[index])
        ranks: dict[int, int] = {}

        def rank(index: int) -> int:
            first = block.firsts[index]
            return ranks.setdefault(leader(first), len(ranks)) if block.types[first].ndim else -1

        self.order[len(self.order) - len(tail) :] = sorted(tail, key=rank)


def _is_elementwise(node: Node) -> bool:
    is_plain = len(node.result_types) == 1 and not node.effects
    return is_plain and Trait.ELEMENTWISE in traits(node.op)
