"""Adds an op whose bodies are written as Python functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from semprog._cache import Cache
from semprog.errors.location import Loc, scope_of
from semprog.ir.block import Block
from semprog.ir.bodies import close_bodies, record_body
from semprog.ir.builder import Builder, builder_of
from semprog.ir.call import Call
from semprog.ir.calls import close
from semprog.ir.internal import block_of, table_of
from semprog.ir.op import Op
from semprog.ir.program import Program, make_program
from semprog.ir.table import Table
from semprog.ir.transaction import Transaction
from semprog.ir.value import Value
from semprog.types import Extent, TensorType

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
    with builder, Transaction(table_of(builder)):
        bodies, captures = record_bodies(builder, parameters, functions)
        return builder.add_op(make_op(bodies), *operands, *captures)


def record_bodies(
    builder: Builder, parameters: Sequence[TensorType], functions: Sequence[Body]
) -> tuple[tuple[Program, ...], list[Value]]:
    """The functions as bodies, and the outer values that those capture."""
    table = table_of(builder)

    def fill(function: Body, indices: range) -> list[int]:
        results = function(*map(table.value, indices))
        return [table.require_own(result, "a body's result") for result in results]

    fragments = [record_body(table, parameters, partial(fill, f)) for f in functions]
    bodies, captures = close_bodies(table, fragments)
    return bodies, list(map(table.value, captures))


def record_function(parameters: Sequence[TensorType], function: Body, loc: Loc) -> Program:
    """A function as a body with dimensions of its own, which captures nothing."""
    table = Table("body")
    with builder_of(table), table.pinned(loc), table.scoped(""):
        inputs = [table.add_input(f"arg{i}", type, loc) for i, type in enumerate(parameters)]
        results = function(*map(table.value, inputs))
    block = Block(table, [table.require_own(y, "a function's result") for y in results])
    table.close()
    return make_program(block)


class Callee(NamedTuple):
    """The body of a call, and what a call must give it besides the function's own operands."""

    body: Program
    captures: Sequence[Value]
    sizes: dict[str, Extent]

    def suits(self, builder: Builder) -> bool:
        """Whether the values that it captures can still be used in a builder."""
        return all(table_of(value) is table_of(builder) for value in self.captures)


def record_callee(
    builder: Builder,
    parameters: Sequence[TensorType],
    function: Body,
    known: Cache[object, Program],
) -> Callee:
    """Records a function. If one of the `known` bodies is equal to it, that one is shared."""
    (recorded,), captures = record_bodies(builder, parameters, [function])
    body, sizes = close(recorded)
    block = block_of(body)
    key = block.digest, block.objects, tuple(map(scope_of, block.locs))
    return Callee(known.get(key) or known.put(key, body), captures, sizes)


def add_call(
    builder: Builder, callee: Callee, operands: Sequence[Value], **attributes: Any
) -> tuple[Value, ...]:
    op = Call((callee.body,), sizes=tuple(sorted(callee.sizes.items())), **attributes)
    return builder.add_op(op, *operands, *callee.captures)
