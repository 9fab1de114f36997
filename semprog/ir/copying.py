"""Copies blocks into a table. Importing, inlining and every pass are built on this."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from semprog.errors import ProgramBuildError
from semprog.errors.base import blame
from semprog.errors.location import Loc
from semprog.ir.block import Block
from semprog.ir.bodies import close_bodies, record_body
from semprog.ir.facts import flow_of, split_captures
from semprog.ir.intrinsics import DynamicTruncate, Require
from semprog.ir.nodes import Node, make_node
from semprog.ir.op import Op, map_extents, with_attributes
from semprog.ir.program import Program
from semprog.ir.table import Table
from semprog.ir.walking import walk
from semprog.types import Extent, Guard, TensorType
from semprog.types.dims import Substitution, map_guard, substitute
from semprog.types.tensor import map_shape


def inherit(old: Node, op: Op, types: tuple[TensorType, ...], guards: Iterable[Guard]) -> Node:
    """A node for `op` that takes over these guards and the effect identity of `old`."""
    node = make_node(op, types).guarded(guards)
    return replace(node, identity=old.identity) if node.effects and old.effects else node


def require_guards(table: Table, guards: Iterable[Guard], loc: Loc) -> None:
    """Adds an op to hold each guard that is not proved."""
    for guard in guards:
        if guard.decide() is not True:
            table.append(make_node(Require(guard.lhs, guard.relation, guard.rhs), ()), (), loc)


class Copy:
    """Copies blocks into a table, replacing dimensions on the way. A pass overrides `visit`."""

    enters_bodies = True
    """Whether to copy bodies operation by operation, and not to share them when that is right."""

    def __init__(self, table: Table, substitution: Substitution | None = None) -> None:
        self.table = table
        self.substitution = dict(substitution or {})

    def extent(self, extent: Extent) -> Extent:
        return substitute(extent, self.substitution) if self.substitution else extent

    def type(self, type: TensorType) -> TensorType:
        return map_shape(type, self.extent) if self.substitution else type

    def guards(self, node: Node) -> list[Guard]:
        return [map_guard(guard, self.extent) for guard in node.guards]

    def program(self, source: Program) -> list[int]:
        """Copies a whole program, with its inputs and bindings, and gives its outputs."""
        return self.inline(source._block, self.add_inputs(source))

    def add_inputs(self, source: Program) -> list[int]:
        """Adds the inputs of `source`, with their bindings, and reserves its cuts' numbers."""
        table, block, loc, added = self.table, source._block, self.table.here(), []
        table.scope.reserve(block.cut_count)
        for name, value in block.inputs.items():
            added.append(table.add_input(name, self.type(block.types[value]), loc))
            if name in source.bindings:
                table.journal.assign(table.bindings, name, (source.bindings[name], loc))
        return added

    def select(self, source: Block) -> Iterable[int] | None:
        """The operations of `source` to visit; None for all."""
        return None

    def block(self, source: Block, inputs: Iterable[int]) -> list[int]:
        """Copies a block onto these inputs, and gives what each value became."""
        outer = self.substitution
        try:
            self.substitution = dict(outer) if any(source.cuts.values()) else outer
            return walk(source, inputs, partial(self.visit, source), self.select(source))
        finally:
            self.substitution = outer

    def inline(self, source: Block, inputs: Iterable[int]) -> list[int]:
        """Copies a block onto these inputs, and gives its outputs."""
        copied = self.block(source, inputs)
        return [copied[value] for value in source.outputs]

    def emit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        """Adds an operation of `source` as it is, on new operands."""
        op, loc = node.op, source.locs[index]
        if node.bodies:
            if self.enters_bodies and not flow_of(op).sealed:
                op, operands = self.copy_bodies(node, operands)
            elif self.substitution:
                op, operands = Copy(self.table, self.substitution).copy_bodies(node, operands)
        return self.table.append(self.node(node, op, operands, loc), operands, loc)

    def node(self, old: Node, op: Op, operands: tuple[int, ...], loc: Loc) -> Node:
        """The node of `op`, which takes the place of `old`, on these operands."""
        table, node = self.table, old
        types = tuple(map(table.types.__getitem__, operands))
        if old.defines and isinstance(op, DynamicTruncate):
            op = table.scope.numbered(op, operands, types)
        if op is not old.op or types != old.operand_types or self.substitution:
            try:
                node = inherit(old, map_extents(op, self.extent), types, self.guards(old))
            except ProgramBuildError as error:
                raise blame(error, loc) from error.__cause__
            for guard in old.guards if self.substitution else ():
                table.journal.assign(table.moved_guards, guard, True)
        if old.defines:
            self.follow_cuts(old, node.result_types)
        return node

    def follow_cuts(self, old: Node, types: Sequence[TensorType]) -> None:
        """Replaces the cuts that `old` made by the extents that results of these types have."""
        for was, now in zip(old.result_types, types, strict=False):
            for cut, extent in zip(was.shape, now.shape, strict=False):
                if not isinstance(cut, int) and cut in old.defines:
                    self.substitution.pop(cut.name or "", None)
                    self.substitution.update({} if extent == cut else {cut.name or "": extent})

    visit = emit
    """Gives the results of one operation of the source."""

    def copy_bodies(self, node: Node, operands: tuple[int, ...]) -> tuple[Op, tuple[int, ...]]:
        """Records each body again, with the outer values themselves in place of its captures."""
        own, captured = split_captures(node.op, operands)

        def fill(body: Block, parameters: range) -> list[int]:
            return self.inline(body, (*parameters, *captured))

        fragments = []
        for body in node.bodies:
            parameters = list(body.inputs.values())[: len(body.inputs) - len(captured)]
            types = [self.type(body.types[value]) for value in parameters]
            fragments.append(record_body(self.table, types, partial(fill, body)))
        bodies, captures = close_bodies(self.table, fragments)
        return with_attributes(node.op, {"bodies": bodies}), (*own, *captures)
