"""The remarks that say which repeats were found, and why a near one was not."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from semprog.ir.nodes import Node
from semprog.remarks import Reason, RemarkKind, emit
from semprog.repeats.listing import Listing
from semprog.repeats.search import Repeat
from semprog.types.tensor import write_types

_LIKENESS = 0.6
"""The share of a block's operations that a near repeat has too."""


def shared(category: str, reason: Reason, listing: Listing, repeat: Repeat, what: str) -> None:
    args = {"repeats": len(repeat.starts), "operations": repeat.length}
    message = f"{len(repeat.starts)} repeats of {repeat.length} operations become {what}"
    where = _where(category, listing, repeat.starts[0])
    emit(RemarkKind.PASSED, reason, message=message, args=args, **where)


def missed(category: str, listing: Listing, place: int, message: str) -> None:
    where = _where(category, listing, place)
    emit(RemarkKind.MISSED, Reason.NOT_REPEATED, message=message, **where)


def _where(category: str, listing: Listing, place: int) -> dict[str, Any]:
    operation = listing.block.operation(listing.order[place])
    return {"category": category, "function": listing.block.table.name, "operation": operation}


def near_repeats(
    listing: Listing, repeat: Repeat, taken: Container[int]
) -> Iterator[tuple[int, str]]:
    """Where and how the stretches on either side of a repeat's runs fall short of it."""
    first, length, tokens = repeat.starts[0], repeat.length, listing.tokens.tolist()
    own = Counter(_node(listing, place).op.name for place in range(first, first + length))
    seen: set[int] = set()
    for run in repeat.runs():
        for start, step in ((run.starts[-1] + length, 1), (run.starts[0] - length, -1)):
            places = range(max(start, 0), min(start + length, len(tokens)))[::step]
            free = [place for place in places if place not in taken and place not in seen]
            names = Counter(_node(listing, place).op.name for place in free)
            if (names & own).total() < max(_LIKENESS * length, 2):
                continue
            seen.update(free)
            at = next((p for p in places if tokens[p] != tokens[p - start + first]), None)
            if at is None:
                yield free[0], "its operations are connected in another way"
                continue
            have, want = _node(listing, at), _node(listing, at - start + first)
            if not listing.kinds.may_repeat(have):
                yield at, f"{have.op.name} has effects, or makes a cut"
            elif _shown(have) == _shown(want):
                yield at, f"{have.op.name} has another body, state or derivative rule"
            else:
                yield at, f"it has {_shown(have)} where that has {_shown(want)}"


def _node(listing: Listing, place: int) -> Node:
    return listing.block.nodes[listing.order[place]]


def _shown(node: Node) -> str:
    return f"{node.op!r} on ({write_types(node.operand_types)})"
