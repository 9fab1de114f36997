"""The one walk over a block.

It visits operations in order and tracks what each value has become: an array when a backend walks,
and a value of another table when a copy does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from semprog.ir.block import Block
from semprog.ir.nodes import Node

_T = TypeVar("_T")


def walk(
    block: Block,
    inputs: Iterable[_T],
    step: Callable[[int, Node, tuple[_T, ...]], Sequence[_T]],
    order: Iterable[int] | None = None,
    forget: Mapping[int, Iterable[int]] | None = None,
) -> list[_T]:
    """Calls `step(index, node, operands)` for each operation, and gives what each value became.

    `order` picks the operations. `forget` lists the values to let go of after each one.
    """
    nodes, operands, firsts = block.nodes, block.operands, block.firsts
    known: list[Any] = [None] * len(block.types)
    for value, item in zip(block.inputs.values(), inputs, strict=True):
        known[value] = item
    lookup = known.__getitem__
    for index in range(len(nodes)) if order is None else order:
        results = step(index, nodes[index], tuple(map(lookup, operands[index])))
        if len(results) == 1:
            known[firsts[index]] = results[0]
        else:
            known[firsts[index] : firsts[index] + len(results)] = results
        if forget is not None:
            for value in forget.get(index, ()):
                known[value] = None
    return known
