"""Expansions: the operations that a call came to, in a form that can be added again.

A call's *key* spells everything that its expansion may depend on: the types of its operands, which
of them are the same value, and its other arguments, bit for bit. A call that has no key, or whose
expansion reached beyond its operands, is worked out each time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from struct import Struct
from types import EllipsisType, NoneType
from typing import Any

from semprog.errors.location import Site
from semprog.ir.intrinsics import Constant, DynamicTruncate, Require
from semprog.ir.nests import LEAF, Tree, flatten
from semprog.ir.nodes import Node
from semprog.ir.op import CoreOp
from semprog.ir.table import Table
from semprog.ir.transaction import Transaction
from semprog.ir.value import Value
from semprog.types import Dim, DType, TensorType
from semprog.types.dims import dimensions
from semprog.types.dtypes import BY_STORAGE

MAX_KEY = 256
MAX_OPERATIONS = 256
MAX_CONSTANT_BYTES = 1024

Operands = dict[int, Value]
"""A call's distinct operands by index, in the order in which its arguments first show them."""

_Pick = Callable[[tuple[int, ...]], tuple[int, ...]]

_EXACT = frozenset({int, bool, NoneType, EllipsisType, type, DType, *map(type, BY_STORAGE)})
"""The classes whose instances are interchangeable if they are equal."""

_BITS: dict[type, Callable[[Any], object]] = {
    float: Struct("d").pack,
    complex: lambda number: Struct("dd").pack(number.real, number.imag),
    **{dtype.type: lambda scalar: scalar.tobytes() for dtype in BY_STORAGE},
}


def spell(items: Iterable[Any], table: Table, key: list[object], operands: Operands) -> bool:
    """Adds arguments to a key, and their values to `operands`. False if one has no spelling."""
    for item in items:
        kind = type(item)
        if kind is Value:
            if item._table is not table:
                return False
            if item._index in operands:
                key.append(list(operands).index(item._index))
            else:
                key.append(item._type)
                operands[item._index] = item
        elif kind in _EXACT:
            key += kind, item
        elif kind in _BITS:
            key += kind, _BITS[kind](item)
        elif kind is tuple or kind is list or kind is slice:
            parts = (item.start, item.stop, item.step) if kind is slice else item
            key += kind, len(parts)
            if len(key) + len(parts) > MAX_KEY or not spell(parts, table, key, operands):
                return False
        elif (kind is str or kind is Dim) and len(key) + len(table.dims) <= MAX_KEY:
            key += kind, item, tuple(table.dimensions())  # These give a bare name its bound.
        else:
            return False
    return len(key) <= MAX_KEY


@dataclass(frozen=True, slots=True)
class Expansion:
    """Rows of a table. They name a value by its *slot*: the operands first, then their results."""

    nodes: tuple[Node, ...]
    types: tuple[TensorType, ...]
    reads: tuple[_Pick, ...]
    """For each row, what picks its operands from the slots."""
    firsts: _Pick
    results: tuple[int, ...]
    nest: Tree

    @classmethod
    def of(cls, table: Table, start: Transaction, given: Operands, result: Any) -> Expansion | None:
        """What was added since `start`; None if adding those rows would not repeat the call."""
        nodes, rows = table.nodes[start.operations :], table.operands[start.operations :]
        declared = dimensions(extent for value in given.values() for extent in value.shape)
        if len(nodes) > MAX_OPERATIONS or not all(_stands_alone(n, declared) for n in nodes):
            return None
        if table.open_bodies and any(isinstance(node.op, Require) for node in nodes):
            return None  # Outside a body, its guard might be attached to an operand's op.
        leaves, nest = flatten(result)
        if not all(isinstance(leaf, Value) for leaf in leaves):
            return None
        own = range(start.values, len(table.types) + 1)  # A last row may have no results.
        slot = {index: position for position, index in enumerate((*given, *own))}.__getitem__
        try:
            reads = tuple([_picker([*map(slot, row)]) for row in rows])
            results = tuple([slot(leaf._index) for leaf in leaves])
        except KeyError:  # The call found an earlier value that it was not given.
            return None
        firsts = _picker([*map(slot, table.firsts[start.operations :])])
        return cls(tuple(nodes), tuple(table.types[start.values :]), reads, firsts, results, nest)

    def replay(self, table: Table, given: Operands, site: Site) -> Any:
        """Adds the rows, on these operands, and gives the call's result."""
        first = len(table.types)
        slots = (*given, *range(first, first + len(self.types) + 1))
        rows = [read(slots) for read in self.reads]
        table.extend(self.nodes, rows, self.firsts(slots), self.types, site)
        if self.nest is LEAF:
            index = slots[self.results[0]]
            return given[index] if index < first else table.value(index)
        indices = [slots[slot] for slot in self.results]
        return self.nest.build([given[i] if i < first else table.value(i) for i in indices])

    def only_node(self, operands: tuple[int, ...]) -> Node | None:
        """The node, if the call's result is the only one of a single op on these slots."""
        slots = tuple(range(max(operands) + 1))
        alone = len(self.nodes) == len(self.types) == 1 and self.nest is LEAF
        direct = alone and self.reads[0](slots) == operands and self.results == (len(slots),)
        return self.nodes[0] if direct else None


def _stands_alone(node: Node, declared: Iterable[Dim]) -> bool:
    """Whether a node is small, and adds nothing to a table but its row."""
    op = node.op
    if not isinstance(op, CoreOp) or isinstance(op, DynamicTruncate) or op.bodies or node.cuts:
        return False
    if isinstance(op, Constant) and op.value.nbytes > MAX_CONSTANT_BYTES:
        return False
    return all(dim in declared for dim in node.dims)


def _picker(slots: Sequence[int]) -> _Pick:
    """`itemgetter`, made to give a tuple for fewer than two items too."""
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
