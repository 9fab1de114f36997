"""Puts each extension op that has rules of its own inside an `ops.CustomDerivative`.

A backend then has one kind of op whose rules it must pass on, even if the op is decomposed.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from semprog import ops
from semprog.autodiff.rules import OperationRule, own_kinds
from semprog.errors.location import with_scope
from semprog.ir import Builder, Program, Value
from semprog.ir.block import Block
from semprog.ir.builder import builder_of, copied
from semprog.ir.copying import Copy
from semprog.ir.decomposition import expand
from semprog.ir.internal import block_of, index_of
from semprog.ir.nodes import Node
from semprog.ir.op import map_extents
from semprog.ir.regions import add_region
from semprog.ir.table import Table


class _Wrapping(Copy):
    def filling(self, table: Table) -> Builder:
        return builder_of(table)

    def visit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        if not (kinds := own_kinds(node.op)):
            return self.emit(source, index, node, operands)
        table, loc, types = self.table, source.locs[index], [self.table.types[x] for x in operands]
        rule = OperationRule(map_extents(node.op, self.extent), types, kinds, with_scope(loc, ""))

        def body(*values: Value) -> list[Value]:
            own = tuple(map(index_of, values))
            made = table.append(self.node(node, node.op, own, loc), own, table.here())
            return list(map(table.value, made))

        make = partial(ops.CustomDerivative, label=node.op.name, sizes=rule.sizes, rule=rule)
        assert table.builder is not None
        with table.pinned(loc):
            results = add_region(table.builder, make, list(map(table.value, operands)), types, body)
        return list(map(index_of, results))


def _wrapped(program: Program) -> Program:
    has_rules = any(map(own_kinds, block_of(program).extensions))
    return copied(program, _Wrapping) if has_rules else program


def for_jax(program: Program) -> Program:
    """The program with its extension ops wrapped, and decomposed unless they have a lowering."""
    return expand(program, ["lower"], _wrapped)
