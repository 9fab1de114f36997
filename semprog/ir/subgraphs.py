"""Copies some of a program's operations. What those read from the others becomes an input."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from semprog.ir.copying import Copy
from semprog.ir.program import Program
from semprog.ir.table import Binding
from semprog.ir.views import weight_flags


def add_part(
    copy: Copy, source: Program, inputs: Mapping[int, str], order: Iterable[int]
) -> dict[int, int]:
    """Adds these values as inputs, and then these operations. Gives what each value became."""
    block, table, known = source._block, copy.table, dict[int, int]()
    table.scope.reserve(block.cut_count)
    for value, name in inputs.items():
        known[value] = table.add_input(name, copy.type(block.types[value]), table.here())
        if value in block.table.input_names and name in source.bindings:
            binding = Binding(
                source.bindings[name], weight_flags(source.bindings)[name], table.here()
            )
            table.journal.assign(table.bindings, name, binding)
    for index in order:
        operands = tuple(map(known.__getitem__, block.operands[index]))
        results = copy.emit(block, index, block.nodes[index], operands)
        known.update(
            (y, x) for y, x in zip(block.results(index), results, strict=True) if y not in inputs
        )
    return known
