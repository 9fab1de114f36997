"""Finds where the NaN or infinity in an output began.

The program runs once. Each element that is not finite carries a mark that names its *origin*: the
operation or input where it first appeared. Marks follow the elements through each op, by the rules
of `dependence`, and end where an element becomes finite again. So the marks that are left on the
outputs name only origins that mattered.

Where marks meet, the greatest wins, and a mark's value says how much its origin is to blame.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.reference.interpreter import Interpreter, prepare
from semprog.debug.dependence import carry_marks
from semprog.debug.probes import CheckFinite
from semprog.debug.summary import ArraySummary, inspect
from semprog.errors import Location
from semprog.errors.argument import checked_call
from semprog.errors.escaping import printable
from semprog.errors.location import join_scopes
from semprog.ir import Op, Operation, Program
from semprog.ir.arrays import Array, read_only
from semprog.ir.block import Block
from semprog.ir.facts import flow_of, monoid_of
from semprog.ir.internal import block_of, node_of
from semprog.ir.nodes import Node
from semprog.ir.op import map_extents
from semprog.ir.traits import Flow, Monoid
from semprog.types.dims import measure

_LITERAL = 2**40
"""Marks count down from this for infinite literals, which are there on purpose."""
_FAULT = 2 * _LITERAL
"""Marks count down from this for all other origins."""
_NAN = 2 * _FAULT
"""Added to a NaN's mark within an op, since a NaN needs no infinity's help to spread."""

_LOSING = (Monoid.MAX, Monoid.MIN, Monoid.LOG_SUM_EXP)
"""The monoids whose identity is an infinity, which they pass over."""


@dataclass(frozen=True)
class Origin:
    """Where a NaN or an infinity first appeared: an operation, or an input."""

    operation: Operation | None
    """The operation that made it, which may be in a body. None if an input held it."""
    input: str | None
    """The name of the input that held it. None if an operation made it."""
    iterations: tuple[int, ...]
    """How many steps each enclosing loop had finished, outermost first. Empty outside loops."""
    operands: tuple[ArraySummary, ...]
    """The statistics of the operation's operands. An input has none."""
    results: tuple[ArraySummary, ...]
    """The statistics of the operation's results, or of the input."""
    scope: str = ""
    """The operation's scope along its whole call path, which says which call it ran in."""

    @property
    def location(self) -> Location | None:
        """The operation's source line. None for an input."""
        return None if self.operation is None else self.operation.location

    def __str__(self) -> str:
        if self.operation is None:
            return f"input {self.input!r} is not finite\n  {self.results[0]}"
        counts = {
            "a NaN": sum(result.nan_count for result in self.results),
            "an infinity": sum(result.inf_count for result in self.results),
        }
        made = " or ".join(what for what, count in counts.items() if count)
        steps = " within ".join(f"iteration {done}" for done in reversed(self.iterations))
        lines = [f"{self.operation.op.name} made {made} at {self.location}"]
        lines[0] += "".join(f", in {where}" for where in (printable(self.scope), steps) if where)
        for role, summaries in (("operand", self.operands), ("result", self.results)):
            lines += [f"  {role} {i}: {summary}" for i, summary in enumerate(summaries)]
        return "\n".join(lines)


class _Tracker(Interpreter):
    """A run that keeps the marks of every live array that has any."""

    def __init__(self, sizes: dict[str, int]) -> None:
        super().__init__(sizes)
        self.origins: dict[int, Origin] = {}
        self._marks: dict[int, Array] = {}

    def marks(self, array: Array) -> Array:
        return self._marks.get(id(array), np.broadcast_to(np.int64(0), array.shape))

    def marked(self, array: Array, marks: Array) -> Array:
        """A view of the array that has these marks."""
        view = array.view()
        if marks.any():
            self._marks[id(view)] = np.asarray(marks)
            weakref.finalize(view, self._marks.pop, id(view))
        return view

    def add(self, origin: Origin, start: int = _FAULT) -> int:
        """The mark of a new origin."""
        mark = start - len(self.origins)
        self.origins[mark] = origin
        return mark

    def enter(self, name: str, array: Array) -> Array:
        """An input, marked."""
        if (finite := np.isfinite(array)).all():
            return array
        mark = self.add(Origin(None, name, (), (), (inspect(array),)))
        return self.marked(array, np.where(finite, 0, mark))

    def step(
        self, block: Block, index: int, node: Node, operands: tuple[Array, ...]
    ) -> Sequence[Array]:
        op = map_extents(node.op, lambda dim: measure(dim, self.sizes))
        if isinstance(op, CheckFinite):
            return []
        if op.bodies and not (flow := flow_of(op)).on_elements:
            run: Any = super() if flow.steps is None else _Rows(self, flow, operands)
            return list(run.step(block, index, node, operands))
        # Read-only operands are never overwritten, so their statistics can wait until needed.
        plain = Interpreter({})
        plain.sizes = self.sizes  # The op may find the size of a cut.
        results = plain.step(block, index, node, (*map(read_only, operands),))
        if all(np.isfinite(result).all() for result in results):
            return [result.view() for result in results]
        return self._blame(block.operation(index), op, operands, results)

    def _blame(
        self, operation: Operation, op: Op, operands: Sequence[Array], results: Sequence[Array]
    ) -> list[Array]:
        """The results, marked with what they inherit or else with this operation."""
        marks = self._inherited(node_of(operation), op, operands, results)
        fresh = [
            np.where(np.isnan(result), m <= _LITERAL, np.isinf(result) & (m == 0))
            for result, m in zip(results, marks, strict=True)
        ]
        if any(elements.any() for elements in fresh):
            summaries = tuple(map(inspect, operands)), tuple(map(inspect, results))
            scope = join_scopes(self.scope, operation.scope)
            origin = Origin(operation, None, tuple(self.iterations), *summaries, scope)
            literal = isinstance(op, ops.Constant) and not origin.results[0].nan_count
            own = self.add(origin, _LITERAL if literal else _FAULT)
            marks = [np.where(elements, own, m) for elements, m in zip(fresh, marks, strict=True)]
        return list(map(self.marked, results, marks))

    def _inherited(
        self, node: Node, op: Op, operands: Sequence[Array], results: Sequence[Array]
    ) -> list[Array]:
        if not any(id(x) in self._marks for x in operands):
            return [self.marks(result) for result in results]
        weighed = [np.asarray(self.marks(x) + _NAN * np.isnan(x)) for x in operands]
        if (monoid := monoid_of(op)) and monoid in _LOSING:
            loser = monoid.identity(np.dtype(float))
            # Every other mark is raised above the loser's, by a multiple of `_NAN`.
            pairs = zip(operands, weighed, strict=True)
            weighed = [np.asarray(m + _NAN * ((m > 0) & (x != loser))) for x, m in pairs]
        pairs = zip(results, carry_marks(node, op, operands, weighed, results), strict=True)
        return [np.where(np.isfinite(result), 0, m % _NAN) for result, m in pairs]


class _Rows(Interpreter):
    """Runs one op for a tracker, and slices and stacks marks as the op does arrays."""

    def __init__(self, tracker: _Tracker, flow: Flow, operands: Sequence[Array]) -> None:
        super().__init__(tracker.sizes)
        self.iterations, self.scope = tracker.iterations, tracker.scope
        self._tracker, self._flow = tracker, flow
        self._scanned = dict(list(enumerate(operands))[flow.carried : flow.parameters])
        self._given: list[list[Array]] = []

    def call(self, program: Program, inputs: Iterable[Array]) -> list[Array]:
        tracker, arrays, done = self._tracker, list(inputs), self.iterations[-1]
        row = -1 - done if self._flow.backward else done
        for position, whole in self._scanned.items():
            arrays[position] = tracker.marked(arrays[position], tracker.marks(whole)[row, ...])
        outer, tracker.scope = tracker.scope, self.scope
        results = tracker.call(program, arrays)
        tracker.scope = outer
        self._given.append([tracker.marks(y) for y in results[self._flow.carried :]])
        return results

    def step(
        self, block: Block, index: int, node: Node, operands: tuple[Array, ...]
    ) -> Sequence[Array]:
        results = list(super().step(block, index, node, operands))
        rows = self._given[::-1] if self._flow.backward else self._given
        for position, marks in enumerate(zip(*rows, strict=True), self._flow.carried):
            if any(m.any() for m in marks):
                results[position] = self._tracker.marked(results[position], np.stack(marks))
        return results


@checked_call
def find_nonfinite(program: Program, /, *args: Any, **kwargs: Any) -> Origin | None:
    """The first origin of a NaN or an infinity that reaches an output; None if none does.

    It takes the arguments of `sp.evaluate`, and like it runs each effect once. The ops of
    `check_finite` are skipped.
    """
    program, inputs, sizes = prepare(program, args, kwargs)
    tracker = _Tracker(sizes)
    outputs = tracker.call(program, list(map(tracker.enter, block_of(program).inputs, inputs)))
    return tracker.origins.get(max((tracker.marks(y).max(initial=0) for y in outputs), default=0))
