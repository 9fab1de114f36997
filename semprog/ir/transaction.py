"""Makes a call that changes a table in several steps all or nothing."""

from __future__ import annotations

from types import TracebackType
from typing import Self

from semprog.ir.table import CLOSED, Table
from semprog.ir.value import Value


class Transaction:
    """Undoes everything done to a table within it, if it ends with an exception."""

    __slots__ = ("_entries", "_outermost", "_sizes", "_table", "operations", "values")

    def __init__(self, table: Table) -> None:
        self._table = table

    def __enter__(self) -> Self:
        table = self._table
        table.require_open()
        self.operations, self.values = len(table.nodes), len(table.types)
        self._sizes = len(table.inputs), len(table.dims), len(table.cuts), len(table.moved_guards)
        self._outermost, self._entries = table.journal is None, len(table.journal or ())
        if self._outermost:  # Last, so that no interrupt comes between this and the block.
            table.journal = []
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is not None:
            self.roll_back()
        if self._outermost:
            self._table.journal = None

    def only_appended(self) -> bool:
        """Whether all that was there before is unchanged. Attaching a guard changes a node."""
        table = self._table
        edits = (e for e in (table.journal or [])[self._entries :] if not isinstance(e, Value))
        return all(e.container is table.nodes and e.key >= self.operations for e in edits)

    def roll_back(self) -> None:
        """Returns to the start. The values made since then become foreign for ever."""
        table = self._table
        journal = table.journal or []
        nowhere, survivors = None, []
        for entry in reversed(journal[self._entries :]):
            if not isinstance(entry, Value):
                entry.apply()
            elif entry._index < self.values:
                survivors.append(entry)
            else:
                entry._table = nowhere = nowhere or Table("", CLOSED)
        journal[self._entries :] = survivors
        table.truncate(self.operations, self.values)
        inputs, dims, cut_count, moved = self._sizes
        while len(table.inputs) > inputs:
            table.input_names.pop(table.inputs.popitem()[1], None)
        while len(table.dims) > dims:
            table.dims.popitem()
        while len(table.cuts) > cut_count:
            table.cuts.popitem()
        del table.moved_guards[moved:]
