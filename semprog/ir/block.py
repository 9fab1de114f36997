"""The structure of a frozen program or body, and the analyses that tools share.

A `Program` is a block with what lies outside its fingerprint: nests, bindings and remarks.
"""

from __future__ import annotations

import hashlib
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from semprog._threads import cached_property
from semprog.errors.location import Loc, join_scopes, scope_of, with_scope
from semprog.ir.effects import Effect
from semprog.ir.extension import ExtensionOp
from semprog.ir.nodes import Node
from semprog.ir.op import state_of
from semprog.ir.table import Table
from semprog.types import Dim, Guard
from semprog.types.dims import cut_number, cuts


class Block:
    """A closed table and its outputs. The columns and their queries are the table's own."""

    def __init__(self, table: Table, outputs: Iterable[int], written: Block | None = None) -> None:
        self.table, self.outputs, self._written = table, tuple(outputs), written
        self.types, self.inputs, self.dims = table.types, table.inputs, table.scope.dims
        self.nodes, self.operands = table.nodes, table.operands
        self.firsts, self.locs = table.firsts, table.locs
        self.results, self.producer, self.users = table.results, table.producer, table.users.of
        self.value, self.operation = table.value, table.operation

    @property
    def written(self) -> Block:
        """The block with its extents and guards as its file has them, to hash, print and save."""
        return self._written or self

    def dimensions(self) -> list[Dim]:
        return [dim for dim, _ in self.dims.values()]

    def numbering(self) -> list[int]:
        """What each value is called in text and files, where all inputs come first."""
        numbers = [0] * len(self.types)
        results = (value for value in range(len(numbers)) if value not in self.table.input_names)
        for number, value in enumerate((*self.inputs.values(), *results)):
            numbers[value] = number
        return numbers

    @cached_property
    def distinct_nodes(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(self.nodes))

    @cached_property
    def bodies(self) -> tuple[Block, ...]:
        """The distinct bodies of its own operations."""
        return tuple(dict.fromkeys(body for node in self.distinct_nodes for body in node.bodies))

    def all_blocks(self) -> list[Block]:
        """The block, and each distinct body within it at any depth."""
        found, seen = [self], {self}
        for block in found:
            found += [body for body in block.bodies if body not in seen]
            seen.update(block.bodies)
        return found

    def all_nodes(self) -> list[Node]:
        return [node for block in self.all_blocks() for node in block.distinct_nodes]

    def all_operations(self, seen: set[Block] | None = None) -> Iterator[tuple[Block, int, Node]]:
        """The block, index and node of each operation in order. A shared body comes only once."""
        seen = set() if seen is None else seen
        for index, node in enumerate(self.nodes):
            yield self, index, node
            for body in node.bodies:
                if body not in seen:
                    seen.add(body)
                    yield from body.all_operations(seen)

    @cached_property
    def effects(self) -> tuple[Effect, ...]:
        return tuple(dict.fromkeys(e for node in self.distinct_nodes for e in node.effects))

    @cached_property
    def depth(self) -> int:
        """How deeply bodies nest in it."""
        return 1 + max((body.depth for body in self.bodies), default=-1)

    @cached_property
    def extensions(self) -> tuple[ExtensionOp, ...]:
        """The extension ops in it and in its bodies."""
        return tuple(node.op for node in self.all_nodes() if isinstance(node.op, ExtensionOp))

    @cached_property
    def objects(self) -> bytes:
        """A hash of the identities of the Python objects that decide what it does, in order."""
        hidden = {
            node: repr([id(node.op)] if isinstance(node.op, ExtensionOp) else node.computation[1:])
            for node in self.distinct_nodes
            if isinstance(node.op, ExtensionOp)
            or ((node.bodies or getattr(node.op, "_has_state", False)) and _is_opaque(node))
        }
        listed = "".join(hidden.get(node, "") for node in self.nodes) if hidden else ""
        return hashlib.sha256(listed.encode()).digest() if listed else b""

    @cached_property
    def guards(self) -> dict[Guard, tuple[str, Loc]]:
        """Each guard, with the name and location of the first op that needs it."""
        found: dict[Guard, tuple[str, Loc]] = {}
        if any(node.guards for node in self.distinct_nodes):
            for node, loc in zip(self.nodes, self.locs, strict=True):
                for guard in node.guards:
                    inner = (body.guards[guard] for body in node.bodies if guard in body.guards)
                    name, at = next(inner, (node.op.name, with_scope(loc, "")))
                    found.setdefault(
                        guard, (name, with_scope(at, join_scopes(scope_of(loc), scope_of(at))))
                    )
        return found

    @cached_property
    def cuts(self) -> dict[Dim, bool]:
        """The cuts that it names, and whether each is made here before it is used."""
        extents = (extent for value in self.inputs.values() for extent in self.types[value].shape)
        found = dict.fromkeys(cuts(extents), False)
        for node in self.distinct_nodes:
            for cut in (*node.cuts, *node.defines):
                found.setdefault(cut, cut in node.defines)
        return found

    @cached_property
    def cut_count(self) -> int:
        """One more than the highest number of a cut in it or its bodies; 0 if there is none."""
        counts = chain(
            (cut_number(cut) + 1 for cut in self.cuts), (b.cut_count for b in self.bodies)
        )
        return max(counts, default=0)

    @cached_property
    def last_uses(self) -> dict[int, list[int]]:
        """For each operation, the values that nothing needs after it."""
        last = {v: i for i, operands in enumerate(self.operands) for v in operands}
        dying: dict[int, list[int]] = {}
        for value in last.keys() - set(self.outputs):
            dying.setdefault(last[value], []).append(value)
        return dying

    @cached_property
    def digest(self) -> str:
        """A hash of the structure that leaves out the inputs' names, which a body does not have."""
        written = self.written
        inputs = [written.types[index] for index in self.inputs.values()]
        bounds = sorted((str(dim), str(dim.max)) for dim in written.dimensions())
        digest = hashlib.sha256(repr((inputs, bounds, len(self.nodes))).encode())
        digest.update(b"".join(node.digest for node in written.nodes))
        digest.update(array("q", map(len, self.operands)))
        references = chain(chain.from_iterable(self.operands), self.outputs)
        digest.update(array("q", map(self.numbering().__getitem__, references)))
        return digest.hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        return Block, (self.table, self.outputs, self._written)


def _is_opaque(node: Node) -> bool:
    return any(state is not None for state in state_of(node.op)) or bool(node.computation[2])
