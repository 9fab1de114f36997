"""Ops that hold bodies, and how a body is recorded.

A body is recorded at the end of its builder's own table, like any other code, so it can use outer
values freely. When it ends it is cut out, the outer values that it used become further inputs, and
the table is rolled back, which makes every value that leaked out of it foreign.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Self

from semprog.errors import ArgumentError, InferenceError
from semprog.errors.location import Loc
from semprog.ir.block import Block
from semprog.ir.constraints import Constraints
from semprog.ir.nodes import Node
from semprog.ir.op import CoreOp
from semprog.ir.program import Program, make_program
from semprog.ir.scope import Scope
from semprog.ir.table import Table
from semprog.ir.traits import Flow
from semprog.ir.transaction import Transaction
from semprog.types import TensorType
from semprog.types.tensor import write_types

MAX_NESTING = 64
"""How deeply bodies may nest."""


class RegionOp(CoreOp, abstract=True):
    """A core op with bodies. Unless its `_flow` says more, they capture nothing."""

    bodies: tuple[Program, ...] = dataclasses.field(compare=False)
    arity: ClassVar[int | None] = None
    result_count: ClassVar[int | None] = None

    @property
    def _flow(self) -> Flow:
        return Flow(len(self.bodies[0]._block.inputs))

    def with_bodies(self, *bodies: Program) -> Self:
        """The same op around other bodies."""
        super().with_bodies(*bodies)
        return dataclasses.replace(self, bodies=bodies)

    def _check_bodies(self, c: Constraints, id: str, inputs: Sequence[TensorType]) -> None:
        """Each body takes inputs of these types, and holds no bindings."""
        for body in self.bodies:
            c.attribute(id, not body.bindings, "a body cannot have bindings")
            c.attribute(
                id, body._block.depth < MAX_NESTING, f"bodies nest at most {MAX_NESTING} deep"
            )
            agree(c, id, "the operands and a body's inputs", inputs, [v.type for v in body.inputs])


def output_types(body: Program) -> list[TensorType]:
    return [body._block.types[value] for value in body._block.outputs]


def agree(
    c: Constraints,
    id: str,
    subject: str,
    expected: Sequence[TensorType],
    actual: Sequence[TensorType],
) -> None:
    """Two lists of types are the same. The error shows both."""
    if len(expected) == len(actual):
        try:
            for want, have in zip(expected, actual, strict=True):
                c.type(id, subject, have, want)
        except InferenceError:
            pass
        else:
            return
    shown = (f"({write_types(types)})" for types in (expected, actual))
    c.fail(id, InferenceError.BodyMismatch(subject, *shown))


@dataclass(frozen=True)
class Fragment:
    """A body cut out of a table. Its values from `base` on are its own, parameters first."""

    base: int
    parameters: Sequence[TensorType]
    nodes: list[Node]
    operands: list[tuple[int, ...]]
    locs: list[Loc]
    outputs: Sequence[int]


def record_body(
    table: Table, parameters: Sequence[TensorType], fill: Callable[[range], Sequence[int]]
) -> Fragment:
    """Records what `fill` adds to the table, given the parameters, and leaves no trace of it."""
    if len(table.open_bodies) >= MAX_NESTING:
        raise ArgumentError.InvalidValue("the nesting of bodies", f"at most {MAX_NESTING}", "more")
    with Transaction(table) as start:
        for type in parameters:
            table.add_parameter(type)
        with table.within_body():
            outputs = fill(range(start.values, len(table.types)))
        columns: Any = (c[start.operations :] for c in (table.nodes, table.operands, table.locs))
        nodes, operands, locs = columns
        fragment = Fragment(start.values, parameters, nodes, operands, locs, outputs)
        start.roll_back()
    return fragment


def close_bodies(
    table: Table, fragments: Sequence[Fragment]
) -> tuple[tuple[Program, ...], tuple[int, ...]]:
    """The fragments of one op as closed programs, and the outer values that they capture."""
    captures = {
        value: table.types[value]
        for fragment in fragments
        for value in chain(*fragment.operands, fragment.outputs)
        if value < fragment.base
    }
    loc = table.here()
    return tuple(_close(fragment, captures, table.scope, loc) for fragment in fragments), tuple(
        captures
    )


def _close(fragment: Fragment, captures: dict[int, TensorType], outer: Scope, loc: Loc) -> Program:
    body = Table("body", outer=outer)
    own = len(fragment.parameters)
    for position, type in enumerate((*fragment.parameters, *captures.values())):
        body.add_input(f"arg{position}", type, loc)
    renumbered = {value: own + position for position, value in enumerate(captures)}

    def local(value: int) -> int:
        if value < fragment.base:
            return renumbered[value]
        position = value - fragment.base
        return position if position < own else position + len(captures)

    for node, operands, made_at in zip(
        fragment.nodes, fragment.operands, fragment.locs, strict=True
    ):
        body.append(node, tuple(map(local, operands)), made_at)
    body.close()
    return make_program(Block(body, map(local, fragment.outputs)))
