"""Adds an op whose bodies are written as Python functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from semprog.ir import Builder, Op, Program, Value
from semprog.ir.bodies import close_bodies, record_body
from semprog.ir.internal import table_of
from semprog.ir.transaction import Transaction
from semprog.types import TensorType

Body = Callable[..., Sequence[Value]]


def add_region(
    builder: Builder,
    make_op: Callable[[tuple[Program, ...]], Op],
    operands: Sequence[Value],
    parameters: Sequence[TensorType],
    *functions: Body,
) -> tuple[Value, ...]:
    """Records each function as a body, and adds `make_op(bodies)` on `operands` and the captures.

    Each function is called with one value for each of `parameters`, and gives a list of values.
    """
    table = table_of(builder)

    def fill(function: Body, indices: range) -> list[int]:
        results = function(*map(table.value, indices))
        return [table.require_own(result, "a body's result") for result in results]

    with builder, Transaction(table):
        fragments = [record_body(table, parameters, partial(fill, f)) for f in functions]
        bodies, captures = close_bodies(table, fragments)
        return builder.add_op(make_op(bodies), *operands, *map(table.value, captures))
