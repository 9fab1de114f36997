"""What a transform works with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from semprog.errors import ArgumentError, ProgramQueryError
from semprog.errors.argument import checked_call
from semprog.errors.base import describe
from semprog.ir import Builder, Operation, Program, Value
from semprog.ir.builder import _Default
from semprog.ir.internal import block_of, node_of, signature_of, table_of
from semprog.ir.nodes import Node
from semprog.remarks import Reason

Transform: TypeAlias = Callable[["Context", Program], object]
"""`transform(ctx, program)` fills `ctx.builder` and gives a nest of its values."""


@dataclass
class Ledger:
    """What a transform has given up, and how often it has made each decision."""

    inputs: set[str] = field(default_factory=set)
    effects: set[object] = field(default_factory=set)
    operations: set[Operation] = field(default_factory=set)
    decisions: Counter[Reason] = field(default_factory=Counter)

    def release_effects(self, nodes: Iterable[Node]) -> None:
        """Gives up the effects of these operations, and of those in their bodies."""
        for node in nodes:
            if node.effects:
                self.effects.add(node.identity)
                for body in () if node.is_call else node.bodies:  # Other calls share its body.
                    self.release_effects(body.distinct_nodes)


class Context:
    """One run of one transform. `sp.apply` makes it, and passes it as `ctx`."""

    builder: Builder
    """The destination. It is current while the transform runs."""

    def __init__(self, source: Program, ledger: Ledger | None = None) -> None:
        self.builder = Builder(source.name)
        self._source, self._ledger = source, ledger or Ledger()
        table_of(self.builder).size_keywords.update(signature_of(source).size_keywords)
        table_of(self.builder).scope.reserve(block_of(source).cut_count)

    @checked_call
    def import_program(
        self,
        source: Program,
        roots: Value | Iterable[Value] | None = None,
        *,
        inputs: Mapping[str, Value] | None = None,
        bindings: Mapping[str, Any] | _Default | None = _Default.SOURCE,
        prefix: str = "",
    ) -> tuple[Value, ...]:
        """Short for `ctx.builder.import_program`."""
        return self.builder.import_program(
            source, roots, inputs=inputs, bindings=bindings, prefix=prefix
        )

    @checked_call
    def release(self, target: Value | Operation) -> None:
        """Gives up the binding of a source's input, or the effects and guards of its operation."""
        source = self._source
        if isinstance(target, Operation):
            if all(block.table is not table_of(target) for block in block_of(source).all_blocks()):
                raise ProgramQueryError.ForeignValue(value=repr(target), program=source.name)
            self._ledger.release_effects([node_of(target)])
            self._ledger.operations.add(target)
        elif isinstance(target, Value) and source.type_of(target) and target.name is not None:
            self._ledger.inputs.add(target.name)
        else:
            expected = "an input or an operation of the source"
            raise ArgumentError.WrongType("what is released", expected, describe(target))


def ledger_of(ctx: Context) -> Ledger:
    return ctx._ledger  # noqa: SLF001
