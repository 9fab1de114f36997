"""Replaces extension ops by their decompositions, for the backends and for the pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from semprog.errors import ExecutionError, ProgramBuildError, SemprogError
from semprog.errors.base import describe
from semprog.ir.bodies import RegionOp
from semprog.ir.builder import Builder
from semprog.ir.copying import Copy, inherit, require_guards
from semprog.ir.extension import ExtensionOp, has_rule
from semprog.ir.nodes import Node, make_node
from semprog.ir.program import Program
from semprog.ir.value import Value
from semprog.types.tensor import same_type, write_types

MAX_DEPTH = 64
"""How many decompositions may lead one to the next."""


def can_decompose(node: Node) -> bool:
    """Whether an operation is a pure extension op with a decomposition."""
    return not node.effects and isinstance(node.op, ExtensionOp) and has_rule(node.op, "decompose")


def decompose(builder: Builder, node: Node, operands: Sequence[int]) -> list[int]:
    """Adds what an operation decomposes into, with its guards, at the table's current site."""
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
        raise ExecutionError.OpFailed(op.name, error)._at(table.here()) from error
    expected, actual = f"[{write_types(node.result_types)}]", describe(given)
    if results is not None and all(isinstance(result, Value) for result in results):
        types = [result.type for result in results]
        actual = f"[{write_types(types)}]"
        if any(added.effects for added in table.nodes[start:]):
            expected, actual = "pure ops", "an op with effects"
        elif len(types) == len(node.result_types) and all(map(same_type, types, node.result_types)):
            require_guards(table, node.guards, table.here())
            return [table.require_own(result) for result in results]
    raise ExecutionError.InvalidResult(op.name, "decompose", expected, actual)._at(table.here())


class _Expand(Copy):
    def __init__(self, builder: Builder, wanted: Callable[[Node], bool]) -> None:
        super().__init__(builder._table)
        self._builder, self._wanted = builder, wanted

    def visit(
        self, source: Program, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        if isinstance(node.op, RegionOp) and node.op._sealed:  # Decomposing keeps its meaning.
            op, operands = self._copy_bodies(node.op, operands)
            node = inherit(node, op, node.operand_types, node.guards)
        if not self._wanted(node):
            return self.emit(source, index, node, operands)
        if self.substitution:  # An earlier decomposition has taken the number of a cut.
            types = tuple(map(self.type, node.operand_types))
            node = make_node(node.op._map_dims(self.extent), types).guarded(self.guards(node))
        with self.table.pinned(source._table.sites[index]):
            return decompose(self._builder, node, operands)


def expand(program: Program, keep: Iterable[str] = ()) -> Program:
    """The program with its extension ops decomposed, but for those with a rule in `keep`."""

    def wanted(node: Node) -> bool:
        return can_decompose(node) and not any(has_rule(node.op, rule) for rule in keep)

    for _ in range(MAX_DEPTH):
        found = (place for place in program._all_operations() if wanted(place[2]))
        if not program._extensions or (first := next(found, None)) is None:
            return program
        builder = Builder(program.name)
        copy = _Expand(builder, wanted)
        outputs = map(builder._table.value, copy.inline(program, copy.add_inputs(program)))
        expanded = builder._freeze(list(outputs), program._nest)
        program = expanded._with(_parameters=program._parameters)
    assert first is not None
    holder, index, node = first
    error = ProgramBuildError.InvalidOp(node.op.name, "its decomposition never ends")
    raise error._at(holder._table.sites[index])
