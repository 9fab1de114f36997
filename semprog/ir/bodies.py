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
from semprog.errors.location import OUTER_SCOPE, SCOPE, Loc, join_scopes, scope_of
from semprog.ir.arrays import type_of
from semprog.ir.block import Block
from semprog.ir.constraints import Constraints
from semprog.ir.nodes import Node
from semprog.ir.op import CoreOp
from semprog.ir.program import Program, make_program
from semprog.ir.table import Binding, Table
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

    def _with_counts(self, carried: int, sliced: int) -> Self:
        """The op for bodies with these numbers of carried and sliced parameters."""
        return self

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
    hoisted: dict[str, tuple[int, Binding]]
    """The bound inputs that it asked for, with the values of its own that stand for them."""
    firsts: list[int]
    late: Sequence[tuple[int, Binding]] = ()
    """Values of its own that are further parameters, each with a binding of its type."""


def record_body(
    table: Table, parameters: Sequence[TensorType], fill: Callable[[range], Sequence[int]]
) -> Fragment:
    """Records what `fill` adds to the table, given the parameters, and leaves no trace of it."""
    if len(table.open_bodies) >= MAX_NESTING:
        raise ArgumentError.InvalidValue("the nesting of bodies", f"at most {MAX_NESTING}", "more")
    scope = scope_of(table.loc) if table.loc else SCOPE.get()
    with Transaction(table) as start:
        for type in parameters:
            table.add_parameter(type)
        with table.within_body(), table.scoped("", join_scopes(OUTER_SCOPE.get(), scope)):
            outputs = fill(range(start.values, len(table.types)))
        columns: Any = (c[start.operations :] for c in (table.nodes, table.operands, table.locs))
        nodes, operands, locs = columns
        hoisted = {name: entry for name, entry in table.hoisted.items() if entry[0] >= start.values}
        fragment = Fragment(
            start.values,
            parameters,
            nodes,
            operands,
            locs,
            outputs,
            hoisted,
            table.firsts[start.operations :],
        )
        start.roll_back()
    return fragment


def close_bodies(
    table: Table, fragments: Sequence[Fragment]
) -> tuple[tuple[Program, ...], tuple[int, ...]]:
    """The fragments of one op as closed programs, and the outer values that they capture."""
    outer: list[dict[int, int]] = []  # For each fragment, the outer value that each of its own is.
    for fragment in fragments:
        read = chain(*fragment.operands, fragment.outputs)
        outer.append({value: value for value in read if value < fragment.base})
        outer[-1] |= {i: table.bound_input(name, x) for name, (i, x) in fragment.hoisted.items()}
    captures = tuple(dict.fromkeys(value for each in outer for value in each.values()))
    pairs = zip(fragments, outer, strict=True)
    return tuple(_close(table, fragment, own, captures) for fragment, own in pairs), captures


def _close(
    table: Table, fragment: Fragment, outer: dict[int, int], captures: Sequence[int]
) -> Program:
    body, loc = Table("body", outer=table.scope), table.here()
    parameters = dict(enumerate(fragment.parameters, fragment.base))
    parameters.update((value, type_of(binding.array)) for value, binding in fragment.late)
    for position, type in enumerate((*parameters.values(), *(table.types[v] for v in captures))):
        body.add_input(f"arg{position}", type, loc)
    places = {value: position for position, value in enumerate(captures, len(parameters))}
    local = {value: places[captured] for value, captured in outer.items()}
    local.update((value, position) for position, value in enumerate(parameters))
    rows = zip(fragment.nodes, fragment.operands, fragment.firsts, fragment.locs, strict=True)
    for node, operands, first, made_at in rows:
        local.update(
            enumerate(body.append(node, tuple(map(local.__getitem__, operands)), made_at), first)
        )
    body.close()
    return make_program(Block(body, map(local.__getitem__, fragment.outputs)))
