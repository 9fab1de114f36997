"""Measures a user's nested containers before anything walks them.

A list can hold itself, and thirty lists that each hold the next twice have a billion items. Both
are found here, in time that follows the memory they take.
"""

from __future__ import annotations

from collections.abc import Collection

from semprog.errors import ArgumentError

MAX_DEPTH = 100
"""How deeply containers may nest."""
MAX_REPEATS = 2**25
"""How many items a walk may meet beyond those in memory, by way of ranges and shared containers."""

_CONTAINERS = (list, tuple, dict, slice, range)
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"


class _Excess(Exception):
    """Ends a measurement, and says why."""


class _Measure:
    def __init__(self) -> None:
        self.stored = 0
        """The items of the containers so far, with each container counted once."""
        self._open: set[int] = set()
        self._known: dict[int, tuple[int, int]] = {}

    def of(self, container: object) -> tuple[int, int]:
        """How many items a walk meets within a container, and how deep it goes."""
        if isinstance(container, range):
            return max(-((container.start - container.stop) // container.step), 0), 1
        if (key := id(container)) in self._known:
            return self._known[key]
        if key in self._open:
            raise _Excess(f"a {type(container).__name__} that contains itself")
        if len(self._open) > MAX_DEPTH:
            raise _Excess(_TOO_DEEP)
        self._open.add(key)
        items = items_of(container)
        self.stored += len(items)
        count, depth = len(items), 0
        for item in items:
            if isinstance(item, _CONTAINERS):
                within, below = self.of(item)
                count, depth = count + within, max(depth, below)
        self._open.remove(key)
        return self._known.setdefault(key, (count, depth + 1))


def items_of(container: object) -> Collection[object]:
    """What a list, a tuple, a dict or a slice holds."""
    if isinstance(container, slice):
        return container.start, container.stop, container.step
    assert isinstance(container, list | tuple | dict)
    return container.values() if isinstance(container, dict) else container


def excess(data: object) -> str | None:
    """What makes `data` too much to walk, if anything does."""
    if not isinstance(data, _CONTAINERS):
        return None
    measure = _Measure()
    try:
        count, depth = measure.of(data)
    except _Excess as found:
        return str(found)
    if count - measure.stored > MAX_REPEATS:
        return f"a {type(data).__name__} that expands to more than {MAX_REPEATS} items"
    return _TOO_DEEP if depth > MAX_DEPTH else None


def require_walkable(data: object, argument: str) -> None:
    """Refuses containers that a walk would not get to the end of."""
    if reason := excess(data):
        raise ArgumentError.InvalidValue(argument, "of bounded size and depth", reason)
