"""Replaces calls by their bodies."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, overload

from semprog import ops
from semprog.errors.argument import checked_call, require_type
from semprog.ir import Program, Value
from semprog.remarks import Reason
from semprog.transforms.context import Context, Transform
from semprog.transforms.functions import checked_transform
from semprog.transforms.passes import Pass, Row


def _expand(labels: set[str] | None, row: Row) -> Sequence[int] | None:
    op = row.node.op
    if not isinstance(op, ops.Call) or op.checkpoint or not (labels is None or op.label in labels):
        return None
    row.decide(Reason.INLINED)
    return row.driver.inline_call(row.source, row.index, row.operands)


@overload
def inline(ctx: Context, program: Program, /) -> tuple[Value, ...]: ...
@overload
def inline(labels: str | Iterable[str], /) -> Transform: ...
@checked_call
def inline(
    labels: Context | str | Iterable[str] | None = None, program: Program | None = None, /
) -> tuple[Value, ...] | Transform:
    """Replaces calls by their bodies, at any depth. Checkpoints and custom derivatives stay.

    Use it as it is, or as `inline(labels)` for the calls with one or several labels.
    """
    chosen = None
    if not isinstance(labels, Context | Program | None):
        listed = [labels] if isinstance(labels, str) else require_type(labels, Iterable, "labels")
        chosen = {require_type(label, str, "each label") for label in listed}

    @checked_transform
    def inline(ctx: Any, program: Any) -> tuple[Value, ...]:
        return Pass(ctx, "inline", partial(_expand, chosen)).run(program)

    return inline(labels, program) if chosen is None else inline
