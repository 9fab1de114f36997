"""`sp.cond` and `sp.switch`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar, TypeVarTuple, overload

import numpy as np

import semprog.numpy as snp
from semprog import ops
from semprog.errors.argument import checked_call, require_type
from semprog.frontends.control.recording import (
    Flat,
    Leaf,
    Nested,
    Widen,
    call,
    is_weak,
    recording,
    require_agreement,
    require_scalar,
    settled,
)
from semprog.frontends.tracing import as_value
from semprog.ir import Builder, Value
from semprog.ir.nests import flatten
from semprog.ir.regions import add_region
from semprog.numpy._promotion import asvalue
from semprog.types import Dim, DType
from semprog.types.dtypes import INTEGER, ORDERED, bool_, i32

_Result = TypeVar("_Result", bound=Nested)
_Operands = TypeVarTuple("_Operands")
_KINDS = {int: INTEGER, float: ("float",), complex: ("complex",)}


@overload
def cond(
    pred: Value | bool,
    true_fun: Callable[[*_Operands], Leaf],
    false_fun: Callable[[*_Operands], Leaf],
    *operands: *_Operands,
) -> Value: ...
@overload
def cond(
    pred: Value | bool,
    true_fun: Callable[[*_Operands], _Result],
    false_fun: Callable[[*_Operands], _Result],
    *operands: *_Operands,
) -> _Result: ...
@checked_call
def cond(pred: Value | bool, true_fun: Any, false_fun: Any, *operands: *_Operands) -> Any:
    """`true_fun(*operands)` if the scalar `pred` is nonzero, else `false_fun(*operands)`."""
    with recording("cond", (pred, operands)) as builder:
        predicate = require_scalar("pred", as_value(pred), ORDERED, bool_)
        functions = {"true_fun": true_fun, "false_fun": false_fun}
        return _branch(builder, ops.Cond, asvalue(predicate, bool_), functions, operands)


@overload
def switch(
    index: Value | int | Dim,
    branches: Sequence[Callable[[*_Operands], Leaf]],
    *operands: *_Operands,
) -> Value: ...
@overload
def switch(
    index: Value | int | Dim,
    branches: Sequence[Callable[[*_Operands], _Result]],
    *operands: *_Operands,
) -> _Result: ...
@checked_call
def switch(index: Value | int | Dim, branches: Sequence[Any], *operands: *_Operands) -> Any:
    """`branches[index](*operands)`, with the integer scalar `index` clamped into range."""
    require_type(branches, Sequence, "branches")
    with recording("switch", (index, operands)) as builder:
        selector = require_scalar("index", as_value(index), INTEGER, i32)
        if not np.can_cast(selector.dtype.storage, np.int32):
            selector = snp.clip(selector, 0, len(branches))
        functions = {f"branches[{i}]": function for i, function in enumerate(branches)}
        return _branch(builder, ops.Switch, asvalue(selector, i32), functions, operands)


def _branch(
    builder: Builder,
    op: type[ops.Cond | ops.Switch],
    selector: Value,
    functions: Mapping[str, Callable[..., object]],
    operands: tuple[object, ...],
) -> Any:
    given = Flat.of(operands)
    seen: list[Flat] = []
    strong: dict[int, DType] = {}  # The dtype of each result, from a branch that gives no number.

    def body(name: str) -> Sequence[Value]:
        leaves, nest = flatten(call(name, functions[name], *given.nest.build(given.values)))
        results = [_beside(leaf, strong.get(i)) for i, leaf in enumerate(leaves)]
        seen.append(Flat(results, nest))
        if nest == seen[0].nest:
            found = [i for i, leaf in enumerate(leaves) if not is_weak(leaf) and i not in strong]
            strong.update({i: results[i].dtype for i in found})
            if any(seen[0].values[i].dtype != strong[i] for i in found):
                raise Widen
        require_agreement("the results of the branches", seen[0], seen[-1])
        return results

    def record() -> tuple[Value, ...]:
        seen.clear()
        return add_region(builder, op, [selector], [], *(partial(body, f) for f in functions))

    results = settled(builder, strong, record)
    return seen[0].nest.build(results)


def _beside(leaf: object, dtype: DType | None) -> Value:
    """A leaf as a value. A Python number takes `dtype`, if that is of its own kind."""
    if is_weak(leaf) and dtype is not None and dtype.kind in _KINDS[type(leaf)]:
        return asvalue(leaf, dtype)
    return as_value(leaf)
