"""JAX's pytrees as nests, so that an imported program takes and gives the function's own."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
from jax.tree_util import DictKey, SequenceKey, keystr

from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.frontends.jax.words import generator, is_key
from semprog.ir import nests
from semprog.types.dtypes import PYTHON_DEFAULTS


@dataclass(frozen=True)
class Pytree:
    """A tree's structure, and the leaves that are not plain arrays."""

    structure: Any
    leaf_paths: tuple[tuple[object, ...], ...]
    static: Mapping[int, object]
    """Leaves that are no arrays at all, such as an activation function, by position."""
    keys: Mapping[int, Any]
    """The generator of each random key, by position. A program holds a key as its words."""

    def paths(self) -> list[tuple[object, ...]]:
        return list(self.leaf_paths)

    def match(self, tree: object) -> list[Any] | None:
        try:
            leaves = self.structure.flatten_up_to(tree)
        except (TypeError, ValueError):
            return None
        for position, leaf in self.static.items():
            if type(leaves[position]) is not type(leaf) or leaves[position] != leaf:
                return None
        for position, name in self.keys.items():
            if _holds_keys(leaf := leaves[position]):
                if generator(leaf.dtype)[0] != name:
                    return None
                leaves[position] = jax.random.key_data(leaf)
        return [leaf for position, leaf in enumerate(leaves) if position not in self.static]

    def build(self, leaves: Sequence[Any]) -> Any:
        given = iter(leaves)
        count = self.structure.num_leaves
        full: list[Any] = [
            self.static[i] if i in self.static else next(given) for i in range(count)
        ]
        for position, name in self.keys.items():
            if hasattr(full[position], "__array__") and not _is_ours(full[position]):
                full[position] = jax.random.wrap_key_data(full[position], impl=name)
        return self.structure.unflatten(full)

    def __str__(self) -> str:
        fixed = [
            *map(repr, self.static.values()),
            *(f"a {name} key" for name in self.keys.values()),
        ]
        return f"{self.structure} with {', '.join(fixed)}" if fixed else str(self.structure)


def flatten(tree: object, what: str) -> tuple[list[Any], nests.Nest]:
    """The array leaves of a pytree, and its nest: one that a file can hold, where that will do."""
    try:
        found, structure = jax.tree_util.tree_flatten_with_path(tree)
    except (TypeError, ValueError) as error:
        raise ArgumentError.WrongType(what, "a pytree", f"not ({error})") from error
    leaves, paths, static, keys = [], [], {}, {}
    for position, ((path, leaf), traced) in enumerate(zip(found, _traced(tree), strict=True)):
        if traced:
            leaves.append(leaf)
            paths.append(tuple(keystr((key,), simple=True) for key in path))
            if _holds_keys(leaf):
                keys[position] = generator(leaf.dtype)[0]
        elif all(isinstance(key, DictKey | SequenceKey) for key in path):
            expected = "an array, a number or a tensor type"
            raise ArgumentError.WrongType(what + keystr(path), expected, describe(leaf))
        else:
            static[position] = leaf
    if not static and not keys and _is_plain(structure):
        return leaves, nests.flatten(tree)[1]
    return leaves, Pytree(structure, tuple(paths), static, keys)


def _is_plain(structure: Any) -> bool:
    node = structure.node_data()
    plain = node is None or node[0] in (tuple, list, dict, type(None))
    return plain and all(map(_is_plain, structure.children()))


def _traced(tree: object) -> Iterator[bool]:
    """Whether each leaf is data. In an Equinox module a Python number is a setting, and is not."""
    module = getattr(sys.modules.get("equinox"), "Module", ())
    for part in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, module)):
        for leaf in jax.tree.leaves(part):
            number = isinstance(leaf, tuple(PYTHON_DEFAULTS)) and not isinstance(part, module)
            yield number or _is_described(leaf) or jax.export.is_symbolic_dim(leaf)


def _is_described(leaf: object) -> bool:
    return hasattr(leaf, "shape") and hasattr(leaf, "dtype") and not isinstance(leaf, type)


def _is_ours(leaf: object) -> bool:
    return type(leaf).__module__.startswith("semprog.")


def _holds_keys(leaf: Any) -> bool:
    return _is_described(leaf) and not _is_ours(leaf) and is_key(leaf.dtype)
