"""Finds the operations that read a value, in a table that may still grow and shrink."""

from __future__ import annotations

import threading
from collections.abc import Sequence

_INDEXING = threading.RLock()


class Users:
    """An index of a column of operands, which is brought up to date when it is asked."""

    def __init__(self, operands: Sequence[tuple[int, ...]]) -> None:
        self._operands, self._indexed = operands, 0
        self._rows: dict[int, dict[int, None]] = {}

    def of(self, value: int) -> list[int]:
        """The operations that read a value, in order, each once."""
        with _INDEXING:
            for row in range(self._indexed, len(self._operands)):
                for operand in self._operands[row]:
                    self._rows.setdefault(operand, {})[row] = None
                self._indexed = row + 1
            return list(self._rows.get(value, ()))

    def truncate(self, operations: int) -> None:
        """Forgets the rows that are about to be cut off."""
        while self._indexed > operations:
            for operand in self._operands[row := self._indexed - 1]:
                self._rows.get(operand, {}).pop(row, None)
            self._indexed = row
