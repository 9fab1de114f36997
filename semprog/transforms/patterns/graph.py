"""A block as patterns see it: through the ops that only move data, or that change nothing."""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from semprog import ops
from semprog.ir.block import Block
from semprog.ir.nodes import Node
from semprog.transforms.patterns.terms import Terms, is_square

_LAYOUT = {ops.BroadcastInDim, ops.Convert, ops.Reshape, ops.Transpose}
_ALIASING = {ops.Hint, ops.Maximum, ops.Select, ops.StopGradient, ops.Sub}
_WIDTH, _LEVELS = 61, 6
_KEPT = (1 << _WIDTH * (_LEVELS - 1)) - 1
_BITS: dict[object, int] = {}


def kind_of(node: Node) -> object:
    """What two operations must share for a closer look to be worth taking."""
    op: Any = node.op
    return ops.Mul if is_square(op) else (ops.Call, op.label) if node.is_call else type(op)


class Graph:
    """With `literal`, no op is seen through. With `lenient`, so are hints and a few more."""

    def __init__(self, block: Block, *, literal: bool = False, lenient: bool = False) -> None:
        self.block, self._lenient, count = block, lenient, len(block.types)
        self.outputs = frozenset(block.outputs)
        self.producers = [-1] * count
        self.is_constant = [False] * count
        self.bases = list(range(count))
        """For each value, the nearest one that is more than another form of an operand."""
        self.sources: dict[int, int] = {}
        """The operand of which each other value is a form."""
        self.aliases: dict[int, int] = {}
        """Those of them that are the operand itself."""
        self.outlines = [0] * count
        """For each base, a bit for each kind of op at each of the first few levels below it."""
        self.by_kind: dict[object, list[int]] = {}
        self._terms = Terms()
        self._read(literal)

    def _read(self, literal: bool) -> None:
        block, bases, outlines, constants = self.block, self.bases, self.outlines, self.is_constant
        facts = {node: self._facts(node, literal) for node in block.distinct_nodes}
        for index, (node, operands, first) in enumerate(
            zip(block.nodes, block.operands, block.firsts, strict=True)
        ):
            moves, may_alias, alike, bit, count = facts[node]
            is_constant, below = not node.effects, 0
            for operand in operands:
                is_constant = is_constant and constants[operand]
                below |= outlines[bases[operand]]
            if moves:
                self.sources[first], bases[first], outline = operands[0], bases[operands[0]], 0
            elif may_alias and (alias := self._alias(index, node, operands)) is not None:
                self.aliases[first] = self.sources[first] = alias
                bases[first], outline = bases[alias], 0
            else:
                outline = bit and (below & _KEPT) << _WIDTH | bit
                alike.append(index)
            for value in (first,) if count == 1 else range(first, first + count):
                self.producers[value], constants[value], outlines[value] = (
                    index,
                    is_constant,
                    outline,
                )

    def _facts(self, node: Node, literal: bool) -> tuple[bool, bool, list[int], int, int]:
        """Whether it only moves data or may be an alias; its kind's list and bit; its results."""
        kind, can_match = kind_of(node), not (node.effects or node.defines)
        alike = self.by_kind.setdefault(kind, []) if can_match else []
        bit = can_match << _BITS.setdefault(kind, len(_BITS) % _WIDTH)
        return (
            not literal and kind in _LAYOUT,
            not literal and kind in _ALIASING,
            alike,
            bit,
            len(node.result_types),
        )

    def outline_of_variables(self, value: int, levels: int = _LEVELS) -> int:
        """A value's outline without its constants, which another program may compute otherwise."""
        value = self.bases[value]
        if not levels or self.is_constant[value] or (index := self.producers[value]) < 0:
            return 0
        outline = self.outlines[value] % (1 << _WIDTH)
        for operand in self.block.operands[index]:
            outline |= self.outline_of_variables(operand, levels - 1) << _WIDTH
        return outline

    def _alias(self, index: int, node: Node, operands: tuple[int, ...]) -> int | None:
        op = node.op
        if isinstance(op, ops.Select) and (choice := self.number(operands[0])) is not None:
            chosen = operands[1 if choice else 2]
            return chosen if self.block.types[chosen] == node.result_types[0] else None
        if isinstance(op, ops.Maximum):
            pairs = (operands, operands[::-1])
            return next((x for x, other in pairs if self.number(other) == -np.inf), None)
        if not self._lenient:
            return None
        if isinstance(op, ops.Hint) or (isinstance(op, ops.Sub) and self.number(operands[1]) == 0):
            return operands[0]
        if isinstance(op, ops.StopGradient):
            block, before = self.block, self.producers[self.bases[operands[0]]]
            for near in ([before], block.users(block.firsts[index])):
                if all(i >= 0 and isinstance(block.nodes[i].op, ops.ReduceMax) for i in near):
                    return operands[0]
        return None

    def number(self, value: int) -> Any:
        """The one number in all of a constant's elements, or None."""
        if not self.is_constant[value]:
            return None
        own, *rest = (self.block.nodes[self.producers[x]].op for x in self.chain(value)[::-1])
        is_scalar = isinstance(own, ops.Constant) and not own.value.ndim
        if is_scalar and all(isinstance(op, ops.BroadcastInDim) for op in rest):
            return own.attributes["value"]
        known = self._terms.of(self.block, self.cone([value]), {}, self.aliases)
        return self._terms.numbers.get(known[value].core)

    def operands(self, index: int) -> tuple[int, ...]:
        operands = self.block.operands[index]
        return operands * 2 if is_square(self.block.nodes[index].op) else operands

    def chain(self, value: int) -> list[int]:
        """A value, and each on the way down to its base."""
        values = [value]
        while values[-1] in self.sources:
            values.append(self.sources[values[-1]])
        return values

    def forms(self, value: int) -> list[int]:
        """A value, and all that are made from it by ops that are seen through."""
        values, firsts = [value], self.block.firsts
        for x in values:
            values += [
                y for user in self.block.users(x) if self.sources.get(y := firsts[user]) == x
            ]
        return values

    def cone(self, roots: Iterable[int], leaves: Container[int] = ()) -> list[int]:
        """The operations that compute some values from others, in order."""
        found, pending = set[int](), list(roots)
        for value in pending:
            if value not in leaves and (index := self.producers[value]) >= 0 and index not in found:
                found.add(index)
                operands, alias = self.block.operands[index], self.aliases.get(value)
                pending += [x for x in operands if alias in (None, x) or self.is_constant[x]]
        return sorted(found)
