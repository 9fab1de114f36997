"""Exact identities: each gives the same bits as the ops that it replaces, and the same gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from semprog import ops
from semprog.errors import ProgramBuildError
from semprog.ir import Op, Program, Value
from semprog.ir.facts import axes_of, is_involution, traits
from semprog.ir.internal import index_of
from semprog.ir.nodes import Node, make_node
from semprog.ir.traits import SELECTING
from semprog.ops.control import Branch, chosen_body
from semprog.remarks import Reason
from semprog.transforms.context import Context, ledger_of
from semprog.transforms.folding import constant_of
from semprog.transforms.functions import checked_transform
from semprog.transforms.passes import Pass, Row
from semprog.types import DType
from semprog.types.dtypes import INTEGER, real_part


def _add(op: Op, *operands: Value) -> Value:
    """Adds an op, or what an identity makes of it."""
    result = _simplified(op, *operands)
    return operands[0].builder.add_op(op, *operands)[0] if result is None else result


def _simplified(op: Op, *operands: Value) -> Value | None:
    x = operands[0]
    if _does_nothing(make_node(op, tuple([operand.type for operand in operands]))):
        return x
    if is_involution(op) and (inner := _made_by(x, type(op))) and inner[0] == op:
        return inner[1]
    return identity(op, *operands) if (identity := _IDENTITIES.get(type(op))) else None


def _does_nothing(node: Node) -> bool:
    """Whether an operation moves each element of its one operand to where it is."""
    if node.operand_types != node.result_types or len(node.result_types) != 1 or node.effects:
        return False
    axes = axes_of(node) if traits(node.op) >= SELECTING else None
    return (
        axes is not None
        and None not in axes.results[0]
        and [*axes.results[0]] == [*axes.operands[0]]
    )


def _made_by(x: Value, cls: type[Op]) -> tuple[Any, Value] | None:
    """The op and the operand of the operation that made `x`, if its op is of this class."""
    producer = x.producer
    return (producer.op, producer.operands[0]) if producer and type(producer.op) is cls else None


def _transpose(op: ops.Transpose, x: Value) -> Value | None:
    if inner := _made_by(x, ops.Transpose):
        return _add(ops.Transpose(tuple(inner[0].permutation[a] for a in op.permutation)), inner[1])
    return None


def _reshape(op: ops.Reshape, x: Value) -> Value | None:
    return _add(op, inner[1]) if (inner := _made_by(x, ops.Reshape)) else None


def _broadcast(op: ops.BroadcastInDim, x: Value) -> Value | None:
    if inner := _made_by(x, ops.BroadcastInDim):
        return _add(replace(op, axes=tuple(op.axes[a] for a in inner[0].axes)), inner[1])
    return None


def _holds_exactly(wide: DType, narrow: DType) -> bool:
    """Whether every number of dtype `narrow` is one of dtype `wide`."""
    if narrow.kind == "bool" or wide.kind == "bool":
        return narrow.kind == "bool"
    if wide.kind in INTEGER:
        return narrow.kind in INTEGER and bool(np.can_cast(narrow.storage, wide.storage))
    finfo: Any = ml_dtypes.finfo
    offered = finfo(real_part(wide).storage)
    if narrow.kind in INTEGER:
        return bool(8 * narrow.itemsize <= offered.nmant + 1)
    needed = finfo(real_part(narrow).storage)
    fits = needed.nmant <= offered.nmant and needed.nexp <= offered.nexp
    return bool(fits) and (narrow.kind, wide.kind) != ("complex", "float")


def _convert(op: ops.Convert, x: Value) -> Value | None:
    if op.dtype == x.dtype:
        return x
    if (inner := _made_by(x, ops.Convert)) and _holds_exactly(x.dtype, start := inner[1].dtype):
        # An integer wraps where a float saturates, so the middle step must keep the kind.
        alike = start.kind in (x.dtype.kind, "bool") or x.dtype.kind in INTEGER
        return _add(op, inner[1]) if alike or op.dtype == start else None
    return None


def _dot(op: ops.DotGeneral, lhs: Value, rhs: Value) -> Value | None:
    """Folds a transpose into the axes, if it leaves the operand's free axes in their order."""
    operands = {"lhs": lhs, "rhs": rhs}
    for side, x in operands.items():
        if inner := _made_by(x, ops.Transpose):
            order = inner[0].permutation
            paired = {key: op.attributes[key] for key in (f"{side}_batch", f"{side}_contracting")}
            free = [
                a for i, a in enumerate(order) if all(i not in axes for axes in paired.values())
            ]
            if free == sorted(free):
                moved: Any = {key: tuple(order[a] for a in axes) for key, axes in paired.items()}
                return _add(replace(op, **moved), *{**operands, side: inner[1]}.values())
    return None


_IDENTITIES: dict[type[Op], Callable[..., Value | None]] = {
    ops.BroadcastInDim: _broadcast,
    ops.Conj: lambda op, x: None if x.dtype.kind == "complex" else x,
    ops.Convert: _convert,
    ops.DotGeneral: _dot,
    ops.Reshape: _reshape,
    ops.Transpose: _transpose,
}


def apply_identities(row: Row) -> Sequence[int] | None:
    """Replaces an operation by fewer or simpler ones."""

    def replace() -> Sequence[int] | None:
        try:
            result = _simplified(row.op, *row.values)
        except ProgramBuildError.Metadata:  # Guards that allow two ops may not allow the one.
            return None
        return None if result is None else [index_of(result)]

    op = row.node.op
    applies = type(op) in _IDENTITIES or is_involution(op) or _does_nothing(row.node)
    return _exactly(row, replace) if applies else None


def take_branch(row: Row) -> Sequence[int] | None:
    """Replaces a branch on a constant by the body taken, and gives up the others' effects."""
    node, driver = row.node, row.driver
    if (
        not isinstance(node.op, Branch)
        or (selector := constant_of(driver.table, row.operands[0])) is None
    ):
        return None
    bodies = list(node.bodies)
    taken = bodies.pop(chosen_body(node.op, selector.item()))
    if (results := _exactly(row, lambda: driver.inline(taken, row.operands[1:]))) is not None:
        ledger = ledger_of(driver.ctx)
        ledger.effects.update([node.identity] if node.effects else [])
        ledger.release_effects(inner for body in bodies for inner in body.distinct_nodes)
    return results


def _exactly(row: Row, replace: Callable[[], Sequence[int] | None]) -> Sequence[int] | None:
    """A replacement, if it brings neither other guards nor other forms of extents."""
    table, start = row.driver.table, len(row.driver.table.nodes)

    def checked() -> Sequence[int] | None:
        if (results := replace()) is None or [table.types[v] for v in results] != row.result_types:
            return None
        added = {guard for node in table.nodes[start:] for guard in node.guards}
        return results if added.issubset(row.node.guards) else None

    if (results := row.attempt(checked)) is not None:
        row.decide(Reason.SIMPLIFIED)
    return results


@checked_transform
def simplify(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Merges or cancels transposes, reshapes, broadcasts, converts, conjugates and negations.

    It also folds transposes into dots, and replaces a branch on a constant by the body taken.
    """
    return Pass(ctx, "simplify", apply_identities, take_branch).run(program)
