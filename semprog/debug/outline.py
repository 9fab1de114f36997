"""Shortens scopes to a depth, so that a profile or a drawing shows a model by its parts."""

from __future__ import annotations

from collections.abc import Callable, Collection
from itertools import takewhile

from semprog.errors import ArgumentError
from semprog.errors.base import describe
from semprog.errors.location import join_scopes, scope_of
from semprog.ir.block import Block


def scopes_in(block: Block, outer: str = "") -> set[str]:
    """The scopes of a block's operations, and of those in its body if it is just one call."""
    scopes = [join_scopes(outer, scope_of(loc)) for loc in block.locs]
    if len(scopes) == 1 and block.nodes[0].is_call:
        return scopes_in(block.bodies[0], scopes[0])
    return set(scopes)


def levels(scopes: Collection[str], depth: int) -> int:
    """How many levels of these scopes to show. One that holds all the others is not counted."""
    if type(depth) is not int or depth < 1:
        raise ArgumentError.InvalidValue("depth", "a positive count", describe(depth))
    paths = [scope.split("/") if scope else [] for scope in scopes]
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))))
    return depth + (shared if any(path[shared:] for path in paths) else 0)


def cutter(scopes: Collection[str], depth: int) -> Callable[[str], str]:
    """Gives the part of each of these scopes that is shown."""
    count = levels(scopes, depth)
    return lambda scope: "/".join(scope.split("/")[:count])
