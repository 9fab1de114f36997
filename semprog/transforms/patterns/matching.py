"""Finds the places at which a block computes a formula."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import islice, tee
from typing import Any, NamedTuple

from semprog.autodiff.rules import Extents
from semprog.ir.block import Block
from semprog.ir.nodes import Node
from semprog.repeats.kinds import offsets_of
from semprog.transforms.patterns.arguments import Form, argument_forms, result_form
from semprog.transforms.patterns.formulas import Formula, Keywords
from semprog.transforms.patterns.graph import Graph
from semprog.transforms.patterns.skeletons import Skeleton, Suggestion
from semprog.transforms.patterns.terms import Term, Terms
from semprog.types.dims import substitute
from semprog.types.tensor import map_shape

_SUGGESTIONS, _COMBINATIONS = 32, 512


class Match(NamedTuple):
    graph: Graph
    arguments: Sequence[Form]
    numbers: Sequence[Any]
    """For each argument, its one number if it is a literal, and else None."""
    keywords: Keywords
    results: Sequence[Form]
    operations: frozenset[int]
    """Those that do more than move data or make constants."""
    cone: Sequence[int]
    """All that lie between the arguments' bases and the results."""

    @property
    def roots(self) -> list[int]:
        graph = self.graph
        return [graph.producers[graph.bases[form.value]] for form in self.results]


class Matcher:
    """Matches formulas in any number of blocks. A repeated structure is confirmed once."""

    def __init__(self, layer: Callable[[Node], object]) -> None:
        self._terms = {lenient: Terms(layer, lenient=lenient) for lenient in (False, True)}
        self._graphs: dict[object, Graph] = {}
        self._confirmed: dict[object, Any] = {}
        self._traces: dict[object, Any] = {}

    def graph(self, block: Block, formula: Formula, skeleton: Skeleton) -> Graph:
        if (key := (block, skeleton.is_literal, formula.lenient)) not in self._graphs:
            self._graphs[key] = Graph(block, literal=key[1], lenient=key[2])
        return self._graphs[key]

    def anchors(self, graph: Graph, skeleton: Skeleton) -> list[int]:
        """The operations at which a skeleton may start."""
        wanted, outlines, firsts = skeleton.outlines[0], graph.outlines, graph.block.firsts
        alike = graph.by_kind.get(skeleton.kind(), ())
        return [
            i for i in alike if graph.block.results(i) and outlines[firsts[i]] & wanted == wanted
        ]

    def matches(
        self,
        graph: Graph,
        formula: Formula,
        skeleton: Skeleton,
        anchor: int,
        accepts: Callable[[Match], object],
    ) -> Iterator[Match]:
        """For each way to read the operations, the first forms of arguments that are accepted."""
        seen = set()
        for suggestion in islice(skeleton.suggestions(graph, anchor), _SUGGESTIONS):
            if (key := (suggestion.roots, frozenset(suggestion.uses))) not in seen:
                seen.add(key)
                found = filter(accepts, self._confirm(graph, formula, suggestion))
                for first in islice(found, 1):
                    yield first
                    others = islice(found, len(formula.options) - 1)
                    yield from (match for match in others if match.arguments == first.arguments)

    def _confirm(self, graph: Graph, formula: Formula, suggestion: Suggestion) -> Iterator[Match]:
        block, kinds = graph.block, self._terms[formula.lenient].kinds
        inner = {value for _, value in suggestion.pairs}
        bases = dict.fromkeys(graph.bases[use.value] for use in suggestion.uses)
        leaves = [x for x in bases if not graph.is_constant[x] and x not in inner]
        ends = [x for root in suggestion.roots for x in graph.forms(root)]
        order = graph.cone(ends, set(leaves))
        values = [*leaves, *(y for index in order for y in block.results(index))]
        local = {value: at for at, value in enumerate(values)}
        rows = (
            (
                kinds.of(block.nodes[i]),
                offsets_of(block.nodes[i]),
                *map(local.get, block.operands[i]),
            )
            for i in order
        )
        uses = (
            (u.parameter, local[u.value], local[block.firsts[u.operation]], u.role)
            for u in suggestion.uses
        )
        shared = ((local[x], len(block.users(x)), x in graph.outputs) for x in ends)
        if (key := (formula, tuple(rows), tuple(uses), tuple(shared))) not in self._confirmed:
            found = self._search(graph, formula, suggestion, leaves, order)
            self._confirmed[key] = tee(found, 1)[0], local
        found, places = self._confirmed[key]
        operations = frozenset(map(graph.producers.__getitem__, inner))
        for *sides, numbers, keywords in copy(found):
            arguments, results = (
                [x._replace(value=values[places[x.value]]) for x in s] for s in sides
            )
            cone = graph.cone((form.value for form in results), set(leaves))
            yield Match(graph, arguments, numbers, keywords, results, operations, cone)

    def _search(
        self,
        graph: Graph,
        formula: Formula,
        suggestion: Suggestion,
        leaves: list[int],
        order: list[int],
    ) -> Iterator[Any]:
        """Each choice of arguments and keywords at which the formula is what the program has."""
        terms, block = self._terms[formula.lenient], graph.block
        given = {x: terms.opaque(("leaf", at), block.types[x]) for at, x in enumerate(leaves)}
        known = terms.of(block, order, given, graph.aliases)
        parameters = range(len(formula.parameters))
        choices = [
            argument_forms(graph, [u for u in suggestion.uses if u.parameter == p])
            for p in parameters
        ]
        for arguments in islice(_likeliest_first(choices), _COMBINATIONS):
            own: list[Any] = [form.term(terms, known[form.value]) for form in arguments]
            for choice in range(0 if None in own else len(formula.options)):
                wanted = self._results(graph, formula, choice, arguments, own)
                pairs = zip(suggestion.roots, wanted, strict=False)
                results = [result_form(graph, terms, known, root, *each) for root, each in pairs]
                if len(results) == len(wanted) == len(suggestion.roots) and None not in results:
                    numbers = [terms.numbers.get(term.core) for term in own]
                    yield arguments, results, numbers, formula.options[choice]

    def _results(
        self,
        graph: Graph,
        formula: Formula,
        choice: int,
        arguments: Sequence[Form],
        own: list[Term],
    ) -> list[Any]:
        """The term and the type of each of the formula's results, on these arguments."""
        types = tuple(form.type(graph) for form in arguments)
        extents = Extents(extent for type in types for extent in type.shape)
        if (key := (formula, choice, types)) not in self._traces:
            uncut = [map_shape(type, extents.own) for type in types]
            block = formula.trace(uncut, formula.options[choice])
            self._traces[key] = block and Graph(block, lenient=formula.lenient)
        if (traced := self._traces[key]) is None or traced.block.effects:
            return []
        block, back = traced.block, dict(zip(extents.names, extents.sizes, strict=True))
        given = dict(zip(block.inputs.values(), own, strict=True))
        known = self._terms[formula.lenient].of(
            block, traced.cone(block.outputs), given, traced.aliases, back
        )
        return [
            (known[y], map_shape(block.types[y], lambda e: substitute(e, back)))
            for y in block.outputs
        ]


def _likeliest_first(choices: Sequence[Sequence[Form]]) -> Iterator[tuple[Form, ...]]:
    """One of each, by the sum of their positions."""

    def with_sum(rest: Sequence[Sequence[Form]], total: int) -> Iterator[tuple[Form, ...]]:
        if not rest:
            yield from [()] * (total == 0)
        for position, form in enumerate(rest[0][: total + 1] if rest else ()):
            yield from ((form, *others) for others in with_sum(rest[1:], total - position))

    for total in range(sum(map(len, choices)) - len(choices) + 1):
        yield from with_sum(choices, total)
