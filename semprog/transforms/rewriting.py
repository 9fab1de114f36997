"""Rewrites a program with rules that are plain functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from semprog._threads import cached_property
from semprog.errors import ArgumentError, ProgramBuildError, SemanticTransformError
from semprog.errors.argument import as_int, checked_call
from semprog.errors.base import describe
from semprog.ir import Builder, Op, Operation, Program, Value
from semprog.ir.nodes import Node
from semprog.ir.transaction import Transaction
from semprog.remarks import Reason, RemarkKind, emit
from semprog.transforms.context import Context, Transform
from semprog.transforms.functions import checked_name, checked_transform, name_of
from semprog.transforms.outputs import finish
from semprog.transforms.passes import Pass
from semprog.types.tensor import same_type, write_types


class Site:
    """One operation of the source, as a rule sees it."""

    op: Op
    """The operation's op."""
    operands: tuple[Value, ...]
    """What its operands have become in the destination."""
    builder: Builder
    """The destination, which is current."""

    def __init__(
        self, rewrite: _Rewrite, source: Program, index: int, operands: Sequence[int]
    ) -> None:
        self._rewrite, self._source, self._index = rewrite, source, index
        self._node = source._table.nodes[index]
        self._released = False
        self.op, self.builder = self._node.op._map_dims(rewrite.extent), rewrite.ctx.builder
        self.operands = tuple(map(rewrite.table.value, operands))

    @cached_property
    def operation(self) -> Operation:
        """The source's operation."""
        return Operation(self._source._table, self._index)

    @checked_call
    def copy(self, *operands: Value) -> tuple[Value, ...]:
        """Adds the operation itself, on these operands or else its own, and gives its results."""
        table = self._rewrite.table
        indices = tuple(map(table.require_own, operands or self.operands))
        if len(indices) != len(self.operands) and self.op.bodies:
            raise ProgramBuildError.Arity(len(self.operands), len(indices), op=self.op.name)
        with Transaction(table):
            results = self._rewrite.emit(self._source, self._index, self._node, indices)
            return tuple(map(table.value, results))

    @checked_call
    def release(self) -> None:
        """Gives up the operation's effects, if the rule goes on to replace it."""
        self._released = True


Rule: TypeAlias = Callable[[Site], Value | Sequence[Value] | None]
"""Gives what replaces the results of a site's operation, or None to leave it."""


class _Rewrite(Pass):
    category = "rewrite"

    def __init__(self, ctx: Context, rules: Sequence[Rule]) -> None:
        super().__init__(ctx)
        self._rules = rules

    def visit(
        self, source: Program, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        table, ledger, substitution = self.table, self.ctx._ledger, self.substitution
        for rule in self._rules:
            site = Site(self, source, index, operands)
            with Transaction(table) as start, table.pinned(source._table.sites[index]):
                before = (set(ledger.effects), ledger.decisions.copy()) if node.op.bodies else None
                returned = rule(site)
                if returned is None:
                    start.roll_back()
                    self.substitution = substitution
                    if before:  # The rule may have copied the bodies, and so run rules on them.
                        ledger.effects, ledger.decisions = before
                    continue
                results = self._accept(rule, node, returned)
            if site._released:
                ledger.release_effects([node])
            self.decide(Reason.REWRITTEN, source, index)
            self.hand_over_guards(source, index, table.nodes[start.operations :])
            return results
        return self.emit(source, index, node, operands)

    def _accept(self, rule: Rule, node: Node, returned: object) -> list[int]:
        """A rule's replacement, checked to be of the operation's types."""
        values: Sequence[Any] = returned if isinstance(returned, tuple | list) else [returned]
        for value in values:
            if not isinstance(value, Value) or value._table is not self.table:
                shown = f"{describe(value)} from the rule {name_of(rule)}"
                raise SemanticTransformError.ForeignReturnedValue(value=shown)._at(
                    self.table.here()
                )
        types, wanted = [value.type for value in values], list(map(self.type, node.result_types))
        if len(types) != len(wanted) or not all(map(same_type, types, wanted)):
            expected, actual = (f"({write_types(t)})" for t in (wanted, types))
            error = SemanticTransformError.ReplacementMismatch(node.op.name, expected, actual)
            raise error._at(self.table.here())
        return [value._index for value in values]


def _repeat(
    ctx: Context, program: Program, one_round: Transform, max_rounds: int
) -> tuple[Program, bool]:
    """The program after rounds of a transform, and whether the last round changed nothing."""
    for _ in range(max_rounds):
        scratch = Context(program, ctx._ledger)
        with scratch.builder:
            returned = one_round(scratch, program)
        before, program = program, finish(scratch.builder, program, returned)
        if program.fingerprint == before.fingerprint:
            return program, True
    return program, False


@checked_call
def rewrite(*rules: Rule, max_rounds: int = 1) -> Transform:
    """A transform that offers each operation, in order and in bodies too, to each rule in turn.

    The first rule that gives a replacement wins. The replacement must have the operation's types;
    it takes over its location and guards. Rounds repeat until one changes nothing.
    """
    names = [checked_name(rule, "each rule", "site") for rule in rules]
    if (rounds := as_int(max_rounds, "max_rounds")) < 1:
        raise ArgumentError.InvalidValue("max_rounds", "at least 1", str(rounds))

    def one_round(ctx: Context, program: Program) -> tuple[Value, ...]:
        return _Rewrite(ctx, rules).run(program)

    def transform(ctx: Context, program: Program) -> tuple[Value, ...]:
        if rounds == 1:
            return one_round(ctx, program)
        program, settled = _repeat(ctx, program, one_round, rounds)
        if not settled:
            message = f"the rules still changed the program in round {rounds}"
            emit(
                RemarkKind.MISSED,
                Reason.ROUND_LIMIT,
                category="rewrite",
                function=program.name,
                message=message,
            )
        return ctx.import_program(program)

    transform.__name__ = f"rewrite({', '.join(names)})"
    return checked_transform(transform, "sp.rewrite(...)")
