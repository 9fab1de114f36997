"""Lets a loop carry extents that depend on data.

A loop's carry has one type. So such an axis travels padded to its bound, with its size in a scalar
beside it, and is cut again wherever the user's code sees it.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.errors import InferenceError
from semprog.ir import Value
from semprog.numpy._recording import emit
from semprog.types import Extent, Guard, max_dim
from semprog.types.dims import cuts, proves, upper_bounds

_Place = tuple[int, int]
"""A leaf of the carry, and one of its axes."""


class RaggedAxes:
    """The axes of a carry whose extents change from step to step."""

    def __init__(self) -> None:
        self._groups: list[tuple[list[_Place], Extent]] = []
        """Axes that have kept one extent so far, with their bound."""

    def learn(self, given: Sequence[Value], results: Sequence[Value]) -> bool:
        """Takes in a step from `given` to `results`, and says whether it must be recorded again."""
        known = {
            place: (n, top) for n, (places, top) in enumerate(self._groups) for place in places
        }
        changes: dict[tuple[Extent, Extent], list[_Place]] = {}
        for leaf, (x, y) in enumerate(zip(given, results, strict=True)):
            for axis, pair in enumerate(zip(x.shape, y.shape, strict=False)):
                if (leaf, axis) in known or (pair[0] != pair[1] and cuts(pair)):
                    changes.setdefault(pair, []).append((leaf, axis))
        groups = []
        for pair, places in changes.items():
            tops = [known[place][1] for place in places if place in known] or map(_bound, pair)
            groups.append((places, max_dim(*tops)))
        settled = [places for places, _ in groups] == [places for places, _ in self._groups]
        self._groups = groups
        return not settled

    def padded(self, leaves: Sequence[Value]) -> list[Value]:
        """What the loop carries for these leaves."""
        carried, sizes = list(leaves), []
        for places, bound in self._groups:
            extent = leaves[places[0][0]].shape[places[0][1]]
            if cuts([extent]) and not proves(extent, "<=", bound):
                reason = "what a loop carries must stay within its bound"
                raise InferenceError.Unprovable(reason, Guard(extent, "<=", bound))
            sizes.append(snp.asarray(extent, snp.int32))
            for leaf, axis in places:
                like = snp.zeros([bound if i == axis else 0 for i in range(axis + 1)], np.bool_)
                carried[leaf] = emit(ops.PadToMatch(axis), carried[leaf], like)
        return carried + sizes

    def cut(self, carried: Sequence[Value]) -> list[Value]:
        """The leaves in what the loop carries."""
        count = len(carried) - len(self._groups)
        leaves = list(carried[:count])
        for (places, _), size in zip(self._groups, carried[count:], strict=True):
            for leaf, axis in places:
                leaves[leaf] = emit(ops.DynamicTruncate(axis), leaves[leaf], size)
        return leaves


def _bound(extent: Extent) -> Extent:
    *_, top = extent, *upper_bounds(extent)
    if cuts([top]):
        raise InferenceError.InvalidAttribute(f"a loop carries {extent}, which has no known bound")
    return top
