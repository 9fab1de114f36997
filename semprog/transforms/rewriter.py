"""One round of a rewrite: a pass that follows call paths, and copies some operations on demand.

What a pattern may replace is held back until something reads it, so a match leaves nothing dead. A
match with several results is replaced at the first of them, and brings its arguments forward.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from math import inf
from operator import itemgetter
from typing import Any

from semprog.errors import ProgramBuildError, SemanticTransformError
from semprog.errors.base import blame, describe
from semprog.errors.escaping import printable
from semprog.errors.location import scope_of
from semprog.ir import Program, Value
from semprog.ir.block import Block
from semprog.ir.bodies import Fragment
from semprog.ir.copying import Copy, require_guards
from semprog.ir.facts import flow_of, with_counts
from semprog.ir.internal import block_of, index_of, table_of
from semprog.ir.nodes import Node
from semprog.ir.op import Op, with_attributes
from semprog.ir.table import Binding, Table
from semprog.ir.transaction import Transaction
from semprog.remarks import Reason
from semprog.transforms.candidates import Candidate, candidates, missed
from semprog.transforms.context import Context, ledger_of
from semprog.transforms.frames import Frame
from semprog.transforms.functions import name_of
from semprog.transforms.passes import Pass, Row, decide
from semprog.transforms.patterns.layers import layer_of
from semprog.transforms.patterns.matching import Matcher
from semprog.transforms.patterns.pattern import Declined, Pattern
from semprog.transforms.sites import Site
from semprog.types import TensorType
from semprog.types.dims import cuts
from semprog.types.tensor import same_type, write_types


@dataclass
class Log:
    """The rewrites that have been made, over all rounds. No more are made after `limit`."""

    limit: float = inf
    made: list[tuple[Any, Block, int]] = field(default_factory=list)


class _Walk(Frame):
    """A frame, with the state of its operations."""

    def start(self, found: dict[int, list[Candidate]]) -> None:
        self.candidates, self.done, self.claimed = dict(found), set[int](), set[int]()
        self.offered: set[int] = set()
        self.held_back = {i for each in found.values() for c in each for i in c.match.cone}
        self.busy: set[int] = set()
        """The roots of the matches that wait for their arguments."""

    def missing(self, values: Iterable[int]) -> list[int]:
        """The operations that must be copied before these values are there."""
        pending, found, source = [x for x in values if x not in self.known], set[int](), self.source
        for value in pending:
            if (index := source.producer(value)) is not None and index not in found:
                found.add(index)
                pending += [x for x in source.operands[index] if x not in self.known]
        return sorted(found)


class Rewriter(Pass):
    frame: _Walk

    def __init__(self, ctx: Context, rules: Sequence[Any], within: str | None, log: Log) -> None:
        super().__init__(ctx, "rewrite")
        self._all, self._within, self._log = rules, within, log
        self._plain = [(at, rule) for at, rule in enumerate(rules) if not isinstance(rule, Pattern)]
        self._matcher, self.frame = Matcher(layer_of), None  # type: ignore[assignment]
        self._candidates: dict[Block, dict[int, list[Candidate]]] = {}
        self._callees: dict[Block, tuple[Program, dict[str, Binding], int]] = {}
        self._shared: dict[object, Program] = {}
        self._added: dict[str, Binding] = {}
        self._stacks: dict[str, tuple[str, Binding]] = {}
        self._reads = 0

    def run(self, program: Program) -> tuple[Value, ...]:
        self.inputs = block_of(program).inputs
        self.unbound = self.inputs.keys() - program.bindings.keys()
        if len(self._plain) == len(self._all):
            return super().run(program)
        with Transaction(self.table) as start:
            made, outputs = len(self._log.made), super().run(program)
            if len(self._log.made) > made:
                return outputs
            start.roll_back()  # What was held back in vain keeps its place.
        return tuple(map(self.table.value, Copy(self.table).program(program)))

    def read_path(self) -> None:
        """Notes that what a body becomes may depend on the call that leads to it."""
        self._reads += 1

    def traverse(self, source: Block, inputs: Iterable[int]) -> Any:
        if source not in self._candidates:
            owner = self.frame and self.frame.source.nodes[self.frame.current].op
            self._candidates[source] = candidates(self._matcher, self._all, source, owner)
        outer = self.frame
        self.frame = frame = _Walk(source, self.table, list(inputs), outer)
        frame.start(self._candidates[source])
        try:
            self._walk()
            self._demand(source.outputs)
            for index in sorted(frame.held_back - frame.done):
                lost = [g for g in self.guards(source.nodes[index]) if g not in self.held]
                self.held.update(lost)
                require_guards(self.table, lost, self.loc(source, index))
            self._stacks = frame.stacks
            return frame.known
        finally:
            self.frame = outer

    def _walk(self) -> None:
        """Visits each operation that is not held back. Those that no rule wants are just copied."""
        frame, source, table = self.frame, self.frame.source, self.table
        known, held_back, done = frame.known, frame.held_back, frame.done
        for index, (node, first) in enumerate(zip(source.nodes, source.firsts, strict=True)):
            if index in held_back:
                if index in frame.candidates:
                    self._visit(index, is_needed=False)
                continue
            operands: Any = tuple(map(known.get, source.operands[index]))
            is_simple = node.is_plain and not (
                node.bodies or node.guards or self._plain or self.substitution
            )
            if not is_simple or index in done or None in operands or len(node.result_types) != 1:
                self._visit(index, is_needed=True)
            else:
                known[first] = table.append(node, operands, source.locs[index])[0]

    def _demand(self, values: Sequence[int]) -> tuple[int, ...]:
        frame = self.frame
        if not all(map(frame.known.__contains__, values)):
            for index in filter(frame.candidates.__contains__, frame.missing(values)):
                self._visit(index, is_needed=False)  # A match may make some others needless.
            for index in frame.missing(values):
                self._visit(index, is_needed=True)
        return tuple(map(frame.known.__getitem__, values))

    def _visit(self, index: int, *, is_needed: bool) -> None:
        """Offers an operation to the rules. If none takes it, it is copied if it is needed."""
        frame = self.frame
        if index in frame.done:
            return
        offers: Any = () if index in frame.offered else self._plain
        if found := frame.candidates.pop(index, None):
            offers = sorted([*offers, *((c.position, c) for c in found)], key=itemgetter(0))
            frame.offered.add(index)
        for position, offer in offers if offers and self._is_offered(index) else ():
            if isinstance(offer, Candidate):
                if self._match(index, self._all[position], offer):
                    return
            elif self._offer(index, offer):
                return
        source, node = frame.source, frame.source.nodes[index]
        if is_needed:
            operands = self._demand(source.operands[index])
            if node.bodies and flow_of(node.op).sealed:
                decide(self.ctx, self.category, Reason.SEALED, source, index)
            self._finish(index, self.emit(source, index, node, operands))

    def _finish(self, index: int, results: Sequence[int]) -> None:
        frame = self.frame
        frame.done.add(index)
        for old, new in zip(frame.source.results(index), results, strict=True):
            frame.known.setdefault(old, new)

    def _is_offered(self, index: int) -> bool:
        if index in self.frame.claimed or len(self._log.made) >= self._log.limit:
            return False
        return self._within is None or fnmatchcase(f"/{self.frame.scope_of(index)}", self._within)

    def _offer(self, index: int, rule: Callable[[Site], Any]) -> bool:
        """Runs a rule that is a function."""
        source, released = self.frame.source, list[Node]()
        row = Row(self, source, index, source.nodes[index], self._demand(source.operands[index]))
        start, made = len(self.table.nodes), len(self._log.made)

        def replacement() -> Sequence[int] | None:
            returned = rule(Site(row, self, lambda: released.append(row.node)))
            if returned is None:
                return None
            values = returned if isinstance(returned, tuple | list) else [returned]
            if row.node.defines and _makes_like_cuts(row, types := self._types(rule, values)):
                self.follow_cuts(row.node, types)
            self._require_types(rule, row.node, values, row.result_types)
            return list(map(index_of, values))

        if (results := self._attempt(rule, row, replacement)) is None:
            del self._log.made[made:]
            return False
        ledger_of(self.ctx).release_effects(released)
        if row.node.guards:
            self.keep_guards(row, start)
        self._finish(index, results)
        return True

    def _match(self, index: int, rule: Pattern, candidate: Candidate) -> bool:
        frame, (_, formula, match) = self.frame, candidate
        source, roots = frame.source, match.roots
        if not (frame.claimed.isdisjoint(match.operations) and frame.done.isdisjoint(roots)):
            return False
        if not all(map(self._is_offered, roots)):
            return False
        forms = [match.arguments[at] for at in rule.reads(formula, match)]
        needed = frame.missing(form.value for form in forms)
        early = (source.nodes[i] for i in needed if i not in frame.held_back)
        is_pinned = any(node.effects or node.cuts or node.defines for node in early)
        if is_pinned or not (frame.busy | {*roots}).isdisjoint(needed):
            why = "is left out, since an argument must come after one of its results"
            missed(source, index, rule.__name__, why, Reason.DECLINED)
            return False
        frame.claimed |= match.operations
        frame.busy |= {*roots}
        operands = self._demand([form.value for form in forms])
        frame.busy -= {*roots}

        def replacement() -> Sequence[int] | None:
            given = zip(forms, map(self.table.value, operands), strict=True)
            arguments = [self._here(form).of(x) for form, x in given]
            if (values := rule.apply(self, formula, match, arguments)) is None:
                return None
            results = list(map(self._here, match.results))
            self._require_types(
                rule, source.nodes[index], values, [y.type(match.graph) for y in results]
            )
            shapes = (self.type(source.types[form.value]).shape for form in results)
            return [
                index_of(form.undone(*x)) for form, *x in zip(results, values, shapes, strict=True)
            ]

        try:
            found = self._attempt(
                rule, Row(self, source, index, source.nodes[index], ()), replacement
            )
        except Declined as error:
            missed(source, index, rule.__name__, f"declines: {error}", Reason.DECLINED)
            found = None
        if found is None:
            frame.claimed -= match.operations
            return False
        frame.known.update(zip((form.value for form in match.results), found, strict=True))
        return True

    def _here(self, form: Any) -> Any:
        return form._replace(shape=tuple(map(self.extent, form.shape)))

    def _attempt(self, rule: Any, row: Row, replacement: Callable[[], Any]) -> Sequence[int] | None:
        """Runs a rule. Whatever goes wrong in it names the rule and the operation."""
        try:
            try:
                results = row.attempt(replacement)
            except ProgramBuildError as error:
                raise SemanticTransformError.Build(error) from error
        except SemanticTransformError as error:
            if error.rule is None:
                error.rule, error.operation = name_of(rule), row.source.operation(row.index)
            raise
        except Declined:
            raise
        except Exception as error:
            operation = row.source.operation(row.index)
            place = f"{operation.op.name} at {operation.location}"
            error.add_note(printable(f"raised in the rule {name_of(rule)}, on {place}"))
            raise
        if results is not None:
            self._log.made.append((rule, row.source, row.index))
            decide(self.ctx, self.category, Reason.REWRITTEN, row.source, row.index, name_of(rule))
        return results

    def _types(self, rule: Any, values: Sequence[Any]) -> list[TensorType]:
        for value in values:
            if not isinstance(value, Value) or table_of(value) is not self.table:
                shown = f"{describe(value)} from the rule {name_of(rule)}"
                raise blame(
                    SemanticTransformError.ForeignReturnedValue(value=shown), self.table.here()
                )
        return [value.type for value in values]

    def _require_types(
        self, rule: Any, node: Node, values: Sequence[Any], wanted: Sequence[TensorType]
    ) -> None:
        types = self._types(rule, values)
        if len(types) != len(wanted) or not all(map(same_type, types, wanted)):
            expected, actual = (f"({write_types(t)})" for t in (wanted, types))
            error = SemanticTransformError.ReplacementMismatch(node.op.name, expected, actual)
            raise blame(error, self.table.here())

    # Bodies. A binding that a rule adds within one becomes a further operand of its op.

    def emit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...], loc: Any = None
    ) -> Sequence[int]:
        if node.bodies:
            self.frame.current = index
        if not node.is_call:
            return super().emit(source, index, node, operands, loc)
        body, added = self._callee(node.op.bodies[0])
        operands += tuple(self.table.bound_input(*pair) for pair in added.items())
        op, loc = with_attributes(node.op, {"bodies": (body,)}), self.loc(source, index)
        return self.table.append(self.node(node, op, operands, loc), operands, loc)

    def _callee(self, body: Program) -> tuple[Program, dict[str, Binding]]:
        """What a function becomes at this call, and the bindings that it takes last."""
        decisions = ledger_of(self.ctx).decisions
        if (source := block_of(body)) in self._callees:
            copied, added, count = self._callees[source]
            decisions[Reason.REWRITTEN] += count
            return copied, added
        reads, before = self._reads, decisions[Reason.REWRITTEN]
        copied, added = self.copy_function(body), self._added
        block = block_of(copied)
        key = source, block.digest, block.objects, tuple(map(scope_of, block.locs))
        copied = self._shared.setdefault(key, copied)
        if reads == self._reads and self._within is None:
            self._callees[source] = (
                copied,
                added,
                ledger_of(self.ctx).decisions[Reason.REWRITTEN] - before,
            )
        return copied, added

    @contextmanager
    def filling(self, table: Table) -> Iterator[None]:
        with super().filling(table):
            yield
        self._added = dict(table.bindings)

    def closed(
        self, op: Op, own: Sequence[int], fragments: list[Fragment]
    ) -> tuple[Op, tuple[int, ...]]:
        rows = {name: x for name, x in fragments[-1].hoisted.items() if name in self._stacks}
        if rows:
            (body,), flow = fragments, flow_of(op)
            others = {name: x for name, x in body.hoisted.items() if name not in rows}
            fragments = [replace(body, hoisted=others, late=list(rows.values()))]
            own = [*own, *(self.table.bound_input(*self._stacks[name]) for name in rows)]
            op = with_counts(op, flow.carried, flow.sliced + len(rows))
        return super().closed(op, own, fragments)


def _makes_like_cuts(row: Row, types: Sequence[TensorType]) -> bool:
    """Whether results of these types have a cut wherever the operation makes one, of its bound."""
    old = [extent for type in row.node.result_types for extent in type.shape]
    new = [extent for type in types for extent in type.shape]
    return len(old) == len(new) and all(
        now in cuts([now]) and now.max == row.driver.extent(was.max)  # type: ignore[union-attr, arg-type]
        for was, now in zip(old, new, strict=True)
        if was in row.node.defines
    )
