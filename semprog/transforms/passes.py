"""The base of the standard passes, which are copies that make decisions on the way."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from semprog.ir import Operation, Program, Value
from semprog.ir.copying import Copy, require_guards
from semprog.ir.nodes import Node
from semprog.remarks import Reason, RemarkKind, emit, enabled
from semprog.transforms.context import Context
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
    Reason.DECOMPOSED: (_PASSED, "is decomposed"),
    Reason.NO_DECOMPOSITION: (_MISSED, "has effects or no decomposition"),
    Reason.REWRITTEN: (_PASSED, "is rewritten"),
}


def decide(ctx: Context, category: str, reason: Reason, source: Program, index: int) -> None:
    """Counts a decision about an operation, and makes it a remark if anyone listens."""
    ctx._ledger.decisions[reason] += 1
    kind, message = _DECISIONS[reason]
    if enabled(kind, category):
        operation = Operation(source._table, index)
        emit(
            kind,
            reason,
            category=category,
            function=ctx.builder.name,
            message=f"{operation.op.name} {message}",
            operation=operation,
        )


class Pass(Copy):
    """A copy of a whole program, with all its inputs, into a transform's builder."""

    category: ClassVar[str]

    def __init__(self, ctx: Context, substitution: Substitution | None = None) -> None:
        super().__init__(ctx.builder._table, substitution)
        self.ctx = ctx

    def run(self, program: Program) -> tuple[Value, ...]:
        """Copies the program, and gives its outputs."""
        return tuple(map(self.table.value, self.inline(program, self.add_inputs(program))))

    def decide(self, reason: Reason, source: Program, index: int) -> None:
        """Records what became of an operation."""
        decide(self.ctx, self.category, reason, source, index)

    def hand_over_guards(self, source: Program, index: int, heirs: Iterable[Node]) -> None:
        """Keeps the guards of an operation that is going, unless what replaces it has them."""
        if guards := source._table.nodes[index].guards:
            held = {guard for heir in heirs for guard in heir.guards}
            lost = [guard for guard in guards if guard not in held]
            require_guards(self.table, lost, source._table.sites[index])
