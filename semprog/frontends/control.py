"""Branches and loops, with the arguments of their namesakes in `jax.lax`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.errors import ArgumentError, InferenceError
from semprog.errors.argument import require_type
from semprog.frontends.regions import add_region
from semprog.frontends.tracing import as_value
from semprog.ir import Builder, Value
from semprog.ir.builder import builder_for
from semprog.ir.constraints import Constraints
from semprog.ir.nests import Tree, flatten
from semprog.ir.nodes import metadata_error
from semprog.ir.table import Transaction
from semprog.numpy._promotion import asvalue, extent_of, promote, result_dtype
from semprog.types import Dim, DType, ExtentLike, TensorType, max_dim
from semprog.types.dtypes import INTEGER, ORDERED, bool_, i32

_Result = TypeVar("_Result")
_EXTENT = (int, np.integer, Dim)
_KINDS = {int: INTEGER, float: ("float",), complex: ("complex",)}


@contextmanager
def _recording(name: str, operands: object, *functions: object) -> Iterator[Builder]:
    """The builder of a call, current and in a transaction."""
    for function in functions:
        require_type(function, Callable, f"each function given to sp.{name}")
    values = [leaf for leaf in flatten(operands)[0] if isinstance(leaf, Value)]
    builder = builder_for(values, f"sp.{name}")
    try:
        with builder, Transaction(builder._table):
            for value in values:
                builder._table.require_own(value)
            yield builder
    except InferenceError as error:
        raise metadata_error(error, name, [value.type for value in values]) from error


def _values(tree: object) -> tuple[list[Value], Tree]:
    leaves, nest = flatten(tree)
    return list(map(as_value, leaves)), nest


def _show(values: Sequence[Value], nest: Tree) -> str:
    return repr(nest.build([value.type for value in values]))


class _Widen(BaseException):
    """Starts an op again, because a Python number in it turned out to need another dtype."""


def _settled(builder: Builder, record: Callable[[], _Result]) -> _Result:
    """Calls `record` until the dtypes of its Python numbers have settled."""
    while True:
        with suppress(_Widen), Transaction(builder._table):
            return record()


def _is_weak(leaf: object) -> bool:
    return type(leaf) in (int, float, complex)


def _beside(leaf: object, dtype: DType | None) -> Value:
    """A leaf as a value. A Python number takes `dtype`, if that is of its own kind."""
    if _is_weak(leaf) and dtype is not None and dtype.kind in _KINDS[type(leaf)]:
        return asvalue(leaf, dtype)
    return as_value(leaf)


def _branch(
    builder: Builder,
    op: type[ops.Cond | ops.Switch],
    selector: Value,
    functions: Sequence[Callable[..., Any]],
    operands: tuple[Any, ...],
) -> Any:
    given, given_nest = _values(operands)
    seen: list[tuple[Tree, list[Value]]] = []
    strong: dict[int, DType] = {}  # The dtype of each result, from a branch that gives no number.

    def body(function: Callable[..., Any]) -> list[Value]:
        leaves, nest = flatten(function(*given_nest.build(given)))
        results = [_beside(leaf, strong.get(i)) for i, leaf in enumerate(leaves)]
        seen.append((nest, results))
        first_nest, first = seen[0]
        if nest != first_nest:
            shown = _show(first, first_nest), _show(results, nest)
            raise InferenceError.BodyMismatch("the results of the branches", *shown)
        found = [i for i, leaf in enumerate(leaves) if not _is_weak(leaf) and i not in strong]
        strong.update({i: results[i].dtype for i in found})
        if any(first[i].dtype != strong[i] for i in found):
            raise _Widen
        return results

    def record() -> tuple[Value, ...]:
        seen.clear()
        return add_region(builder, op, [selector], [], *(partial(body, f) for f in functions))

    results = _settled(builder, record)
    return seen[0][0].build(results)


def cond(
    pred: Value | bool,
    true_fun: Callable[..., _Result],
    false_fun: Callable[..., _Result],
    *operands: Any,
) -> _Result:
    """`true_fun(*operands)` if the scalar `pred` is nonzero, else `false_fun(*operands)`."""
    with _recording("cond", (pred, operands), true_fun, false_fun) as builder:
        predicate = as_value(pred)
        Constraints().kind(None, predicate.dtype, ORDERED)
        selector = asvalue(predicate, bool_)
        return _branch(builder, ops.Cond, selector, [true_fun, false_fun], operands)  # type: ignore[no-any-return]


def switch(
    index: Value | int | Dim, branches: Sequence[Callable[..., _Result]], *operands: Any
) -> _Result:
    """`branches[index](*operands)`, with the integer scalar `index` clamped into range."""
    functions = require_type(branches, Sequence, "branches")
    with _recording("switch", (index, operands), *functions) as builder:
        selector = as_value(index)
        Constraints().kind(None, selector.dtype, INTEGER)
        if not np.can_cast(selector.dtype.storage, np.int32):
            selector = snp.clip(selector, 0, len(functions))
        return _branch(builder, ops.Switch, asvalue(selector, i32), functions, operands)  # type: ignore[no-any-return]


class _Carry:
    """A loop's carry. As in JAX, a leaf that is a Python number takes the body's dtype."""

    def __init__(self, initial: object) -> None:
        self._leaves, self.nest = flatten(initial)
        self._dtypes: dict[int, DType] = {}

    def record(self, builder: Builder, loop: Callable[[list[Value]], _Result]) -> _Result:
        """Calls `loop` on the initial values, until their dtypes have settled."""

        def start() -> _Result:
            self._values = [
                asvalue(leaf, self._dtypes[i]) if i in self._dtypes else as_value(leaf)
                for i, leaf in enumerate(self._leaves)
            ]
            return loop(self._values)

        return _settled(builder, start)

    def next(self, tree: object) -> list[Value]:
        """What a body gave for the carry, as values."""
        leaves = self.nest.match(tree)
        if leaves is None or any(flatten(leaf)[1].kind != "leaf" for leaf in leaves):
            shown = _show(self._values, self.nest), _show(*_values(tree))
            raise InferenceError.BodyMismatch("the carry and the body's result", *shown)
        results = [
            asvalue(leaf, result_dtype(leaf, old.dtype)) if _is_weak(leaf) else as_value(leaf)
            for leaf, old in zip(leaves, self._values, strict=True)
        ]
        widened = {
            i: new.dtype
            for i, (leaf, old, new) in enumerate(
                zip(self._leaves, self._values, results, strict=True)
            )
            if _is_weak(leaf) and i not in self._dtypes and new.dtype != old.dtype
            if result_dtype(leaf, new.dtype) == new.dtype
        }
        if widened:
            self._dtypes.update(widened)
            raise _Widen
        return results


def while_loop(
    cond_fun: Callable[[Any], Value | bool], body_fun: Callable[[Any], _Result], init_val: Any
) -> _Result:
    """Applies `body_fun` to the carry, a nest, for as long as `cond_fun` gives true for it."""
    with _recording("while_loop", init_val, cond_fun, body_fun) as builder:
        carry = _Carry(init_val)

        def test(*values: Value) -> list[Value]:
            return _values(cond_fun(carry.nest.build(values)))[0]

        def step(*values: Value) -> list[Value]:
            return carry.next(body_fun(carry.nest.build(values)))

        def loop(start: list[Value]) -> tuple[Value, ...]:
            return add_region(builder, ops.While, start, [x.type for x in start], test, step)

        return carry.nest.build(carry.record(builder, loop))  # type: ignore[no-any-return]


def fori_loop(
    lower: Value | int | Dim,
    upper: Value | int | Dim,
    body_fun: Callable[[Value, Any], _Result],
    init_val: Any,
    *,
    unroll: int | None = None,
) -> _Result:
    """Applies `body_fun(i, carry)` for each `i` from `lower` up to, but not including, `upper`.

    With bounds that are extents this is a `scan`, which JAX can differentiate in reverse.
    `unroll`, which JAX takes, changes nothing.
    """

    def step(state: tuple[Value, Any]) -> tuple[Value, _Result]:
        return state[0] + 1, body_fun(*state)

    with _recording("fori_loop", (lower, upper, init_val), body_fun):
        require_type(unroll, int | None, "unroll")
        start, stop = promote(lower, upper)
        for bound in (start, stop):
            Constraints().kind(None, bound.dtype, INTEGER)
            Constraints().rank(None, "a bound", bound.ndim, 0)
        if isinstance(lower, _EXTENT) and isinstance(upper, _EXTENT):
            count = max_dim(extent_of(upper) - extent_of(lower), 0)
            final = scan(lambda s, _: (step(s), None), (start, init_val), length=count)[0]
        else:
            final = while_loop(lambda state: state[0] < stop, step, (start, init_val))
        return final[1]


def scan(
    f: Callable[[Any, Any], tuple[_Result, Any]],
    init: Any,
    xs: Any = None,
    length: ExtentLike | None = None,
    reverse: bool = False,
    unroll: int = 1,
) -> tuple[_Result, Any]:
    """Runs `carry, y = f(carry, x)` for each slice `x` of `xs`, and stacks each `y`.

    It gives the last carry and the stacks. `unroll`, which JAX takes, changes nothing.
    """
    require_type(unroll, int, "unroll")
    with _recording("scan", (init, xs), f) as builder:
        carry, (scanned, xs_nest) = _Carry(init), _values(xs)
        if any(x.ndim == 0 for x in scanned):
            raise InferenceError.RankMismatch("a scanned operand", "at least 1", 0)
        if length is None and not scanned:
            raise ArgumentError.Signature("sp.scan", "give xs or length")
        count = scanned[0].shape[0] if length is None else extent_of(length)
        y_nests: list[Tree] = []

        def step(*values: Value) -> list[Value]:
            split = len(values) - len(scanned)
            pair = f(carry.nest.build(values[:split]), xs_nest.build(values[split:]))
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                shown = _show(*_values(pair))
                raise InferenceError.BodyMismatch("a pair and f's result", "(carry, y)", shown)
            ys, nest = _values(pair[1])
            y_nests.append(nest)
            return carry.next(pair[0]) + ys

        def loop(start: list[Value]) -> tuple[Sequence[Value], Sequence[Value]]:
            make = partial(
                ops.Scan,
                length=count,
                carry_count=len(start),
                scanned_count=len(scanned),
                reverse=reverse,
            )
            types = [x.type for x in start] + [TensorType(x.dtype, x.shape[1:]) for x in scanned]
            results = add_region(builder, make, [*start, *scanned], types, step)
            return results[: len(start)], results[len(start) :]

        final, stacked = carry.record(builder, loop)
        return carry.nest.build(final), y_nests[-1].build(stacked)
