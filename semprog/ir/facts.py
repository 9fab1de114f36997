"""What an op knows. Each op states its facts beside its inference, and tools read them here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

from semprog.errors import ProgramBuildError
from semprog.errors.argument import checked_call
from semprog.errors.base import describe
from semprog.ir.extension import class_rule
from semprog.ir.nodes import Node, as_op
from semprog.ir.op import CoreOp, Op
from semprog.ir.traits import Axes, Flow, Monoid, Trait
from semprog.types.dtypes import Kind

_T = TypeVar("_T")


@checked_call
def traits(op: Op) -> frozenset[Trait]:
    """What is true of an op. An extension op has the traits that its `traits_rule()` gives."""
    if isinstance(op, CoreOp):
        return op._instance_traits()
    given = rule() if (rule := class_rule(as_op(op), "traits_rule")) else ()
    listed = isinstance(given, set | frozenset | tuple | list)
    if not listed or not all(isinstance(trait, Trait) for trait in given):
        reason = f"traits_rule() must give a set of sp.Trait, but gave {describe(given)}"
        raise ProgramBuildError.InvalidOp(op.name, reason)
    return frozenset(given)


def axes_of(node: Node) -> Axes | None:
    """How the axes of an operation's operands map to those of its results, if that is stated."""
    types = node.operand_types
    if Trait.ELEMENTWISE in traits(node.op):
        rank = max((type.ndim for type in (*types, *node.result_types)), default=0)
        each = [range(rank - type.ndim, rank) for type in (*types, *node.result_types)]
        return Axes(each[: len(types)], each[len(types) :])
    return node.op._axes(*types) if isinstance(node.op, CoreOp) else None


def monoid_of(op: Op | type[Op]) -> Monoid | None:
    """How an op combines elements: along the axes that it reduces, in windows, or in pairs."""
    return getattr(op, "_monoid", None)


def kinds_of(op: CoreOp | type[CoreOp]) -> tuple[Kind, ...]:
    """The kinds of dtype that an op takes."""
    return op._kinds


def is_involution(op: Op) -> bool:
    """Whether applying an op twice gives its operand back."""
    return isinstance(op, CoreOp) and op._is_involution


def is_foldable(op: Op) -> bool:
    """Whether a pass may run an op on constants. It never runs a user's code, or a loop."""
    return isinstance(op, CoreOp) and op._is_foldable and not op.bodies


def unspecified_results(op: Op) -> Sequence[int]:
    """The results for which the specification allows a choice, such as a vector's sign."""
    return op._unspecified_results() if isinstance(op, CoreOp) else ()


def flow_of(op: Op) -> Flow:
    """How the operands of an op with bodies reach those."""
    return op._flow  # type: ignore[attr-defined, no-any-return]


def split_captures(op: Op, operands: Sequence[_T]) -> tuple[Sequence[_T], Sequence[_T]]:
    """The operands that an op with bodies takes for itself, and those that its bodies capture."""
    own = len(operands) - len(op.bodies[0]._block.inputs) + flow_of(op).parameters
    return operands[:own], operands[own:]


def with_counts(op: Op, carried: int, sliced: int) -> Op:
    """An op with bodies, for bodies with these numbers of carried and sliced parameters."""
    return op._with_counts(carried, sliced)  # type: ignore[attr-defined, no-any-return]
