"""Copies a program with its repeats as calls and scans."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from semprog.errors import ProgramBuildError
from semprog.ir.block import Block
from semprog.ir.bodies import MAX_NESTING
from semprog.ir.copying import Copy
from semprog.ir.table import Table
from semprog.ir.transaction import Transaction
from semprog.remarks import Reason
from semprog.remarks.engine import listening
from semprog.repeats import reports
from semprog.repeats.assembly import Assembly
from semprog.repeats.kinds import Kinds
from semprog.repeats.listing import Listing
from semprog.repeats.outlining import Function
from semprog.repeats.plans import Plan
from semprog.repeats.rolling import loop_for
from semprog.repeats.search import Repeat, repeats
from semprog.repeats.template import Template

_Step = tuple[int, Callable[[Assembly], object]]
"""A number of places, and what adds their replacement."""
_FINEST = 4
"""Within a body, a repeat is shared only if that saves this fraction of the body."""
_DEEPEST = MAX_NESTING - 8


def found(listing: Listing, plan: Plan, least: int = 0) -> Iterator[Repeat]:
    def gain(repeat: Repeat) -> int:
        return plan.gain(repeat, listing.weight(repeat))

    return repeats(listing.tokens, listing.totals, gain, max(least, plan.least), listing.refined)


def kinds_for(plan: Plan) -> Kinds:
    makes_calls = plan.call_cost is not None
    return Kinds(rules=not plan.runs_only, effects=makes_calls, bodies=bool(plan.stacked_bytes))


class Regrouping(Copy):
    def __init__(self, table: Table, plan: Plan) -> None:
        super().__init__(table)
        self._plan, self._kinds, self._depth = plan, kinds_for(plan), 0
        self.bodies: set[Block] = set()
        """Those of the calls that it has made."""
        self.loops = 0

    def inline(self, source: Block, inputs: Iterable[int]) -> list[int]:
        listing = Listing(source, self._kinds, by_tensor=self._plan.runs_only)
        least = int(listing.totals[-1]) // _FINEST if self._depth else 0
        has_room, inputs = self._depth + source.depth < _DEEPEST, list(inputs)
        chosen = list(found(listing, self._plan, least)) if has_room else []
        assembly, self._depth = Assembly(self, listing, inputs), self._depth + 1
        try:
            steps = {at: step for each in chosen for at, step in self._steps(assembly, each)}
            if not steps:
                return super().inline(source, inputs)
            self._report_near(listing, chosen, steps)
            done = 0
            for start, (length, add) in sorted(steps.items()):
                assembly.keep(range(done, start))
                add(assembly)
                done = start + length
            assembly.keep(range(done, len(listing.order)))
            return assembly.outputs()
        finally:
            self._depth -= 1

    def _steps(self, assembly: Assembly, repeat: Repeat) -> Iterator[tuple[int, _Step]]:
        """What takes the place of a repeat's occurrences, by the place at which each starts."""
        listing, plan, left = assembly.listing, self._plan, set(repeat.starts)
        for run in repeat.runs() if plan.stacked_bytes else ():
            loop = loop_for(listing, run)
            if loop and loop.stacked_bytes < plan.stacked_bytes and plan.scatters >= loop.scatters:
                starts, length = rolled = loop.template.repeat
                left.difference_update(range(starts[0], starts[-1] + length, repeat.length))
                self.loops += 1
                reports.shared(plan.name, Reason.ROLLED, listing, rolled, "a scan")
                yield starts[0], (len(starts) * length, loop.add)
            elif len(run.starts) > 1 and plan.call_cost is None:
                why = "these repeats read values that a scan cannot carry"
                reports.missed(plan.name, listing, run.starts[0], why)
        rest = Repeat(sorted(left), repeat.length)
        if plan.call_cost is not None and plan.gain(rest, listing.weight(rest)) >= plan.least:
            (function := Function(Template(listing, rest))).prepare(assembly)
            reports.shared(plan.name, Reason.OUTLINED, listing, rest, f"calls of {function.label}")
            for position, start in enumerate(rest.starts):
                yield start, (repeat.length, partial(self._call, function, position))

    def _call(self, function: Function, position: int, assembly: Assembly) -> None:
        start, length = function.template.repeat.starts[position], function.template.repeat.length
        for slot in function.template.slots:  # What is made on demand must outlast a failure.
            assembly.argument(slot, position, assembly.block.locs[assembly.listing.order[start]])
        try:
            with Transaction(self.table):
                self.bodies.update(function.call(assembly, position).bodies)
        except ProgramBuildError as error:  # A function knows less about a cut than its caller.
            message = f"this repeat cannot be a function: {error.message}"
            reports.missed(self._plan.name, assembly.listing, start, message)
            assembly.keep(range(start, start + length))

    def _report_near(self, listing: Listing, chosen: list[Repeat], steps: dict[int, _Step]) -> None:
        if listening():
            taken = {at + i for at, (length, _) in steps.items() for i in range(length)}
            for repeat in chosen:
                for place, why in reports.near_repeats(listing, repeat, taken):
                    message = f"this is nearly the repeat of {repeat.length} operations, but {why}"
                    reports.missed(self._plan.name, listing, place, message)
