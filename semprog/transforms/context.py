"""What a transform works with, and what it may return."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from semprog.errors import ArgumentError, ProgramQueryError
from semprog.errors.base import describe
from semprog.ir import Builder, Operation, Program, Value
from semprog.ir.builder import _Default
from semprog.ir.nests import Nest
from semprog.ir.nodes import Node
from semprog.remarks import Reason, RemarkKind, emit, enabled

Transform: TypeAlias = Callable[["Context", Program], Any]
"""`transform(ctx, program)` fills `ctx.builder` and gives the new outputs."""


@dataclass(frozen=True)
class Nested:
    """Outputs with a nest of their own, even if they are as many as the source's."""

    leaves: Sequence[Value]
    nest: Nest


@dataclass
class Ledger:
    """What a transform has given up, and how often it has made each decision."""

    inputs: set[str] = field(default_factory=set)
    effects: set[object] = field(default_factory=set)
    operations: set[Operation] = field(default_factory=set)
    decisions: Counter[Reason] = field(default_factory=Counter)

    def release_effects(self, nodes: Iterable[Node]) -> None:
        """Gives up the effects of these operations, and of those in their bodies."""
        for node in nodes:
            if node.effects:
                self.effects.add(node.identity)
                for body in node.op.bodies:
                    self.release_effects(body._distinct_nodes)


class Context:
    """One run of one transform."""

    builder: Builder
    """The destination. It is current while the transform runs."""

    def __init__(self, source: Program, ledger: Ledger | None = None) -> None:
        self.builder = Builder(source.name)
        self._source, self._ledger = source, ledger or Ledger()

    def import_program(
        self,
        source: Program,
        roots: Value | Iterable[Value] | None = None,
        *,
        inputs: Mapping[str, Value] | None = None,
        bindings: Mapping[str, Any] | _Default | None = _Default.SOURCE,
        prefix: str = "",
    ) -> tuple[Value, ...]:
        """Short for `ctx.builder.import_program`."""
        return self.builder.import_program(
            source, roots, inputs=inputs, bindings=bindings, prefix=prefix
        )

    def release(self, target: Value | Operation) -> None:
        """Gives up the binding of a source's input, or the effects and guards of its operation."""
        source = self._source
        if isinstance(target, Operation):
            holders = (holder for holder, *_ in source._all_operations())
            if target._table is not source._table and all(
                holder._table is not target._table for holder in holders
            ):
                raise ProgramQueryError.ForeignValue(value=repr(target), program=source.name)
            self._ledger.release_effects([target._node])
            self._ledger.operations.add(target)
        elif isinstance(target, Value) and source.type_of(target) and target.name is not None:
            self._ledger.inputs.add(target.name)
        else:
            expected = "an input or an operation of the source"
            raise ArgumentError.WrongType("what is released", expected, describe(target))

    def _decide(self, category: str, reason: Reason, source: Program, index: int) -> None:
        """Counts a decision about an operation, and makes it a remark if anyone listens."""
        self._ledger.decisions[reason] += 1
        kind, message = DECISIONS[reason]
        if enabled(kind, category):
            operation = Operation(source._table, index)
            emit(
                kind,
                reason,
                category=category,
                function=self.builder.name,
                message=f"{operation.op.name} {message}",
                operation=operation,
            )


_PASSED, _MISSED = RemarkKind.PASSED, RemarkKind.MISSED

DECISIONS = {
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
