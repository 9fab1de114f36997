"""What every transform must keep: bindings, effects in order, and guards."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from semprog.errors import SemanticTransformError
from semprog.errors.base import blame
from semprog.errors.location import Loc
from semprog.ir import Operation, Program, Resource
from semprog.ir.block import Block
from semprog.ir.internal import block_of, loc_of, node_of, table_of
from semprog.ir.nodes import Node, identity_of, path_of
from semprog.transforms.context import Ledger
from semprog.types import Guard


@dataclass(frozen=True)
class Event:
    """An operation with effects, or one run of it. `key` finds it in the other program."""

    key: Any
    node: Node
    loc: Loc

    def __str__(self) -> str:
        return repr(self.node.op)


def keeps_bindings(source: Program, result: Program, ledger: Ledger) -> None:
    kept = set(map(id, result.bindings.values()))
    lost = [n for n, x in source.bindings.items() if id(x) not in kept and n not in ledger.inputs]
    if lost:
        raise SemanticTransformError.DroppedBindings(inputs=lost)


def events(
    block: Block,
    released: Collection[object] = (),
    within: Hashable = (),
    calls: tuple[object, ...] = (),
) -> Iterator[Event]:
    """The operations that have effects of their own, once for each call path.

    An event's key is where it is nested, its identity along its call path, and its effects.
    """
    for node, loc in zip(block.nodes, block.locs, strict=True) if block.effects else ():
        path, identity = (*calls, *path_of(node)), identity_of(node, calls)
        is_kept = bool(node.effects) and not any(
            token in released for token in (node.identity, *path_of(node))
        )
        if node.is_call and is_kept:
            yield from events(node.bodies[0], released, within, path)
        for position, body in enumerate(() if node.is_call else node.bodies):
            inner = (within, identity, position) if is_kept else within
            yield from events(body, released, inner, calls)
        if is_kept and not node.bodies:
            yield Event((within, identity, frozenset(node.effects)), node, loc)


def keeps_effects(source: Program, result: Program, ledger: Ledger) -> None:
    before = list(events(block_of(source), ledger.effects))
    tokens = {event.key[1][-1] for event in before}
    after = [e for e in events(block_of(result), ledger.effects) if e.key[1][-1] in tokens]
    expected, actual = (Counter(event.key for event in events) for events in (before, after))
    for event in before:
        if actual[event.key] < expected[event.key]:
            raise blame(SemanticTransformError.DroppedEffect(str(event)), event.loc)
    for event in after:
        if actual[event.key] > expected[event.key]:
            raise blame(SemanticTransformError.RepeatedEffect(str(event)), event.loc)
    if swap := find_swap(before, after):
        first, second, resource = swap
        error = SemanticTransformError.ReorderedEffects(str(first), str(second), str(resource))
        raise blame(error, second.loc)


def find_swap(
    before: Sequence[Event], after: Sequence[Event]
) -> tuple[Event, Event, Resource] | None:
    """Two events on one resource, at least one a write, whose order `after` has turned round.

    Both sequences hold the same keys, equally often.
    """
    places: dict[Hashable, list[int]] = {}
    for place in reversed(range(len(after))):
        places.setdefault(after[place].key, []).append(place)
    # For each resource, the access and the write so far that come latest in `after`.
    latest: dict[tuple[Resource, bool], tuple[int, Event]] = {}
    for event in before:
        place = places[event.key].pop()
        for effect in event.node.effects:
            writes = effect.access == "write"
            rival = latest.get((effect.resource, not writes))
            if rival is not None and rival[0] > place:
                return rival[1], event, effect.resource
            for slot in {(effect.resource, False), (effect.resource, writes)}:
                if slot not in latest or latest[slot][0] < place:
                    latest[slot] = place, event
    return None


def _held_guards(program: Program, released: set[Operation]) -> Iterator[tuple[Guard, Operation]]:
    """Each guard with each operation that needs it and is not released, nor within one that is."""
    for operation in program.operations:
        if operation.guards and operation not in released:
            bodies = operation.op.bodies
            if node_of(operation).is_call:  # Its guards are its body's, under other names.
                tables = {block.table for block in block_of(bodies[0]).all_blocks()}
                if tables.isdisjoint(map(table_of, released)):
                    yield from ((guard, operation) for guard in operation.guards)
                continue
            for body in bodies:
                yield from _held_guards(body, released)
            inherited = {guard for body in bodies for guard in body.guards}
            yield from ((guard, operation) for guard in operation.guards if guard not in inherited)


def keeps_guards(source: Program, result: Program, ledger: Ledger, moved: Iterable[Guard]) -> None:
    missing = block_of(source).guards.keys() - block_of(result).guards.keys() - set(moved)
    lost = {guard for guard in missing if guard.decide() is not True}
    for guard, operation in _held_guards(source, ledger.operations) if lost else ():
        if guard in lost:
            raise blame(
                SemanticTransformError.DroppedGuard(guard, operation.op.name), loc_of(operation)
            )
