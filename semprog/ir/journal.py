"""The record from which a transaction undoes what is not simply appended."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from semprog.ir.value import Value


class Edit(NamedTuple):
    """An item of a list or a dict, as it is to be. None takes it out of a dict."""

    container: Any
    key: Any
    item: Any

    def apply(self) -> None:
        if self.item is None:
            self.container.pop(self.key, None)
        else:
            self.container[self.key] = self.item


class Journal:
    """Within a transaction, the values that were handed out and the edits that undo others."""

    __slots__ = ("entries",)

    def __init__(self) -> None:
        self.entries: list[Value | Edit] | None = None

    def assign(self, container: Any, key: Any, item: Any) -> None:
        """Sets `container[key]`, or deletes it for None, in a way that can be undone."""
        if self.entries is not None:
            old = container.get(key) if isinstance(container, dict) else container[key]
            self.entries.append(Edit(container, key, old))
        Edit(container, key, item).apply()
