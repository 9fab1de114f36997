"""The times that `profile` measures, as data and as tables."""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import accumulate
from typing import Any, Literal, TypeAlias, TypeVar

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from semprog.debug.outline import cutter
from semprog.errors import ArgumentError, Location
from semprog.errors.argument import checked_call
from semprog.errors.base import describe
from semprog.errors.location import Loc, join_scopes, resolve, scope_of

_UNITS = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Timing:
    """The times, in seconds, of some executions of ops."""

    count: int
    """How many executions there were."""
    total: float
    """The time of all of them."""
    min: float
    """The time of the fastest."""
    max: float
    """The time of the slowest."""
    share: float = 0.0
    """`total` as a fraction of the time of all ops."""

    @property
    def mean(self) -> float:
        """The time of an average execution."""
        return self.total / self.count


def merged(a: Timing, b: Timing) -> Timing:
    return Timing(a.count + b.count, a.total + b.total, min(a.min, b.min), max(a.max, b.max))


Timings: TypeAlias = dict[tuple[str, Loc], Timing]
"""The times of each op name at each location, with the whole scope of its call path."""


@dataclass(frozen=True, repr=False)
class Profile:
    """Where one run on the reference backend spent its time. `str` gives both tables.

    These are unfused times on NumPy. An op's time includes that of its bodies, except in `leaf`.
    """

    compiled: float | None
    """The seconds that a call of `sp.lower(program)` takes. None if it was not measured."""
    _why_not_compiled: str
    _timings: Timings = field(hash=False)
    _own: Timings = field(hash=False)

    @property
    def total(self) -> float:
        """The seconds that all ops took, each counted once."""
        return sum(timing.total for timing in self._own.values())

    @property
    def leaf(self) -> Profile:
        """The view in which an op's time leaves out its bodies', so that shares add up to 1."""
        return replace(self, _timings=self._own)

    @property
    def by_op(self) -> dict[str, Timing]:
        """The times for each op name, the greatest total first."""
        return self._grouped(lambda name, loc: [name], self._timings)

    @property
    def by_line(self) -> dict[Location, Timing]:
        """The times for each source line, the greatest total first."""
        return self._grouped(lambda name, loc: [replace(resolve(loc), column=0)], self._timings)

    @property
    def by_scope(self) -> dict[str, Timing]:
        """The times of the ops in each scope and the scopes within it. Other ops are under `""`."""
        return self._grouped(lambda name, loc: _enclosing(scope_of(loc)), self._own)

    @checked_call
    def table(
        self,
        *,
        by: Literal["op", "line", "scope"] | None = None,
        limit: int | None = 20,
        depth: int = 1,
    ) -> str:
        """The totals, and the first `limit` rows by op, line or scope; for None, by op and line.

        Scopes are shown to this `depth`, as `draw` shows them.
        """
        if by not in ("op", "line", "scope", None):
            raise ArgumentError.InvalidValue("by", "'op', 'line', 'scope' or None", describe(by))
        shown = cutter({scope_of(loc) for _, loc in self._own}, depth)
        if limit is not None and (type(limit) is not int or limit < 1):
            raise ArgumentError.InvalidValue("limit", "a positive count or None", describe(limit))
        unmeasured = f"not measured, since {self._why_not_compiled}"
        compiled = unmeasured if self.compiled is None else _seconds(self.compiled)
        lines = [
            f"unfused total:  {_seconds(self.total)} (one op at a time on NumPy, as are the rows)",
            f"compiled total: {compiled}",
        ]
        if self._timings != self._own:
            lines.append("An op's time includes its bodies; the leaf view counts them once.")
        groups: dict[str, Mapping[Any, Timing]] = {"op": self.by_op, "line": self.by_line}
        if by == "scope":
            groups[by] = self._grouped(lambda _, loc: [shown(scope_of(loc)) or "(none)"], self._own)
        tables = [_table(title, groups[title], limit) for title in ([by] if by else groups)]
        return "\n\n".join(["\n".join(lines), *tables])

    def _grouped(
        self, keys: Callable[[str, Loc], Iterable[_Key]], timings: Timings
    ) -> dict[_Key, Timing]:
        groups = defaultdict(list)
        for (name, loc), timing in timings.items():
            for key in keys(name, loc):
                groups[key].append(timing)
        totals = [(group, reduce(merged, members)) for group, members in groups.items()]
        totals.sort(key=lambda row: -row[1].total)
        whole = self.total or 1.0
        return {group: replace(timing, share=timing.total / whole) for group, timing in totals}

    def __repr__(self) -> str:
        return self.table()


def _enclosing(scope: str) -> Iterable[str]:
    return accumulate(scope.split("/"), join_scopes)


def _seconds(seconds: float) -> str:
    unit, scale = next((pair for pair in _UNITS if seconds >= pair[1]), _UNITS[-1])
    return f"{seconds / scale:.1f} {unit}"


def _table(title: str, rows: Mapping[Any, Timing], limit: int | None) -> str:
    headers = ("count", "total", "mean", "min", "max", "share")
    table = Table(title, *(Column(h, justify="right") for h in headers), box=None, pad_edge=False)
    for key, t in list(rows.items())[:limit]:
        times = map(_seconds, (t.total, t.mean, t.min, t.max))
        table.add_row(Text(str(key)), str(t.count), *times, f"{t.share:.1%}")
    text = io.StringIO()
    Console(file=text, width=10_000, color_system=None, force_jupyter=False).print(table)
    hidden = len(rows) - table.row_count
    return text.getvalue().rstrip() + (f"\nand {hidden} more" if hidden else "")
