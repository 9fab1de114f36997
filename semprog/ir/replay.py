"""Remembers the operations that a call of a function came to, and adds them again for a like call.

A call's *key* holds everything that its *expansion* may depend on: the types of its operands, which
of them are the same value, and its other arguments, bit for bit. A call that has no key, or whose
expansion reached beyond its operands, is worked out each time. So is the first call with each key,
since most keys that come once never come again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from operator import itemgetter
from struct import Struct
from sys import _getframe
from types import EllipsisType, NoneType
from typing import Any

from semprog._cache import Cache
from semprog.errors import SemprogError
from semprog.errors.location import SCOPE, Loc, Scoped, caller_loc, is_plumbing, user_frame
from semprog.errors.tracebacks import hide_frames
from semprog.ir.builder import ENTERED
from semprog.ir.intrinsics import SMALL_BYTES, Constant, Require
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


EXPANSIONS = Cache[object, "Expansion"](8192)
"""By function and key."""
_SEEN = [0] * 2**16
"""The hashes of keys that have come lately, each at a place that it decides."""
_SHORTCUTS = 512
_ABSENT: Any = object()

Record = Callable[[Table | None, tuple[Any, ...], dict[str, Any], Any], Any]
"""`record(table, args, keywords, finish)` runs a call in a transaction, and gives its result. It
has a table if the arguments are known to be valid for that, and calls any `finish(start,
result)`."""


def replayed(function: Callable[..., Any], record: Record) -> Callable[..., Any]:
    """`record` with a memory, as a function like `function`.

    The commonest call, one op on one or two bare values, has a shortcut that makes no key.
    """
    shortcuts = Cache[object, Node](_SHORTCUTS)

    @wraps(function)
    def call(x: Any = _ABSENT, y: Any = _ABSENT, /, *rest: Any, **keywords: Any) -> Any:
        short: object = None
        if type(x) is Value and not rest and not keywords:
            table, node = x._table, None
            if y is _ABSENT:
                node, operands = shortcuts.get(short := x._type), (x._index,)
            elif type(y) is Value and y._table is table:
                operands = x._index, y._index  # type: ignore[assignment]
                node = shortcuts.get(short := (x._type, y._type, x._index == y._index))
            if node is not None and table.builder:
                if (loc := table.loc) is None:
                    frame = _getframe(1)
                    if is_plumbing(frame.f_globals.get("__name__")):
                        frame = user_frame(frame)
                    loc = frame.f_code, frame.f_lasti
                    if scope := SCOPE.get():
                        loc = Scoped(loc, scope)
                return table.append_one(node, operands, loc)

        args = () if x is _ABSENT else (x,) if y is _ABSENT else (x, y, *rest)
        items = (*args, *keywords.values()) if keywords else args
        found = x._table if type(x) is Value else y._table if type(y) is Value else _table_of(items)
        parts: list[object] = [function, tuple(keywords)]
        given: Operands = {}
        finish = None
        if not (found and found.builder and add_to_key(items, found, parts, given)):
            found = None
        elif (expansion := EXPANSIONS.get(key := tuple(parts))) is not None:
            return expansion.replay(found, given, found.loc or caller_loc())
        elif _SEEN[place := (hashed := hash(key)) % len(_SEEN)] == hashed:
            finish = partial(remember, found, given, key, short)
        else:
            _SEEN[place] = hashed
        try:
            return record(found, args, keywords, finish)
        except SemprogError as error:
            hide_frames(error)
            raise

    def remember(
        table: Table, given: Operands, key: object, short: Any, start: Transaction, result: Any
    ) -> None:
        if start.only_appended() and (made := Expansion.of(table, start, given, result)):
            EXPANSIONS.put(key, made)
            slots = (0, len(given) - 1) if isinstance(short, tuple) else (0,)
            if short and (node := made.only_node(slots)):
                shortcuts.put(short, node)

    return call


def _table_of(arguments: Sequence[Any]) -> Table | None:
    """The table of a value among the arguments or first in one, or else the current builder's."""
    for item in arguments:
        if type(value := item[0] if type(item) in (tuple, list) and item else item) is Value:
            return value._table
    return entered[-1]._table if (entered := ENTERED.get()) else None


def add_to_key(items: Iterable[Any], table: Table, key: list[object], operands: Operands) -> bool:
    """Adds arguments to a key, and their values to `operands`. False if one cannot be in a key."""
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
            if len(key) + len(parts) > MAX_KEY or not add_to_key(parts, table, key, operands):
                return False
        elif (kind is str or kind is Dim) and len(key) + len(table.scope.dims) <= MAX_KEY:
            bounded = [dim for dim, _ in table.scope.dims.values() if dim.max is not None]
            key += kind, item, tuple(bounded)  # These give a bare name its bound.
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

    def replay(self, table: Table, given: Operands, loc: Loc) -> Any:
        """Adds the rows, on these operands, and gives the call's result."""
        first = len(table.types)
        slots = (*given, *range(first, first + len(self.types) + 1))
        rows = [read(slots) for read in self.reads]
        table.extend(self.nodes, rows, self.firsts(slots), self.types, [loc] * len(rows))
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
    if not isinstance(op, CoreOp) or op.bodies or node.cuts or node.defines:
        return False
    if isinstance(op, Constant) and op.value.nbytes > SMALL_BYTES:
        return False
    return all(dim in declared for dim in node.dims)


def _picker(slots: Sequence[int]) -> _Pick:
    """`itemgetter`, made to give a tuple for fewer than two items too."""
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
