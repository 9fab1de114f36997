"""The flat storage behind a builder, and behind the program that it becomes.

A value is an index into `types`. An operation is a row of four parallel columns. Both only grow at
the end, so undoing a failed call is mostly cutting the columns back to where they were.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from semprog.errors import ArgumentError, ProgramBuildError
from semprog.errors.base import describe
from semprog.errors.location import (
    OUTER_SCOPE,
    SCOPE,
    Loc,
    caller_loc,
    resolved,
    with_scope,
)
from semprog.ir.arrays import Array, type_of
from semprog.ir.journal import Journal
from semprog.ir.nodes import Node
from semprog.ir.scope import Scope
from semprog.ir.users import Users
from semprog.ir.value import Operation, Value
from semprog.types import Guard, TensorType
from semprog.types.dims import cuts, dimensions

if TYPE_CHECKING:
    from semprog.ir.builder import Builder

CLOSED = -1
"""The `limit` of a table that takes no more values."""
_WIDE = 16
"""The number of operands and results from which the view of an operation is worth keeping."""

_new = object.__new__


class Binding(NamedTuple):
    """An input's default, while the program is built."""

    array: Array
    weight: bool | None
    loc: Loc


def require_same(name: str, first: Binding, second: Binding) -> None:
    """An input that is asked for twice has one array."""
    a, b = first.array, second.array
    if a is not b and (type_of(a) != type_of(b) or a.tobytes() != b.tobytes()):
        raise ProgramBuildError.DuplicateInput(name)


class Table:
    """Values, operations, inputs and bindings."""

    def __init__(self, name: str, limit: int = 2**63, outer: Scope | None = None) -> None:
        self.name, self.limit = name, limit
        self.types: list[TensorType] = []

        self.nodes: list[Node] = []
        self.operands: list[tuple[int, ...]] = []
        self.firsts: list[int] = []
        """Each operation's first result; its other results follow that one."""
        self.locs: list[Loc] = []

        self.inputs: dict[str, int] = {}
        self.input_names: dict[int, str] = {}
        self.value_names: dict[int, str] = {}
        """The names that a text gave to results."""
        self.size_keywords: set[str] = set()
        """The dimensions that need not be read off an input, since a call may name their sizes."""
        self.journal = Journal()
        self.scope = Scope(self.journal, outer)
        self.users = Users(self.operands)
        self._views: dict[int, Operation] = {}

        # The rest serves only while building.
        self.builder: Builder | None = None
        self.bindings: dict[str, Binding] = {}
        self.hoisted: dict[str, tuple[int, Binding]] = {}
        """Bound inputs that an open body has asked for, each with the value that stands for it."""
        self.callees: dict[object, str] = {}
        """For each program that is called, the name under which its bindings are inputs here."""
        self.call_counts: dict[object, int] = {}
        self.moved_guards: dict[Guard, bool] = {}
        """Other programs' guards that a copy has proved, or holds under other dimensions."""
        self.loc: Loc | None = None
        """The location that new operations take, in place of the caller's."""
        self.open_bodies: list[int] = []
        """The first operation of each body that is being recorded, outermost first."""

    def value(self, index: int) -> Value:
        value = _new(Value)
        value._table, value._index, value._type = self, index, self.types[index]
        if (entries := self.journal.entries) is not None:
            entries.append(value)
        return value

    def operation(self, index: int) -> Operation:
        if (view := self._views.get(index)) is None or view._node is not self.nodes[index]:
            view = Operation(self, index)
            if len(view.operands) + len(view.results) >= _WIDE:
                self.journal.assign(self._views, index, view)
        return view

    def results(self, operation: int) -> range:
        first = self.firsts[operation]
        return range(first, first + len(self.nodes[operation].result_types))

    def producer(self, value: int) -> int | None:
        row = bisect_right(self.firsts, value) - 1
        made = row >= 0 and value - self.firsts[row] < len(self.nodes[row].result_types)
        return row if made else None

    def number(self, value: int) -> int:
        """What a result is called in text and files, where all inputs come first."""
        return value + sum(index > value for index in self.inputs.values())

    def here(self) -> Loc:
        return self.loc or caller_loc()

    @contextmanager
    def pinned(self, loc: Loc) -> Iterator[None]:
        """Gives this location to whatever is added within the block."""
        outer, self.loc = self.loc, loc
        try:
            yield
        finally:
            self.loc = outer

    @contextmanager
    def within_body(self) -> Iterator[None]:
        """Makes what is added within the block a body's, which may change nothing outside it."""
        outer = self.open_bodies
        try:
            self.open_bodies = [*outer, len(self.nodes)]
            yield
        finally:
            self.open_bodies = outer

    def require_open(self) -> None:
        if self.limit == CLOSED:
            raise ProgramBuildError.Frozen(self.name)

    def require_own(self, value: object, argument: str = "an operand") -> int:
        """The index of a value of this table."""
        if not isinstance(value, Value):
            raise ArgumentError.WrongType(argument, "a Value", describe(value))
        if value._table is not self or value._index >= len(self.types):
            raise ProgramBuildError.ForeignValue(value=repr(value))
        return value._index

    def _refuse(self) -> NoReturn:
        self.require_open()
        raise ProgramBuildError.TooManyValues(limit=self.limit)

    def add_parameter(self, type: TensorType) -> int:
        """Adds a value that no operation makes."""
        if len(self.types) >= self.limit:
            self._refuse()
        self.types.append(type)
        return len(self.types) - 1

    def add_input(self, name: str, type: TensorType, loc: Loc) -> int:
        if name in self.inputs:
            raise ProgramBuildError.DuplicateInput(name)
        if cuts(type.shape) and self.scope.outer is None:
            extent = f"an extent that depends on data, in {type},"
            raise ProgramBuildError.ForeignValue(value=extent)
        self.scope.declare(dimensions(type.shape), loc)
        index = self.add_parameter(type)
        self.journal.assign(self.inputs, name, index)
        self.journal.assign(self.input_names, index, name)
        return index

    def bound_input(self, name: str, binding: Binding) -> int:
        """The bound input of this name, which is added if need be, from within a body too."""
        if name in self.inputs:
            require_same(name, self.bindings.get(name, binding), binding)
            return self.inputs[name]
        if name in self.hoisted:
            require_same(name, self.hoisted[name][1], binding)
            return self.hoisted[name][0]
        if self.open_bodies:
            index = self.add_parameter(type_of(binding.array))
            self.journal.assign(self.hoisted, name, (index, binding))
            return index
        self.journal.assign(self.bindings, name, binding)
        return self.add_input(name, type_of(binding.array), binding.loc)

    @contextmanager
    def scoped(self, scope: str, outer: str | None = None) -> Iterator[None]:
        """Makes this the scope of what is added. With `outer`, it is relative to that."""
        loc, tokens = self.loc, (SCOPE.set(scope), OUTER_SCOPE.set(outer or OUTER_SCOPE.get()))
        try:
            self.loc = loc and with_scope(loc, scope)
            yield
        finally:
            self.loc = loc
            SCOPE.reset(tokens[0])
            OUTER_SCOPE.reset(tokens[1])

    def append(self, node: Node, operands: tuple[int, ...], loc: Loc) -> range:
        """Adds an operation, and gives its results. Call this within a transaction."""
        types = self.types
        first = len(types)
        end = first + len(node.result_types)
        if end > self.limit:
            self._refuse()
        if not node.is_plain:
            self.scope.enter(node, operands, loc)
        types += node.result_types
        self.nodes.append(node)
        self.operands.append(operands)
        self.firsts.append(first)
        self.locs.append(loc)
        return range(first, end)

    def append_one(self, node: Node, operands: tuple[int, ...], loc: Loc) -> Value:
        """The fast path of `append`, for a plain node with one result. It needs no transaction."""
        index = len(self.types)
        if index >= self.limit:
            self._refuse()
        value = _new(Value)
        value._table = self
        value._index = index
        value._type = type = node.result_types[0]
        if (entries := self.journal.entries) is not None:
            entries.append(value)
        try:
            self.operands.append(operands)
            self.firsts.append(index)
            self.locs.append(loc)
            self.nodes.append(node)
            self.types.append(type)
        except BaseException:
            if len(self.types) == index:
                self.truncate(len(self.operands) - 1, index)
            raise
        return value

    def extend(
        self,
        nodes: Sequence[Node],
        operands: Iterable[tuple[int, ...]],
        firsts: Iterable[int],
        types: Sequence[TensorType],
        locs: Sequence[Loc],
    ) -> None:
        """Adds all of these rows or none. The scope must have what their nodes name."""
        operations, values = len(self.nodes), len(self.types)
        if values + len(types) > self.limit:
            self._refuse()
        try:
            self.operands += operands
            self.firsts += firsts
            self.locs += locs
            self.nodes += nodes
            self.types += types
        except BaseException:
            self.truncate(operations, values)
            raise

    def truncate(self, operations: int, values: int) -> None:
        self.users.truncate(operations)
        for column in (self.nodes, self.operands, self.firsts, self.locs):
            del column[operations:]
        del self.types[values:]

    def close(self) -> None:
        """Ends building."""
        self.limit, self.builder, self.loc = CLOSED, None, None
        self.bindings, self.moved_guards, self.scope.outer = {}, {}, None
        self.callees, self.call_counts = {}, {}

    def __getstate__(self) -> dict[str, Any]:
        if self.limit != CLOSED:
            raise ArgumentError.WrongType("what is pickled", "frozen", "an open builder's")
        scope = Scope(self.journal)
        scope.dims = {name: (dim, resolved(loc)) for name, (dim, loc) in self.scope.dims.items()}
        shared: dict[Loc, Loc] = {}
        locs = [shared.setdefault(place, place) for place in map(resolved, self.locs)]
        return {**vars(self), "locs": locs, "scope": scope, "_views": {}}
