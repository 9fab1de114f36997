"""A nest that has settings among its leaves, as the arguments of a traced model may."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from semprog.ir.nests import Tree


@dataclass(frozen=True)
class WithSettings:
    """A nest in which some leaves are no inputs, and must be what they were in the trace."""

    tree: Tree
    settings: Mapping[int, object]

    def paths(self) -> list[tuple[object, ...]]:
        return self._others(self.tree.paths())

    def match(self, tree: object) -> list[Any] | None:
        if (leaves := self.tree.match(tree)) is None:
            return None
        pairs = [(leaves[position], setting) for position, setting in self.settings.items()]
        are_kept = all(type(a) is type(b) and a == b for a, b in pairs)
        return self._others(leaves) if are_kept else None

    def build(self, leaves: Sequence[Any]) -> Any:
        given, positions = iter(leaves), range(len(leaves) + len(self.settings))
        full = [self.settings[i] if i in self.settings else next(given) for i in positions]
        return self.tree.build(full)

    def _others(self, items: Sequence[Any]) -> list[Any]:
        return [item for position, item in enumerate(items) if position not in self.settings]

    def __str__(self) -> str:
        return repr(self.build([...] * len(self.paths()))).replace("Ellipsis", "*")
