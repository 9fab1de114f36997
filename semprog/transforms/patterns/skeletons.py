"""Compares the outline of a traced function with a program's, to suggest arguments for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from semprog import ops
from semprog.ir.block import Block
from semprog.ir.facts import traits
from semprog.ir.traits import Trait
from semprog.transforms.patterns.graph import Graph, kind_of


class Use(NamedTuple):
    """An operand of the program that a parameter stands for, in some form."""

    parameter: int
    value: int
    operation: int
    position: int
    role: int
    """The position that the operand has in the function, which for a product may be the other."""


class Suggestion(NamedTuple):
    roots: tuple[int, ...] = ()
    """The base of each result."""
    uses: tuple[Use, ...] = ()
    pairs: frozenset[tuple[int, int]] = frozenset()
    """Each base within the function, with one of the program's that it is."""


class Miss(NamedTuple):
    matched: int
    value: int
    expected: str


class Skeleton:
    def __init__(self, block: Block, *, lenient: bool) -> None:
        self.graph = Graph(block, lenient=lenient)
        self._parameters = {value: at for at, value in enumerate(block.inputs.values())}
        self.is_literal = any(self.graph.bases[y] in self._parameters for y in block.outputs)
        """Whether a result only moves an argument, so that the ops that do so must be there."""
        self.graph = graph = Graph(block, literal=True) if self.is_literal else self.graph
        self.roots = [graph.bases[y] for y in block.outputs]
        cone = graph.cone(self.roots)
        read = {graph.bases[x] for index in cone for x in block.operands[index]}
        self.unread = [at for value, at in self._parameters.items() if value not in read]
        self.is_computed = all(
            graph.producers[y] >= 0 and not graph.is_constant[y] for y in self.roots
        )
        firsts = map(block.firsts.__getitem__, cone)
        self.size = sum(graph.bases[y] == y and not graph.is_constant[y] for y in firsts)
        self.outlines = list(map(graph.outline_of_variables, self.roots))
        self.signature = tuple(self.outlines), self.size, self.is_literal
        self.miss = Miss(0, 0, "")
        """Where the last search came furthest."""

    def kind(self, result: int = 0) -> object:
        return kind_of(self.graph.block.nodes[self.graph.producers[self.roots[result]]])

    def suggestions(self, graph: Graph, anchor: int) -> Iterator[Suggestion]:
        """The ways in which this operation could give the first result."""
        self.miss = Miss(0, 0, "")
        return self._results(graph, Suggestion(), [anchor])

    def _results(
        self, graph: Graph, found: Suggestion, operations: Sequence[int]
    ) -> Iterator[Suggestion]:
        own = self.roots[len(found.roots)]
        offset = own - self.graph.block.firsts[self.graph.producers[own]]
        for index in operations:
            root = graph.block.firsts[index] + offset
            if root not in graph.block.results(index):
                continue
            start = found._replace(roots=(*found.roots, root))
            for each in self._match(graph, start, ((own, Use(-1, root, -1, 0, 0)),)):
                if len(each.roots) == len(self.roots):
                    yield each
                else:
                    yield from self._results(graph, each, self._neighbours(graph, each))

    def _neighbours(self, graph: Graph, found: Suggestion) -> list[int]:
        """The operations that may give the next result: near what has matched, and later first."""
        block, result = graph.block, len(found.roots)
        if known := [graph.producers[x] for own, x in found.pairs if own == self.roots[result]]:
            return known
        level = {graph.bases[use.value] for use in found.uses} | {x for _, x in found.pairs}
        near, kind = set[int](), self.kind(result)
        for _ in range(self.size - len(found.pairs) + 1):
            users = {user for x in level for y in graph.forms(x) for user in block.users(y)} - near
            near |= users
            level = {y for user in users for y in block.results(user)}
        fitting = near.intersection(graph.by_kind.get(kind, ())) - {
            graph.producers[x] for _, x in found.pairs
        }
        anchor = graph.producers[found.roots[-1]]
        return sorted(fitting, key=lambda index: (index < anchor, abs(index - anchor)))

    def _match(
        self, graph: Graph, found: Suggestion, pending: tuple[Any, ...]
    ) -> Iterator[Suggestion]:
        """`pending` has values of the function, each with the program's operand in its place."""
        while pending:
            (own, use), pending = pending[-1], pending[:-1]
            own, base = self.graph.bases[own], graph.bases[use.value]
            if own in self._parameters:
                use = use._replace(parameter=self._parameters[own])
                earlier = (x.value for x in found.uses if x.parameter == use.parameter)
                other = graph.bases[next(earlier, base)]
                if other != base and not (graph.is_constant[other] and graph.is_constant[base]):
                    return self._missed(found, base, "a value that it has met already")
                found = found._replace(uses=(*found.uses, use))
            elif self.graph.is_constant[own]:
                if not graph.is_constant[base]:
                    return self._missed(found, base, "a constant")
            elif (own, base) not in found.pairs:
                yield from self._operation(graph, found, pending, own, base)
                return None
        yield found
        return None

    def _operation(
        self, graph: Graph, found: Suggestion, pending: tuple[Any, ...], own: int, base: int
    ) -> Iterator[Suggestion]:
        at, index = self.graph.producers[own], graph.producers[base]
        node, wanted = self.graph.block.nodes[at], self.graph.operands(at)
        is_alike = graph.outlines[base] and kind_of(graph.block.nodes[index]) == kind_of(node)
        if not is_alike or len(operands := graph.operands(index)) != len(wanted):
            return self._missed(found, base, node.op.name)
        found, positions = found._replace(pairs=found.pairs | {(own, base)}), range(len(wanted))
        commutes = isinstance(node.op, ops.DotGeneral) or Trait.COMMUTATIVE in traits(node.op)
        for order in [positions, positions[::-1]][: 1 + (commutes and len(set(operands)) > 1)]:
            uses = (Use(-1, operands[p], index, p, role) for role, p in enumerate(order))
            yield from self._match(
                graph, found, (*pending, *list(zip(wanted, uses, strict=True))[::-1])
            )
        return None

    def _missed(self, found: Suggestion, value: int, expected: str) -> None:
        if len(found.pairs) > self.miss.matched:
            self.miss = Miss(len(found.pairs), value, expected)
