"""Which results a backward pass is given, and which it computes again."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from semprog import ops
from semprog.ir import ExtensionOp
from semprog.ir.foreign import held
from semprog.ir.nodes import Node

Saves: TypeAlias = Callable[[Node], bool]
"""Whether a known operation's results are residuals."""


def is_costly(node: Node) -> bool:
    """A constant or a broadcast is never worth keeping."""
    is_free = not node.operand_types and not node.bodies and not isinstance(node.op, ExtensionOp)
    return not (is_free or isinstance(node.op, ops.BroadcastInDim))


POLICIES: dict[str | None, Saves] = {
    None: is_costly,
    "everything": is_costly,
    "dots": lambda node: isinstance(node.op, ops.DotGeneral | ops.Convolution),
    "nothing": lambda node: False,
}


def saved_by(op: Any) -> Saves:
    """What a call saves: all that its policy picks, and any op with such a one in its bodies."""
    policy = held(op.policy)
    picks = POLICIES[op.checkpoint] if policy is None else partial(_is_picked, policy)
    return lambda node: picks(node) or any(picks(n) for b in node.bodies for n in b.all_nodes())


def _is_picked(policy: Any, node: Node) -> bool:
    """Asks one of JAX's policies about a like primitive. They tell names, products and the rest."""
    from jax.extend.core import primitives  # noqa: PLC0415 (whoever has such a policy has JAX)

    op = node.op
    if isinstance(op, ops.Hint) and op.kind == "name":
        return bool(policy(primitives.name_p, name=op.text))
    if isinstance(op, ops.DotGeneral):
        numbers = (op.lhs_contracting, op.rhs_contracting), (op.lhs_batch, op.rhs_batch)
        return bool(
            policy(primitives.dot_general_p, *node.operand_types, dimension_numbers=numbers)
        )
    like = (
        primitives.conv_general_dilated_p if isinstance(op, ops.Convolution) else primitives.neg_p
    )
    return is_costly(node) and policy(like) is True
