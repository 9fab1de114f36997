"""Passes that give repeated blocks one body."""

from __future__ import annotations

from semprog.ir import Program, Value
from semprog.ir.internal import table_of
from semprog.repeats.plans import OUTLINE, ROLL, Plan
from semprog.repeats.regrouping import Regrouping
from semprog.transforms.context import Context
from semprog.transforms.functions import checked_transform


def _regrouped(ctx: Context, program: Program, plan: Plan) -> tuple[Value, ...]:
    table = table_of(ctx.builder)
    return tuple(map(table.value, Regrouping(table, plan).program(program)))


@checked_transform
def outline(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Finds repeated blocks of operations, and makes each kind one function that is called.

    Repeats may differ in what they read, in literals, and in where a slice or a pad starts.
    """
    return _regrouped(ctx, program, OUTLINE)


@checked_transform
def roll(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Makes repeats that follow one another a scan. Blocks with effects stay as they are."""
    return _regrouped(ctx, program, ROLL)
