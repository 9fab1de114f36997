"""`sp.while_loop`, `sp.fori_loop` and `sp.scan`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, overload

import numpy as np

from semprog import ops
from semprog.errors import ArgumentError, InferenceError
from semprog.errors.argument import checked_call, require_type
from semprog.frontends.control.ragged import RaggedAxes
from semprog.frontends.control.recording import (
    Flat,
    Leaf,
    Nested,
    Widen,
    call,
    is_weak,
    mismatch,
    recording,
    require_agreement,
    require_scalar,
    settled,
)
from semprog.frontends.tracing import as_value
from semprog.ir import Builder, Value
from semprog.ir.nests import Tree, flatten
from semprog.ir.regions import Body, add_region
from semprog.numpy._promotion import asvalue, extent_of, promote, result_dtype
from semprog.ops.control import ALL_STEPS
from semprog.types import Dim, DType, Extent, ExtentLike, TensorType, max_dim
from semprog.types.dtypes import INTEGER, bool_, i32

_Bound: TypeAlias = Value | int | np.integer[Any] | Dim
_State = TypeVar("_State", bound=Nested)

if TYPE_CHECKING:  # The TypeVar of Python 3.11 takes no default.
    import typing_extensions

    _X = typing_extensions.TypeVar("_X", default=None)
    _Y = typing_extensions.TypeVar("_Y", default=None)


@overload
def while_loop(
    cond_fun: Callable[[Value], Value | bool], body_fun: Callable[[Value], Leaf], init_val: Leaf
) -> Value: ...
@overload
def while_loop(
    cond_fun: Callable[[_State], Value | bool],
    body_fun: Callable[[_State], _State],
    init_val: _State,
) -> _State: ...
@checked_call
def while_loop(cond_fun: Any, body_fun: Any, init_val: Any) -> Any:
    """Applies `body_fun` to the carry, a nest, for as long as `cond_fun` gives true for it."""
    with recording("while_loop", init_val) as builder:
        carry = _Carry(init_val)

        def test(*values: Value) -> Sequence[Value]:
            going_on = as_value(call("cond_fun", cond_fun, carry.nested(values)))
            return [require_scalar("cond_fun's result", going_on, ["bool"], bool_)]

        def step(*values: Value) -> list[Value]:
            return carry.next(call("body_fun", body_fun, carry.nested(values)))

        final = settled(
            builder, carry.widened, lambda: _add_while(builder, carry.start(), test, step)
        )
        return carry.nested(final)


@overload
def fori_loop(
    lower: _Bound,
    upper: _Bound,
    body_fun: Callable[[Value, Value], Leaf],
    init_val: Leaf,
    *,
    unroll: int | None = None,
) -> Value: ...
@overload
def fori_loop(
    lower: _Bound,
    upper: _Bound,
    body_fun: Callable[[Value, _State], _State],
    init_val: _State,
    *,
    unroll: int | None = None,
) -> _State: ...
@checked_call
def fori_loop(
    lower: _Bound, upper: _Bound, body_fun: Any, init_val: Any, *, unroll: int | None = None
) -> Any:
    """Applies `body_fun(i, carry)` for each `i` from `lower` up to, but not including, `upper`.

    With bounds that are extents this is a `scan`, which JAX can differentiate in reverse.
    `unroll` is then as in `scan`.
    """
    steps = _unrolling(require_type(unroll, int | None, "unroll"))
    with recording("fori_loop", (lower, upper, init_val)) as builder:
        carry = _Carry(init_val)
        first, stop = _counter_range(lower, upper)

        def step(i: Value, *values: Value) -> list[Value]:
            return [i + 1, *carry.next(call("body_fun", body_fun, i, carry.nested(values)))]

        def loop() -> Sequence[Value]:
            start = [first, *carry.start()]
            if all(isinstance(bound, int | np.integer | Dim) for bound in (lower, upper)):
                length = max_dim(extent_of(upper) - extent_of(lower), 0)
                return _add_scan(builder, start, [], step, length, unroll=steps)
            return _add_while(builder, start, lambda i, *_: [i < stop], step)

        return carry.nested(settled(builder, carry.widened, loop)[1:])


@overload
def scan(
    f: Callable[[Value, _X], tuple[Leaf, _Y]],
    init: Leaf,
    xs: _X = ...,
    length: ExtentLike | None = None,
    reverse: bool = False,
    unroll: int = 1,
) -> tuple[Value, _Y]: ...
@overload
def scan(
    f: Callable[[_State, _X], tuple[_State, _Y]],
    init: _State,
    xs: _X = ...,
    length: ExtentLike | None = None,
    reverse: bool = False,
    unroll: int = 1,
) -> tuple[_State, _Y]: ...
@checked_call
def scan(
    f: Any,
    init: Any,
    xs: Any = None,
    length: ExtentLike | None = None,
    reverse: bool = False,
    unroll: int = 1,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each slice `x` of `xs`, and stacks each `y`.

    It gives the last carry and the stacks. `unroll` tells a compiler how many steps to put in one
    trip of its loop; True is all of them.
    """
    steps = _unrolling(require_type(unroll, int, "unroll"))
    with recording("scan", (init, xs)) as builder:
        carry, (scanned, xs_nest) = _Carry(init), Flat.of(xs)
        if any(x.ndim == 0 for x in scanned):
            raise InferenceError.RankMismatch("a scanned operand", "at least 1", 0)
        if length is None and not scanned:
            raise ArgumentError.Signature("scan", "give xs or length")
        count = scanned[0].shape[0] if length is None else extent_of(length)
        y_nests: list[Tree] = []

        def step(*values: Value) -> list[Value]:
            split = carry.width
            pair = call("f", f, carry.nested(values[:split]), xs_nest.build(values[split:]))
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise ArgumentError.WrongType("f's result", "a pair (carry, y)", str(Flat.of(pair)))
            ys, nest = Flat.of(pair[1])
            y_nests.append(nest)
            return [*carry.next(pair[0]), *ys]

        results = settled(
            builder,
            carry.widened,
            lambda: _add_scan(builder, carry.start(), scanned, step, count, reverse, steps),
        )
        return carry.nested(results[: carry.width]), y_nests[-1].build(results[carry.width :])


class _Carry:
    """A loop's carry. As in JAX, a leaf that is a Python number takes the body's dtype."""

    def __init__(self, initial: object) -> None:
        self.leaves, self.nest = flatten(initial)
        self.widened: dict[int, DType] = {}
        self.width = 0
        """How many values the loop carries."""
        self._ragged = RaggedAxes()
        self._carried: Sequence[Value] = ()
        self._given: list[Value] = []
        """The leaves that the user's code was last given."""

    def start(self) -> list[Value]:
        """The initial values, with the dtypes that are known so far."""
        leaves = [
            asvalue(leaf, self.widened[i]) if i in self.widened else as_value(leaf)
            for i, leaf in enumerate(self.leaves)
        ]
        self.width = len(carried := self._ragged.padded(leaves))
        return carried

    def nested(self, carried: Sequence[Value]) -> Any:
        """The carry as the user's code sees it."""
        self._carried, self._given = carried, self._ragged.cut(carried)
        return self.nest.build(self._given)

    def next(self, tree: object) -> list[Value]:
        """What a body gave for the carry, as values."""
        subject, started = "the carry and the body's result", Flat(self._given, self.nest)
        leaves = self.nest.match(tree)
        if leaves is None or any(flatten(leaf)[1].kind != "leaf" for leaf in leaves):
            raise mismatch(subject, started, Flat.of(tree))
        results = [
            asvalue(leaf, result_dtype(leaf, old.dtype)) if is_weak(leaf) else as_value(leaf)
            for leaf, old in zip(leaves, self._given, strict=True)
        ]
        if widened := {i: x.dtype for i, x in enumerate(results) if self._widens(i, x.dtype)}:
            self.widened.update(widened)
            raise Widen
        if any(x.ndim != y.ndim for x, y in zip(self._given, results, strict=True)):
            raise mismatch(subject, started, Flat(results, self.nest))
        if self._ragged.learn(self._given, results):
            raise Widen
        count, carried = len(results), self._ragged.padded(results)
        own = (Flat(values[:count], self.nest) for values in (self._carried, carried))
        require_agreement(subject, *own)
        return carried

    def _widens(self, position: int, dtype: DType) -> bool:
        leaf = self.leaves[position]
        is_open = is_weak(leaf) and position not in self.widened
        return is_open and self._given[position].dtype != dtype == result_dtype(leaf, dtype)


def _unrolling(unroll: int | None) -> int:
    return ALL_STEPS if unroll is True else max(unroll or 1, 1)


def _counter_range(*bounds: _Bound) -> list[Value]:
    """The bounds in one integer dtype. Promotion alone would wrap a u32 that meets an i32."""
    values = [require_scalar("each bound", x, INTEGER, i32) for x in promote(*bounds)]
    for bound, value in zip(bounds, values, strict=True):
        if isinstance(bound, Value) and not np.can_cast(bound.dtype.storage, value.dtype.storage):
            raise InferenceError.DTypeMismatch("each bound", value.dtype, bound.dtype)
    return values


def _add_while(builder: Builder, start: list[Value], test: Body, step: Body) -> tuple[Value, ...]:
    return add_region(builder, ops.While, start, [x.type for x in start], test, step)


def _add_scan(
    builder: Builder,
    start: list[Value],
    scanned: Sequence[Value],
    step: Body,
    length: Extent,
    reverse: bool = False,
    unroll: int = 1,
) -> tuple[Value, ...]:
    make = partial(
        ops.Scan,
        length=length,
        carry_count=len(start),
        scanned_count=len(scanned),
        reverse=reverse,
        unroll=unroll,
    )
    types = [x.type for x in start] + [TensorType(x.dtype, x.shape[1:]) for x in scanned]
    return add_region(builder, make, [*start, *scanned], types, step)
