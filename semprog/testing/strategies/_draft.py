"""A random program under construction, and the choices that its steps are made of.

A draft fixes a *witness*, a size for each dimension. A step adds only guards that hold there, and
bindings have those sizes, so that every program has arguments that it accepts.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from hypothesis import strategies as st

from semprog import ops
from semprog.ir import Builder, Op, Value
from semprog.testing.strategies._tensors import SMALL_SIZES, arrays, dtypes, tensor_types
from semprog.types import Dim, DType, Extent, Shape, TensorType
from semprog.types.dims import measure
from semprog.types.dtypes import ANY, INEXACT, Kind, bool_

_T = TypeVar("_T")
Move = Callable[["Draft"], object]

_MAX_RANK = 4
_MAX_ELEMENTS = 256


class Draft:
    """A builder, the values that the next step can use, and a source of choices."""

    def __init__(self, draw: st.DrawFn, steps: Sequence[Move], *, exact: bool) -> None:
        self.draw, self.steps, self.exact = draw, steps, exact
        self.builder = Builder("random")
        self.values: list[Value] = []
        self.witness: dict[Dim, int] = {}
        self.depth = 0
        self._inputs = 0

    def pick(self, options: Sequence[_T]) -> _T:
        return options[self.between(0, len(options) - 1)]

    def between(self, low: int, high: int) -> int:
        return self.draw(st.integers(low, high))

    def flip(self) -> bool:
        return self.draw(st.booleans())

    def shuffled(self, items: Sequence[_T]) -> tuple[_T, ...]:
        return tuple(self.draw(st.permutations(items)))

    def axes(self, x: Value) -> tuple[int, ...]:
        """Some of a value's axes, ascending."""
        return tuple(axis for axis in range(x.ndim) if self.flip())

    def axis(self, x: Value) -> int:
        return self.between(0, x.ndim - 1)

    def extent(self) -> Extent:
        """A small size, or a dimension that an input has."""
        extents: list[Extent] = [*SMALL_SIZES, *self.witness, *self.witness]
        return self.pick(extents)

    def size(self, extent: Extent) -> int:
        """An extent at the witness."""
        return int(measure(extent, {str(d.name): size for d, size in self.witness.items()}))

    def rounding(self, kinds: Sequence[Kind]) -> list[Kind]:
        """Those of `kinds` that an op which rounds floats may be given."""
        return [kind for kind in kinds if not (self.exact and kind in INEXACT)]

    def dtype(self, kinds: Sequence[Kind] = ANY) -> DType:
        return self.draw(dtypes(kinds=kinds))

    def add(self, op: Op, *operands: Value) -> Value:
        """Adds an op of one result."""
        return self.keep(*self.builder.add_op(op, *operands))[0]

    def keep(self, *values: Value) -> Sequence[Value]:
        """Offers values to later steps, unless they may be large."""
        largest = {str(d.name): max(SMALL_SIZES) for d in self.witness}
        self.values += [
            value
            for value in values
            if value.ndim <= _MAX_RANK and measure(value.type.size, largest) <= _MAX_ELEMENTS
        ]
        return values

    def recent(self, values: Sequence[Value]) -> Value:
        """One of `values`. The later are the likelier, so that steps form chains."""
        return self.pick(values[::-1][: self.pick([1, 3, len(values)])])

    def operand(self, kinds: Sequence[Kind] = ANY, min_rank: int = 0) -> Value:
        """A value of one of these kinds, which is new only if there is none."""
        if found := [x for x in self.values if x.dtype.kind in kinds and x.ndim >= min_rank]:
            return self.recent(found)
        if not self.depth:
            return self.input(self.draw(tensor_types(kinds=kinds, min_rank=min_rank)))
        return self.constant(
            TensorType(self.dtype(kinds), [self.extent() for _ in range(min_rank)])
        )

    def of_type(self, type: TensorType) -> Value:
        """A value of this type, old or new."""
        if (found := [x for x in self.values if x.type == type]) and self.between(0, 3) < 3:
            return self.recent(found)
        simple = all(isinstance(e, int) or e.name for e in type.shape)
        return (
            self.input(type) if simple and not self.depth and self.flip() else self.constant(type)
        )

    def input(self, type: TensorType) -> Value:
        """A new input, which is sometimes bound."""
        value = self.builder.input(f"x{self._inputs}", type)
        self._inputs += 1
        for extent in value.shape:
            if isinstance(extent, Dim) and extent not in self.witness:
                fitting = [n for n in SMALL_SIZES if extent.max is None or n <= extent.max]
                self.witness[extent] = self.pick(fitting)
        if self.between(0, 4) == 4:
            concrete = TensorType(value.dtype, [self.size(extent) for extent in value.shape])
            self.builder.bind(value, self.draw(arrays(concrete)))
        return self.keep(value)[0]

    def constant(self, type: TensorType) -> Value:
        """A literal, repeated along the axes that are symbolic, or along all."""
        axes = (
            [axis for axis, e in enumerate(type.shape) if isinstance(e, int)] if self.flip() else []
        )
        array = self.draw(arrays(TensorType(type.dtype, [type.shape[axis] for axis in axes])))
        return self.spread(self.add(ops.Constant(array)), type.shape, tuple(axes))

    def spread(self, x: Value, shape: Shape, axes: tuple[int, ...] = ()) -> Value:
        return x if x.shape == shape else self.add(ops.BroadcastInDim(shape, axes), x)

    def summary(self, dtype: DType) -> Value:
        """A scalar that depends on some value."""
        x = self.operand()
        if x.dtype.kind not in self.rounding(ANY) or x.dtype == bool_:
            x = self.add(ops.Convert(self.dtype(["signed", "unsigned"])), x)
        total = self.add(ops.ReduceSum(tuple(range(x.ndim))), x) if x.ndim else x
        return total if total.dtype == dtype else self.add(ops.Convert(dtype), total)

    def scalar(self, dtype: DType) -> Value:
        """A constant, an input or a computed scalar, as an index or a selector is."""
        return self.summary(dtype) if self.flip() else self.of_type(dtype[()])

    def grow(self, most: int) -> None:
        """Takes between one and `most` steps."""
        for _ in range(self.between(1, most)):
            self.pick(self.steps)(self)

    @contextmanager
    def body(self, *parameters: Value) -> Iterator[None]:
        """A scope whose values cannot be used after it."""
        outer = self.values
        self.values, self.depth = [*outer, *parameters], self.depth + 1
        try:
            yield
        finally:
            self.values, self.depth = outer, self.depth - 1
