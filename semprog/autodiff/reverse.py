"""Reverse mode: runs the known operations of a separated block, and transposes the linear ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any, TypeAlias

from semprog import ops
from semprog.autodiff import extensions
from semprog.autodiff.forward import Forward
from semprog.autodiff.pullback import Pullback
from semprog.autodiff.rules import rule_of
from semprog.autodiff.splitting import Split
from semprog.autodiff.transposes import NOT_LINEAR, transpose_of
from semprog.autodiff.values import conformed, is_inexact, or_zeros, zeros
from semprog.autodiff.walk import (
    RuleOfLowering,
    Visit,
    Walk,
    apply_rule,
    input_types,
    spread,
    traced,
)
from semprog.errors import LoweringError
from semprog.errors.location import scope_of
from semprog.ir import ExtensionOp, Program, Value
from semprog.ir.block import Block
from semprog.ir.extension import class_rule, has_rule
from semprog.ir.facts import flow_of, split_captures, with_counts
from semprog.ir.internal import index_of, table_of
from semprog.ir.op import with_attributes
from semprog.ir.pruning import Pruning
from semprog.numpy._recording import current, emit

Maybe: TypeAlias = Value | None
"""As an item, None is a linear value. As a cotangent, it is zero."""


def linearized(
    lowered: RuleOfLowering | None, source: Block, inputs: Sequence[Value], moving: Sequence[bool]
) -> tuple[list[Value], Callable[[Sequence[Maybe]], list[Maybe]]]:
    """Adds a block's outputs, and gives what takes their cotangents to the moving inputs'."""
    types, moved = [x.type for x in compress(inputs, moving)], list[bool]()
    scope = scope_of(table_of(current()).here())

    def pushed(*tangents: Value) -> list[Value]:
        duals = zip(inputs, spread(moving, tangents), strict=True)
        results = Forward(lowered, for_reverse=True).outputs(source, duals)
        moved.extend(dy is not None for _, dy in results)
        return [*(y for y, _ in results), *(dy for _, dy in results if dy is not None)]

    def separated(*tangents: Value) -> list[Value]:
        items = [*((dx, True) for dx in tangents), *((x, False) for x in linear.captures)]
        return [y for y, _ in Split(lowered).outputs(linear.block, items)]

    def pruned(*tangents: Value) -> list[Value]:
        operands = map(index_of, (*tangents, *linear.captures))
        return list(map(table.value, Pruning(table).inline(linear.block, operands)))

    linear, table = traced(types, pushed), table_of(current())
    if any(node.bodies and flow_of(node.op).carried for node in linear.block.all_nodes()):
        linear = traced(types, pruned)  # Or a carry that nothing reads would get a cotangent.
    is_flat = not (linear.block.bodies or linear.block.extensions)
    block, captures = linear if is_flat else traced(types, separated)
    walk = Reverse(lowered).fresh(scope)
    values = walk.values(block, [*[None] * len(types), *captures])
    outputs = _values(map(values.__getitem__, block.outputs[: len(moved)]))
    if len(outputs) < len(moved):
        raise LoweringError.NotDifferentiable("a custom rule", "a result depends on a tangent")

    def pull(cotangents: Sequence[Maybe]) -> list[Maybe]:
        seeds = [*[None] * len(moved), *compress(cotangents, moved)]
        return spread(moving, walk.nested(scope=True).backward(block, values, seeds))

    return outputs, pull


class Reverse(Walk[Maybe]):
    def apply(self, at: Visit, items: Sequence[Maybe]) -> Sequence[Maybe]:
        if all(x is not None for x in items):
            return at.copy(items)  # type: ignore[arg-type]
        if at.node.defines:  # Later types have its cut.
            at.copy(map(or_zeros, items, at.operand_types))
        return [None] * len(at.node.result_types)

    def transposed(
        self, block: Block, inputs: Sequence[Maybe], cotangents: Sequence[Maybe]
    ) -> list[Maybe]:
        """The cotangents of a block's inputs."""
        return self.backward(block, self.values(block, inputs), cotangents)

    def backward(
        self, block: Block, values: Sequence[Maybe], cotangents: Sequence[Maybe]
    ) -> list[Maybe]:
        found: dict[int, Value] = {}

        def accumulate(targets: Iterable[int], terms: Iterable[Maybe]) -> None:
            for x, term in zip(targets, terms, strict=True):
                if term is not None and values[x] is None:
                    term = conformed(term, self.type(block.types[x]))
                    found[x] = emit(ops.Add(), found[x], term) if x in found else term

        with self.table.pinned(self.table.here()):
            accumulate(block.outputs, cotangents)
            for index in reversed(range(len(block.nodes))):
                given = [found.pop(y, None) for y in block.results(index)]
                if any(ct is not None for ct in given):
                    self.table.loc, operands = self.loc(block, index), block.operands[index]
                    at = Visit(self, block, index, block.nodes[index])
                    accumulate(operands, self._transpose(at, [values[x] for x in operands], given))
        return list(map(found.get, block.inputs.values()))

    def _transpose(self, at: Visit, items: list[Maybe], cotangents: list[Maybe]) -> Sequence[Maybe]:
        op = at.op
        if at.node.is_call:
            return self._call(at, items, cotangents)
        if at.is_region:
            return self._region(at, items, cotangents)
        if at.is_sealed or isinstance(op, ExtensionOp):
            return self._by_rule(at, items, cotangents)
        operands = [
            type if x is None else x for x, type in zip(items, at.operand_types, strict=True)
        ]
        return transpose_of(op, cotangents, operands)

    def _by_rule(self, at: Visit, items: list[Maybe], cotangents: list[Maybe]) -> Sequence[Maybe]:
        """The transpose of a linear op is its reverse derivative anywhere, such as at zero."""
        op, linear = at.op, tuple(x is None for x in items)
        xs = list(map(or_zeros, items, at.operand_types))
        inexact = list(map(is_inexact, at.result_types))
        seeds = list(
            map(or_zeros, compress(cotangents, inexact), compress(at.result_types, inexact))
        )
        if isinstance(op, Pullback):
            if op.pull is None or any(linear[: op.residuals]):
                raise op.refusal()
            return [*[None] * op.residuals, *op.pull(op.sizes, xs[: op.residuals], seeds)]
        if at.node.effects:
            raise LoweringError.NotDifferentiable(op.name, "it has effects on a tangent")
        if class_rule(op, "vjp_rule"):
            return extensions.cotangents(op, xs, at.copy(xs), cotangents)
        if not at.is_sealed and not has_rule(op, "lower"):
            raise LoweringError.NotDifferentiable(
                op.name, "it is applied to a tangent, and has no vjp_rule"
            )
        rule, sizes = rule_of(op) if at.is_sealed else at.rule_of_lowering()
        first, back = rule.programs("vjp", mask := rule.mask("vjp", linear))
        residuals = apply_rule(rule, sizes, first, xs)[len(inexact) :]
        return spread(mask, apply_rule(rule, sizes, back, [*residuals, *seeds]))

    def _call(self, at: Visit, items: list[Maybe], cotangents: list[Maybe]) -> Sequence[Maybe]:
        (body,), op = at.node.bodies, at.op
        known, seeded = _present(items), _present(cotangents)

        def derive() -> tuple[Program, Sequence[bool]]:
            reached: list[bool] = []

            def function(*values: Value) -> list[Value]:
                seeds = spread(seeded, values[sum(known) :])
                found = self.fresh().transposed(body, spread(known, values), seeds)
                reached.extend(_present(found))
                return _values(found)

            outputs = [body.types[y] for y in compress(body.outputs, seeded)]
            return at.function([*compress(input_types(body), known), *outputs], function), reached

        derived, reached = at.once((known, seeded), derive)
        operands: Sequence[Value] = _values([*items, *cotangents])
        if op.checkpoint and op.prevent_cse:  # Or a compiler would merge what is computed again.
            operands = current().add_op(ops.OptimizationBarrier(), *operands)
        return spread(reached, at.call(derived, operands, primal=False))

    def _region(self, at: Visit, items: list[Maybe], cotangents: list[Maybe]) -> Sequence[Maybe]:
        """A scan runs the other way, and also carries the sum for each linear capture."""
        flow, (own, captured) = flow_of(at.op), split_captures(at.op, items)
        count, end, types, loops = (
            flow.carried,
            flow.parameters,
            at.parameter_types,
            flow.steps is not None,
        )
        if any(x is None for x in own[end:]):
            raise LoweringError.NotDifferentiable(at.op.name, NOT_LINEAR)
        free = [x is None for x in captured]
        sums = list(compress(at.operand_types[len(own) :], free))
        known, seeded = _present(own[count:end]), _present(cotangents[count:])
        width = count + len(sums) * loops

        def function(body: Block, _: bool, *values: Value) -> list[Value]:
            rows = values[width:]
            seeds = [*values[:count], *spread(seeded, rows[sum(known) :])] if loops else cotangents
            found = self.nested().transposed(
                body, [*[None] * count, *spread(known, rows), *captured], seeds
            )
            totals = list(compress(found[end:], free))
            if loops:
                pairs = zip(values[count:width], totals, strict=True)
                totals = [
                    total if term is None else emit(ops.Add(), total, conformed(term, total))
                    for total, term in pairs
                ]
            linear_rows = [
                (ct, t)
                for ct, t, k in zip(found[count:end], types[count:], known, strict=True)
                if not k
            ]
            results = [
                *zip(found, types[:count], strict=False),
                *zip(totals, sums, strict=True),
                *linear_rows,
            ]
            return [conformed(or_zeros(ct, type), type) for ct, type in results]

        op, operands, parameters = at.op, _values(own[end:]), list[Any]()
        if loops:
            stacks = _values([*own[count:end], *cotangents[count:]])
            operands = [*map(or_zeros, cotangents[:count], types), *map(zeros, sums), *stacks]
            parameters = [*types[:count], *sums, *(x.dtype[x.shape[1:]] for x in stacks)]
            op = with_attributes(
                with_counts(op, width, len(stacks)), {"reverse": not flow.backward}
            )
        results = at.region(op, operands, parameters, at.bodies(function), primal=False)
        rows = spread([not k for k in known], results[count + len(sums) :])
        return [*results[:count], *rows, *[None] * len(own[end:]), *spread(free, results[count:])]


def _present(items: Iterable[Maybe]) -> tuple[bool, ...]:
    return tuple(x is not None for x in items)


def _values(items: Iterable[Maybe]) -> list[Value]:
    return [x for x in items if x is not None]
