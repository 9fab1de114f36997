"""Nests: the tuples, lists and dicts around a program's flat inputs and outputs."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from semprog.errors import ArgumentError, ProgramBindingError
from semprog.errors.base import describe
from semprog.ir import containers

MAX_DEPTH = containers.MAX_DEPTH


class Nest(Protocol):
    """How some leaves are nested. A front end may supply its own, for another library's trees."""

    def paths(self) -> list[tuple[object, ...]]:
        """The keys that lead to each leaf."""

    def match(self, tree: object) -> list[Any] | None:
        """The leaves of `tree`; None if it is nested in another way."""

    def build(self, leaves: Sequence[Any]) -> Any:
        """The leaves, nested."""


@dataclass(frozen=True)
class Tree:
    """A nest of Python's own containers. None is a container with nothing in it."""

    kind: Literal["leaf", "none", "tuple", "list", "dict"]
    keys: tuple[Any, ...] = ()
    children: tuple[Tree, ...] = ()
    named: Any = None
    """The class of a named tuple, or of a dict that keeps its order."""

    def paths(self) -> list[tuple[object, ...]]:
        if self.kind == "leaf":
            return [()]
        pairs = zip(self.keys, self.children, strict=True)
        return [(key, *path) for key, child in pairs for path in child.paths()]

    def match(self, tree: Any) -> list[Any] | None:
        if self.kind == "leaf":
            return [tree]
        if self.kind == "none":
            return [] if tree is None else None
        if self.kind == "dict":
            if not isinstance(tree, dict) or tree.keys() != set(self.keys):
                return None
            tree = [tree[key] for key in self.keys]
        if not isinstance(tree, tuple | list) or len(tree) != len(self.keys):
            return None
        leaves = []
        for child, item in zip(self.children, tree, strict=True):
            if (found := child.match(item)) is None:
                return None
            leaves += found
        return leaves

    def build(self, leaves: Sequence[Any]) -> Any:
        return leaves[0] if self.kind == "leaf" else self._build(iter(leaves))

    def _build(self, leaves: Iterator[Any]) -> Any:
        items = [child._build(leaves) for child in self.children]
        match self.kind:
            case "leaf":
                return next(leaves)
            case "tuple":
                return self.named(*items) if self.named else tuple(items)
            case "dict":
                return (self.named or dict)(zip(self.keys, items, strict=True))
        return items if self.kind == "list" else None

    def __str__(self) -> str:
        return repr(self.build([...] * len(self.paths()))).replace("Ellipsis", "*")


LEAF = Tree("leaf")


def flat_tuple(length: int) -> Tree:
    return Tree("tuple", tuple(range(length)), (LEAF,) * length)


def flatten(tree: object, *, exact: bool = False) -> tuple[list[Any], Tree]:
    """The leaves of a nest, with dicts in sorted key order, and how they are nested.

    If `exact`, dicts keep their order, and a container that could not be built again is a leaf.
    """
    containers.require_walkable(tree, "a nest")
    leaves: list[Any] = []

    def visit(tree: Any) -> Tree:
        if tree is None:
            return Tree("none")
        if exact and type(tree) in (dict, OrderedDict):
            return Tree("dict", tuple(tree), tuple(map(visit, tree.values())), type(tree))
        is_opaque = exact and type(tree) not in (tuple, list) and not hasattr(tree, "_fields")
        if isinstance(tree, dict) and not is_opaque:
            try:
                keys = tuple(sorted(tree))
            except TypeError:
                raise ArgumentError.WrongType("keys", "sortable", describe(list(tree))) from None
            return Tree("dict", keys, tuple(visit(tree[key]) for key in keys))
        if is_opaque or not isinstance(tree, tuple | list):
            leaves.append(tree)
            return LEAF
        children = tuple(visit(item) for item in tree)
        if fields := getattr(tree, "_fields", None):
            return Tree("tuple", fields, children, type(tree))
        kind: Literal["tuple", "list"] = "tuple" if isinstance(tree, tuple) else "list"
        return Tree(kind, tuple(range(len(tree))), children)

    return leaves, visit(tree)


@dataclass(frozen=True)
class Parameter:
    """One argument of a call, which stands for the inputs at its leaves."""

    name: str
    nest: Nest
    inputs: tuple[str, ...]

    @classmethod
    def of(cls, name: str, nest: Nest) -> Parameter:
        """A parameter whose inputs are named by path, as in `params.w`."""
        return cls(name, nest, tuple(".".join(map(str, (name, *path))) for path in nest.paths()))

    def split(self, argument: object) -> Iterable[tuple[str, Any]]:
        """Each input's name, with its leaf of a user's argument."""
        if (leaves := self.nest.match(argument)) is None:
            actual = str(flatten(argument)[1])
            raise ProgramBindingError.NestMismatch(self.name, str(self.nest), actual)
        return zip(self.inputs, leaves, strict=True)


def each_once(given: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """What a user gave for each input. No input may be given twice."""
    found: dict[str, Any] = {}
    for name, leaf in given:
        if name in found:
            raise ProgramBindingError.RepeatedArgument(name)
        found[name] = leaf
    return found
