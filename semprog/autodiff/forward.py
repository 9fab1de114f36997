"""Forward mode: gives each value that moves a tangent."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

from semprog.autodiff import extensions
from semprog.autodiff.decompositions import DECOMPOSITIONS, replacement
from semprog.autodiff.pullback import stand_in
from semprog.autodiff.rules import rule_of
from semprog.autodiff.tangents import CONSTANT, tangents_of
from semprog.autodiff.values import conformed, is_inexact, or_zeros
from semprog.autodiff.walk import RuleOfLowering, Visit, Walk, apply_rule, input_types, spread
from semprog.ir import ExtensionOp, Value
from semprog.ir.block import Block
from semprog.ir.custom import CustomRule, Mask
from semprog.ir.dataflow import Dataflow
from semprog.ir.decomposition import can_decompose
from semprog.ir.extension import class_rule, has_rule
from semprog.ir.facts import flow_of, split_captures, with_counts
from semprog.ir.nodes import Node
from semprog.types import Extent

Dual: TypeAlias = tuple[Value, Value | None]
"""A value and its tangent, which is None if it is known to be zero."""

_REVERSE_ONLY = "its custom rule is for reverse mode only"


class _Activity(Dataflow[bool]):
    def enters(self, node: Node) -> bool:
        return super().enters(node) and not flow_of(node.op).sealed

    def transfer(self, node: Node, operands: Sequence[bool]) -> list[bool]:
        moves = any(operands) and type(node.op) not in CONSTANT
        return [moves and is_inexact(type) for type in node.result_types]


class Forward(Walk[Dual]):
    """With `for_reverse`, the tangents will be transposed, and so a rule for that is preferred."""

    def __init__(self, lowered: RuleOfLowering | None, *, for_reverse: bool = False) -> None:
        super().__init__(lowered)
        self._for_reverse, self._activity = for_reverse, _Activity(False)

    def constant(self, x: Value) -> Dual:
        return x, None

    def apply(self, at: Visit, items: Sequence[Dual]) -> Sequence[Dual]:
        moving = _moving(items)
        if not any(moving) or not any(self._activity.results(at.node, moving)):
            return [(y, None) for y in at.copy(x for x, _ in items)]
        if isinstance(at.op, ExtensionOp):
            duals = self._extension(at, items)
        elif at.is_sealed:
            duals = self._custom(at, items, *rule_of(at.op))
        elif at.node.is_call:
            duals = self._call(at, items)
        elif at.is_region:
            duals = self._region(at, items)
        else:
            duals = self._core(at, items)
        return [(y, None if dy is None else conformed(dy, y)) for y, dy in duals]

    def _core(self, at: Visit, items: Sequence[Dual]) -> Sequence[Dual]:
        op, xs = at.op, [x for x, _ in items]
        if other := replacement(op):
            at.keep_guards()
            return self.through([x.type for x in xs], partial(other, op), items)
        ys = at.copy(xs)
        if decompose := DECOMPOSITIONS.get(type(op)):
            tangents = [
                dy for _, dy in self.through([x.type for x in xs], partial(decompose, op), items)
            ]
        else:
            tangents = tangents_of(op, ys, xs, [dx for _, dx in items])
        return list(zip(ys, tangents, strict=True))

    def _call(self, at: Visit, items: Sequence[Dual]) -> list[Dual]:
        (body,), moving = at.node.bodies, _moving(items)
        moved, types = self._activity.outputs(body, moving), input_types(body)

        def function(*values: Value) -> list[Value]:
            return _packed(self.fresh().outputs(body, _unpacked(values, moving)), moved)

        derived = at.once(moving, lambda: at.function([*types, *compress(types, moving)], function))
        results = at.call(derived, _packed(items, moving))
        self.follow_cuts(at.node, [y.type for y in results])
        return _unpacked(results, moved)

    def _region(self, at: Visit, items: Sequence[Dual]) -> list[Dual]:
        """The carry and the rows are each followed by their tangents, and so are the results."""
        flow, (own, captured) = flow_of(at.op), split_captures(at.op, items)
        inputs, moved = self._activity.through(at.node, _moving(items))
        count, end, types = flow.carried, flow.parameters, at.parameter_types
        carry, rows = inputs[:count], inputs[count:end]
        width = count + sum(carry)

        def function(body: Block, is_test: bool, *values: Value) -> list[Value]:
            given = _unpacked(values[:width], carry) + _unpacked(values[width:], rows)
            duals = self.nested().outputs(body, [*given, *captured])
            if is_test:
                return [duals[0][0]]
            return _packed(duals[:count], carry) + _packed(duals[count:], moved[count:])

        operands = _packed(own[:count], carry) + _packed(own[count:end], rows)
        parameters = [
            *types[:count],
            *compress(types, carry),
            *types[count:],
            *compress(types[count:], rows),
        ]
        op = with_counts(at.op, width, len(parameters) - width)
        results = at.region(
            op, [*operands, *(x for x, _ in own[end:])], parameters, at.bodies(function)
        )
        return _unpacked(results[:width], carry) + _unpacked(results[width:], moved[count:])

    def _custom(
        self, at: Visit, items: Sequence[Dual], rule: CustomRule, sizes: Sequence[Extent]
    ) -> Sequence[Dual]:
        xs, types = [x for x, _ in items], at.result_types
        if not rule.kinds & {"jvp", "vjp"}:
            duals = self.nested(scope=True).outputs(at.node.bodies[0], items)
            ys = [y for y, _ in duals] if at.node.effects else at.copy(xs)
            return [(y, dy) for y, (_, dy) in zip(ys, duals, strict=True)]
        at.keep_guards()
        pulls = "vjp" in rule.kinds and (self._for_reverse or "jvp" not in rule.kinds)
        mask = rule.mask("vjp" if pulls else "jvp", _moving(items))
        tangents, inexact = _packed(items, mask)[len(xs) :], list(map(is_inexact, types))
        if pulls:
            first, back = rule.programs("vjp", mask)
            found = apply_rule(rule, sizes, first, xs)

            def pull(sizes: Any, residuals: Any, cotangents: Any) -> list[Value]:
                return apply_rule(rule, sizes, back, [*residuals, *cotangents])

            found[len(types) :] = stand_in(
                rule.label,
                _REVERSE_ONLY,
                list(compress(types, inexact)),
                tangents,
                pull,
                found[len(types) :],
                sizes,
            )
        else:
            found = apply_rule(rule, sizes, rule.programs("jvp", mask)[0], [*xs, *tangents])
        found[: len(types)] = map(conformed, found, types)
        return _unpacked(found, inexact)

    def _extension(self, at: Visit, items: Sequence[Dual]) -> Sequence[Dual]:
        op, xs = at.op, [x for x, _ in items]
        pushes, pulls = (class_rule(op, name) for name in ("jvp_rule", "vjp_rule"))
        if not (pushes or pulls) and can_decompose(at.node):
            at.keep_guards()
            return self.through([x.type for x in xs], partial(extensions.decomposed, op), items)
        if not (pushes or pulls) and has_rule(op, "lower") and not at.node.effects:
            return self._custom(at, items, *at.rule_of_lowering())
        ys = at.copy(xs)
        if pushes and not (pulls and self._for_reverse):
            return list(
                zip(ys, extensions.tangents(op, xs, ys, [dx for _, dx in items]), strict=True)
            )
        inexact, moving = list(map(is_inexact, ys)), _moving(items)
        tangents = _packed(items, moving)[len(xs) :]
        if pulls:
            pull, sizes = extensions.pulling(op, len(xs), moving)
            found = stand_in(
                op.name,
                _REVERSE_ONLY,
                list(compress(ys, inexact)),
                tangents,
                pull,
                [*xs, *ys],
                sizes,
            )
        else:
            lacks = "jvp_rule or vjp_rule" + (
                ", which an op with effects needs" if at.node.effects else ", decompose or lower"
            )
            found = stand_in(op.name, f"it has no {lacks}", list(compress(ys, inexact)), tangents)
        return _unpacked([*ys, *found], inexact)


def _moving(items: Iterable[Dual]) -> Mask:
    return tuple([dx is not None for _, dx in items])


def _packed(items: Sequence[Dual], mask: Iterable[bool]) -> list[Value]:
    """The values, and then the tangents that a mask marks."""
    return [*(x for x, _ in items), *(or_zeros(dx, x) for x, dx in compress(items, mask))]


def _unpacked(values: Sequence[Value], mask: Sequence[bool]) -> list[Dual]:
    return list(zip(values, spread(mask, values[len(mask) :]), strict=False))
