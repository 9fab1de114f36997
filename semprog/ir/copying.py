"""The one walk over a program, and the copy that import and every pass are built on.

`walk` visits operations in order and tracks what each value has become: an array when a backend
walks, and a value of another table when a `Copy` does.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from semprog.errors import ProgramBuildError
from semprog.errors.location import Site
from semprog.ir.bodies import RegionOp, close_bodies, record_body
from semprog.ir.intrinsics import DynamicTruncate, Require
from semprog.ir.nodes import Node, make_node
from semprog.ir.op import Op
from semprog.ir.program import Program
from semprog.ir.table import Table
from semprog.types import Extent, Guard, TensorType
from semprog.types.dims import Substitution, substitute
from semprog.types.tensor import map_shape

_T = TypeVar("_T")


def walk(
    program: Program,
    inputs: Iterable[_T],
    step: Callable[[int, Node, tuple[_T, ...]], Sequence[_T]],
    order: Iterable[int] | None = None,
    forget: Mapping[int, Iterable[int]] | None = None,
) -> list[_T]:
    """Calls `step(index, node, operands)` for each operation, and gives what each value became.

    `order` picks the operations. `forget` lists the values to let go of after each one.
    """
    table = program._table
    nodes, operands, firsts = table.nodes, table.operands, table.firsts
    known: list[Any] = [None] * len(table.types)
    for value, item in zip(table.inputs.values(), inputs, strict=True):
        known[value] = item
    lookup = known.__getitem__
    for index in range(len(nodes)) if order is None else order:
        results = step(index, nodes[index], tuple(map(lookup, operands[index])))
        if len(results) == 1:
            known[firsts[index]] = results[0]
        else:
            known[firsts[index] : firsts[index] + len(results)] = results
        if forget is not None:
            for value in forget.get(index, ()):
                known[value] = None
    return known


def needed_operations(program: Program, roots: Iterable[int]) -> tuple[list[int], set[int]]:
    """The operations that the roots, the effects and the guards need, and the values they read."""
    table = program._table
    live: set[Any] = set(roots)
    needed = []
    for index in reversed(range(len(table.nodes))):
        node = table.nodes[index]
        if (
            table.firsts[index] in live
            if len(node.result_types) == 1
            else not live.isdisjoint(table.results(index))
        ) or (node.effects or node.guards or (node.cuts and node.defines in live)):
            needed.append(index)
            live.update(table.operands[index], node.cuts)
    return needed[::-1], live


def inherit(old: Node, op: Op, types: tuple[TensorType, ...], guards: Iterable[Guard]) -> Node:
    """A node for `op` that takes over these guards and the effect identity of `old`."""
    node = make_node(op, types).guarded(guards)
    return replace(node, identity=old.identity) if node.effects and old.effects else node


def require_guards(table: Table, guards: Iterable[Guard], site: Site) -> None:
    """Adds an op to hold each guard that is not proved."""
    for guard in guards:
        if guard.decide() is not True:
            table.append(make_node(Require(guard.lhs, guard.relation, guard.rhs), ()), (), site)


class Copy:
    """Copies programs into a table, replacing dimensions on the way. A pass overrides `visit`."""

    enters_bodies = True
    """Whether to copy bodies operation by operation, and not to share them when that is right."""

    def __init__(self, table: Table, substitution: Substitution | None = None) -> None:
        self.table = table
        self.substitution = substitution or {}

    def extent(self, extent: Extent) -> Extent:
        return substitute(extent, self.substitution) if self.substitution else extent

    def type(self, type: TensorType) -> TensorType:
        return map_shape(type, self.extent) if self.substitution else type

    def guards(self, node: Node) -> list[Guard]:
        return [guard._map(self.extent) for guard in node.guards]

    def add_inputs(self, source: Program) -> list[int]:
        """Adds the inputs of `source`, with their bindings."""
        table, site, added = self.table, self.table.here(), []
        for name, value in source._table.inputs.items():
            added.append(table.add_input(name, self.type(source._table.types[value]), site))
            if name in source.bindings:
                table.assign(table.bindings, name, (source.bindings[name], site))
        return added

    def select(self, source: Program) -> Iterable[int] | None:
        """The operations of `source` to visit; None for all."""
        return None

    def block(self, source: Program, inputs: Iterable[int]) -> list[int]:
        """Copies a program or a body onto these inputs, and gives what each value became."""
        outer = self.substitution
        try:
            return walk(source, inputs, partial(self.visit, source), self.select(source))
        finally:
            self.substitution = outer

    def inline(self, source: Program, inputs: Iterable[int]) -> list[int]:
        """Copies a program or a body onto these inputs, and gives its outputs."""
        copied = self.block(source, inputs)
        return [copied[value] for value in source._outputs]

    def emit(
        self, source: Program, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        """Adds an operation of `source` as it is, on new operands."""
        table, op, site = self.table, node.op, source._table.sites[index]
        if op.bodies and isinstance(op, RegionOp):
            if self.enters_bodies and not op._sealed:
                op, operands = self._copy_bodies(op, operands)
            elif self.substitution or any(body._cuts for body in op.bodies):
                op, operands = Copy(table, self.substitution)._copy_bodies(op, operands)
        elif node.cuts and isinstance(op, DynamicTruncate):
            op = table.numbered(op, operands)
        types = tuple(map(table.types.__getitem__, operands))
        if op is not node.op or types != node.operand_types or self.substitution:
            try:
                old, node = node, inherit(node, op._map_dims(self.extent), types, self.guards(node))
            except ProgramBuildError as error:
                raise error._at(site) from error.__cause__
            if self.substitution:
                table.moved_guards += old.guards
            if (cut := old.defines) is not None and node.defines not in (None, self.extent(cut)):
                self.substitution = {**self.substitution, cut.name or "": node.defines}
        return table.append(node, operands, site)

    def visit(
        self, source: Program, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        """Gives the results of one operation of the source. By default it copies the operation."""
        return self.emit(source, index, node, operands)

    def _copy_bodies(self, op: RegionOp, operands: tuple[int, ...]) -> tuple[Op, tuple[int, ...]]:
        """Records each body again, with the outer values themselves in place of its captures."""
        count = op._parameter_count
        split = len(operands) - (len(op.bodies[0].inputs) - count)

        def fill(body: Program, parameters: range) -> list[int]:
            return self.inline(body, (*parameters, *operands[split:]))

        fragments = []
        for body in op.bodies:
            types = [self.type(value.type) for value in body.inputs[:count]]
            fragments.append(record_body(self.table, types, partial(fill, body)))
        bodies, captures = close_bodies(self.table, fragments)
        return op._replace({"bodies": bodies}), (*operands[:split], *captures)
