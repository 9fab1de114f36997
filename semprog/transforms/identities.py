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
from semprog.ir.nodes import Node
from semprog.ir.transaction import Transaction
from semprog.ops.control import Branch
from semprog.remarks import Reason
from semprog.transforms.context import Context
from semprog.transforms.folding import constant_of
from semprog.transforms.functions import checked_transform
from semprog.transforms.passes import Pass
from semprog.types import DType
from semprog.types.dtypes import INTEGER, real_part


def _add(op: Op, *operands: Value) -> Value:
    """Adds an op, or what an identity makes of it."""
    identity = _IDENTITIES.get(type(op))
    if identity is not None and (result := identity(op, *operands)) is not None:
        return result
    return operands[0].builder.add_op(op, *operands)[0]


def _made_by(x: Value, cls: type[Op]) -> tuple[Any, Value] | None:
    """The op and the operand of the operation that made `x`, if its op is of this class."""
    producer = x.producer
    return (producer.op, producer.operands[0]) if producer and type(producer.op) is cls else None


def _transpose(op: ops.Transpose, x: Value) -> Value | None:
    if inner := _made_by(x, ops.Transpose):
        return _add(ops.Transpose(tuple(inner[0].permutation[a] for a in op.permutation)), inner[1])
    return x if op.permutation == tuple(range(x.ndim)) else None


def _reshape(op: ops.Reshape, x: Value) -> Value | None:
    if op.shape == x.shape:
        return x
    return _add(op, inner[1]) if (inner := _made_by(x, ops.Reshape)) else None


def _broadcast(op: ops.BroadcastInDim, x: Value) -> Value | None:
    if op.shape == x.shape:
        return x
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
    room = finfo(real_part(wide).storage)
    if narrow.kind in INTEGER:
        return bool(8 * narrow.itemsize <= room.nmant + 1)
    needed = finfo(real_part(narrow).storage)
    fits = needed.nmant <= room.nmant and needed.nexp <= room.nexp
    return bool(fits) and (narrow.kind, wide.kind) != ("complex", "float")


def _convert(op: ops.Convert, x: Value) -> Value | None:
    if op.dtype == x.dtype:
        return x
    if (inner := _made_by(x, ops.Convert)) and _holds_exactly(x.dtype, start := inner[1].dtype):
        # An integer wraps where a float saturates, so the middle step must keep the kind.
        alike = start.kind in (x.dtype.kind, "bool") or x.dtype.kind in INTEGER
        return _add(op, inner[1]) if alike or op.dtype == start else None
    return None


def _involution(op: Op, x: Value) -> Value | None:
    return inner[1] if (inner := _made_by(x, type(op))) and inner[0] == op else None


def _conj(op: ops.Conj, x: Value) -> Value | None:
    return _involution(op, x) if x.dtype.kind == "complex" else x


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
    ops.Conj: _conj,
    ops.Convert: _convert,
    ops.DotGeneral: _dot,
    ops.Neg: _involution,
    ops.Not: _involution,
    ops.Reshape: _reshape,
    ops.Reverse: _involution,
    ops.Transpose: _transpose,
}


class _Simplify(Pass):
    category = "simplify"

    def visit(
        self, source: Program, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        results, table = None, self.table
        stale = self.substitution  # Then a cut has a new number, which only `emit` applies.
        if not stale and (type(node.op) in _IDENTITIES or isinstance(node.op, Branch)):
            with Transaction(table) as start, table.pinned(source._table.sites[index]):
                results = self._simplified(node, operands)
                added = table.nodes[start.operations :]
                # The program must end up with neither other guards nor other spellings of extents.
                if (
                    results is None
                    or tuple(table.types[value] for value in results) != node.result_types
                    or any(guard not in node.guards for new in added for guard in new.guards)
                ):
                    results = None
                    start.roll_back()
        if results is None:
            return self.emit(source, index, node, operands)
        if isinstance(node.op, Branch):
            self._release_untaken(node, operands)
        self.decide(Reason.SIMPLIFIED, source, index)
        self.hand_over_guards(source, index, added)
        return results

    def _simplified(self, node: Node, operands: tuple[int, ...]) -> Sequence[int] | None:
        if not isinstance(op := node.op, Branch):
            try:
                result = _IDENTITIES[type(op)](op, *map(self.table.value, operands))
            except ProgramBuildError.Metadata:  # Guards that allow two ops may not allow the one.
                return None
            return None if result is None else [result._index]
        taken = self._taken(op, operands)
        return None if taken is None else self.inline(op.bodies[taken], operands[1:])

    def _taken(self, op: Branch, operands: tuple[int, ...]) -> int | None:
        selector = constant_of(self.table, operands[0])
        return None if selector is None else op._chosen(selector.item())

    def _release_untaken(self, node: Node, operands: tuple[int, ...]) -> None:
        """Gives up the effects that could never run. The driver still checks the taken body's."""
        assert isinstance(node.op, Branch)
        ledger, taken = self.ctx._ledger, self._taken(node.op, operands)
        if node.effects:
            ledger.effects.add(node.identity)
        for position, body in enumerate(node.op.bodies):
            if position != taken:
                ledger.release_effects(body._distinct_nodes)


@checked_transform
def simplify(ctx: Context, program: Program) -> tuple[Value, ...]:
    """Merges or cancels transposes, reshapes, broadcasts, converts, conjugates and negations.

    It also folds transposes into dots, and replaces a branch on a constant by the body taken.
    """
    return _Simplify(ctx).run(program)
