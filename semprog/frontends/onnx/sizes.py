"""What the program's small values are in terms of sizes, worked out when a shape needs one.

`Floor(Cast(n) / 2)` is computed by the program like any other float. Only if it goes on to be an
extent are its steps retraced, on extents. An integer that no step explains, such as an element of
an input, stands for itself as an *unknown*: a dimension that never enters the program. Unknowns are
only added and multiplied, which is enough to see that `k + 2` is two more than `k`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.frontends.onnx import arithmetic, folding
from semprog.frontends.onnx.bounds import cut_within
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.tensors import Known, Tensor
from semprog.ir import Builder, Value
from semprog.ir.internal import table_of
from semprog.types import Dim, Extent, Guard, dim
from semprog.types.dims import all_ints, dimensions, proves, substitute

_Tensors: TypeAlias = Sequence[Tensor | None]

_LONGEST = 64
"""The most elements of a value that is traced."""

_ON_UNKNOWNS = frozenset({"Add", "Mul", "Neg", "Sub", *folding.MOVED})


class Trace(NamedTuple):
    """A value's elements, if they were found, and what they depend on."""

    elements: Known | None
    conditions: frozenset[Guard] = frozenset()
    inputs: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Found:
    """An integer that the program finds as it runs, and what it is in terms of unknowns."""

    value: Value
    form: Extent


@dataclass
class _Entry:
    value: Value
    """It is kept, so that no other takes its `id`."""
    operands: _Tensors = ()
    step: tuple[OnnxNode, folding.Translate, int] | None = None
    """How it is made. Without a step, it is its one operand, or else nothing explains it."""
    trace: Trace | None = None


@dataclass
class Sizes:
    """The steps that made a builder's small values."""

    builder: Builder
    entries: dict[int, _Entry] = field(default_factory=dict)
    unknowns: dict[Dim, Extent | None] = field(default_factory=dict)
    """For a loop's counter, the number of trips."""
    shared: dict[Hashable, Value] = field(default_factory=dict)

    def note(
        self, ys: _Tensors, node: OnnxNode, xs: _Tensors, translate: folding.Translate
    ) -> None:
        """Remembers how a node made its results."""
        if node.op_type in arithmetic.OPS or node.op_type in folding.MOVED:
            for position, y in enumerate(ys):
                if isinstance(y, Value) and _is_short(y) and all(y is not x for x in xs):
                    self.entries.setdefault(id(y), _Entry(y, xs, (node, translate, position)))

    def alias(self, values: Sequence[Value], originals: Sequence[Value]) -> None:
        """Says that values have passed into a call, or out of one."""
        for value, original in zip(values, originals, strict=True):
            if _is_short(value):
                self.entries[id(value)] = _Entry(value, [original])

    def count(self, counter: Value, trips: Extent) -> None:
        """Says that a value counts from 0 to just below `trips`."""
        self.entries[id(counter)] = _Entry(counter, trace=Trace(self._unknown(counter, trips)))

    def bound(self, value: Value, name: str, most: int) -> bool:
        """Makes a cut of each element that the program finds, if they are a few integers."""

        def extent(x: Extent | Found) -> Extent:
            if not isinstance(x, Found):
                return x
            return self.once((x.form, most), lambda: cut_within(x.value, name, most)).shape[0]

        if value.dtype.kind != "signed" or (found := self.found(value)) is None:
            return False
        elements = Known.of_extents(np.frompyfunc(extent, 1, 1)(found.array), value.dtype)
        self.entries[id(value)] = _Entry(value, trace=Trace(elements))
        return True

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """One value for each key, while it can be used. Cuts by one value are one dimension."""
        if key not in self.shared or table_of(self.shared[key]) is not table_of(self.builder):
            self.shared[key] = make()
        return self.shared[key]

    def known(self, value: Value) -> Known | None:
        """The elements, if they follow from sizes. The program is guarded so that they do."""
        elements = self.trace(value).elements
        if elements is None or self._has_unknowns(elements):
            return None
        self._guard(value)
        return elements

    def found(self, value: Value) -> Known | None:
        """The elements of an integer tensor, each as an extent or else as a `Found`."""
        if (elements := self.trace(value).elements) is None:
            return None
        self._guard(value)
        array = elements.array.astype(object)
        for index, form in np.ndenumerate(array.copy()):
            if not self.is_extent(form):
                array[index] = Found(value[index], form)
        return Known(array, value.dtype)

    def is_extent(self, form: object) -> bool:
        """Whether an element has no unknown."""
        return self.unknowns.keys().isdisjoint(dimensions([form]))

    def stays_within(self, start: Extent, end: Extent, extent: Extent) -> bool:
        """Whether a window of fixed length, which a loop moves steadily, never leaves an axis."""
        moving = [each for each in dimensions([start]) if each in self.unknowns]
        if len(moving) != 1 or (trips := self.unknowns[counter := moving[0]]) is None:
            return False

        def at(form: Extent, trip: Extent) -> Extent:
            return substitute(form, {str(counter.name): trip})

        length, stride = end - start, at(start, counter + 1) - start
        if not (self.is_extent(length) and self.is_extent(stride) and proves(length, ">=", 0)):
            return False
        lowest, highest = (0, trips - 1) if proves(stride, ">=", 0) else (trips - 1, 0)
        steady = proves(stride, ">=", 0) or proves(stride, "<=", 0)
        return (
            steady and proves(at(start, lowest), ">=", 0) and proves(at(end, highest), "<=", extent)
        )

    def trace(self, value: Value) -> Trace:
        """Retraces the steps to a value, of which there may be too many for recursion."""
        pending = [root := self._entry(value)]
        while pending:
            entry = pending[-1]
            before = [self._entry(x) for x in entry.operands if isinstance(x, Value)]
            if entry.trace is None and (untraced := [e for e in before if e.trace is None]):
                pending += untraced
            else:
                pending.pop().trace = entry.trace or self._traced(entry)
        assert root.trace is not None
        return root.trace

    def _entry(self, value: Value) -> _Entry:
        return self.entries.setdefault(id(value), _Entry(value))

    def _traced(self, entry: _Entry) -> Trace:
        value = entry.value
        if not entry.operands:
            names = [value.name] if table_of(value) is table_of(self.builder) and value.name else []
            return Trace(self._unknown(value), inputs=frozenset(names))
        traces = [self.trace(x) if isinstance(x, Value) else Trace(x) for x in entry.operands]
        if entry.step is None:
            return traces[0]
        node, translate, position = entry.step
        operands, inputs = [x.elements for x in traces], [x.inputs for x in traces]
        conditions = [guard for x in traces for guard in x.conditions]
        whole = all(
            (x is None) == (y is None) for x, y in zip(operands, entry.operands, strict=True)
        )
        widens = node.op_type == "Cast" and value.dtype == snp.int64
        exact = node.op_type in _ON_UNKNOWNS or widens or not any(map(self._has_unknowns, operands))
        results = (
            folding.derived(node, operands, translate, conditions) if whole and exact else None
        )
        if results and results[position] is not None:
            return Trace(results[position], frozenset(conditions), frozenset().union(*inputs))
        return Trace(self._unknown(value), inputs=frozenset().union(*inputs))

    def _unknown(self, value: Value, trips: Extent | None = None) -> Known | None:
        if value.dtype not in (snp.int32, snp.int64) or not _is_short(value):
            return None
        array = np.empty(value.shape, object)
        for index in np.ndindex(array.shape):
            array[index] = unknown = dim(f"unknown {len(self.unknowns)}")
            self.unknowns[unknown] = trips
        return Known.of_extents(array, value.dtype)

    def _has_unknowns(self, x: Known | None) -> bool:
        return x is not None and x.symbolic and not all(map(self.is_extent, x.array.flat))

    def _guard(self, value: Value) -> None:
        for guard in sorted(self.trace(value).conditions, key=str):
            self.builder.add_op(ops.Require(guard.lhs, guard.relation, guard.rhs))


def _is_short(value: Value) -> bool:
    return all_ints(value.shape) and proves(value.size, "<=", _LONGEST)
