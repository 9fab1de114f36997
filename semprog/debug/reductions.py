"""The ways to make a program smaller while it computes some of the same numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from semprog import ops
from semprog._threads import cached_property
from semprog.backends.reference import evaluate
from semprog.backends.reference.interpreter import Interpreter
from semprog.errors.location import Loc
from semprog.ir import Builder, ExtensionOp, Op, Program
from semprog.ir.arrays import Array, type_of
from semprog.ir.block import Block
from semprog.ir.builder import freeze
from semprog.ir.copying import Copy
from semprog.ir.extension import has_rule
from semprog.ir.internal import block_of, signature_of, table_of
from semprog.ir.liveness import liveness
from semprog.ir.nests import LEAF, flat_tuple
from semprog.ir.nodes import Node
from semprog.ir.op import CoreOp, sized_attributes, with_attributes
from semprog.ir.subgraphs import add_part
from semprog.ir.table import Table
from semprog.ir.walking import walk
from semprog.types import TensorType

_VISITS = 8
"""How many of the first runs of a body are tried by themselves, besides the last."""


class _Run(Interpreter):
    """Records what goes into the bodies of one block's operations."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        super().__init__(sizes)
        self.visits: list[tuple[Program, list[Array], dict[str, int]]] = []
        self._depth = 0

    def call(self, program: Program, inputs: Any) -> list[Array]:
        inputs = list(inputs)
        if not self._depth:
            earlier = [at for at, visit in enumerate(self.visits) if visit[0] is program]
            if len(earlier) > _VISITS:
                del self.visits[earlier[-1]]
            self.visits.append((program, inputs, dict(self.sizes)))
        self._depth += 1
        try:
            return super().call(program, inputs)
        finally:
            self._depth -= 1


class Case:
    """A program, with an array for each of its unbound inputs."""

    def __init__(self, program: Program, given: Mapping[str, Any]) -> None:
        self.program, self.block = program, block_of(program)
        self.arrays = {name: np.asarray(x) for name, x in {**program.bindings, **given}.items()}

    @property
    def arguments(self) -> tuple[Any, ...]:
        positional = signature_of(self.program).positional
        return tuple(p.nest.build([self.arrays[name] for name in p.inputs]) for p in positional)

    @cached_property
    def _trace(self) -> tuple[list[Array], _Run]:
        """Each value's array, and the run that found them."""
        run = _Run(signature_of(self.program).check(self.arrays))

        def step(index: int, node: Node, operands: tuple[Array, ...]) -> Sequence[Array]:
            if not isinstance(node.op, ExtensionOp) or has_rule(node.op, "evaluate"):
                return run.step(self.block, index, node, operands)
            builder = Builder()  # Which `evaluate` decomposes.
            inputs = [builder.input(f"x{i}", type_of(x)) for i, x in enumerate(operands)]
            alone = builder.freeze(builder.add_op(node.op, *inputs))
            return evaluate(alone, *operands)  # type: ignore[no-any-return]

        return walk(self.block, map(self.arrays.__getitem__, self.block.inputs), step), run

    def part(self, order: Sequence[int], outputs: Sequence[int]) -> Case:
        """Some operations, at the sizes that they had, with what they read as arguments."""
        block, (arrays, run) = self.block, self._trace
        made = {y for index in order for y in block.results(index)}
        read = (x for xs in (*map(block.operands.__getitem__, order), outputs) for x in xs)
        names, taken = dict[int, str](), set(block.inputs)
        for value in dict.fromkeys(x for x in read if x not in made):
            fresh = (f"x{number}" for number in count(len(names)))
            names[value] = block.table.input_names.get(value) or next(
                x for x in fresh if x not in taken
            )
            taken.add(names[value])
        own = {cut.name for index in order for cut in block.nodes[index].defines}
        builder = Builder(self.program.name)
        copy = Copy(table_of(builder), {n: x for n, x in run.sizes.items() if n not in own})
        known = add_part(copy, self.program, names, order)
        program = _frozen(builder, [known[y] for y in outputs])
        return Case(program, {name: arrays[value] for value, name in names.items()})

    def without(self, removed: range) -> Iterator[Case]:
        """All but some operations, with all that is left unread as outputs, or only the last."""
        block = self.block
        order = [index for index in range(len(block.nodes)) if index not in removed]
        made = [y for index in order for y in block.results(index)]
        leaving = {*block.outputs, *(x for index in removed for x in block.operands[index])}
        outputs = [y for y in made if y in leaving]
        for ends in [outputs, outputs[-1:]][: 1 + (len(outputs) > 1)]:
            live = set(liveness(block, ends).operations)
            if kept := [index for index in order if index in live]:
                yield self.part(kept, ends)

    def with_fewer_outputs(self) -> Iterator[Case]:
        outputs = self.block.outputs
        halves = outputs[: len(outputs) // 2], outputs[len(outputs) // 2 :]
        for ends in halves if len(outputs) > 1 else ():
            yield self.part(liveness(self.block, ends).operations, ends)

    def unbound(self) -> Iterator[Case]:
        if self.program.bindings:
            yield Case(
                self.program.with_bindings(dict.fromkeys(self.program.bindings)), self.arrays
            )

    def inlined(self) -> Iterator[Case]:
        if any(node.is_call for node in self.block.all_nodes()):
            builder = Builder(self.program.name)
            yield Case(
                _frozen(builder, _Inlining(table_of(builder)).program(self.program)), self.arrays
            )

    def bodies(self) -> Iterator[Case]:
        """Each body by itself, on what it was given."""
        for body, inputs, sizes in self._trace[1].visits if self.block.bodies else ():
            block = block_of(body)
            own = {cut.name for cut, is_own in block.cuts.items() if is_own}
            outer = {name: x for name, x in sizes.items() if name not in own}
            builder = Builder(self.program.name)
            program = _frozen(builder, Copy(table_of(builder), outer).program(body))
            yield (case := Case(program, dict(zip(block.inputs, inputs, strict=True))))
            for y in case.block.outputs[:_VISITS] if len(block.outputs) > 1 else ():
                yield case.part(liveness(case.block, [y]).operations, [y])

    def extents(self) -> list[int]:
        found = {e for type in self.block.types for e in type.shape if isinstance(e, int)}
        return sorted(found - {0, 1}, reverse=True)

    def resized(self, old: int, new: int, start: int) -> Case:
        """With `new` for each extent of `old`. Arrays are cut to it, from `start` on."""
        resizing = _Resizing(table_of(builder := Builder(self.program.name)), old, new, start)
        source = self.program.with_bindings(dict.fromkeys(self.program.bindings))
        arrays = {name: resizing.cut(x) for name, x in self.arrays.items()}
        program = _frozen(builder, resizing.program(source))
        return Case(
            program.with_bindings({name: arrays[name] for name in self.program.bindings}), arrays
        )


def _frozen(builder: Builder, outputs: Sequence[int]) -> Program:
    nest = LEAF if len(outputs) == 1 else flat_tuple(len(outputs))
    return freeze(builder, list(map(table_of(builder).value, outputs)), nest)


class _Inlining(Copy):
    def visit(
        self, source: Block, index: int, node: Node, operands: tuple[int, ...]
    ) -> Sequence[int]:
        if node.is_call:
            return self.inline_call(source, index, operands)
        return self.emit(source, index, node, operands)


class _Resizing(Copy):
    def __init__(self, table: Table, old: int, new: int, start: int) -> None:
        super().__init__(table)
        self._old, self._new, self._window = old, new, slice(start, start + new)

    def cut(self, array: Array) -> Array:
        return np.asarray(
            array[tuple(self._window if e == self._old else slice(None) for e in array.shape)]
        )

    def _resized(self, item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(self._resized, item))
        return self._new if type(item) is int and item == self._old else item

    def type(self, type: TensorType) -> TensorType:
        return type.dtype[self._resized(type.shape)]

    def node(self, old: Node, op: Op, operands: tuple[int, ...], loc: Loc) -> Node:
        if isinstance(op, ops.Constant):
            op = ops.Constant(self.cut(op.value))
        elif isinstance(op, CoreOp):
            op = with_attributes(
                op, {name: self._resized(x) for name, x in sized_attributes(op).items()}
            )
        return super().node(old, op, operands, loc)
