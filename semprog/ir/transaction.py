"""Makes a call that changes a table in several steps all or nothing."""

from __future__ import annotations

from types import TracebackType
from typing import Self

from semprog.ir.journal import Edit
from semprog.ir.table import CLOSED, Table
from semprog.ir.value import Value


class Transaction:
    """Undoes everything done to a table within it, if it ends with an exception."""

    __slots__ = ("_entries", "_outermost", "_table", "operations", "values")

    def __init__(self, table: Table) -> None:
        self._table = table

    def __enter__(self) -> Self:
        table = self._table
        table.require_open()
        entries = table.journal.entries
        self.operations, self.values = len(table.nodes), len(table.types)
        self._outermost, self._entries = entries is None, len(entries or ())
        if entries is None:  # Last, so that no interrupt comes between this and the block.
            table.journal.entries = []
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
            self._table.journal.entries = None

    def only_appended(self) -> bool:
        """Whether all that was there before is unchanged. Attaching a guard changes a node."""
        table = self._table
        edits = (e for e in (table.journal.entries or [])[self._entries :] if isinstance(e, Edit))
        return all(e.container is table.nodes and e.key >= self.operations for e in edits)

    def roll_back(self) -> None:
        """Returns to the start. The values made since then become foreign for ever."""
        table = self._table
        journal = table.journal.entries or []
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
