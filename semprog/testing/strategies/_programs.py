"""Whole random programs, and the steps that have bodies or effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from hypothesis import strategies as st

import semprog.numpy as snp
from semprog import ops
from semprog.errors import ArgumentError
from semprog.errors.argument import as_size, checked_call, require_type
from semprog.frontends.control import cond, fori_loop, scan, switch, while_loop
from semprog.frontends.functions import checkpoint, function
from semprog.ir import Program, Value
from semprog.testing.strategies._draft import Draft, Move
from semprog.testing.strategies._effects import Read, Record, Write
from semprog.testing.strategies._steps import STEPS
from semprog.testing.strategies._tensors import tensor_types
from semprog.types import TensorType
from semprog.types.dtypes import NUMBER, bool_, i32

_MAX_DEPTH = 2
_BODY_STEPS = 3
_MAX_TRIPS = 3


@checked_call
def programs(
    *,
    max_operations: int = 12,
    bodies: bool = True,
    effects: list[Any] | None = None,
    exact: bool = False,
) -> st.SearchStrategy[Program]:
    """Valid programs with symbolic extents, bindings, guards, and dead and repeated operations.

    Args:
        max_operations: How many operations are drawn, at most. Those that make their operands, and
            those in their bodies, come on top.
        bodies: Whether there are calls, branches and loops. Every loop ends.
        effects: If a list is given, programs read and write two resources, and each such op appends
            a tuple `(access, resource key, what it saw)` when it runs. A read gives the number of
            its resource's writes in the list, so clear the list before each run.
        exact: Whether to leave out float arithmetic that rounds. Floats are then only moved,
            chosen and compared, and the backends must agree on every element.
    """
    if as_size(max_operations, "max_operations") < 1:
        raise ArgumentError.InvalidValue("max_operations", "at least 1", repr(max_operations))
    require_type(effects, list | None, "effects")
    steps = [*STEPS, *(_CONTROL if bodies else ())]
    if effects is not None:
        steps += [partial(_write, effects), partial(_read, effects)] * 4

    @st.composite
    def programs(draw: st.DrawFn) -> Program:  # A closure, since a failure prints the arguments.
        return _program(Draft(draw, steps, exact=exact), max_operations)

    return programs()


def _program(d: Draft, most: int) -> Program:
    with d.builder:
        for _ in range(d.between(1, 3)):
            d.input(d.draw(tensor_types(min_rank=d.pick([1, 2, 0]))))
        d.grow(most)
        others = [d.pick(d.values) for _ in range(d.between(0, 3))]
        return d.builder.freeze((d.values[-1], *others))


def _body(d: Draft, types: Sequence[TensorType]) -> Callable[..., list[Value]]:
    """A function that takes a few steps, and gives values of these types."""

    def body(*parameters: Value) -> list[Value]:
        with d.body(*parameters):
            d.grow(_BODY_STEPS)
            return [_result(d, type) for type in types]

    return body


def _result(d: Draft, type: TensorType) -> Value:
    """A value of this type that is likely to depend on the latest steps."""
    x = d.of_type(type)
    if d.flip():
        return x
    if type.dtype.kind in d.rounding(NUMBER):
        return d.add(ops.Add(), x, d.spread(d.summary(type.dtype), type.shape))
    return d.add(ops.Select(), d.spread(d.summary(bool_), type.shape), x, d.of_type(type))


def _state(d: Draft) -> tuple[list[Value], Callable[..., list[Value]]]:
    """Some values, and a body that gives others of their types."""
    values = [d.operand() for _ in range(d.between(1, 2))]
    return values, _body(d, [value.type for value in values])


def _cond(d: Draft) -> Sequence[Value]:
    operands, body = _state(d)
    return cond(d.scalar(bool_), body, body, *operands)


def _switch(d: Draft) -> Sequence[Value]:
    operands, body = _state(d)
    return switch(d.scalar(i32), [body] * d.between(1, 3), *operands)


def _while(d: Draft) -> Sequence[Value]:
    start, body = _state(d)

    def test(state: Sequence[Value]) -> Value:
        unfinished = state[0] < d.between(0, _MAX_TRIPS)
        return unfinished & _body(d, [bool_[()]])(*state)[0] if d.flip() else unfinished

    return while_loop(test, lambda s: [s[0] + 1, *body(*s)], [snp.zeros((), i32), *start])


def _fori(d: Draft) -> Sequence[Value]:
    start, body = _state(d)
    stop = snp.minimum(d.scalar(i32), _MAX_TRIPS) if d.flip() else d.extent()
    return fori_loop(d.between(0, 1), stop, lambda i, carry: body(i, *carry), start)


def _scan(d: Draft) -> Sequence[Value]:
    start, xs = [d.operand()], d.operand(min_rank=1)

    def step(carry: Sequence[Value], x: Value) -> tuple[list[Value], Value]:
        with d.body(*carry, x):
            d.grow(_BODY_STEPS)
            return [_result(d, value.type) for value in carry], d.operand()

    final, stacked = scan(step, start, xs, reverse=d.flip())
    return [*final, stacked]


def _call(d: Draft) -> Sequence[Value]:
    """A function, and perhaps a second call of the same body."""
    operands, body = _state(d)
    results = (function(body) if d.flip() else checkpoint(body))(*operands)
    call = results[0].producer
    assert call is not None
    captures = call.operands[len(operands) :]
    return d.builder.add_op(call.op, *results, *captures) if d.flip() else results


def _nested(control: Callable[[Draft], Sequence[Value]]) -> Move:
    return lambda d: d.keep(*control(d)) if d.depth < _MAX_DEPTH else None


_CONTROL = tuple(map(_nested, (_cond, _cond, _switch, _while, _fori, _scan, _call)))


def _write(record: Record, d: Draft) -> None:
    d.builder.add_op(Write(d.between(0, 1), record), d.operand())


def _read(record: Record, d: Draft) -> None:
    d.add(Read(d.between(0, 1), record))
