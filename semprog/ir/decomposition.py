"""Replaces extension ops by their decompositions, for the backends and for the pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import count

from semprog.errors import ExecutionError, ProgramBuildError, SemprogError
from semprog.errors.base import blame, describe
from semprog.ir.block import Block
from semprog.ir.builder import Builder, builder_of, freeze
from semprog.ir.copying import Copy, inherit, require_guards
from semprog.ir.extension import ExtensionOp, has_rule
from semprog.ir.facts import flow_of
from semprog.ir.nodes import Node
from semprog.ir.program import Program
from semprog.ir.table import Table
from semprog.ir.value import Value
from semprog.types.tensor import same_type, write_types

MAX_DEPTH = 64
"""How many decompositions may lead one to the next."""


def can_decompose(node: Node) -> bool:
    """Whether an operation is a pure extension op with a decomposition."""
    return not node.effects and isinstance(node.op, ExtensionOp) and has_rule(node.op, "decompose")


def decompose(builder: Builder, node: Node, operands: Sequence[int]) -> list[int]:
    """Adds what an operation decomposes into, with its guards, at the table's current location."""
    table, op = builder._table, node.op
    assert isinstance(op, ExtensionOp)
    start = len(table.nodes)
    try:
        with builder, table.within_body():  # So that it cannot add inputs.
            given = op.decompose(*map(table.value, operands))
            results = list(given) if isinstance(given, tuple | list) else None
    except SemprogError:
        raise
    except Exception as error:
        raise blame(ExecutionError.OpFailed(op.name, error), table.here()) from error
    expected, actual = f"[{write_types(node.result_types)}]", describe(given)
    if results is not None and all(isinstance(result, Value) for result in results):
        types = [result.type for result in results]
        actual = f"[{write_types(types)}]"
        if any(added.effects for added in table.nodes[start:]):
            expected, actual = "pure ops", "an op with effects"
        elif len(types) == len(node.result_types) and all(map(same_type, types, node.result_types)):
            require_guards(table, node.guards, table.here())
            return [table.require_own(result) for result in results]
    raise blame(ExecutionError.InvalidResult(op.name, "decompose", expected, actual), table.here())


class _Expand(Copy):
    def __init__(self, builder: Builder, wanted: Callable[[Node], bool]) -> None:
        super().__init__(builder._table)
        self._wanted = wanted

    def filling(self, table: Table) -> Builder:
        return builder_of(table)

    def visit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        if node.bodies and flow_of(node.op).sealed:  # Decomposing keeps its meaning.
            op, operands = self.copy_bodies(node, operands)
            node = inherit(node, op, node.operand_types, node.guards)
        if not self._wanted(node):
            return self.emit(source, index, node, operands)
        with self.table.pinned(loc := source.locs[index]):
            assert self.table.builder is not None
            return decompose(self.table.builder, self.node(node, node.op, operands, loc), operands)


def expand(
    program: Program, keep: Iterable[str] = (), prepare: Callable[[Program], Program] = lambda p: p
) -> Program:
    """The program with its extension ops decomposed, except for those with a rule in `keep`.

    `prepare` sees the program before each round, and at the end.
    """

    def wanted(node: Node) -> bool:
        return can_decompose(node) and not any(has_rule(node.op, rule) for rule in keep)

    for depth in count():
        program = prepare(program)
        if not program._block.extensions or not any(map(wanted, program._block.all_nodes())):
            return program
        if depth == MAX_DEPTH:
            break
        builder, signature = Builder(program.name), program._signature
        outputs = map(builder._table.value, _Expand(builder, wanted).program(program))
        program = freeze(builder, list(outputs), signature.nest, signature.parameters)
    block, index, node = next(row for row in program._block.all_operations() if wanted(row[2]))
    error = ProgramBuildError.InvalidOp(node.op.name, "its decomposition never ends")
    raise blame(error, block.locs[index])
