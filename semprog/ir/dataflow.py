"""Forward dataflow: follows a fact about each value through a block, its loops and its calls."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import reduce
from typing import Any, Generic, TypeVar

from semprog.ir.block import Block
from semprog.ir.facts import flow_of, split_captures
from semprog.ir.nodes import Node
from semprog.ir.walking import walk

_Fact = TypeVar("_Fact", bound=Hashable)


class Dataflow(Generic[_Fact]):
    """As it is, this finds dependence: a result has the `|` of the facts of what it comes from."""

    def __init__(self, nothing: _Fact) -> None:
        self._nothing = nothing
        self._known: dict[object, list[_Fact]] = {}

    def join(self, a: _Fact, b: _Fact) -> _Fact:
        either: Any = a
        return either | b  # type: ignore[no-any-return]

    def transfer(self, node: Node, operands: Sequence[_Fact]) -> list[_Fact]:
        """The facts of the results of an operation that is not looked into."""
        return [reduce(self.join, operands, self._nothing)] * len(node.result_types)

    def enters(self, node: Node) -> bool:
        return bool(node.bodies) and not flow_of(node.op).on_elements

    def row(self, fact: _Fact) -> _Fact:
        return fact

    def stack(self, fact: _Fact) -> _Fact:
        return fact

    def values(self, block: Block, inputs: Sequence[_Fact]) -> list[_Fact]:
        """The fact of each value of a block."""
        if (key := (block, *inputs)) not in self._known:
            self._known[key] = walk(block, inputs, lambda _, node, x: self.results(node, x))
        return self._known[key]

    def outputs(self, block: Block, inputs: Sequence[_Fact]) -> list[_Fact]:
        return list(map(self.values(block, inputs).__getitem__, block.outputs))

    def results(self, node: Node, operands: Sequence[_Fact]) -> list[_Fact]:
        """The facts of the results of any operation."""
        return (
            self.through(node, operands)[1] if self.enters(node) else self.transfer(node, operands)
        )

    def through(self, node: Node, operands: Sequence[_Fact]) -> tuple[list[_Fact], list[_Fact]]:
        """The facts of the inputs of an operation's bodies, at any step, and of its results."""
        flow, (own, captured) = flow_of(node.op), split_captures(node.op, operands)
        carried, end = flow.carried, flow.carried + flow.sliced
        inputs = [*own[:carried], *map(self.row, own[carried:end]), *own[end : flow.parameters]]
        inputs += captured
        while True:
            given = [self.outputs(body, inputs) for body in node.bodies]
            deciding = [*own[flow.parameters :], *(test[0] for test in given[: flow.tests])]
            columns = zip(*given[flow.tests :], strict=True)
            results = [reduce(self.join, [*column, *deciding]) for column in columns]
            carry = list(map(self.join, inputs[:carried], results))
            if carry == inputs[:carried]:
                rest = results[carried:]
                return inputs, carry + (rest if flow.steps is None else list(map(self.stack, rest)))
            inputs[:carried] = carry
