"""The ends to which repeats are found."""

from __future__ import annotations

from math import inf
from typing import NamedTuple

from semprog.repeats.search import Repeat


class Plan(NamedTuple):
    """Costs and gains are in operations."""

    name: str
    least: int
    """The smallest gain that is worth having."""
    run_cost: int
    call_cost: int | None
    """None if no calls are made."""
    stacked_bytes: float
    """A run becomes a scan if a step would stack fewer bytes than this."""
    runs_only: bool = False
    """Whether the result is only ever run, and never differentiated or shown."""
    scatters: bool = True
    """Whether a scan may give floats that it does not carry. A derivative would multiply the unused
    ones by zero, which makes NaN at a singular point."""

    def gain(self, repeat: Repeat, weight: int) -> int:
        count, runs = len(repeat.starts), repeat.runs()
        if self.call_cost is None:
            return sum(max((len(run.starts) - 1) * weight - self.run_cost, 0) for run in runs)
        return (count - 1) * weight - count * self.call_cost - len(runs) * self.run_cost


OUTLINE = Plan("outline", least=1, run_cost=1, call_cost=1, stacked_bytes=0)
ROLL = Plan("roll", least=2, run_cost=1, call_cost=None, stacked_bytes=inf)
REGIONS = Plan("regions", least=24, run_cost=8, call_cost=0, stacked_bytes=2**14, runs_only=True)
"""Large blocks are called in turn, since a scan would copy their weights into stacks."""
TRACED_REGIONS = REGIONS._replace(runs_only=False, scatters=False)
