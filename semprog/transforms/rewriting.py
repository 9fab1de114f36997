"""Rewrites a program with rules: plain functions, and patterns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from semprog.errors import ArgumentError, SemanticTransformError
from semprog.errors.argument import as_int, as_size, checked_call, require_type
from semprog.ir import Program, Value
from semprog.remarks import Reason, RemarkKind, emit
from semprog.transforms.context import Context, Transform, ledger_of
from semprog.transforms.functions import checked_name, checked_transform, name_of
from semprog.transforms.outputs import finish
from semprog.transforms.patterns import layers
from semprog.transforms.patterns.pattern import Pattern
from semprog.transforms.rewriter import Log, Rewriter
from semprog.transforms.sites import Site

Rule: TypeAlias = Callable[[Site], Value | Sequence[Value] | None] | Pattern
"""A pattern, or a function that gives what replaces a site's results, or None to leave them."""


@dataclass(frozen=True)
class Rewrite:
    """What `sp.rewrite` was given. Its transform has this as `plan`, for a check to blame."""

    rules: Sequence[Any]
    rounds: int = 1
    within: str | None = None

    def run(self, ctx: Context, program: Program, log: Log) -> tuple[Value, ...]:
        if self.rounds == 1:
            return Rewriter(ctx, self.rules, self.within, log).run(program)
        for _ in range(self.rounds):
            before, program = program, self.once(ctx, program, log)
            if program.fingerprint == before.fingerprint:
                break
        else:
            _missed(
                program,
                Reason.ROUND_LIMIT,
                f"the rules still changed the program in round {self.rounds}",
            )
        return ctx.import_program(program)

    def once(self, ctx: Context, program: Program, log: Log) -> Program:
        scratch = Context(program, ledger_of(ctx))
        with scratch.builder:
            returned = Rewriter(scratch, self.rules, self.within, log).run(program)
        return finish(scratch.builder, program, returned)


def _missed(program: Program, reason: Reason, message: str, **args: str) -> None:
    emit(
        RemarkKind.MISSED,
        reason,
        category="rewrite",
        function=program.name,
        message=message,
        args=args,
    )


@checked_call
def rewrite(
    *rules: Rule, max_rounds: int = 1, within: str | None = None, expect: int | None = None
) -> Transform:
    """A transform that offers each operation, in order and in bodies too, to each rule in turn.

    The first rule that gives a replacement wins. The replacement must have the operation's types;
    it takes over its location and guards. Rounds repeat until one changes nothing.

    `within` is a glob that `"/" + site.scope` must match. `expect` is the number of rewrites that
    there must be, counting each call path, and a loop's body once.
    """
    names = [
        name_of(x) if isinstance(x, Pattern) else checked_name(x, "each rule", "site")
        for x in rules
    ]
    if (rounds := as_int(max_rounds, "max_rounds")) < 1:
        raise ArgumentError.InvalidValue("max_rounds", "at least 1", str(rounds))
    plan = Rewrite(rules, rounds, require_type(within, str | None, "within"))
    expected = None if expect is None else as_size(expect, "expect")

    def transform(ctx: Context, program: Program) -> tuple[Value, ...]:
        before = ledger_of(ctx).decisions[Reason.REWRITTEN]
        outputs = plan.run(ctx, program, log := Log())
        used = {id(rule) for rule, _, _ in log.made}
        for rule, name in zip(rules, names, strict=True):
            if isinstance(rule, Pattern) and id(rule) not in used:
                _missed(program, Reason.NOT_MATCHED, f"{name} rewrites nothing", rule=name)
        count = ledger_of(ctx).decisions[Reason.REWRITTEN] - before
        if expected not in (None, count):
            raise SemanticTransformError.UnexpectedCount(expected or 0, count)
        return outputs

    transform.__name__ = f"rewrite({', '.join(names)})"
    vars(transform)["plan"] = plan
    return checked_transform(transform, "sp.rewrite(...)")


@checked_transform
def recognize(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Wraps each spelled-out layer in a call with `semprog.nn`'s label, operands and options.

    The body is the operations that it found, so no result changes.
    """
    simple, attention = layers.rounds()
    program = Rewrite([simple]).once(ctx, program, Log())
    return Rewrite([attention]).run(ctx, program, Log())
