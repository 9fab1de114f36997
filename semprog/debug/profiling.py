"""Times a program one operation at a time, and as a whole once compiled."""

from __future__ import annotations

import io
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from time import perf_counter
from typing import Any, Literal, TypeVar

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from semprog.backends.lowering import lower
from semprog.backends.reference.interpreter import Interpreter, prepare
from semprog.errors import ArgumentError, Location, LoweringError
from semprog.errors.base import describe
from semprog.errors.location import Site, resolve
from semprog.ir import Program
from semprog.ir.arrays import Array
from semprog.ir.nodes import Node

_COMPILED_CALLS = 5
_UNITS = (("s", 1.0), ("ms", 1e-3), ("us", 1e-6))
_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Timing:
    """The times, in seconds, of some executions of ops."""

    count: int = 0
    total: float = 0.0
    min: float = math.inf
    max: float = 0.0
    share: float = 0.0
    """`total` as a fraction of the time of all ops."""

    @property
    def mean(self) -> float:
        """The time of an average execution."""
        return self.total / self.count

    def _merged(self, other: Timing) -> Timing:
        extremes = min(self.min, other.min), max(self.max, other.max)
        return Timing(self.count + other.count, self.total + other.total, *extremes)


_Timings = dict[tuple[str, Site], Timing]


@dataclass(frozen=True, repr=False)
class Profile:
    """Where one run on the reference backend spent its time. `str` gives both tables.

    These are unfused times on NumPy. An op's time includes that of its bodies, except in `leaf`.
    """

    compiled: float | None
    """The seconds that a call of `sp.lower(program)` takes. None if it was not measured."""
    _why_not_compiled: str
    _timings: _Timings = field(hash=False)
    _own: _Timings = field(hash=False)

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
        return self._grouped(lambda name, place: name)

    @property
    def by_line(self) -> dict[Location, Timing]:
        """The times for each source line, the greatest total first."""
        return self._grouped(lambda name, place: Location(place.file, place.line))

    def table(self, *, by: Literal["op", "line"] | None = None, limit: int | None = 20) -> str:
        """The totals, and the first `limit` rows by op, by line or (for None) both."""
        if by not in ("op", "line", None):
            raise ArgumentError.InvalidValue("by", "'op', 'line' or None", describe(by))
        if limit is not None and (type(limit) is not int or limit < 1):
            raise ArgumentError.InvalidValue("limit", "a positive count or None", describe(limit))
        compiled = self._why_not_compiled if self.compiled is None else _seconds(self.compiled)
        lines = [
            f"unfused total:  {_seconds(self.total)} (one op at a time on NumPy, as are the rows)",
            f"compiled total: {compiled}",
        ]
        if self._timings != self._own:
            lines.append("An op's time includes its bodies; the leaf view counts them once.")
        groups: dict[str, Mapping[Any, Timing]] = {"op": self.by_op, "line": self.by_line}
        tables = [_table(title, groups[title], limit) for title in ([by] if by else groups)]
        return "\n\n".join(["\n".join(lines), *tables])

    def _grouped(self, key: Callable[[str, Location], _Key]) -> dict[_Key, Timing]:
        groups = defaultdict(list)
        for (name, site), timing in self._timings.items():
            groups[key(name, resolve(site))].append(timing)
        merged = [(group, reduce(Timing._merged, timings)) for group, timings in groups.items()]
        merged.sort(key=lambda row: -row[1].total)
        whole = self.total or 1.0
        return {group: replace(timing, share=timing.total / whole) for group, timing in merged}

    def __repr__(self) -> str:
        return self.table()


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


class _Timer(Interpreter):
    def __init__(self, sizes: Mapping[str, int]) -> None:
        super().__init__(sizes)
        self.whole: _Timings = {}
        self.own: _Timings = {}
        self._nested = 0.0
        """The time so far in the bodies of the op that is running."""
        self._overhead = 0.0
        """The time so far in keeping these records, which is charged to no op."""

    def step(
        self, program: Program, index: int, node: Node, operands: tuple[Array, ...]
    ) -> Sequence[Array]:
        outer, self._nested, start = self._nested, 0.0, perf_counter() - self._overhead
        results = super().step(program, index, node, operands)
        end = perf_counter()
        spent = end - self._overhead - start
        key = node.op.name, program._table.sites[index]
        for timings, time in ((self.whole, spent), (self.own, spent - self._nested)):
            timings[key] = timings.get(key, Timing())._merged(Timing(1, time, time, time))
        self._nested = outer + spent
        self._overhead += perf_counter() - end
        return results


def _time_compiled(program: Program, inputs: Mapping[str, Array]) -> float:
    """The least time of a few calls, with the code compiled and the arrays on the device."""
    import jax  # noqa: PLC0415 (the other tools work without JAX)

    function = lower(program.with_bindings(dict.fromkeys(program.bindings)))
    with jax.enable_x64(True):
        placed = jax.device_put(dict(inputs))

    def time() -> float:
        start = perf_counter()
        jax.block_until_ready(function(**placed))
        return perf_counter() - start

    time()
    return min(time() for _ in range(_COMPILED_CALLS))


def profile(program: Program, /, *args: Any, **kwargs: Any) -> Profile:
    """Times each operation of one run, for the arguments of `sp.evaluate`.

    A pure program also runs once before that, to warm up, and six times compiled. A program with
    effects runs once in all, so it has no compiled total.
    """
    expanded, inputs, sizes = prepare(program, args, kwargs)
    compiled, why_not = None, "not measured, since that would repeat the program's effects"
    if not program._effects:
        Interpreter(sizes).call(expanded, inputs)
    timer = _Timer(sizes)
    timer.call(expanded, inputs)
    if not program._effects:
        try:
            compiled = _time_compiled(
                program, dict(zip(program._table.inputs, inputs, strict=True))
            )
        except LoweringError as error:
            why_not = f"not measured, since {error.message}"
    return Profile(compiled, why_not, timer.whole, timer.own)
