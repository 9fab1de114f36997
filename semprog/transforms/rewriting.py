"""Rewrites a program with rules that are plain functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

from semprog._threads import cached_property
from semprog.errors import ArgumentError, ProgramBuildError, SemanticTransformError
from semprog.errors.argument import as_int, checked_call
from semprog.errors.base import blame, describe
from semprog.ir import Builder, Op, Operation, Program, Value
from semprog.ir.facts import flow_of
from semprog.ir.internal import index_of, table_of
from semprog.ir.nodes import Node
from semprog.ir.transaction import Transaction
from semprog.remarks import Reason, RemarkKind, emit
from semprog.transforms.context import Context, Transform, ledger_of
from semprog.transforms.functions import checked_name, checked_transform, name_of
from semprog.transforms.outputs import finish
from semprog.transforms.passes import Pass, Row
from semprog.types import TensorType
from semprog.types.dims import cuts
from semprog.types.tensor import same_type, write_types


class Site:
    """One operation of the source, as a rule sees it."""

    op: Op
    """The operation's op."""
    operands: tuple[Value, ...]
    """What its operands have become in the destination."""
    builder: Builder
    """The destination, which is current."""

    def __init__(self, row: Row, release: Callable[[], object]) -> None:
        self._row, self._release = row, release
        self.op, self.builder, self.operands = row.op, row.driver.ctx.builder, row.values

    @cached_property
    def operation(self) -> Operation:
        """The source's operation."""
        return self._row.source.operation(self._row.index)

    @checked_call
    def copy(self, *operands: Value) -> tuple[Value, ...]:
        """Adds the operation itself, on these operands or else its own, and gives its results."""
        table = self._row.driver.table
        indices = tuple(map(table.require_own, operands or self.operands))
        if len(indices) != len(self.operands) and self.op.bodies:
            raise ProgramBuildError.Arity(len(self.operands), len(indices), op=self.op.name)
        with Transaction(table):
            return tuple(map(table.value, self._row.copy(indices)))

    @checked_call
    def release(self) -> None:
        """Gives up the operation's effects, if the rule goes on to replace it."""
        self._release()


Rule: TypeAlias = Callable[[Site], Value | Sequence[Value] | None]
"""Gives what replaces the results of a site's operation, or None to leave it."""


def _offer(rule: Rule, row: Row) -> Sequence[int] | None:
    """Runs a user's rule on a row."""
    released: list[Node] = []

    def replace() -> Sequence[int] | None:
        returned = rule(Site(row, lambda: released.append(row.node)))
        return None if returned is None else _accept(rule, row, returned)

    if (results := row.attempt(replace)) is not None:
        ledger_of(row.driver.ctx).release_effects(released)
        row.decide(Reason.REWRITTEN)
    return results


def _pass_over(row: Row) -> None:
    if row.node.bodies and flow_of(row.node.op).sealed:
        row.decide(Reason.SEALED)


def _accept(rule: Rule, row: Row, returned: object) -> list[int]:
    """A rule's replacement, checked to be of the operation's types."""
    table, node = row.driver.table, row.node
    values: Sequence[Any] = returned if isinstance(returned, tuple | list) else [returned]
    for value in values:
        if not isinstance(value, Value) or table_of(value) is not table:
            shown = f"{describe(value)} from the rule {name_of(rule)}"
            raise blame(SemanticTransformError.ForeignReturnedValue(value=shown), table.here())
    types = [value.type for value in values]
    if node.defines and _makes_like_cuts(row, types):
        row.driver.follow_cuts(node, types)
    if len(types) != len(wanted := row.result_types) or not all(map(same_type, types, wanted)):
        expected, actual = (f"({write_types(t)})" for t in (wanted, types))
        error = SemanticTransformError.ReplacementMismatch(node.op.name, expected, actual)
        raise blame(error, table.here())
    return list(map(index_of, values))


def _makes_like_cuts(row: Row, types: Sequence[TensorType]) -> bool:
    """Whether results of these types have a cut wherever the operation makes one, of its bound."""
    old = [extent for type in row.node.result_types for extent in type.shape]
    new = [extent for type in types for extent in type.shape]
    return len(old) == len(new) and all(
        now in cuts([now]) and now.max == row.driver.extent(was.max)  # type: ignore[union-attr, arg-type]
        for was, now in zip(old, new, strict=True)
        if was in row.node.defines
    )


def _repeat(
    ctx: Context, program: Program, one_round: Transform, max_rounds: int
) -> tuple[Program, bool]:
    """The program after rounds of a transform, and whether the last round changed nothing."""
    for _ in range(max_rounds):
        scratch = Context(program, ledger_of(ctx))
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
        return Pass(ctx, "rewrite", *(partial(_offer, rule) for rule in rules), _pass_over).run(
            program
        )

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
