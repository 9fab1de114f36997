"""Adds a derivative without its dead code, or refuses it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from semprog.autodiff.pullback import Pullback
from semprog.autodiff.walk import traced
from semprog.errors.base import blame
from semprog.errors.location import scope_of
from semprog.ir import Value
from semprog.ir.internal import index_of, table_of
from semprog.ir.pruning import Pruning
from semprog.numpy._recording import current


def finished(derive: Callable[[], Sequence[Value]]) -> list[Value]:
    """What `derive` adds and gives, with only the operations that are live."""
    block, captures = traced([], derive)
    pruning = Pruning(table := table_of(current()))
    start, pruning.calls = len(table.nodes), ((), scope_of(table.here()))
    results = pruning.inline(block, map(index_of, captures))
    for node, loc in (
        zip(table.nodes[start:], table.locs[start:], strict=True) if block.extensions else ()
    ):
        inner = (row for body in node.bodies if body.extensions for row in body.all_operations())
        for op, at in ((node.op, loc), *((n.op, b.locs[i]) for b, i, n in inner)):
            if isinstance(op, Pullback):
                raise blame(op.refusal(), at)
    return list(map(table.value, results))
