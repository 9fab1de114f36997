"""The flat storage behind a builder, and behind the program that it becomes.

A value is an index into `types`. An operation is an index into four parallel columns. Both only
grow at the end, so undoing a failed call is cutting the columns back to where they were.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count
from sys import _getframe
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from semprog.errors import ArgumentError, ProgramBuildError
from semprog.errors.base import describe
from semprog.errors.location import Site, caller_site, is_plumbing, resolve, user_frame
from semprog.ir.arrays import Array
from semprog.ir.intrinsics import DynamicTruncate
from semprog.ir.nodes import Node
from semprog.ir.value import Value
from semprog.types import Dim, Extent, Guard, TensorType
from semprog.types.dims import cuts, dimensions, substitute
from semprog.types.polynomials import CUT

if TYPE_CHECKING:
    from semprog.ir.builder import Builder

CLOSED = -1
"""The `limit` of a table that takes no more values."""

_new = object.__new__


class Edit(NamedTuple):
    """An item of a list or a dict, as it is to be. None deletes it."""

    container: Any
    key: Any
    item: Any

    def apply(self) -> None:
        if self.item is None:
            del self.container[self.key]
        else:
            self.container[self.key] = self.item


class Table:
    """Values, operations, inputs, dimensions and bindings."""

    def __init__(self, name: str, limit: int) -> None:
        self.name = name
        self.limit = limit
        self.types: list[TensorType] = []

        self.nodes: list[Node] = []
        self.operands: list[tuple[int, ...]] = []
        self.firsts: list[int] = []
        """Each operation's first result; its other results follow that one."""
        self.sites: list[Site] = []

        self.inputs: dict[str, int] = {}
        self.input_names: dict[int, str] = {}
        self.dims: dict[str, tuple[Dim, Site]] = {}

        # The rest serves only while building.
        self.builder: Builder | None = None
        self.bindings: dict[str, tuple[Array, Site]] = {}
        self.cuts: dict[str, tuple[Dim, int]] = {}
        """Each dimension that depends on data, and the value that gives its size."""
        self.moved_guards: list[Guard] = []
        """Other programs' guards that a copy has proved, or holds under other dimensions."""
        self.site: Site | None = None
        """The site that new operations take, in place of the caller's."""
        self.open_bodies: list[int] = []
        """The first operation of each body that is being recorded, outermost first."""
        self.journal: list[Value | Edit] | None = None
        """Within a transaction: the values handed out, and the edits that undo others."""

    def value(self, index: int) -> Value:
        value = _new(Value)
        value._table, value._index, value._type = self, index, self.types[index]
        if self.journal is not None:
            self.journal.append(value)
        return value

    def results(self, operation: int) -> range:
        first = self.firsts[operation]
        return range(first, first + len(self.nodes[operation].result_types))

    def producer(self, value: int) -> int | None:
        operation = bisect_right(self.firsts, value) - 1
        return operation if operation >= 0 and value in self.results(operation) else None

    def number(self, value: int) -> int:
        """What a result is called in text and files, where all inputs come first."""
        return value + sum(index > value for index in self.inputs.values())

    def numbering(self) -> list[int]:
        """The numbers of all values."""
        numbers = [0] * len(self.types)
        results = (value for value in range(len(numbers)) if value not in self.input_names)
        for number, value in enumerate((*self.inputs.values(), *results)):
            numbers[value] = number
        return numbers

    def dimensions(self) -> list[Dim]:
        return [dim for dim, _ in self.dims.values()]

    def here(self) -> Site:
        return self.site or caller_site()

    @contextmanager
    def pinned(self, site: Site) -> Iterator[None]:
        """Gives this site to whatever is added within the block."""
        outer, self.site = self.site, site
        try:
            yield
        finally:
            self.site = outer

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

    def resolve_dims(self, extent: Extent) -> Extent:
        """`extent` with each bare name replaced by the bounded dimension of that name, if any."""
        bare = [dim.name for dim in dimensions([extent]) if dim.max is None]
        known = {name: self.dims[name][0] for name in bare if name in self.dims}
        return substitute(extent, known) if known else extent

    def declare(self, dims: Iterable[Dim], site: Site) -> None:
        """Records named dimensions. A name has one bound."""
        added: dict[str, tuple[Dim, Site]] = {}
        for dim in dims:
            name = dim.name or ""
            known = (self.dims.get(name) or added.setdefault(name, (dim, site)))[0]
            if known != dim:
                raise ProgramBuildError.ConflictingBound(name, str(known.max), str(dim.max))
        self.dims.update(added)

    def numbered(self, op: DynamicTruncate, operands: Sequence[int]) -> DynamicTruncate:
        """`op` with the number of an equal cut, or else its own or the next that is free."""
        if len(operands) != 2 or not 0 <= op.axis < self.types[operands[0]].ndim:
            return op  # Inference refuses it.
        bound, own = self.types[operands[0]].shape[op.axis], op.number or 0
        same = (name for name, (d, k) in self.cuts.items() if (d.max, k) == (bound, operands[1]))
        free = (name for number in count(own) if (name := f"{CUT}{number}") not in self.cuts)
        return op._replace({"number": int(next(chain(same, free)).removeprefix(CUT))})

    def _declare_cuts(self, node: Node, operands: tuple[int, ...]) -> None:
        """A cut is made before it is used, and always from the same value."""
        for cut in node.cuts:
            name = cut.name or ""
            if cut == node.defines:
                if self.cuts.setdefault(name, (cut, operands[1])) != (cut, operands[1]):
                    raise ProgramBuildError.DuplicateDimension(str(cut))
            elif name not in self.cuts or self.cuts[name][0] != cut:
                raise ProgramBuildError.ForeignValue(value=f"the extent {cut}")

    def add_parameter(self, type: TensorType) -> int:
        """Adds a value that no operation makes."""
        if len(self.types) >= self.limit:
            self._refuse()
        self.types.append(type)
        return len(self.types) - 1

    def add_input(self, name: str, type: TensorType, site: Site) -> int:
        if name in self.inputs:
            raise ProgramBuildError.DuplicateInput(name)
        if self.builder and cuts(type.shape):
            raise ProgramBuildError.ForeignValue(
                value=f"an extent that depends on data, in {type},"
            )
        self.declare(dimensions(type.shape), site)
        index = self.inputs[name] = self.add_parameter(type)
        self.input_names[index] = name
        return index

    def append(self, node: Node, operands: tuple[int, ...], site: Site) -> range:
        """Adds an operation, and gives its results. Call this within a transaction."""
        types = self.types
        first = len(types)
        end = first + len(node.result_types)
        if end > self.limit:
            self._refuse()
        if node.dims:
            self.declare(node.dims, site)
        if node.cuts and self.builder:
            self._declare_cuts(node, operands)
        types += node.result_types
        self.nodes.append(node)
        self.operands.append(operands)
        self.firsts.append(first)
        self.sites.append(site)
        return range(first, end)

    def append_simple(self, node: Node, operands: tuple[int, ...]) -> Value:
        """The fast path of `append`, for a node with one result and no new dimensions.

        It needs no transaction. Its caller is the function that the user called.
        """
        index = len(self.types)
        if index >= self.limit:
            self._refuse()
        site = self.site
        if site is None:
            frame = _getframe(2)
            if is_plumbing(frame.f_globals.get("__name__")):
                frame = user_frame(frame)
            site = frame.f_code, frame.f_lasti
        value = _new(Value)
        value._table = self
        value._index = index
        value._type = type = node.result_types[0]
        if self.journal is not None:
            self.journal.append(value)
        try:
            self.operands.append(operands)
            self.firsts.append(index)
            self.sites.append(site)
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
        site: Site,
    ) -> None:
        """Adds all of these rows or none. Their nodes must have no new dimensions and no cuts."""
        operations, values = len(self.nodes), len(self.types)
        if values + len(types) > self.limit:
            self._refuse()
        try:
            self.operands += operands
            self.firsts += firsts
            self.sites += [site] * len(nodes)
            self.nodes += nodes
            self.types += types
        except BaseException:
            self.truncate(operations, values)
            raise

    def assign(self, container: Any, key: Any, item: Any) -> None:
        """Sets `container[key]`, or deletes it for None, in a way that a transaction can undo."""
        old = container.get(key) if isinstance(container, dict) else container[key]
        Edit(container, key, item).apply()
        if self.journal is not None:
            self.journal.append(Edit(container, key, old))

    def truncate(self, operations: int, values: int) -> None:
        for column in (self.nodes, self.operands, self.firsts, self.sites):
            del column[operations:]
        del self.types[values:]

    def close(self) -> None:
        """Ends building."""
        self.limit, self.builder, self.site = CLOSED, None, None
        self.bindings, self.moved_guards = {}, []

    def __getstate__(self) -> dict[str, Any]:
        if self.limit != CLOSED:
            raise ArgumentError.WrongType("what is pickled", "frozen", "an open builder's")
        dims = {name: (dim, resolve(site)) for name, (dim, site) in self.dims.items()}
        shared: dict[Site, Site] = {}
        sites = [shared.setdefault(place, place) for place in map(resolve, self.sites)]
        return {**vars(self), "sites": sites, "dims": dims}
