"""The matches of a rewrite's patterns in one block, and the remarks on those that nearly are."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

from semprog.ir.block import Block
from semprog.remarks import Reason, RemarkKind, emit, enabled
from semprog.remarks.engine import listening
from semprog.transforms.patterns.formulas import Formula
from semprog.transforms.patterns.graph import Graph
from semprog.transforms.patterns.matching import Match, Matcher
from semprog.transforms.patterns.pattern import Pattern
from semprog.transforms.patterns.skeletons import Skeleton


class Candidate(NamedTuple):
    position: int
    """That of its rule among the rewrite's."""
    formula: Formula
    match: Match


def candidates(
    matcher: Matcher, rules: Sequence[object], block: Block, owner: object
) -> dict[int, list[Candidate]]:
    """The matches in a body of `owner`, each under the first of its roots."""
    found: dict[int, list[Candidate]] = {}
    for position, rule in enumerate(rules):
        if isinstance(rule, Pattern) and rule.enters(owner):
            own = [Candidate(position, *pair) for pair in _matches(matcher, rule, block)]
            for candidate in _largest(own) if rule.prefers_larger else own:
                found.setdefault(min(candidate.match.roots), []).append(candidate)
    return found


def _matches(matcher: Matcher, rule: Pattern, block: Block) -> Iterator[tuple[Formula, Match]]:
    explains = listening() and not rule.prefers_larger and enabled(RemarkKind.MISSED, "rewrite")
    misses: dict[int, str] = {}
    matched: set[int] = set()
    for formula in rule.formulas:
        for skeleton in formula.skeletons:
            graph = matcher.graph(block, formula, skeleton)
            alike = graph.by_kind.get(skeleton.kind(), ())
            for anchor in alike if explains else matcher.anchors(graph, skeleton):
                matches = matcher.matches(
                    graph, formula, skeleton, anchor, partial(rule.accepts, formula)
                )
                for match in islice(matches, rule.alternatives):
                    matched.update(match.operations if explains else ())
                    yield formula, match
                if (
                    explains
                    and anchor not in matched
                    and (why := _why_not(graph, skeleton, anchor))
                ):
                    misses.setdefault(anchor, why)
    for anchor in sorted(misses.keys() - matched):
        missed(block, anchor, rule.__name__, f"nearly matches, but {misses[anchor]}")


def _why_not(graph: Graph, skeleton: Skeleton, anchor: int) -> str | None:
    if next(skeleton.suggestions(graph, anchor), None):
        return "its attributes, literals, dtypes or axes make it another function"
    matched, value, expected = skeleton.miss
    if 2 * matched < skeleton.size:
        return None
    index = graph.producers[value]
    found = "an input" if index < 0 else graph.block.nodes[index].op.name
    place = "" if index < 0 else f", at {graph.block.operation(index).location},"
    return f"it has {found}{place} where the pattern has {expected}"


def _largest(found: list[Candidate]) -> Iterator[Candidate]:
    taken: set[int] = set()
    for candidate in sorted(found, key=lambda candidate: -len(candidate.match.operations)):
        if taken.isdisjoint(candidate.match.operations):
            taken.update(candidate.match.operations)
            yield candidate


def missed(
    block: Block, index: int, rule: str, message: str, reason: Reason = Reason.NOT_MATCHED
) -> None:
    if listening():
        about = {
            "function": block.table.name,
            "operation": block.operation(index),
            "args": {"rule": rule},
        }
        emit(RemarkKind.MISSED, reason, category="rewrite", message=f"{rule} {message}", **about)  # type: ignore[arg-type]
