"""The last resort for an op that has no rules and no decomposition: JAX's, for its lowering."""

from __future__ import annotations

from collections.abc import Sequence

from semprog.ir import ExtensionOp
from semprog.ir.custom import CustomRule
from semprog.types import Extent, TensorType


def rule_of_lowering(
    op: ExtensionOp, types: Sequence[TensorType]
) -> tuple[CustomRule, Sequence[Extent]]:
    from semprog.frontends.jax.lowered import lowering_rule  # noqa: PLC0415 (it imports JAX)

    return lowering_rule(op, types)
