"""Passes that remove operations: the unused ones, and those that repeat an earlier one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from semprog.ir import Program, Value
from semprog.ir.bodies import RegionOp
from semprog.ir.intrinsics import Require
from semprog.ir.nodes import Node, make_node
from semprog.ir.transaction import Transaction
from semprog.remarks import Reason
from semprog.remarks.engine import listening
from semprog.transforms.context import Context
from semprog.transforms.functions import checked_transform
from semprog.transforms.passes import Pass


class _DeadCode(Pass):
    category = "dce"

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._analyses: dict[Program, tuple[list[int], set[int]]] = {}

    def select(self, source: Program) -> Iterable[int]:
        return self._analyse(source)[0]

    def _analyse(self, program: Program) -> tuple[list[int], set[int]]:
        """The operations to keep, and the values that they and the outputs need."""
        if program in self._analyses:
            return self._analyses[program]
        table, kept = program._table, []
        live: set[Any] = set(program._outputs)
        nodes, operands, firsts, verbose = table.nodes, table.operands, table.firsts, listening()
        for index in reversed(range(len(nodes))):
            node = nodes[index]
            single = len(node.result_types) == 1
            if firsts[index] not in live if single else live.isdisjoint(table.results(index)):
                if not (node.effects or node.guards or (node.cuts and node.defines in live)):
                    if verbose:
                        self.decide(Reason.REMOVED, program, index)
                    continue
                self.decide(
                    Reason.KEPT_EFFECT if node.effects else Reason.KEPT_GUARD, program, index
                )
            kept.append(index)
            if node.cuts:
                live.update(node.cuts)
            op, read = node.op, operands[index]
            live.update(self._needed(op, read) if op.bodies and isinstance(op, RegionOp) else read)
        if not verbose:
            self.ctx._ledger.decisions[Reason.REMOVED] += len(nodes) - len(kept)
        self._analyses[program] = kept[::-1], live
        return self._analyses[program]

    def _needed(self, op: RegionOp, operands: tuple[int, ...]) -> list[int]:
        """The operands of an op with bodies, without the captures that only dead code reads."""
        if op._sealed:
            return list(operands)
        own = len(operands) - (len(op.bodies[0].inputs) - op._parameter_count)
        needed = list(operands[:own])
        for body in op.bodies:
            live, captures = self._analyse(body)[1], body.inputs[op._parameter_count :]
            pairs = zip(captures, operands[own:], strict=True)
            needed += [operand for capture, operand in pairs if capture._index in live]
        return needed


@checked_transform
def dce(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Removes the operations that no output, effect or guard needs."""
    return _DeadCode(ctx).run(program)


class _CommonSubexpressions(Pass):
    category = "cse"

    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx)
        self._kinds: dict[object, int] = {}
        self._seen: dict[tuple[int, ...], int] = {}
        """The first operation with each key. Integers alone cost the garbage collector nothing."""

    def _key(self, node: Node, operands: tuple[int, ...]) -> tuple[int, ...]:
        return self._kinds.setdefault(node.computation, len(self._kinds)), *operands

    def block(self, source: Program, inputs: Iterable[int]) -> list[int]:
        # Each body merges only its own operations, so that it captures nothing new.
        outer, self._seen = self._seen, {}
        try:
            return super().block(source, inputs)
        finally:
            self._seen = outer

    def visit(
        self, source: Program, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        if node.op.bodies:
            return self._visit_region(source, index, node, operands)
        position = len(self.table.nodes)
        earlier = self._seen.setdefault(self._key(node, operands), position)
        if earlier != position and self._may_merge(source, index):
            return self._merge(source, index, earlier)
        return self.emit(source, index, node, operands)

    def _visit_region(
        self, source: Program, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        """Two ops with bodies are compared after the pass has been through those."""
        table = self.table
        with Transaction(table) as start:
            results = self.emit(source, index, node, operands)
            key = self._key(table.nodes[-1], table.operands[-1])
            earlier = self._seen.setdefault(key, start.operations)
            if earlier == start.operations or not self._may_merge(source, index):
                return results
            start.roll_back()
        return self._merge(source, index, earlier)

    def _may_merge(self, source: Program, index: int) -> bool:
        pure = not source._table.nodes[index].effects
        self.decide(Reason.MERGED if pure else Reason.NOT_MERGED_EFFECT, source, index)
        return pure

    def _merge(self, source: Program, index: int, earlier: int) -> Sequence[int]:
        """The earlier operation's results. Guards that it lacks are kept, each once."""
        table = self.table
        for guard in source._table.nodes[index].guards:
            if guard not in table.nodes[earlier].guards:
                holder = make_node(Require(guard.lhs, guard.relation, guard.rhs), ())
                position = len(table.nodes)
                if self._seen.setdefault(self._key(holder, ()), position) == position:
                    table.append(holder, (), source._table.sites[index])
        return table.results(earlier)


@checked_transform
def cse(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Merges pure operations whose ops are equal bit for bit and whose operands are the same."""
    return _CommonSubexpressions(ctx).run(program)
