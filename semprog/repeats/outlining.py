"""Makes each occurrence of a repeat a call of one function."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from semprog import ops
from semprog.errors.location import join_scopes, with_scope
from semprog.ir import Program
from semprog.ir.bodies import close_bodies, record_body
from semprog.ir.calls import close
from semprog.ir.nodes import Node, Renaming, identity_of, make_node, path_of
from semprog.repeats.assembly import Assembly
from semprog.repeats.template import Template


class Function:
    """The body that a repeat becomes, and its calls."""

    def __init__(self, template: Template) -> None:
        self.template = template
        ends = [start + template.repeat.length for start in template.repeat.starts]
        self._results = [column for column in template.results if template.leaves(column, ends)]
        names = {re.sub(r"[_.]?\d+$", "", scope.rpartition("/")[2]) for scope in template.scopes}
        self.label = names.pop() or "block" if len(names) == 1 else "block"
        self._op: ops.Call | None = None
        self._nodes: dict[object, Node] = {}

    def prepare(self, assembly: Assembly) -> None:
        for slot in self.template.slots:
            assembly.prepare(slot, self.template.block.locs[self.template.windows[0][0]])

    def call(self, assembly: Assembly, position: int) -> Node:
        """Adds the call that stands for one occurrence."""
        template, table = self.template, assembly.copy.table
        window, scope = template.windows[position], template.scopes[position]
        if len(set(template.scopes)) == 1:
            scope = join_scopes(scope, f"{self.label}_{position}")
        loc = with_scope(template.block.locs[window[0]], scope)
        operands = tuple(assembly.argument(slot, position, loc) for slot in template.slots)
        types = tuple(table.types[value] for value in operands)
        op = self._op = self._op or self._define(assembly)
        node = self._nodes.get(types) or self._nodes.setdefault(types, make_node(op, types))
        if node.effects:
            first, own = (self._paths(rows) for rows in (template.windows[0], window))
            node = replace(node, identity=Renaming(dict(zip(first, own, strict=True))))
        results = table.append(node, operands, loc)
        assembly.known.update(zip((x[position] for x in self._results), results, strict=True))
        return node

    def _define(self, assembly: Assembly) -> ops.Call:
        template, copy = self.template, assembly.copy

        def fill(parameters: range) -> list[int]:
            made = template.fill(
                copy, dict(zip(template.slots, parameters, strict=True)).__getitem__
            )
            return [made[column[0]] for column in self._results]

        types = [copy.type(template.type_of(slot)) for slot in template.slots]
        bodies: Sequence[Program] = close_bodies(
            copy.table, [record_body(copy.table, types, fill)]
        )[0]
        body, sizes = close(bodies[0])
        return ops.Call((copy.function(body),), self.label, sizes=tuple(sorted(sizes.items())))

    def _paths(self, rows: Sequence[int]) -> Iterator[tuple[object, ...]]:
        for index in rows:
            yield from _paths(self.template.block.nodes[index], ())


def _paths(node: Node, calls: tuple[object, ...]) -> Iterator[tuple[object, ...]]:
    """The identity of an operation with effects, and of each within it."""
    if node.effects:
        path = (*calls, *path_of(node))
        yield identity_of(node, calls)
        for body in node.bodies:
            for inner in map(partial(_paths, calls=path if node.is_call else calls), body.nodes):
                yield from inner
