"""How a pass is written: as functions that are offered each operation, and may replace it.

A user's rule sees a `Site`, and works on values. A standard one sees the `Row` behind that, and
works on indices. Either way the driver enters bodies, and keeps the guards of what is replaced.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from semprog.errors.location import Loc
from semprog.ir import Op, Program, Value
from semprog.ir.block import Block
from semprog.ir.builder import builder_of
from semprog.ir.copying import Copy, require_guards
from semprog.ir.internal import table_of
from semprog.ir.nodes import Node, make_node
from semprog.ir.op import map_extents
from semprog.ir.table import Table
from semprog.ir.transaction import Transaction
from semprog.remarks import Reason, RemarkKind, emit, enabled
from semprog.remarks.engine import listening
from semprog.transforms.context import Context, ledger_of
from semprog.types import Guard, TensorType
from semprog.types.dims import Substitution

_PASSED, _MISSED = RemarkKind.PASSED, RemarkKind.MISSED

_DECISIONS = {
    Reason.MERGED: (_PASSED, "is merged with an earlier one"),
    Reason.NOT_MERGED_EFFECT: (_MISSED, "repeats an earlier one, but has effects"),
    Reason.REMOVED: (_PASSED, "is unused, and is removed"),
    Reason.KEPT_EFFECT: (_MISSED, "is unused, but has effects"),
    Reason.KEPT_GUARD: (_MISSED, "is unused, but has a guard"),
    Reason.FOLDED: (_PASSED, "is replaced by a constant"),
    Reason.TOO_LARGE_TO_FOLD: (_MISSED, "is constant, but too large to fold"),
    Reason.SIMPLIFIED: (_PASSED, "is simplified"),
    Reason.INLINED: (_PASSED, "is inlined"),
    Reason.DECOMPOSED: (_PASSED, "is decomposed"),
    Reason.NO_DECOMPOSITION: (_MISSED, "has effects or no decomposition"),
    Reason.REWRITTEN: (_PASSED, "is rewritten"),
    Reason.SEALED: (_MISSED, "has a custom rule, so the ops in its body are not offered"),
}


def decide(
    ctx: Context, category: str, reason: Reason, source: Block, index: int, rule: str = ""
) -> None:
    """Counts a decision about an operation, and makes it a remark if anyone listens."""
    ledger_of(ctx).decisions[reason] += 1
    kind, message = _DECISIONS[reason]
    if listening() and enabled(kind, category):
        operation = source.operation(index)
        emit(
            kind,
            reason,
            category=category,
            function=ctx.builder.name,
            message=f"{operation.op.name} {message}{rule and f' by {rule}'}",
            args={"rule": rule} if rule else None,
            operation=operation,
        )


class Row:
    """One operation of the source, with what its operands have become in the destination."""

    __slots__ = ("driver", "index", "node", "operands", "source")

    def __init__(
        self, driver: Pass, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> None:
        self.driver, self.source, self.index = driver, source, index
        self.node, self.operands = node, operands

    @property
    def op(self) -> Op:
        """The op, with the destination's extents."""
        return map_extents(self.node.op, self.driver.extent)

    @property
    def result_types(self) -> list[TensorType]:
        return list(map(self.driver.type, self.node.result_types))

    @property
    def loc(self) -> Loc:
        return self.driver.loc(self.source, self.index)

    @property
    def values(self) -> tuple[Value, ...]:
        return tuple(map(self.driver.table.value, self.operands))

    def add(self, op: Op, *operands: int) -> Sequence[int]:
        """Adds a core op at this operation's location."""
        table = self.driver.table
        node = make_node(op, tuple([table.types[value] for value in operands]))
        return table.append(node, operands, self.loc)

    def copy(self, operands: tuple[int, ...] | None = None) -> Sequence[int]:
        """Adds the operation itself."""
        return self.driver.emit(self.source, self.index, self.node, operands or self.operands)

    def decide(self, reason: Reason) -> None:
        decide(self.driver.ctx, self.driver.category, reason, self.source, self.index)

    def attempt(self, replace: Callable[[], Sequence[int] | None]) -> Sequence[int] | None:
        """Calls `replace` at this operation's location. If it gives None, it leaves no trace."""
        table, ledger = self.driver.table, ledger_of(self.driver.ctx)
        # It may copy the bodies, and so run the pass on them.
        before = (set(ledger.effects), ledger.decisions.copy()) if self.node.bodies else None
        outer, table.loc = table.loc, self.loc
        try:
            with Transaction(table) as start:
                if (results := replace()) is None:
                    start.roll_back()
                    ledger.effects, ledger.decisions = before or (ledger.effects, ledger.decisions)
                return results
        finally:
            table.loc = outer


RowRule: TypeAlias = Callable[[Row], Sequence[int] | None]
"""Gives what replaces the results of a row's operation, or adds nothing and gives None."""


class Pass(Copy):
    """A copy of a whole program, with all its inputs, into a transform's builder."""

    def __init__(
        self, ctx: Context, category: str, *rules: RowRule, substitution: Substitution | None = None
    ) -> None:
        super().__init__(table_of(ctx.builder), substitution)
        self.ctx, self.category, self._rules = ctx, category, rules
        self.notes: dict[Any, int] = {}
        """For the rules to remember things in. Each body has its own."""
        self.held: set[Guard] = set()
        """Guards that the body is known to have, and so need not be added again."""

    def run(self, program: Program) -> tuple[Value, ...]:
        """Copies the program, and gives its outputs."""
        return tuple(map(self.table.value, self.program(program)))

    @contextmanager
    def filling(self, table: Table) -> Iterator[None]:
        outer, self.ctx.builder = self.ctx.builder, builder_of(table)
        try:
            with self.ctx.builder:
                yield
        finally:
            self.ctx.builder = outer

    def block(self, source: Block, inputs: Iterable[int]) -> list[int]:
        outer = self.notes, self.held
        self.notes, self.held = {}, set()
        try:
            return super().block(source, inputs)
        finally:
            self.notes, self.held = outer

    def visit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        row, start = Row(self, source, index, node, operands), len(self.table.nodes)
        for rule in self._rules:
            if (results := rule(row)) is not None:
                if node.guards:
                    self.keep_guards(row, start)
                return results
        return self.emit(source, index, node, operands)

    def keep_guards(self, row: Row, start: int) -> None:
        """Adds each guard of a replaced operation that its replacement lacks, once."""
        table = self.table
        self.held.update(guard for node in table.nodes[start:] for guard in node.guards)
        lost = [guard for guard in self.guards(row.node) if guard not in self.held]
        self.held.update(lost)
        require_guards(table, lost, row.loc)
