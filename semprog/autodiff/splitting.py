"""Partial evaluation: rewrites a block so that each operation is either known or linear.

A loop, branch or call that has both becomes two. The first gives its known results and the
*residuals*, which are the known values that the second needs and does not compute again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

from semprog import ops
from semprog.autodiff import extensions
from semprog.autodiff.policies import POLICIES, Saves, is_costly, saved_by
from semprog.autodiff.pullback import Pullback, stand_in
from semprog.autodiff.rules import rule_of
from semprog.autodiff.values import conformed, zeros
from semprog.autodiff.walk import Plain, RuleOfLowering, Visit, Walk, input_types, traced
from semprog.ir import ExtensionOp, Program, Value
from semprog.ir.block import Block
from semprog.ir.dataflow import Dataflow
from semprog.ir.decomposition import can_decompose
from semprog.ir.extension import class_rule
from semprog.ir.facts import flow_of, split_captures, with_counts
from semprog.ir.internal import block_of, index_of
from semprog.ir.nodes import Node

Part: TypeAlias = tuple[Value, bool]
"""A value, and whether it is linear in the tangents. If not, it is known without them."""


class Linearity(Dataflow[bool]):
    def enters(self, node: Node) -> bool:
        pulls = node.bodies and flow_of(node.op).sealed and "vjp" in rule_of(node.op)[0].kinds
        return super().enters(node) and not pulls


class _Halves:
    """A separated block: the operations of its two halves, and what passes between them."""

    def __init__(
        self, block: Block, linear: Sequence[bool], saves: Saves, given: Mapping[int, Value]
    ) -> None:
        self.block, self.linear, self.given = block, linear, dict(given)
        self.inputs, self._saves = list(block.inputs.values()), saves
        self.known = [
            i for i, xs in enumerate(block.operands) if not any(map(linear.__getitem__, xs))
        ]

    def hoist(self) -> None:
        """Computes now what only the given values decide, and so is the same in each step."""
        block, fixed, hoisted = (
            self.block,
            {x for x in self.given if not self.linear[x]},
            set[int](),
        )
        for index in self.known:
            node = block.nodes[index]
            may_fail = isinstance(node.op, ExtensionOp) or any(
                b.extensions or b.depth for b in node.bodies
            )
            made = node.defines or any(map(block.cuts.get, node.cuts))
            if fixed.issuperset(block.operands[index]) and not (
                may_fail or made or isinstance(node.op, ops.While)
            ):
                fixed.update(block.results(index))
                hoisted.update([index] if is_costly(node) else ())
        wanted = [y for index in sorted(hoisted) for y in block.results(index)]
        order = self._needed(wanted, self.given.__contains__)[0]
        self.given.update(zip(wanted, self.run(order, {}, wanted), strict=True))
        self.known = [index for index in self.known if index not in hoisted]

    def plan(self, moved: Sequence[bool]) -> None:
        """Finds the second half, which gives these outputs, and the values that it needs."""
        block = self.block
        self.moved = list(compress(block.outputs, moved))
        self.fixed = [y for y, moves in zip(block.outputs, moved, strict=True) if not moves]

        def is_residual(value: int) -> bool:
            if value in self.given or (index := block.producer(value)) is None:
                return True
            node = block.nodes[index]
            return not self.linear[value] and bool(node.effects or self._saves(node))

        self.second, read = self._needed(self.moved, is_residual)
        self.residuals = [x for x in read if x not in self.given and not self.linear[x]]

    def _needed(
        self, roots: Iterable[int], stop: Callable[[int], bool]
    ) -> tuple[list[int], list[int]]:
        """The operations that compute the roots, and the values from which they do."""
        block, order, known = self.block, [], set(self.known)
        live: set[Any] = set(roots)
        for index in reversed(range(len(block.nodes))):
            node, results = block.nodes[index], block.results(index)
            cuts = index in known and not live.isdisjoint(node.defines)
            if cuts or any(y in live and not stop(y) for y in results):
                order.append(index)
                live.update(block.operands[index], filter(block.cuts.get, node.cuts))
        return order[::-1], sorted(x for x in live if isinstance(x, int) and stop(x))

    def run(self, order: Iterable[int], values: Any, wanted: Iterable[int]) -> list[Value]:
        """Adds some operations, given some values by number, and gives the wanted ones."""
        block, copy = self.block, Plain()
        known = {x: index_of(value) for x, value in (self.given | dict(values)).items()}
        for index in order:
            operands = tuple(map(known.__getitem__, block.operands[index]))
            known.update(
                zip(
                    block.results(index),
                    copy.emit(block, index, block.nodes[index], operands),
                    strict=True,
                )
            )
        return [copy.table.value(known[x]) for x in wanted]

    def types(self, values: Iterable[int]) -> list[Any]:
        return [self.block.types[x] for x in values]


class Split(Walk[Part]):
    def __init__(self, lowered: RuleOfLowering | None) -> None:
        super().__init__(lowered)
        self._linearity = Linearity(False)

    def constant(self, x: Value) -> Part:
        return x, False

    def apply(self, at: Visit, items: Sequence[Part]) -> Sequence[Part]:
        op, xs = at.op, [x for x, _ in items]
        if not any(linear for _, linear in items):
            return [(y, False) for y in at.copy(xs)]
        if at.is_sealed and self._linearity.enters(at.node):
            return self.nested(scope=True).outputs(at.node.bodies[0], items)
        if at.node.is_call:
            return (
                self._inlined(at, items) if at.node.bodies[0].cut_count else self._call(at, items)
            )
        if at.is_region:
            return self._region(at, items)
        if (
            not isinstance(op, Pullback)
            and can_decompose(at.node)
            and not class_rule(op, "vjp_rule")
        ):
            return self.through([x.type for x in xs], partial(extensions.decomposed, op), items)
        return [(y, True) for y in at.copy(xs)]

    def _inlined(self, at: Visit, items: Sequence[Part]) -> list[Part]:
        """A call that makes cuts, which its two halves could not have in common."""

        def inline(*operands: Value) -> list[Value]:
            indices = self.inline_call(at.block, at.index, list(map(index_of, operands)))
            return list(map(self.table.value, indices))

        block, captures = traced([], partial(inline, *(x for x, _ in items)))
        linear = dict(items)
        results = self.fresh().outputs(block, [(x, linear[x]) for x in captures])
        self.follow_cuts(at.node, [y.type for y, _ in results])
        return results

    def _call(self, at: Visit, items: Sequence[Part]) -> list[Part]:
        (body,), linear = at.node.bodies, tuple(flag for _, flag in items)
        moved = self._linearity.outputs(body, linear)

        def separated(*values: Value) -> list[Value]:
            return [y for y, _ in self.fresh().outputs(body, zip(values, linear, strict=True))]

        def derive() -> tuple[Program, Program, list[int], _Halves]:
            block = block_of(at.function(input_types(body), separated))
            h = _Halves(block, self._linearity.values(block, linear), saved_by(at.op), {})
            h.plan(moved)
            known, stored = (
                [x for x in h.inputs if not h.linear[x]],
                [x for x in h.residuals if x not in h.inputs],
            )
            given = [*h.residuals, *compress(h.inputs, linear)]
            first = at.function(
                h.types(known),
                lambda *xs: h.run(h.known, zip(known, xs, strict=True), h.fixed + stored),
            )
            second = at.function(
                h.types(given), lambda *xs: h.run(h.second, zip(given, xs, strict=True), h.moved)
            )
            return first, second, stored, h

        first, second, stored, h = at.once((linear, at.op.checkpoint, at.op.policy), derive)
        found = at.call(first, [x for x, flag in items if not flag])
        values = dict(
            zip([*h.inputs, *stored], [*(x for x, _ in items), *found[len(h.fixed) :]], strict=True)
        )
        operands = [values[x] for x in (*h.residuals, *compress(h.inputs, linear))]
        return _merged(at, moved, found, at.call(second, operands, primal=False))

    def _region(self, at: Visit, items: Sequence[Part]) -> list[Part]:
        flow, (own, captured) = flow_of(at.op), split_captures(at.op, items)
        inputs, moved = self._linearity.through(at.node, [flag for _, flag in items])
        count, end, xs = flow.carried, flow.parameters, [x for x, _ in own]
        linear, fixed = inputs[:end], [not flag for flag in inputs[:end]]
        halves = [self._halves(at, body, linear, captured) for body in at.node.bodies]
        for h in halves[flow.tests :]:
            if flow.steps is not None:
                h.hoist()
            h.plan(moved)
        # A row that is a residual need not be stacked again, and a `while` can stack nothing.
        stored = [
            (h, x)
            for h in halves
            if not flow.tests
            for x in h.residuals
            if x not in h.inputs[count:end]
        ]

        def first(h: _Halves, *values: Value) -> list[Value]:
            given = zip(compress(h.inputs, fixed), values, strict=True)
            if h in halves[: flow.tests]:
                return h.run(h.known, given, h.block.outputs)
            found = iter(
                h.run(h.known, given, [*h.fixed, *(x for owner, x in stored if owner is h)])
            )
            results = [next(found) for _ in h.fixed]
            return results + [
                next(found) if owner is h else zeros(owner.block.types[x]) for owner, x in stored
            ]

        op = with_counts(at.op, sum(fixed[:count]), sum(fixed[count:]))
        operands, parameters = (
            [*compress(xs, fixed), *xs[end:]],
            list(compress(at.parameter_types, fixed)),
        )
        found = at.region(op, operands, parameters, [partial(first, h) for h in halves])
        if flow.tests:
            reason = "reverse mode needs a known number of steps; use sp.scan, or forward mode"
            tangents = [x for x, flag in items if flag]
            return _merged(
                at,
                moved,
                found,
                stand_in(at.op.name, reason, list(compress(at.result_types, moved)), tangents),
            )
        residuals = dict(zip(stored, found[len(found) - len(stored) :], strict=True))
        return _merged(at, moved, found, self._second(at, xs, linear, halves, residuals))

    def _halves(
        self, at: Visit, body: Block, linear: Sequence[bool], captured: Sequence[Part]
    ) -> _Halves:
        def separated(*values: Value) -> list[Value]:
            items = [*zip(values, linear, strict=True), *captured]
            return [y for y, _ in self.nested().outputs(body, items)]

        (block, captures), flags = traced(at.parameter_types, separated), dict(captured)
        values = self._linearity.values(block, [*linear, *map(flags.__getitem__, captures)])
        given = zip(list(block.inputs.values())[len(linear) :], captures, strict=True)
        # What has a cut that is made in the body cannot leave it, and so is computed again.
        saves = POLICIES["nothing" if any(block.cuts.values()) else None]
        return _Halves(block, values, saves, dict(given))

    def _second(
        self,
        at: Visit,
        own: Sequence[Value],
        linear: Sequence[bool],
        halves: Sequence[_Halves],
        residuals: Mapping[tuple[_Halves, int], Value],
    ) -> list[Value]:
        """The linear half. A scan takes its residuals row by row, and a branch captures them."""
        flow, h = flow_of(at.op), halves[0]
        passed = dict(compress(zip(h.inputs, own, strict=False), linear))
        if flow.steps is not None:
            passed |= {
                x: residuals[h, x] if (h, x) in residuals else own[h.inputs.index(x)]
                for x in h.residuals
            }

        def second(h: _Halves, *values: Value) -> list[Value]:
            given = {x: value for (owner, x), value in residuals.items() if owner is h}
            return h.run(h.second, given | dict(zip(passed, values, strict=True)), h.moved)

        carried = sum(linear[: flow.carried])
        op, operands = (
            with_counts(at.op, carried, len(passed) - carried),
            [*passed.values(), *own[flow.parameters :]],
        )
        return at.region(
            op, operands, h.types(passed), [partial(second, each) for each in halves], primal=False
        )


def _merged(
    at: Visit, moved: Sequence[bool], known: Iterable[Value], linear: Iterable[Value]
) -> list[Part]:
    halves = iter(known), iter(linear)
    pairs = zip(moved, at.result_types, strict=True)
    return [(conformed(next(halves[flag]), type), flag) for flag, type in pairs]
