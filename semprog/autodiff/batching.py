"""Batching: gives a leading axis to each value that differs across a batch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import compress
from typing import Any

import semprog.numpy as snp
from semprog import ops
from semprog.autodiff import extensions
from semprog.autodiff.batchers import BATCHERS, Item, batched, mapped
from semprog.autodiff.decompositions import folded
from semprog.autodiff.rules import BATCH, rule_of
from semprog.autodiff.values import is_inexact, placed, zeros
from semprog.autodiff.walk import RuleOfLowering, Visit, Walk, apply_rule, input_types
from semprog.errors import LoweringError
from semprog.errors.location import caller_loc
from semprog.ir import ExtensionOp, Program, Value
from semprog.ir.block import Block
from semprog.ir.custom import CustomRule, Mask, Programs, RuleKind
from semprog.ir.dataflow import Dataflow
from semprog.ir.decomposition import can_decompose
from semprog.ir.extension import class_rule, has_rule
from semprog.ir.facts import flow_of, split_captures
from semprog.ir.internal import block_of
from semprog.ir.nodes import Node
from semprog.ir.op import with_attributes
from semprog.ir.regions import record_function
from semprog.numpy._recording import current, emit
from semprog.types import Extent, TensorType
from semprog.types.dims import dim


class _Batched(Dataflow[bool]):
    def enters(self, node: Node) -> bool:
        return super().enters(node) and not flow_of(node.op).sealed

    def transfer(self, node: Node, operands: Sequence[bool]) -> list[bool]:
        if isinstance(node.op, ops.OptimizationBarrier):
            return list(operands)
        return [any(operands) and not isinstance(node.op, ops.ShapeOf)] * len(node.result_types)


class Batching(Walk[Item]):
    def __init__(self, lowered: RuleOfLowering | None, size: Extent) -> None:
        super().__init__(lowered)
        self.size, self._batched = size, _Batched(False)

    def constant(self, x: Value) -> Item:
        return x, False

    def apply(self, at: Visit, items: Sequence[Item]) -> Sequence[Item]:
        op, xs, mask = at.op, [x for x, _ in items], tuple(flag for _, flag in items)
        if not any(mask):
            return [(y, False) for y in at.copy(xs)]
        if at.node.is_call:
            return self._call(at, items, mask)
        if at.is_region:
            return self._region(at, items, mask)
        at.keep_guards()
        if isinstance(op, ops.ShapeOf):
            return [(y, False) for y in at.copy(map(zeros, at.operand_types))]
        if isinstance(op, ops.OptimizationBarrier):
            return list(zip(current().add_op(op, *xs), mask, strict=True))
        if isinstance(op, ExtensionOp):
            return self._extension(at, items, mask)
        if at.is_sealed:
            results = self._custom(at, items, mask)
        elif (results := BATCHERS.get(type(op), mapped)(op, self.size, *items)) is None:
            results = self._in_turn(at, items, mask)
        results = [results] if isinstance(results, Value) else results
        if at.node.defines:
            self.follow_cuts(at.node, [y.dtype[y.shape[1:]] for y in results])
        return [(y, True) for y in results]

    def _in_turn(self, at: Visit, items: Sequence[Item], mask: Mask) -> Sequence[Value]:
        """Runs an operation on one row of the batch after another."""
        if at.node.defines:
            raise LoweringError.NotBatchable(
                at.op.name, "the extent that it finds would differ from row to row"
            )

        def step(_: object, rows: Sequence[Value]) -> Sequence[Value]:
            given = iter(rows)
            return current().add_op(at.op, *(next(given) if flag else x for x, flag in items))

        return folded(step, [], [x for x, _ in compress(items, mask)])

    def _extension(self, at: Visit, items: Sequence[Item], mask: Mask) -> Sequence[Item]:
        op, xs = at.op, [x for x, _ in items]
        if class_rule(op, "batching_rule"):
            return extensions.batched(op, xs, mask, self.size, at.result_types)
        if at.node.effects:
            raise LoweringError.NotBatchable(op.name)
        # What replaced the op would not have its derivative rules.
        stays = any(class_rule(op, name) for name in ("jvp_rule", "vjp_rule"))
        if can_decompose(at.node) and not stays:
            return self.through(at.operand_types, partial(extensions.decomposed, op), items)
        if has_rule(op, "lower") and not stays and isinstance(self.size, int):
            return [(y, True) for y in self._by_rule(*at.rule_of_lowering(), items)]
        return [(y, True) for y in self._in_turn(at, items, mask)]

    def _by_rule(
        self, rule: CustomRule, sizes: Sequence[Extent], items: Sequence[Item]
    ) -> list[Value]:
        mask = rule.mask("vmap", (flag for _, flag in items))
        (program,) = rule.programs("vmap", mask, self.size if isinstance(self.size, int) else None)
        operands = [
            batched(item, self.size) if flag else item[0]
            for item, flag in zip(items, mask, strict=True)
        ]
        return apply_rule(rule, sizes, program, operands)

    def _custom(self, at: Visit, items: Sequence[Item], mask: Mask) -> Any:
        """An op with a derivative rule stays one, whose rule is batched when it is needed."""
        rule, sizes = rule_of(at.op)
        if "vmap" in rule.kinds:
            return self._by_rule(rule, sizes, items)
        operands = [batched(item, self.size) for item in items]

        def body(*values: Value) -> list[Value]:
            results = self.nested().outputs(at.node.bodies[0], [(x, True) for x in values])
            return [batched(y, self.size) for y in results]

        op = at.op
        if op.rule is not None:
            own = _BatchedRule(rule, self.lowered, self.size)
            op = with_attributes(op, {"rule": own, "sizes": (*sizes, self.size)})
        return at.region(op, operands, [x.type for x in operands], [body])

    def _call(self, at: Visit, items: Sequence[Item], mask: Mask) -> list[Item]:
        (body,), flags = at.node.bodies, self._batched.outputs(at.node.bodies[0], mask)
        size = self.size if isinstance(self.size, int) else None
        derived = at.once(
            (mask, size),
            lambda: self._function(at.op.bodies[0], mask, flags, _own_size(body.dims, self.size)),
        )
        results = list(zip(at.call(derived, [x for x, _ in items]), flags, strict=True))
        self.follow_cuts(at.node, [y.dtype[y.shape[flag:]] for y, flag in results])
        return results

    def _function(
        self, program: Program, mask: Sequence[bool], flags: Sequence[bool], size: Extent
    ) -> Program:
        """A function that takes and gives a batch wherever these say."""
        block = block_of(program)

        def function(*values: Value) -> list[Value]:
            walk = self.fresh()
            walk.size = size
            return walk.made(walk.outputs(block, zip(values, mask, strict=True)), flags)

        return record_function(
            _with_batch(input_types(block), mask, size), function, self.table.here()
        )

    def made(self, items: Sequence[Item], flags: Sequence[bool]) -> list[Value]:
        """The values, batched wherever the flags say."""
        return [
            batched(item, self.size) if flag else item[0]
            for item, flag in zip(items, flags, strict=True)
        ]

    def _region(self, at: Visit, items: Sequence[Item], mask: Mask) -> list[Item]:
        flow, (own, captured) = flow_of(at.op), split_captures(at.op, items)
        inputs, flags = self._batched.through(at.node, mask)
        count, end, tests = flow.carried, flow.parameters, at.node.bodies[: flow.tests]
        diverges = any(flag for _, flag in own[end:]) or any(
            self._batched.outputs(test, inputs)[0] for test in tests
        )
        if diverges and at.node.effects:
            raise LoweringError.NotBatchable(
                at.op.name, "it has effects, and rows of the batch take different ways through it"
            )
        if diverges and not tests:
            return self._all_branches(at, own[0][0], captured)

        def run(body: Block, values: Sequence[Value]) -> list[Item]:
            return self.nested().outputs(body, [*zip(values, inputs, strict=False), *captured])

        def function(body: Block, is_test: bool, *values: Value) -> list[Value]:
            if is_test:
                return [snp.any(run(body, values)[0][0]) if diverges else run(body, values)[0][0]]
            results = self.made(run(body, values), flags)
            if diverges:  # A row that has finished keeps its carry.
                going = batched(run(tests[0], values)[0], self.size)
                return list(map(partial(_chosen, going), results, values))
            return results

        def swapped(values: Sequence[Value], flags: Sequence[bool]) -> list[Value]:
            """A scan's steps come before the batch."""
            pairs = enumerate(zip(values, flags, strict=False))
            return [
                snp.moveaxis(x, 0, 1) if flag and i >= count and flow.steps is not None else x
                for i, (x, flag) in pairs
            ]

        operands = [
            *swapped(self.made(own[:end], inputs[:end]), inputs),
            *(x for x, _ in own[end:]),
        ]
        parameters = _with_batch(at.parameter_types, inputs, self.size)
        results = at.region(at.op, operands, parameters, at.bodies(function))
        return list(zip(swapped(results, flags), flags, strict=True))

    def _all_branches(self, at: Visit, selector: Value, captured: Sequence[Item]) -> list[Item]:
        """Runs each branch, and selects. No derivative reaches a row through another's branch."""
        at.keep_guards()
        last, results = len(at.node.bodies) - 1, list[Value]()
        index = (
            (~selector).astype(snp.int32)
            if isinstance(at.op, ops.Cond)
            else snp.clip(selector, 0, last)
        )
        for position, body in enumerate(at.node.bodies):
            taken = snp.equal(index, position)
            shielded = [
                (
                    _chosen(taken, x, emit(ops.StopGradient(), x)) if flag and is_inexact(x) else x,
                    flag,
                )
                for x, flag in captured
            ]
            found = [batched(y, self.size) for y in self.nested(scope=True).outputs(body, shielded)]
            results = list(map(partial(_chosen, taken), found, results)) if position else found
        return [(y, True) for y in results]


def _chosen(rows: Value, x: Value, other: Value) -> Value:
    return emit(ops.Select(), placed(rows, x.shape, [0]), x, other)


def _with_batch(
    types: Sequence[TensorType], mask: Sequence[bool], size: Extent
) -> list[TensorType]:
    return [t.dtype[size, *t.shape] if flag else t for t, flag in zip(types, mask, strict=False)]


def _own_size(taken: Any, size: Extent) -> Extent:
    """The extent of a batch in a function that has these dimensions."""
    name = BATCH
    while name in taken:
        name += "'"
    return size if isinstance(size, int) else dim(name)


class _BatchedRule(CustomRule):
    """A derivative rule for operands that are all batched. Its last size is that of the batch."""

    def __init__(self, rule: CustomRule, lowered: RuleOfLowering | None, size: Extent) -> None:
        self._batch = _own_size(rule.names, dim(BATCH))
        super().__init__(
            rule.label,
            rule.kinds,
            [*rule.names, str(getattr(self._batch, "name", ""))],
            rule.moving,
        )
        self._rule, self._lowered, self.takes_any_mask = rule, lowered, rule.takes_any_mask
        self._batch = size if isinstance(size, int) else self._batch

    def make(self, kind: RuleKind, mask: Mask, size: int | None) -> Programs:
        return tuple(map(self._mapped, self._rule.programs(kind, mask)))

    def _mapped(self, program: Program) -> Program:
        block = block_of(program)

        def function(*values: Value) -> list[Value]:
            walk = Batching(self._lowered, self._batch)
            return [
                batched(y, self._batch) for y in walk.outputs(block, [(x, True) for x in values])
            ]

        types = _with_batch(input_types(block), [True] * len(block.inputs), self._batch)
        return record_function(types, function, next(iter(block.locs), caller_loc()))
