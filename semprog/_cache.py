"""The bounded cache that every part of semprog uses."""

from __future__ import annotations

import threading
from random import Random
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")
_random = Random(0).random


class Cache(dict[_K, _V]):
    """A dict of at most `capacity` entries. Read it as any dict, and write it with `put`.

    What it evicts is a random one of its `window` oldest entries, by default of all. So a loop over
    a few more keys than fit finds most of them, where evicting the oldest would find none.
    """

    def __init__(self, capacity: int, window: int | None = None) -> None:
        super().__init__()
        self.capacity, self._window = capacity, window
        self._ring: list[_K] = []
        self._oldest = 0
        self._lock = threading.RLock()

    def put(self, key: _K, value: _V) -> _V:
        """Stores an entry, and gives its value."""
        with self._lock:
            ring, oldest = self._ring, self._oldest
            if key not in self and len(ring) < self.capacity:
                ring.append(key)
            elif key not in self:
                victim = (oldest + int(_random() * (self._window or len(ring)))) % len(ring)
                self.pop(ring[victim], None)
                ring[victim], ring[oldest] = ring[oldest], key
                self._oldest = (oldest + 1) % len(ring)
            self[key] = value
        return value

    def clear(self) -> None:
        """Forgets every entry."""
        with self._lock:
            super().clear()
            self._ring, self._oldest = [], 0
