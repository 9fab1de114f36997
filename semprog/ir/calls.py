"""Adds calls: of a body that has just been recorded, and of a whole program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from semprog.errors import ArgumentError
from semprog.errors.location import join_scopes, scope_of
from semprog.ir.arrays import as_tensor
from semprog.ir.block import Block
from semprog.ir.builder import ENTERED, add_op, builder_for
from semprog.ir.call import Call
from semprog.ir.copying import Copy
from semprog.ir.nests import flatten
from semprog.ir.program import Program, make_program, revised
from semprog.ir.table import Binding, Table
from semprog.ir.transaction import Transaction
from semprog.ir.value import Value
from semprog.ir.views import weight_flags
from semprog.types import Dim, Extent
from semprog.types.dims import as_extent, cut_number, dim, upper_bounds


def call_scope(table: Table, label: str) -> str:
    """The scope of the next call with this label, which is numbered among its siblings."""
    outer = scope_of(table.here())
    key = len(table.open_bodies), outer, label
    number = table.call_counts.get(key, 0)
    table.journal.assign(table.call_counts, key, number + 1)
    return join_scopes(outer, f"{label}_{number}")


def alone(body: Program) -> Program:
    """A body as a program by itself. A cut that it is given becomes a bounded dimension."""
    return close(body)[0]


def close(body: Program) -> tuple[Program, dict[str, Extent]]:
    """`alone(body)`, and the outer extent for each of its dimensions that no input gives."""
    block, outer = body._block, dict[str, Dim]()
    names = {}
    for cut in (cut for cut, is_own in block.cuts.items() if not is_own):
        name, *_, top = f"cut_{cut_number(cut)}", *upper_bounds(cut)
        while name in block.dims:
            name += "_"
        outer[name], names[cut.name or ""] = (
            cut,
            dim(name, max=top if isinstance(top, int) else None),
        )
    if names:
        table = Table(body.name)
        closed = Block(table, Copy(table, names).program(body))
        table.close()
        body = revised(body, block=closed)
    keywords = body._signature.size_keywords
    return body, {
        name: outer[name] if name in outer else body._block.dims[name][0] for name in keywords
    }


def call_program(program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Does the work of `Program.__call__`."""
    values = [leaf for leaf in flatten([args, [*kwargs.values()]])[0] if isinstance(leaf, Value)]
    if not values and not ENTERED.get():
        reason = "on arrays, run one with sp.evaluate(program, ...) or sp.lower(program)(...)"
        raise ArgumentError.Signature("Program", reason)
    builder, body = builder_for(values, program.name), alone(program)
    table, signature = builder._table, body._signature
    given = signature.leaves(args, kwargs)
    signature.require_all(given, kwargs)

    def operand(input: Value) -> Value:
        if (name := input.name or "") not in given:
            binding = Binding(
                program.bindings[name], weight_flags(program.bindings)[name], table.here()
            )
            return table.value(table.bound_input(f"{_prefix(table, program)}.{name}", binding))
        x = given[name]
        return x if isinstance(x, Value) else builder.constant(as_tensor(x, input.dtype, name))

    sizes = tuple((name, as_extent(kwargs[name])) for name in signature.size_keywords)
    op = Call((make_program(body._block),), program.name, sizes=sizes)
    with Transaction(table):
        operands = list(map(operand, body.inputs))
        with table.scoped(call_scope(table, program.name)):
            return signature.nest.build(add_op(table, op, operands))


def _prefix(table: Table, program: Program) -> str:
    """The name under which a program's bindings are inputs of a table."""
    if program not in table.callees:
        taken, names = set(table.callees.values()), (f"{program.name}_{n}" for n in count(1))
        prefix = program.name
        while prefix in taken or any(f"{prefix}.{x}" in table.inputs for x in program.bindings):
            prefix = next(names)
        table.callees[program] = prefix
    return table.callees[program]
