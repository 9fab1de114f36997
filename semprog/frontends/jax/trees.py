"""JAX's pytrees as nests, so that an imported program takes and gives the function's own."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax

from semprog.frontends.jax.dimensions import is_key


def _holds_keys(leaf: object) -> bool:
    return (
        hasattr(leaf, "shape")
        and hasattr(leaf, "dtype")
        and not _is_ours(leaf)
        and is_key(leaf.dtype)
    )


def _is_ours(leaf: object) -> bool:
    return type(leaf).__module__.startswith("semprog.")


@dataclass(frozen=True)
class Pytree:
    """A tree's structure, and the leaves that are not plain arrays."""

    structure: Any
    leaf_paths: tuple[tuple[object, ...], ...]
    static: Mapping[int, object]
    """Leaves that are no arrays at all, such as an activation function, by position."""
    keys: frozenset[int]
    """The positions of random keys, which a program holds as their words."""

    @classmethod
    def of(cls, tree: object, is_array: Callable[[object], bool]) -> tuple[list[Any], Pytree]:
        """The array leaves of a tree, and its nest."""
        found, structure = jax.tree_util.tree_flatten_with_path(tree)
        static = {i: leaf for i, (_, leaf) in enumerate(found) if not is_array(leaf)}
        keys = frozenset(i for i, (_, leaf) in enumerate(found) if _holds_keys(leaf))
        arrays = [entry for i, entry in enumerate(found) if i not in static]
        paths = tuple(
            tuple(jax.tree_util.keystr((key,), simple=True) for key in path) for path, _ in arrays
        )
        return [leaf for _, leaf in arrays], cls(structure, paths, static, keys)

    def paths(self) -> list[tuple[object, ...]]:
        return list(self.leaf_paths)

    def match(self, tree: object) -> list[Any] | None:
        try:
            leaves = self.structure.flatten_up_to(tree)
        except (TypeError, ValueError):
            return None
        if any(
            type(leaves[i]) is not type(leaf) or leaves[i] != leaf
            for i, leaf in self.static.items()
        ):
            return None
        for position in self.keys:
            if _holds_keys(leaves[position]):
                leaves[position] = jax.random.key_data(leaves[position])
        return [leaf for position, leaf in enumerate(leaves) if position not in self.static]

    def build(self, leaves: Sequence[Any]) -> Any:
        given = iter(leaves)
        count = self.structure.num_leaves
        full = [self.static[i] if i in self.static else next(given) for i in range(count)]
        for position in self.keys:
            if hasattr(full[position], "dtype") and not _is_ours(full[position]):
                full[position] = jax.random.wrap_key_data(full[position], impl="threefry2x32")
        return self.structure.unflatten(full)

    def __str__(self) -> str:
        return str(self.structure)
