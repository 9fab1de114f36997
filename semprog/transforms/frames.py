"""Where a rewrite is: a block that is being copied, along one call path."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from semprog import ops
from semprog.errors.location import join_scopes, scope_of
from semprog.ir.block import Block
from semprog.ir.facts import flow_of
from semprog.ir.table import Binding, Table

_SEEN_THROUGH = (ops.Convert, ops.Hint, ops.Reshape, ops.Transpose)


def _origin(table: Table, value: int) -> Iterator[int]:
    """A value, and each that it is a transpose, a reshape or a convert of."""
    yield value
    while (row := table.producer(value)) is not None and isinstance(
        table.nodes[row].op, _SEEN_THROUGH
    ):
        yield (value := table.operands[row][0])


class Frame:
    def __init__(
        self, source: Block, table: Table, inputs: Sequence[int], outer: Frame | None
    ) -> None:
        self.source, self.table, self.outer = source, table, outer
        self.current: int = -1
        self.owner: int = outer.current if outer else -1
        """The operation of `outer` that has this block as a body."""
        self.scope: str = outer.scope_of(self.owner) if outer else ""
        self.known = dict(zip(source.inputs.values(), inputs, strict=True))
        """What each value of the source has become."""
        self.added: dict[int, str] = {}
        """The name of each value that a rule has bound here."""
        self.stacks: dict[str, tuple[str, Binding]] = {}
        """For each row that this body of a scan takes, the name and the binding of the whole."""
        self._sources: dict[int, int] = {}
        self._indexed = 0

    def scope_of(self, index: int) -> str:
        return join_scopes(self.scope, scope_of(self.source.locs[index]))

    def enclosing(self) -> Iterator[Frame]:
        frame: Frame | None = self
        while frame:
            yield frame
            frame = frame.outer

    def find(self, table: Table, value: int) -> tuple[Frame, int] | None:
        """The source's value, with its frame, that a value of either side is."""
        for frame in self.enclosing():
            if table is frame.source.table:
                return frame, value
            if table is frame.table and value in frame.sources():
                return frame, frame.sources()[value]
        return None

    def sources(self) -> dict[int, int]:
        """The first of the source's values that has become each of the destination's."""
        fresh = list(islice(reversed(self.known.items()), len(self.known) - self._indexed))
        for old, new in reversed(fresh):
            self._sources.setdefault(new, old)
        self._indexed = len(self.known)
        return self._sources

    def trace(self, table: Table, value: int) -> tuple[str | None, list[Frame]]:
        """The name of the input that a value is, and the scans that slice it, outermost first."""
        for x in _origin(table, value):
            added = (f.added[x] for f in self.enclosing() if f.table is table and x in f.added)
            if name := next(added, None):
                return name, []
            if found := self.find(table, x):
                return found[0].follow(found[1])
        return None, []

    def follow(self, value: int) -> tuple[str | None, list[Frame]]:
        *_, value = _origin(self.source.table, value)
        name = self.source.table.input_names.get(value)
        if name is None or self.outer is None:
            return name, []
        inputs, outer = list(self.source.inputs), self.outer
        flow, at = flow_of(outer.source.nodes[self.owner].op), inputs.index(name)
        is_changed = at < flow.carried and self.source.outputs[at : at + 1] != (value,)
        if is_changed or (flow.on_elements and at < flow.parameters):
            return None, []
        name, scans = outer.follow(outer.source.operands[self.owner][at - len(inputs)])
        return name, [*scans, self] if flow.carried <= at < flow.carried + flow.sliced else scans
