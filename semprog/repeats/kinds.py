"""Numbers operations, so that two have one number only if one body can do for both."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from semprog import ops
from semprog.errors import SemprogError
from semprog.ir import ExtensionOp
from semprog.ir.block import Block
from semprog.ir.custom import KEPT_ORDERS, CustomRule
from semprog.ir.facts import flow_of
from semprog.ir.foreign import held
from semprog.ir.internal import block_of
from semprog.ir.nodes import Node
from semprog.ir.op import DERIVED, key_of, state_of
from semprog.types.dims import all_ints


def offsets_of(node: Node) -> tuple[Any, ...] | None:
    """Where an operation reads or writes a window, if an operand could say that instead."""
    op = node.op
    if isinstance(op, ops.Slice) and all_ints(op.starts) and set(op.strides) == {1}:
        return op.starts if max(op.starts) < 2**31 else None
    if isinstance(op, ops.Pad) and all_ints(op.low + op.high) and set(op.interior) == {0}:
        return op.low if min(op.low + op.high) >= 0 and max(op.low) < 2**31 else None
    return None


class Kinds:
    """Without `rules`, derivative rules are ignored. Without `effects`, no effect repeats.

    With `bodies`, an operation weighs as much as all that is within it.
    """

    def __init__(self, *, rules: bool, effects: bool, bodies: bool) -> None:
        self._rules, self._effects, self._bodies = rules, effects, bodies
        self._numbers: dict[object, int] = {}
        self._known: dict[object, Any] = {}
        self._weights: dict[Block, int] = {}

    def may_repeat(self, node: Node) -> bool:
        return not node.defines and (self._effects or not node.effects)

    def weight(self, node: Node) -> int:
        if not node.bodies or (node.is_call and not self._bodies):
            return 1
        for body in node.bodies:
            if body not in self._weights:
                self._weights[body] = min(sum(map(self.weight, body.nodes)), 2**32)
        return 1 + sum(map(self._weights.__getitem__, node.bodies))

    def of(self, node: Node, orders: int = KEPT_ORDERS) -> int:
        if (number := self._known.get((node, orders))) is None:
            op = type(node.op) if offsets_of(node) else key_of(node.op)
            parts = op, node.operand_types, node.result_types, *self._state(node, orders)
            number = self._known[node, orders] = self._number(parts)
        return number

    def _number(self, key: object) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _state(self, node: Node, orders: int) -> Iterator[object]:
        """What decides an operation's behaviour, and is outside the fingerprint."""
        op: Any = node.op
        yield from (self._hidden(body, orders) for body in node.bodies)
        if node.bodies and flow_of(op).sealed:
            yield self._rules and op.rule and self._rule(op.rule, orders)
        elif isinstance(op, ExtensionOp):
            known = {*op.attributes, *DERIVED}
            yield from ((name, id(x)) for name, x in vars(op).items() if name not in known)
        else:  # A sharding or a policy, which is equal to another if what it holds is.
            yield from map(held, state_of(op))

    def _hidden(self, block: Block, orders: int) -> object:
        if (key := (block, orders)) not in self._known:
            nodes = block.nodes if block.objects else ()
            self._known[key] = self._number(tuple(self.of(node, orders) for node in nodes))
        return self._known[key]

    def _rule(self, rule: CustomRule, orders: int) -> object:
        """Rules are Python, so they are compared as a file would keep them."""
        if (key := (rule, orders)) not in self._known:
            kinds = sorted(rule.kinds) if orders else []
            try:
                blocks = [block_of(p) for k in kinds for p in rule.programs(k, rule.mask(k))]
            except SemprogError:
                return rule
            programs = [(block.digest, self._hidden(block, orders - 1)) for block in blocks]
            self._known[key] = self._number((rule.kinds, rule.names, rule.moving, *programs))
        return self._known[key]
