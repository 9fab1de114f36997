"""Copies blocks into a table. Importing, inlining and every pass are built on this."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from semprog.errors import ProgramBuildError
from semprog.errors.base import blame
from semprog.errors.location import Loc, join_scopes, scope_of, with_scope
from semprog.ir.block import Block
from semprog.ir.bodies import Fragment, close_bodies, record_body
from semprog.ir.call import extents_at_call
from semprog.ir.facts import flow_of, split_captures
from semprog.ir.intrinsics import Require
from semprog.ir.nodes import Node, make_node, path_of
from semprog.ir.op import CORE_OPS, Op, map_extents, with_attributes
from semprog.ir.program import Program, make_program
from semprog.ir.table import Binding, Table
from semprog.ir.views import weight_flags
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
        self.calls: tuple[tuple[object, ...], str] = (), ""
        """The identities and the scope of the calls that are being inlined."""
        self._functions: dict[Block, Program] = {}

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
        table.size_keywords.update(source._signature.size_keywords)
        for name, value in block.inputs.items():
            added.append(table.add_input(name, self.type(block.types[value]), loc))
            if name in source.bindings:
                binding = Binding(source.bindings[name], weight_flags(source.bindings)[name], loc)
                table.journal.assign(table.bindings, name, binding)
        return added

    def select(self, source: Block) -> Iterable[int] | None:
        """The operations of `source` to visit; None for all."""
        return None

    def block(self, source: Block, inputs: Iterable[int]) -> list[int]:
        """Copies a block onto these inputs, and gives what each value became."""
        outer = self.substitution
        try:
            self.substitution = dict(outer) if any(source.cuts.values()) else outer
            return self.traverse(source, inputs)
        finally:
            self.substitution = outer

    def traverse(self, source: Block, inputs: Iterable[int]) -> list[int]:
        return walk(source, inputs, partial(self.visit, source), self.select(source))

    def inline(self, source: Block, inputs: Iterable[int]) -> list[int]:
        """Copies a block onto these inputs, and gives its outputs."""
        copied = self.block(source, inputs)
        return [copied[value] for value in source.outputs]

    def emit(
        self,
        source: Block,
        index: int,
        node: Node,
        operands: tuple[int, ...],
        loc: Loc | None = None,
    ) -> Sequence[int]:
        """Adds an operation of `source` as it is, on new operands, and at `loc` if given."""
        op, loc = node.op, loc or self.loc(source, index)
        if node.is_call:
            op = with_attributes(op, {"bodies": (self.function(op.bodies[0]),)})
        elif node.bodies and self.enters_bodies and not flow_of(op).sealed:
            op, operands = self.copy_bodies(node, operands)
        elif node.bodies and (self.substitution or self.calls[0]):
            plain = Copy(self.table, self.substitution)
            plain.calls = self.calls
            op, operands = plain.copy_bodies(node, operands)
        return self.table.append(self.node(node, op, operands, loc), operands, loc)

    def loc(self, source: Block, index: int) -> Loc:
        """The location of an operation's copy, which is in the scope of any inlined call."""
        loc, outer = source.locs[index], self.calls[1]
        return with_scope(loc, join_scopes(outer, scope_of(loc))) if outer else loc

    def function(self, body: Program) -> Program:
        """The copy of a body that calls share. It is made once, in a table of its own."""
        if not self.enters_bodies or type(self) is Copy:
            return body
        if body._block not in self._functions:
            self._functions[body._block] = self.copy_function(body)
        return self._functions[body._block]

    def copy_function(self, body: Program) -> Program:
        outer = self.table, self.substitution, self.calls
        self.table, self.substitution, self.calls = Table(body.name), {}, ((), "")
        try:
            with self.filling(self.table):
                copied = Block(self.table, self.program(body))
            self.table.close()
        finally:
            self.table, self.substitution, self.calls = outer
        return make_program(copied)

    def filling(self, table: Table) -> AbstractContextManager[object]:
        """What is entered while a function is copied. A user's code needs a builder there."""
        return nullcontext()

    def inline_call(self, source: Block, index: int, operands: Sequence[int]) -> list[int]:
        """Adds the body of a call in its place."""
        node, loc, outer = (
            source.nodes[index],
            self.loc(source, index),
            (self.substitution, self.calls),
        )
        types = [self.table.types[value] for value in operands]
        op: Any = map_extents(node.op, self.extent)
        require_guards(self.table, self.own_guards(node, op, types), loc)
        path = (*self.calls[0], *path_of(node)) if node.effects else ()
        self.substitution, self.calls = extents_at_call(op, types), (path, scope_of(loc))
        try:
            results = self.inline(node.bodies[0], operands)
        finally:
            self.substitution, self.calls = outer
        self.follow_cuts(node, [self.table.types[value] for value in results])
        wanted = map(self.type, node.result_types)
        return [
            self._retyped(value, type, loc) for value, type in zip(results, wanted, strict=True)
        ]

    def own_guards(self, node: Node, op: Any, types: Sequence[TensorType]) -> list[Guard]:
        """The guards of a call that its body's operations will not bring."""
        extents = extents_at_call(op, types)
        inner = {map_guard(g, lambda e: substitute(e, extents)) for g in node.bodies[0].guards}
        return [guard for guard in self.guards(node) if guard not in inner]

    def _retyped(self, value: int, type: TensorType, loc: Loc) -> int:
        """A value with the extents of `type`, which guards make equal to its own."""
        if (own := self.table.types[value]) is type:
            return value
        same = CORE_OPS["broadcast_in_dim"](type.shape, tuple(range(type.ndim)))  # type: ignore[call-arg]
        return self.table.append(make_node(same, (own,)), (value,), loc)[0]

    def node(self, old: Node, op: Op, operands: tuple[int, ...], loc: Loc) -> Node:
        """The node of `op`, which takes the place of `old`, on these operands."""
        table, node = self.table, old
        types = tuple(map(table.types.__getitem__, operands))
        if old.defines or old.is_call:
            op = table.scope.numbered(op, operands, types)
        if op is not old.op or types != old.operand_types or self.substitution:
            try:
                node = inherit(old, map_extents(op, self.extent), types, self.guards(old))
            except ProgramBuildError as error:
                raise blame(error, loc) from error.__cause__
            for guard in old.guards if self.substitution else ():
                table.journal.assign(table.moved_guards, guard, True)
        if self.calls[0] and node.effects:
            node = replace(node, identity=(*self.calls[0], *path_of(old)))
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

    def visit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        """Gives the results of one operation of the source."""
        return self.emit(source, index, node, operands)

    def copy_bodies(self, node: Node, operands: tuple[int, ...]) -> tuple[Op, tuple[int, ...]]:
        """Records each body again, with the outer values themselves in place of its captures."""
        own, captured = split_captures(node.op, operands)

        def fill(body: Block, parameters: range) -> list[int]:
            outer, self.calls = self.calls, (self.calls[0], "")
            try:
                return self.inline(body, (*parameters, *captured))
            finally:
                self.calls = outer

        fragments = []
        for body in node.bodies:
            parameters = list(body.inputs.values())[: len(body.inputs) - len(captured)]
            types = [self.type(body.types[value]) for value in parameters]
            fragments.append(record_body(self.table, types, partial(fill, body)))
        return self.closed(node.op, own, fragments)

    def closed(
        self, op: Op, own: Sequence[int], fragments: list[Fragment]
    ) -> tuple[Op, tuple[int, ...]]:
        """An op around these bodies, and its operands with their captures."""
        bodies, captures = close_bodies(self.table, fragments)
        return with_attributes(op, {"bodies": bodies}), (*own, *captures)
