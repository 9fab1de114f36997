"""Finds the operations that some values, the effects and the guards of a block need."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import compress, repeat
from typing import Any, NamedTuple

from semprog.ir.block import Block
from semprog.ir.nodes import Node


class Liveness(NamedTuple):
    """The needed operations in order, and the values and cuts that they and the roots read."""

    operations: list[int]
    values: set[Any]


def liveness(
    block: Block,
    roots: Iterable[int],
    reads: Callable[[Node, tuple[bool, ...]], Iterable[bool]] = lambda node, used: repeat(True),
) -> Liveness:
    """`reads` marks the operands that an operation with bodies needs, given its used results."""
    live: set[Any] = set(roots)
    needed, nodes, firsts, operands = [], block.nodes, block.firsts, block.operands
    for index in reversed(range(len(nodes))):
        node = nodes[index]
        single = len(node.result_types) == 1
        used = firsts[index] in live if single else not live.isdisjoint(block.results(index))
        if used or node.effects or node.guards or not live.isdisjoint(node.defines):
            needed.append(index)
            read: Iterable[int] = operands[index]
            if node.bodies:
                read = compress(read, reads(node, tuple(y in live for y in block.results(index))))
            live.update(read, node.cuts)
    return Liveness(needed[::-1], live)
