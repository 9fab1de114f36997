"""Gives a program further outputs that show its derivatives, so that a check can compare those."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import semprog.numpy as snp
from semprog.autodiff.finishing import finished
from semprog.autodiff.forward import Forward
from semprog.autodiff.reverse import linearized
from semprog.autodiff.values import is_inexact, or_zeros
from semprog.errors import LoweringError
from semprog.frontends.lowered import rule_of_lowering
from semprog.ir import Program, Value
from semprog.ir.copying import Copy
from semprog.ir.internal import block_of, table_of
from semprog.transforms.context import Context, Transform
from semprog.transforms.differentiation import release_ruled_effects


class Slopes:
    """Gradients by the inputs that all stages have, or tangents if the first has no gradient."""

    def __init__(
        self, stages: Sequence[Program], run: Callable[[Transform, Program], Program]
    ) -> None:
        types = [{x.name: (x.dtype, x.ndim) for x in stage.inputs} for stage in stages]
        inputs = (x for x in stages[0].inputs if is_inexact(x))
        self._names = [
            x.name for x in inputs if all(t.get(x.name) == types[0][x.name] for t in types)
        ]
        self._run, self._is_reverse, self.count = run, True, len(stages[0].outputs)
        self._first: tuple[Program, Program] | None = None
        with suppress(LoweringError.NotDifferentiable):
            self._first = stages[0], self.of(stages[0])
        self._is_reverse = self._first is not None

    def of(self, program: Program) -> Program:
        if self._first and program is self._first[0]:
            return self._first[1]
        return self._run(self._with_slopes, program)

    def subject(self, output: int) -> str:
        if self._is_reverse:
            return f"the gradient by {self._names[output - self.count]!r}"
        return f"the tangent of output {output - self.count}"

    def _with_slopes(self, ctx: Context, program: Program) -> list[Value]:
        table, block = table_of(ctx.builder), block_of(program)
        release_ruled_effects(ctx, block)
        inputs = list(map(table.value, Copy(table).add_inputs(program)))
        derive = self._pulled if self._is_reverse else self._pushed
        return finished(partial(derive, program, inputs, [x.name in self._names for x in inputs]))

    def _pulled(self, program: Program, inputs: list[Value], moving: list[bool]) -> list[Value]:
        ys, back = linearized(rule_of_lowering, block_of(program), inputs, moving)
        seeds = [
            _noise(y, i) if i < self.count and is_inexact(y) else None for i, y in enumerate(ys)
        ]
        found = {
            x.name: or_zeros(dx, x)
            for x, dx in zip(inputs, back(seeds), strict=True)
            if x.name in self._names
        }
        return [*ys[: self.count], *map(found.__getitem__, self._names)]

    def _pushed(self, program: Program, inputs: list[Value], moving: list[bool]) -> list[Value]:
        pairs = zip(inputs, moving, strict=True)
        given = [(x, _noise(x, self._names.index(x.name)) if moves else None) for x, moves in pairs]
        duals = Forward(rule_of_lowering).outputs(block_of(program), given)[: self.count]
        return [*(y for y, _ in duals), *(or_zeros(dy, y) for y, dy in duals)]


def _noise(like: Value, seed: int) -> Value:
    """Numbers of both signs, with no pattern that a mistake is likely to share."""
    places = snp.arange(like.size).reshape(like.shape).astype("float32")
    return (0.25 + snp.cos(places * 2.4 + seed)).astype(like.dtype)
