"""Copies what is live: no dead operation, and no dead carry, result or argument of a body."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from operator import or_
from typing import Any, TypeAlias

from semprog.ir.block import Block
from semprog.ir.bodies import close_bodies, record_body
from semprog.ir.call import with_body
from semprog.ir.copying import Copy, inherit
from semprog.ir.facts import flow_of, split_captures, with_counts
from semprog.ir.liveness import Liveness, liveness
from semprog.ir.nodes import Node
from semprog.ir.op import map_extents, with_attributes
from semprog.ir.program import Program, make_program
from semprog.ir.table import Table

Mask: TypeAlias = tuple[bool, ...]
_DEAD = -1


def _is_fixed(node: Node) -> bool:
    """Whether an op must keep its parameters and results, as when it does not say how they flow."""
    flow = flow_of(node.op)
    is_stated = flow.closed or flow.parameters == flow.carried + flow.sliced
    return flow.sealed or flow.on_elements or not is_stated


class Pruning(Copy):
    """A copy without dead code. Effects and guards are live."""

    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self._known: dict[object, Liveness] = {}
        self._callees: dict[object, Program] = {}
        self._live = Liveness([], set())

    def found(self, block: Block, live: Liveness) -> None:
        """Is told what is live in each block."""

    def select(self, source: Block) -> Iterable[int]:
        return self._live.operations

    def inline(self, source: Block, inputs: Iterable[int], wanted: Mask | None = None) -> list[int]:
        """Copies a block onto these inputs, and gives the wanted outputs."""
        wanted = (True,) * len(source.outputs) if wanted is None else wanted
        outer, self._live = self._live, self._liveness(source, wanted)
        try:
            return list(compress(super().inline(source, inputs), wanted))
        finally:
            self._live = outer

    def _liveness(self, block: Block, wanted: Mask) -> Liveness:
        if (key := (block, wanted)) not in self._known:
            self._known[key] = liveness(block, compress(block.outputs, wanted), self._reads)
        return self._known[key]

    def block(self, source: Block, inputs: Iterable[int]) -> list[int]:
        self.found(source, self._live)
        return super().block(source, inputs)

    def _needs(self, node: Node, used: Mask) -> tuple[Mask, Mask]:
        """The inputs of an operation's bodies that must stay, and its results that must."""
        flow = flow_of(node.op)
        fixed = _is_fixed(node)
        results = (True,) * len(used) if fixed or node.defines else used
        while True:
            inputs = [fixed and i < flow.parameters for i in range(len(node.bodies[0].inputs))]
            for position, body in enumerate(node.bodies):
                live = self._liveness(body, (True,) if position < flow.tests else results).values
                inputs = list(map(or_, inputs, (x in live for x in body.inputs.values())))
            carry = tuple(map(or_, inputs[: flow.carried], results))
            if carry == results[: flow.carried]:
                return (*carry, *inputs[flow.carried :]), results
            results = (*carry, *results[flow.carried :])

    def _reads(self, node: Node, used: Mask) -> list[bool]:
        flow, inputs = flow_of(node.op), self._needs(node, used)[0]
        own = len(split_captures(node.op, node.operand_types)[0])
        passed = () if flow.on_elements else inputs[: flow.parameters]
        return [*passed, *[True] * (own - len(passed)), *inputs[flow.parameters :]]

    def visit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        if not node.bodies or _is_fixed(node):
            return self.emit(source, index, node, operands)
        inputs, results = self._needs(
            node, tuple(y in self._live.values for y in source.results(index))
        )
        narrowed = self._call if node.is_call else self._region
        op, operands = narrowed(node, operands, inputs, results)
        types = tuple(self.table.types[value] for value in operands)
        op = self.table.scope.numbered(op, operands, types) if node.is_call else op
        new = inherit(node, map_extents(op, self.extent), types, self.guards(node))
        if node.defines:
            self.follow_cuts(node, new.result_types)
        given = iter(self.table.append(new, operands, self.loc(source, index)))
        return [next(given) if kept else _DEAD for kept in results]

    def _call(
        self, node: Node, operands: tuple[int, ...], inputs: Mask, results: Mask
    ) -> tuple[Any, tuple[int, ...]]:
        op: Any = node.op
        body, loc = node.bodies[0], self.table.here()
        if (key := (body, results)) not in self._callees:
            outer = self.table, self.substitution, self.calls
            self.table, self.substitution, self.calls = Table("body"), {}, ((), "")
            try:
                own = [
                    self.table.add_input(name, body.types[value], loc) if kept else _DEAD
                    for (name, value), kept in zip(body.inputs.items(), inputs, strict=True)
                ]
                self._callees[key] = make_program(
                    Block(self.table, self.inline(body, own, results))
                )
                self.table.close()
            finally:
                self.table, self.substitution, self.calls = outer
        kept = tuple(compress(operands, inputs))
        return with_body(op, node.operand_types, self._callees[key]), kept

    def _region(
        self, node: Node, operands: tuple[int, ...], inputs: Mask, results: Mask
    ) -> tuple[Any, tuple[int, ...]]:
        flow, (own, captured) = flow_of(node.op), split_captures(node.op, operands)
        kept = inputs[: flow.parameters]

        def fill(body: Block, wanted: Mask | None, parameters: range) -> list[int]:
            given = iter(parameters)
            return self.inline(
                body, [*(next(given) if k else _DEAD for k in kept), *captured], wanted
            )

        fragments, outer, self.calls = [], self.calls, (self.calls[0], "")
        for position, body in enumerate(node.bodies):
            types = [self.type(body.types[x]) for x in compress(body.inputs.values(), kept)]
            wanted = None if position < flow.tests else results
            fragments.append(record_body(self.table, types, partial(fill, body, wanted)))
        self.calls = outer
        bodies, captures = close_bodies(self.table, fragments)
        op = with_counts(node.op, sum(kept[: flow.carried]), sum(kept[flow.carried :]))
        operands = (*compress(own, kept), *own[flow.parameters :], *captures)
        return with_attributes(op, {"bodies": bodies}), operands
