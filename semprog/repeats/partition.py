"""Cuts a program into regions, each of which is compiled by itself. Repeats share one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import groupby
from typing import Any, NamedTuple

from semprog.errors.location import with_scope
from semprog.ir import Program
from semprog.ir.block import Block
from semprog.ir.builder import copied
from semprog.ir.copying import Copy
from semprog.ir.internal import block_of
from semprog.ir.nodes import Node
from semprog.ir.program import make_program
from semprog.ir.table import Table
from semprog.repeats.listing import Listing
from semprog.repeats.plans import REGIONS, Plan
from semprog.repeats.regrouping import Regrouping, found, kinds_for


class Region(NamedTuple):
    """Some operations of a block as a body, and the values that it takes and gives."""

    body: Program
    operands: tuple[int, ...]
    results: tuple[int, ...]


class _Opening(Copy):
    """Inlines the calls that only wrap the model, so that its repeats are at the top."""

    enters_bodies = False

    def __init__(self, table: Table, plan: Plan) -> None:
        super().__init__(table)
        self._wrappers = cache(partial(_wrappers, plan=plan))

    def visit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        if node in self._wrappers(source):
            return self.inline_call(source, index, operands)
        return self.emit(source, index, node, operands)


def _wrappers(block: Block, plan: Plan) -> set[Node]:
    calls: list[Any] = [node for node in block.nodes if node.is_call]
    counts = Counter(node.bodies[0].digest for node in calls)
    once = (node for node in calls if counts[node.bodies[0].digest] == 1)
    return {node for node in once if plan.runs_only or not node.op.checkpoint}


def _opened(program: Program, plan: Plan) -> Program:
    is_wrapped = _wrappers(block_of(program), plan)
    return copied(program, partial(_Opening, plan=plan)) if is_wrapped else program


def repeated_share(program: Program) -> float:
    """How much of the work of compiling a program would be saved by regions."""
    listing = Listing(block_of(_opened(program, REGIONS)), kinds_for(REGIONS))
    saved = sum(REGIONS.gain(repeat, listing.weight(repeat)) for repeat in found(listing, REGIONS))
    return saved / max(int(listing.totals[-1]), 1)


class Partition:
    """A program with its tiny repeats rolled, and its large ones as calls."""

    def __init__(self, source: Program, plan: Plan = REGIONS) -> None:
        made: list[Regrouping] = []

        def regrouping(table: Table) -> Regrouping:
            made.append(Regrouping(table, plan))
            return made[0]

        self.program = copied(_opened(source, plan), regrouping)
        self._bodies, self._block = made[0].bodies, block_of(self.program)
        self.has_repeats = bool(made[0].loops or self._bodies)
        self.is_split = any(map(self._is_region, self._block.distinct_nodes))

    def _is_region(self, node: Node) -> bool:
        return node.is_call and node.bodies[0] in self._bodies

    def regions(self) -> Iterator[Region]:
        """Each of those calls, and each stretch of other operations, in order."""
        block = self._block
        last_uses = {x: index for index, xs in enumerate(block.operands) for x in xs}
        last_uses.update(dict.fromkeys(block.outputs, len(block.nodes)))
        bodies: dict[Node, Program] = {}
        stretches = groupby(range(len(block.nodes)), lambda i: self._is_region(block.nodes[i]))
        for are_calls, group in stretches:
            rows = list(group)
            for index in rows if are_calls else ():
                operands, results = block.operands[index], tuple(block.results(index))
                if (node := block.nodes[index]) not in bodies:
                    bodies[node] = self._body([index], operands, results)
                yield Region(bodies[node], operands, results)
            if not are_calls:
                made = dict.fromkeys(y for index in rows for y in block.results(index))
                read = dict.fromkeys(x for index in rows for x in block.operands[index])
                operands = tuple(x for x in read if x not in made)
                results = tuple(y for y in made if last_uses.get(y, 0) > rows[-1])
                yield Region(self._body(rows, operands, results), operands, results)

    def _body(
        self, rows: Sequence[int], operands: Sequence[int], results: Sequence[int]
    ) -> Program:
        block, body = self._block, Table("region", outer=self._block.table.scope)
        types, loc = map(block.types.__getitem__, operands), block.locs[rows[0]]
        inputs = [body.add_input(f"arg{i}", type, loc) for i, type in enumerate(types)]
        known = dict(zip(operands, inputs, strict=True))
        for index in rows:
            node = block.nodes[index]  # A call may be given one value twice, and the next not.
            own = inputs if self._is_region(node) else map(known.__getitem__, block.operands[index])
            loc = with_scope(block.locs[index], "") if self._is_region(node) else block.locs[index]
            made = body.append(node, tuple(own), loc)
            known.update(zip(block.results(index), made, strict=True))
        body.close()
        return make_program(Block(body, map(known.__getitem__, results)))
