"""Runs a program as several executables in turn, so that a repeated block is compiled once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax

from semprog.backends.jax.meshes import with_automatic_axes
from semprog.backends.jax.tracer import Tracer, strong
from semprog.ir import Program
from semprog.ir.internal import block_of
from semprog.repeats.partition import Partition, Region

Sizes = tuple[tuple[str, int], ...]
MakeTracer = Callable[[dict[str, int], dict[str, Any], Any], Tracer]
"""Takes the sizes, those that vary, and the status."""


class _Step(NamedTuple):
    run: Callable[..., Any]
    operands: tuple[int, ...]
    results: tuple[int, ...]
    dying: list[int]
    """The values that no later step reads."""


class Regions:
    def __init__(
        self,
        partition: Partition,
        tracer: MakeTracer,
        donated: Sequence[int],
        options: dict[str, Any],
    ) -> None:
        block, self._tracer = block_of(partition.program), tracer
        self._inputs, self._outputs = list(block.inputs.values()), block.outputs
        regions = list(partition.regions())
        last = {x: at for at, each in enumerate(regions) for x in (*each.results, *each.operands)}
        self._donated = {self._inputs[position] for position in donated} - set(block.outputs)
        firsts = {y: at for at, y in reversed(list(enumerate(block.outputs)))} | dict.fromkeys(
            self._inputs
        )
        self._copied = [at for at, y in enumerate(block.outputs) if firsts[y] != at]
        """The outputs that would share a buffer with an input, or with an earlier output."""
        kept, jitted, self._steps = set(block.outputs), {}, list[_Step]()
        for at, region in enumerate(regions):
            named = dict.fromkeys((*region.operands, *region.results))
            dying = [x for x in named if last[x] == at and x not in kept]
            body = block_of(region.body)
            key = body.digest, body.objects, self._reused(region, dying)
            if key not in jitted:
                function = partial(self._trace, region.body)
                function.__name__ = "region"  # type: ignore[attr-defined]
                jitted[key] = jax.jit(function, static_argnums=0, donate_argnums=key[2], **options)
            self._steps.append(_Step(jitted[key], region.operands, region.results, dying))

    def __call__(
        self, sizes: Sizes, true_sizes: dict[str, Any], status: Any, arrays: Sequence[Any]
    ) -> tuple[Any, dict[str, Any], list[Any]]:
        """The last status, the sizes that vary with those of the cuts, and the outputs."""
        values = dict(zip(self._inputs, arrays, strict=True))
        donated = [values[x] for x in self._donated]
        for run, operands, results, dying in self._steps:
            status, true_sizes, found = run(
                sizes, status, true_sizes, *map(values.__getitem__, operands)
            )
            values.update(zip(results, found))  # noqa: B905 (a keyword slows the call)
            for value in dying:
                del values[value]
        for array in donated:
            if isinstance(array, jax.Array):
                array.delete()
        outputs = list(map(values.__getitem__, self._outputs))
        for position in self._copied:
            outputs[position] = jax.numpy.array(outputs[position])
        return status, true_sizes, outputs

    def _reused(self, region: Region, dying: Sequence[int]) -> tuple[int, ...]:
        """The arguments of a region's executable whose buffers its results can take over."""
        free, reused = Counter(y.type for y in region.body.outputs), []
        candidates = self._donated.intersection(dying)
        for position, (x, input) in (
            enumerate(zip(region.operands, region.body.inputs, strict=True)) if candidates else ()
        ):
            if x in candidates and free[input.type] and region.operands.count(x) == 1:
                free[input.type] -= 1
                reused.append(3 + position)
        return tuple(reused)

    def _trace(
        self, body: Program, sizes: Sizes, status: Any, true_sizes: dict[str, Any], *arrays: Any
    ) -> tuple[Any, dict[str, Any], list[Any]]:
        tracer = self._tracer(dict(sizes), true_sizes, status)
        run = partial(tracer.run, body)
        outputs = with_automatic_axes(block_of(body), list(map(strong, arrays)), run)
        return tracer.status, tracer.true_sizes, list(map(strong, outputs))
