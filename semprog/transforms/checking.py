"""Compares programs by running them on the reference backend.

Real effects run once. Each run of one is recorded, and a later program is given the recorded
results, while what it passed to the effect is compared with the record.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semprog.backends.reference.interpreter import Interpreter, prepare
from semprog.backends.tolerances import mismatch
from semprog.errors import ExecutionError, ProgramBindingError
from semprog.ir import Program
from semprog.ir.arrays import Array
from semprog.ir.block import Block
from semprog.ir.internal import block_of, signature_of
from semprog.ir.nodes import Node, identity_of
from semprog.ir.op import text_of
from semprog.transforms.examples import adapt
from semprog.transforms.invariants import Event, events, find_swap


@dataclass(frozen=True)
class Difference:
    """How a program differs from another: in which output, if in one, and by how much."""

    output: int | None
    message: str
    max_error: float | None = None


class _Diverged(Exception):
    """Stops a run whose effects have left the record."""


@dataclass(frozen=True)
class _Run:
    event: Event
    operands: Sequence[Array]
    results: Sequence[Array]


class Baseline:
    """One run of a program, which later programs are held to.

    Effects are matched by identity, and added ones are allowed. If `strict`, they are matched by
    op, and must be the same.
    """

    def __init__(
        self,
        program: Program,
        given: Mapping[str, Any],
        rtol: float | None,
        atol: float | None,
        *,
        strict: bool = False,
    ) -> None:
        self._program, self._given, self._rtol, self._atol = program, given, rtol, atol
        self._strict = strict
        self._runs: list[_Run] = []
        self._known: set[Hashable] = set()
        self._outputs, self._runs = self._run(program, given, lambda key: False)
        self._known = self._keys(program)

    def compare(self, other: Program) -> Difference | None:
        """The first way in which `other` differs. If none, its added effects join the record."""
        try:
            given = adapt(self._program, self._given, other)
            replayed = (lambda key: True) if self._strict else self._known.__contains__
            outputs, runs = self._run(other, given, replayed)
        except _Diverged as divergence:
            return Difference(None, str(divergence))
        except (ProgramBindingError, ExecutionError) as error:
            return Difference(None, f"it fails where the source does not: {error.message}")
        if len(outputs) < len(self._outputs):
            return Difference(len(outputs), f"output {len(outputs)} is gone")
        for position, (want, have) in enumerate(zip(self._outputs, outputs, strict=False)):
            if found := mismatch(want, have, self._rtol, self._atol):
                return Difference(position, f"output {position} {found[0]}", found[1])
        kept = self._known if self._strict else self._known & self._keys(other)
        before, after = ([r.event for r in rs if r.event.key in kept] for rs in (self._runs, runs))
        if len(after) < len(before):
            return Difference(None, f"effects run {len(after)} times, and not {len(before)}")
        if swap := find_swap(before, after):
            return Difference(None, f"{swap[0]} no longer runs before {swap[1]}")
        self._program, self._given = other, given
        self._runs, self._known = runs, self._keys(other)
        return None

    def _key(self, node: Node, calls: tuple[object, ...] = ()) -> Hashable:
        return (node.op.name, text_of(node.op)) if self._strict else identity_of(node, calls)

    def _keys(self, program: Program) -> set[Hashable]:
        found: Any = events(block_of(program))
        return {self._key(event.node) if self._strict else event.key[1] for event in found}

    def _run(
        self, program: Program, given: Mapping[str, Any], replayed: Callable[[Hashable], bool]
    ) -> tuple[list[Array], list[_Run]]:
        recorded: dict[Hashable, deque[_Run]] = {}
        for run in self._runs:
            recorded.setdefault(run.event.key, deque()).append(run)
        runs: list[_Run] = []
        baseline = self

        class Replay(Interpreter):
            def step(
                self, block: Block, index: int, node: Node, operands: tuple[Array, ...]
            ) -> Sequence[Array]:
                if not node.effects or node.op.bodies:
                    return super().step(block, index, node, operands)
                event = Event(baseline._key(node, self.calls), node, block.locs[index])
                seen = [np.array(x) for x in operands]
                if replayed(event.key):
                    results = baseline._replay(event, seen, recorded.get(event.key))
                else:
                    results = super().step(block, index, node, operands)
                runs.append(_Run(event, seen, results))
                return [np.array(x) for x in results]

        runnable, inputs, sizes = prepare(program, (), given)
        return Replay(sizes).call(runnable, inputs), runs

    def _replay(
        self, event: Event, operands: Sequence[Array], recorded: deque[_Run] | None
    ) -> Sequence[Array]:
        if not recorded:
            raise _Diverged(f"{event} runs more often than it did")
        run = recorded.popleft()
        if len(operands) != len(run.operands):
            raise _Diverged(f"{event} has another number of operands")
        for position, (want, have) in enumerate(zip(run.operands, operands, strict=True)):
            if found := mismatch(want, have, self._rtol, self._atol):
                raise _Diverged(f"operand {position} of {event} {found[0]}")
        return run.results


def difference(
    before: Program,
    after: Program,
    args: Sequence[Any],
    *,
    rtol: float | None = None,
    atol: float | None = None,
) -> Difference | None:
    """The first way in which two programs' outputs or effects differ on these arguments."""
    given = signature_of(before).match(args, {})
    return Baseline(before, given, rtol, atol, strict=True).compare(after)
