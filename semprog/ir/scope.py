"""The dimensions that a table may use: named ones with their bounds, and the cuts made so far.

A cut is known by its number, which a pass never changes: the table that it fills numbers new cuts
from beyond those of its source. Only a second copy of a cut, as from importing a program twice,
takes another number.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from semprog.errors import ProgramBuildError
from semprog.errors.location import Loc
from semprog.ir.journal import Journal
from semprog.ir.nodes import Node, leaving_cuts
from semprog.ir.op import with_attributes
from semprog.types import Dim, Extent, TensorType
from semprog.types.dims import cut_number, dimensions, substitute
from semprog.types.polynomials import CUT


class Scope:
    """What the names in a table's extents stand for. A body also sees the cuts of `outer`."""

    def __init__(self, journal: Journal, outer: Scope | None = None) -> None:
        self._assign, self.outer = journal.assign, outer
        self.dims: dict[str, tuple[Dim, Loc]] = {}
        self._cuts: dict[str, tuple[Dim, object]] = {}
        """Each cut, and the value that gives its size."""
        self._numbers: dict[tuple[object, Extent | None], int] = {}
        """The number of the cut that has this value for its size, and this bound."""
        self._unused = [0]
        """A number from which no cut is made or reserved."""

    def resolve(self, extent: Extent) -> Extent:
        """`extent` with each bare name replaced by the bounded dimension of that name, if any."""
        if isinstance(extent, int):
            return extent
        bare = [dim for dim in dimensions([extent]) if dim.max is None and dim.name in self.dims]
        known = {d.name or "": own for d in bare if (own := self.dims[d.name or ""][0]) != d}
        return substitute(extent, known) if known else extent

    def declare(self, dims: Iterable[Dim], loc: Loc) -> None:
        """Records named dimensions. A name has one bound."""
        for dim in dims:
            if (name := dim.name or "") not in self.dims:
                self._assign(self.dims, name, (dim, loc))
            elif (known := self.dims[name][0]) != dim:
                raise ProgramBuildError.ConflictingBound(name, str(known.max), str(dim.max))

    def find_cut(self, name: str) -> Dim | None:
        if name in self._cuts:
            return self._cuts[name][0]
        return self.outer.find_cut(name) if self.outer else None

    def require_cuts(self, cuts: Iterable[Dim]) -> None:
        """A cut is made before it is used."""
        for cut in cuts:
            if self.find_cut(cut.name or "") != cut:
                raise ProgramBuildError.ForeignValue(value=f"the extent {cut}")

    def enter(self, node: Node, operands: Sequence[int], loc: Loc) -> None:
        """Takes in what an operation names. A cut is always made from the same value."""
        self.declare(node.dims, loc)
        self.require_cuts(node.cuts)
        for cut in node.defines:
            name, count = cut.name or "", tuple(operands) if node.is_call else operands[1]
            if self._cuts.get(name, (cut, count)) != (cut, count):
                raise ProgramBuildError.DuplicateDimension(str(cut))
            self._assign(self._cuts, name, (cut, count))
            self._assign(self._numbers, (count, cut.max), cut_number(cut))
            self.reserve(cut_number(cut) + 1)

    def reserve(self, count: int) -> None:
        """Keeps new cuts off the first `count` numbers."""
        self._assign(self._unused, 0, max(count, self._unused[0]))

    def numbered(self, op: Any, operands: Sequence[int], types: Sequence[TensorType]) -> Any:
        """An op that makes cuts, with the number of an equal cut, its own if free, or a new one."""
        equal, count = None, len(leaving_cuts(op)) if op.bodies else 1
        if not op.bodies and len(operands) == 2 and 0 <= op.axis < types[0].ndim:
            equal = self._numbers.get((operands[1], types[0].shape[op.axis]))
        own = range(op.number or 0, (op.number or 0) + count)
        free = op.number is not None and all(f"{CUT}{n}" not in self._cuts for n in own)
        number = equal if equal is not None else op.number if free or not count else self._unused[0]
        return op if number == op.number else with_attributes(op, {"number": number})
