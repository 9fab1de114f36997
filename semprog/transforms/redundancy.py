"""Passes that remove operations: the unused ones, and those that repeat an earlier one."""

from __future__ import annotations

from collections.abc import Sequence

from semprog.ir import Program, Value
from semprog.ir.block import Block
from semprog.ir.facts import traits
from semprog.ir.internal import table_of
from semprog.ir.liveness import Liveness
from semprog.ir.nodes import Node
from semprog.ir.pruning import Pruning
from semprog.ir.traits import Trait
from semprog.ir.transaction import Transaction
from semprog.remarks import Reason
from semprog.transforms.context import Context
from semprog.transforms.functions import checked_transform
from semprog.transforms.passes import Pass, Row, decide


class _DeadCode(Pruning):
    def __init__(self, ctx: Context) -> None:
        super().__init__(table_of(ctx.builder))
        self.ctx = ctx

    def found(self, block: Block, live: Liveness) -> None:
        kept = set(live.operations)
        for index in reversed(range(len(block.nodes))):
            node = block.nodes[index]
            if index not in kept:
                decide(self.ctx, "dce", Reason.REMOVED, block, index)
            elif (node.effects or node.guards) and live.values.isdisjoint(block.results(index)):
                reason = Reason.KEPT_EFFECT if node.effects else Reason.KEPT_GUARD
                decide(self.ctx, "dce", reason, block, index)


@checked_transform
def dce(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Removes the operations that no output, effect or guard needs.

    So go the carries of loops, the results of branches and the arguments of calls that are unused.
    """
    return tuple(map(table_of(ctx.builder).value, _DeadCode(ctx).program(program)))


def _merge(row: Row) -> Sequence[int] | None:
    """Gives the results of an earlier operation that is the same."""
    driver, node = row.driver, row.node
    table, position = driver.table, len(driver.table.nodes)
    if not (node.bodies or node.defines or driver.substitution):
        earlier = _first(row, node, row.operands, position)
        return None if earlier == position else table.results(earlier)
    with Transaction(table) as start:  # What it is, is known only once it is copied.
        row.copy()
        earlier = _first(row, table.nodes[-1], table.operands[-1], position)
        if earlier != position:
            start.roll_back()
    return table.results(earlier)


def _first(row: Row, node: Node, operands: tuple[int, ...], position: int) -> int:
    """The operation to merge with, or else `position`. Only those of one body are merged."""
    notes = row.driver.notes
    if (kind := notes.get(node)) is None:  # A key of integers costs the garbage collector nothing.
        number = notes.setdefault(node.computation, len(notes))
        kind = notes[node] = ~number if Trait.COMMUTATIVE in traits(node.op) else number
    earlier = notes.setdefault((kind, *(sorted(operands) if kind < 0 else operands)), position)
    if earlier == position:
        return position
    first = row.driver.table.nodes[earlier]
    if node.effects or first.result_types != node.result_types:
        if node.effects:
            row.decide(Reason.NOT_MERGED_EFFECT)
        return position
    row.decide(Reason.MERGED)
    row.driver.held.update(first.guards)
    return earlier


@checked_transform
def cse(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Merges pure operations whose ops are equal bit for bit and whose operands are the same.

    The operands of a commutative op may be in another order.
    """
    return Pass(ctx, "cse", _merge).run(program)
