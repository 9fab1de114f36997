"""A lowered function that pads its arguments on the way in, and cuts its results on the way out."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax

from semprog.backends.jax.compiled import Compiled, compile_program, is_direct
from semprog.backends.jax.function import LoweredFunction
from semprog.backends.jax.padding.operation import fit
from semprog.backends.jax.padding.plan import Buckets
from semprog.backends.jax.padding.tracer import PaddedTracer
from semprog.backends.jax.placement import Placement
from semprog.backends.tolerances import Tolerances
from semprog.errors import LoweringError
from semprog.ir import Program
from semprog.ir.arrays import concrete
from semprog.ir.internal import block_of
from semprog.types import Dim
from semprog.types.dims import cuts, measure

_PLANS = 1024


def _returned_dims(program: Program) -> list[Dim]:
    """The dimensions of the outputs that depend on data."""
    return list(cuts(extent for output in program.outputs for extent in output.shape))


class PaddedCompiled(Compiled):
    """Takes the true sizes after the inputs, and gives those of cuts after the outputs."""

    _shares_traces = False

    def __init__(
        self,
        program: Program,
        placement: Placement,
        donated: tuple[int, ...],
        regions: bool,
        *padded: str,
    ) -> None:
        super().__init__(program, placement.with_scalars(), donated, regions)
        self._padded, self._returned, self.plain = padded, _returned_dims(program), False

    def _split(self, arrays: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        return arrays[:-1], dict(zip(self._padded, arrays[-1], strict=True))

    def _tracer(
        self,
        sizes: dict[str, Any],
        true_sizes: dict[str, Any],
        status: Any,
        for_caller: bool = False,
    ) -> PaddedTracer:
        return PaddedTracer(sizes, true_sizes, status, for_caller=for_caller)

    def _joined(self, outputs: list[Any], true_sizes: dict[str, Any]) -> list[Any]:
        return [
            *outputs,
            *(jax.numpy.asarray(true_sizes.get(d.name or "", 0)) for d in self._returned),
        ]


class _Plan(NamedTuple):
    """What the shapes of a call's arguments come to."""

    sizes: dict[str, int]
    capacities: list[tuple[int, ...]]
    true_sizes: np.ndarray[Any, Any]


class PaddedFunction(LoweredFunction):
    """A compiled program in which some extents vary without a new compilation."""

    def __init__(
        self,
        program: Program,
        placement: Placement,
        donated: Sequence[str],
        tolerances: Tolerances | None,
        regions: bool,
        buckets: Buckets,
    ) -> None:
        if buckets and placement.inputs and len(placement.inputs[0].device_set) > 1:
            raise LoweringError.InvalidPlacement("the program", "pad= needs one device")
        self._buckets, self._returned = buckets, _returned_dims(program)
        self._plan = lru_cache(_PLANS)(self._make_plan)
        super().__init__(program, placement, donated, tolerances, regions)

    def _compile(self, donated: tuple[int, ...]) -> Compiled:
        return compile_program(
            PaddedCompiled, self._program, self._placement, donated, self._regions, *self._buckets
        )

    def _compiled_sizes(self, sizes: Mapping[str, int]) -> dict[str, int]:
        capacities = {n: b[bisect_left(b, sizes[n])] for n, b in self._buckets.items()}
        return {**sizes, **capacities}

    def _make_plan(self, shapes: tuple[tuple[int, ...], ...]) -> _Plan:
        inputs = self._program.inputs
        if any(jax.export.is_symbolic_dim(size) for shape in shapes for size in shape):
            raise LoweringError.NotExportable("the call", "it has extents that depend on data")
        sizes = self._compiled.sizes_of([jax.ShapeDtypeStruct(shape, bool) for shape in shapes])
        tracer = PaddedTracer(self._compiled_sizes(sizes), self._buckets)
        capacities = [tuple(map(tracer.size, value.shape)) for value in inputs]
        return _Plan(sizes, capacities, np.array([sizes[name] for name in self._buckets], np.int32))

    def _described(self, arrays: Sequence[Any]) -> list[Any]:
        plan = self._plan(tuple(x.shape for x in arrays))
        padded = map(jax.ShapeDtypeStruct, plan.capacities, (x.dtype for x in arrays))
        return [*padded, plan.true_sizes]

    def _run(self, arrays: list[Any], call: Callable[..., Any]) -> list[Any]:
        if self._returned and not is_direct():
            raise LoweringError.DataDependentOutput(str(self._returned[0]))
        plan = self._plan(tuple([x.shape for x in arrays]))
        padded = [*map(_pad, arrays, plan.capacities), plan.true_sizes]
        results = call(*padded)
        outputs, found = self._program.outputs, results[len(block_of(self._program).outputs) :]
        sizes = plan.sizes | {
            d.name or "": int(n) for d, n in zip(self._returned, found, strict=True)
        }
        shapes = (tuple([measure(extent, sizes) for extent in y.shape]) for y in outputs)
        return list(map(_cut, results, shapes))


def _on_host(x: Any) -> bool:
    """Whether NumPy can see an array. JAX would compile a pad or a slice once for each size."""
    if not isinstance(x, jax.Array):
        return True
    if isinstance(x, jax.core.Tracer) or len(devices := x.devices()) > 1:
        return False
    return bool(next(iter(devices)).platform == "cpu")


def _pad(x: Any, capacities: tuple[int, ...]) -> Any:
    if x.shape == capacities:
        return x
    if not _on_host(x):
        return fit(x, capacities)
    padded = np.zeros(capacities, x.dtype)
    padded[tuple(map(slice, x.shape))] = concrete(x)
    return jax.device_put(padded, x.sharding) if getattr(x, "committed", False) else padded


def _cut(y: jax.Array, shape: tuple[int, ...]) -> Any:
    if y.shape == shape:
        return y
    if not _on_host(y):
        return lax.slice(y, [0] * y.ndim, shape)
    return jax.device_put(
        np.asarray(y)[tuple(map(slice, shape))], y.sharding if y.committed else None
    )
