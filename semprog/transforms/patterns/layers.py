"""Patterns that wrap a spelled-out layer in a call, and that tell what layer a call is."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any
from weakref import WeakKeyDictionary

import semprog.numpy as snp
from semprog import nn, ops
from semprog._cache import Cache
from semprog.errors.location import common_scope, scope_of, with_scope
from semprog.ir import Program, Value
from semprog.ir.block import Block
from semprog.ir.calls import call_scope
from semprog.ir.copying import Copy
from semprog.ir.internal import index_of
from semprog.ir.nodes import Node
from semprog.ir.regions import add_call, record_callee
from semprog.numpy._recording import current
from semprog.transforms.patterns import spellings
from semprog.transforms.patterns.arguments import Form
from semprog.transforms.patterns.formulas import Formula
from semprog.transforms.patterns.matching import Match, Matcher
from semprog.transforms.patterns.pattern import Pattern
from semprog.transforms.patterns.spellings import Spelling
from semprog.types.dtypes import bool_, f32

_KNOWN: WeakKeyDictionary[Block, object] = WeakKeyDictionary()


class Layers(Pattern):
    """Where two of its matches overlap, the larger is taken."""

    prefers_larger = True

    def __init__(self, listed: Iterator[Spelling]) -> None:
        self._spellings = {_formula(spelling): spelling for spelling in listed}
        self._bodies = Cache[object, Program](256)
        super().__init__("recognize", list(self._spellings))

    def enters(self, owner: object) -> bool:
        return not (isinstance(owner, ops.Call) and owner.label in nn.__all__)

    def options(self, formula: Formula, match: Match) -> dict[str, Any] | None:
        spelling = self._spellings[formula]
        numbers = match.numbers[len(spelling.operands) :]
        if any(number is None or number.dtype.kind == "c" for number in numbers):
            return None
        literals = dict(zip(spelling.literals, (float(str(x)) for x in numbers), strict=True))
        types = (form.type(match.graph) for form in match.arguments)
        return spelling.options(
            literals, dict(zip(spelling.operands, types, strict=False)), **match.keywords
        )

    def accepts(self, formula: Formula, match: Match) -> bool:
        graph, operands = (
            match.graph,
            {match.arguments[at].value for at in self.reads(formula, match)},
        )
        rows = graph.cone([match.results[0].value], operands)
        read = {x for index in rows for x in graph.block.operands[index]} - operands
        is_closed = {graph.producers[x] for x in read} <= set(rows)
        is_own = all(i in match.cone or graph.is_constant[graph.block.firsts[i]] for i in rows)
        return is_closed and is_own and self.options(formula, match) is not None

    def reads(self, formula: Formula, match: Match) -> list[int]:
        return list(range(len(self._spellings[formula].operands)))

    def apply(
        self, copy: Copy, formula: Formula, match: Match, arguments: Sequence[Value]
    ) -> Sequence[Value]:
        block, table, label = match.graph.block, copy.table, self._spellings[formula].label
        forms, (result,) = match.arguments[: len(arguments)], match.results
        outer = common_scope(scope_of(block.locs[index]) for index in match.operations)

        def body(*parameters: Value) -> list[Value]:
            plain = Copy(table, copy.substitution)
            known = {
                form.value: index_of(form.undone(x, copy.type(block.types[form.value]).shape))
                for form, x in zip(forms, parameters, strict=True)
            }
            for index in match.graph.cone([result.value], set(known)):
                scope = scope_of(block.locs[index])
                inner = scope[len(common_scope([scope, outer])) :].lstrip("/")
                operands = tuple(map(known.__getitem__, block.operands[index]))
                loc = with_scope(block.locs[index], inner)
                made = plain.emit(block, index, block.nodes[index], operands, loc)
                known.update(zip(block.results(index), made, strict=True))
            return [result.of(table.value(known[result.value]))]

        keywords = tuple(sorted((self.options(formula, match) or {}).items()))
        with table.scoped(outer), table.scoped(call_scope(table, label)):
            callee = record_callee(current(), [x.type for x in arguments], body, self._bodies)
            return add_call(current(), callee, arguments, label=label, keywords=keywords)

    def _has_ends(self, formula: Formula, ends: Sequence[Form], match: Match) -> bool:
        operands = match.arguments[: len(self._spellings[formula].operands)]
        return [*operands, *match.results] == ends and self.options(formula, match) is not None

    def whole(self, body: Block) -> object:
        """What layer a body is, if all of it is one."""
        matcher = Matcher(layer_of)
        for formula, spelling in self._spellings.items():
            graph = matcher.graph(body, formula, skeleton := formula.skeletons[0])
            anchor = graph.producers[graph.bases[body.outputs[0]]]
            plain = [Form.plain(graph, x) for x in (*body.inputs.values(), *body.outputs)]
            is_whole = partial(self._has_ends, formula, plain)
            if anchor in matcher.anchors(graph, skeleton):
                for match in matcher.matches(graph, formula, skeleton, anchor, is_whole):
                    return (
                        spelling.label,
                        spelling.operands,
                        *(self.options(formula, match) or {}).items(),
                    )
        return None


def _formula(spelling: Spelling) -> Formula:
    names = (*spelling.operands, *spelling.literals)

    def function(*values: Value, **keywords: Any) -> Value:
        return spelling.function(**dict(zip(names, values, strict=True)), **keywords)

    formula = Formula(function, spelling.keywords, lenient=True)
    formula.parameters = list(names)
    types = [(bool_ if name == "mask" else f32)[4, 4, 4] for name in spelling.operands]
    formula.learn([*types, *[f32[()]] * len(spelling.literals)], spelling.keywords[0])
    return formula


@cache
def rounds() -> tuple[Layers, Layers]:
    return Layers(spellings.simple()), Layers(spellings.attention(nn.softmax))


def layer_of(node: Node) -> object:
    """What is equal for two calls that are the same layer, however each is spelled; else None."""
    op: Any = node.op
    (body,) = node.bodies
    if op.label not in nn.__all__ or len(body.outputs) != 1:
        return None
    if body not in _KNOWN:
        is_attention = op.label == "dot_product_attention"
        spelled = (rounds()[1], _own_attention()) if is_attention else rounds()[:1]
        found = (layers.whole(body) for layers in spelled if not _rounds_early(body))
        _KNOWN[body] = next(filter(None, found), None)
    return _KNOWN[body]


@cache
def _own_attention() -> Layers:
    return Layers(spellings.attention(snp.special.softmax))


def _rounds_early(body: Block) -> bool:
    """Whether some float in a body is narrower than its result, or a hint would be lost with it."""
    floats = (type.dtype for type in body.types if type.dtype.kind == "float")
    has_hint = any(isinstance(node.op, ops.Hint) for node in body.distinct_nodes)
    return has_hint or any(x.itemsize < body.types[body.outputs[0]].dtype.itemsize for x in floats)
