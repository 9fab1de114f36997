"""The base of the standard passes, which are copies that make decisions on the way."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from semprog.ir import Program, Value
from semprog.ir.copying import Copy, require_guards
from semprog.ir.nodes import Node
from semprog.remarks import Reason
from semprog.transforms.context import Context
from semprog.types.dims import Substitution


class Pass(Copy):
    """A copy of a whole program, with all its inputs, into a transform's builder."""

    category: ClassVar[str]

    def __init__(self, ctx: Context, substitution: Substitution | None = None) -> None:
        super().__init__(ctx.builder._table, substitution)
        self.ctx = ctx

    def run(self, program: Program) -> tuple[Value, ...]:
        """Copies the program, and gives its outputs."""
        return tuple(map(self.table.value, self.inline(program, self.add_inputs(program))))

    def decide(self, reason: Reason, source: Program, index: int) -> None:
        """Records what became of an operation."""
        self.ctx._decide(self.category, reason, source, index)

    def hand_over_guards(self, source: Program, index: int, heirs: Iterable[Node]) -> None:
        """Keeps the guards of an operation that is going, unless what replaces it has them."""
        if guards := source._table.nodes[index].guards:
            held = {guard for heir in heirs for guard in heir.guards}
            lost = [guard for guard in guards if guard not in held]
            require_guards(self.table, lost, source._table.sites[index])
