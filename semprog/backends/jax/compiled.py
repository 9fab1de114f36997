"""Compiled code, which programs that do the same share through a bounded cache."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any, ClassVar

import jax
from jax.extend.core import get_opaque_trace_state

from semprog._cache import Cache
from semprog.backends.comparison import Occurrence
from semprog.backends.host import relocate
from semprog.backends.jax.callbacks import FAILURES, recording
from semprog.backends.jax.meshes import with_automatic_axes
from semprog.backends.jax.placement import Placement
from semprog.backends.jax.refusals import tripwire
from semprog.backends.jax.regions import Regions
from semprog.backends.jax.tracer import Tracer, lowers_itself, strong
from semprog.backends.jax.workarounds.converters import introduce_primitives
from semprog.backends.jax.workarounds.options import Exposure
from semprog.ir.extension import ExtensionOp
from semprog.ir.internal import block_of
from semprog.ir.program import Program, revised
from semprog.repeats.partition import Partition
from semprog.types import Dim
from semprog.types.dtypes import WIDE

COMPILED = Cache[object, "Compiled"](64, window=1)
"""The programs that keep their compiled code after the last function that uses it is gone."""
CHECKED_CALLS = 1024
"""How many sets of argument types a function remembers."""

_USUAL_FRAMES, _FRAMES_PER_LEVEL = 1000, 50
_SHALLOW = 12
"""Bodies this deep fit within Python's usual recursion limit."""

with jax.core.eval_context():
    _NOT_TRACING = get_opaque_trace_state()


def is_direct() -> bool:
    """Whether the caller is outside all of JAX's transformations."""
    return bool(get_opaque_trace_state() == _NOT_TRACING)


class Compiled:
    """A program as jitted functions of all of its inputs, flat."""

    _shares_traces: ClassVar[bool] = True
    """Whether a direct call would gain nothing from a trace of its own."""

    def __init__(
        self, program: Program, placement: Placement, donated: tuple[int, ...], regions: bool
    ) -> None:
        self._program = revised(program, bindings=None)
        self._placement = placement
        self._axes = {
            extent.name: (position, axis)
            for position, value in enumerate(program.inputs)
            for axis, extent in enumerate(value.shape)
            if isinstance(extent, Dim) and extent.name
        }
        nodes = block_of(program).all_nodes()
        types = {t for node in nodes for t in node.result_types} | {x.type for x in program.inputs}
        self.wide = next((t.dtype for t in types if t.dtype.storage in WIDE), None)
        """A 64-bit dtype, if the program has one."""
        hosted = [n for n in nodes if isinstance(n.op, ExtensionOp) and not lowers_itself(n)]
        self.uses_host = bool(hosted)
        self._effectful = next((node.op.name for node in hosted if node.effects), None)
        if block_of(program).depth > _SHALLOW:
            # JAX recurses through bodies. Lowering the limit again can abort another thread.
            needed = _USUAL_FRAMES + block_of(program).depth * _FRAMES_PER_LEVEL
            sys.setrecursionlimit(max(sys.getrecursionlimit(), needed))
        self.plain = not (self.wide or hosted or donated)
        """Whether `anywhere` serves every call, with nothing around it."""
        self._exposure = Exposure.of(nodes)
        self.options = self._exposure.options()
        """XLA's options for a direct call. JAX takes none inside a caller's trace."""
        self.seen = Cache[Hashable, bool](CHECKED_CALLS)
        """The sizes that it has been called at."""
        self.nested = self._jit(partial(self.outputs, True), (), {})
        """For a caller's trace, where nothing is donated and a callback's exception is JAX's."""
        self.partition = Partition(self._program) if regions else None
        own = partial(self._jit, donated=donated, options=self.options)
        shared = self._shares_traces and not (donated or self.options or regions)
        self.donating = self.nested if shared else own(partial(self.outputs, False))
        self._with_status = own(self._status_and_outputs, placement=placement.with_scalars())
        self.direct = self._call_and_wait if hosted else self.donating
        """For a call outside any trace."""
        self.anywhere = self.nested if shared else self._direct_or_traced
        if self.partition and self.partition.is_split:
            where = {} if placement.outputs is None else {"out_shardings": placement.outputs}
            options = {"compiler_options": self.options, **where}
            self._regions = Regions(self.partition, self._tracer, donated, options)
            self._with_status = lambda *arrays: self._in_turn(arrays[-1], arrays[:-1])
            self.direct = self.direct if hosted else lambda *arrays: self._in_turn(None, arrays)[1]

    def traced(self, *arrays: Any) -> Any:
        """A call inside a caller's trace."""
        introduce_primitives()
        if self.options:
            inputs = arrays[: len(self._program.inputs)]
            self._exposure.watch(self._program, self.sizes_of(inputs), inputs)
        return self.nested(*arrays)

    def _direct_or_traced(self, *arrays: Any) -> Any:
        return (self.direct if is_direct() else self.traced)(*arrays)

    def scope(self) -> AbstractContextManager[object]:
        """What JAX needs to run the program exactly."""
        return jax.enable_x64(True) if self.wide else nullcontext()

    def relocate(self, error: BaseException, caller: Program) -> None:
        """Gives an operation's error the line that the calling program has for it."""
        relocate(error, self._program, caller)

    def _jit(
        self,
        function: Callable[..., Any],
        donated: tuple[int, ...],
        options: dict[str, str],
        placement: Placement | None = None,
    ) -> Any:
        named = partial(function)
        named.__name__ = "program"  # type: ignore[attr-defined]
        rest = {"compiler_options": options, **(placement or self._placement).jit_options()}
        return jax.jit(named, donate_argnums=donated, keep_unused=bool(donated), **rest)

    def sizes_of(self, arrays: Sequence[Any]) -> dict[str, Any]:
        """The size of each dimension, read off an array for each input."""
        return {name: arrays[position].shape[axis] for name, (position, axis) in self._axes.items()}

    def _trace(
        self, status: Any, arrays: tuple[jax.Array, ...], for_caller: bool
    ) -> tuple[Any, list[jax.Array]]:
        if self._effectful and status is None:
            tripwire(arrays, self._effectful)  # Any input may decide whether an effect runs.

        def replay(arrays: list[jax.Array]) -> list[jax.Array]:
            nonlocal status
            status, outputs = self._replay(status, arrays, for_caller)
            return outputs

        outputs = with_automatic_axes(block_of(self._program), list(map(strong, arrays)), replay)
        return status, list(map(strong, outputs))

    def _replay(
        self, status: Any, arrays: list[jax.Array], for_caller: bool
    ) -> tuple[Any, list[jax.Array]]:
        inputs, true_sizes = self._split(arrays)
        tracer = self._tracer(self.sizes_of(inputs), true_sizes, status, for_caller)
        program = self.partition.program if self.partition and not for_caller else self._program
        outputs = tracer.run(program, inputs)
        return tracer.status, self._joined(outputs, tracer.true_sizes)

    def _in_turn(self, status: Any, arrays: Sequence[Any]) -> tuple[Any, list[jax.Array]]:
        inputs, true_sizes = self._split(arrays)
        sizes = tuple(self.sizes_of(inputs).items())
        status, true_sizes, outputs = self._regions(sizes, true_sizes, status, inputs)
        return status, self._joined(outputs, true_sizes)

    # Code that pads overrides the next three.

    def _split(self, arrays: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        """The inputs, and the sizes that vary."""
        return arrays, {}

    def _tracer(
        self,
        sizes: dict[str, Any],
        true_sizes: dict[str, Any],
        status: Any,
        for_caller: bool = False,
    ) -> Tracer:
        return Tracer(sizes, status, for_caller=for_caller)

    def _joined(self, outputs: list[Any], true_sizes: dict[str, Any]) -> list[Any]:
        return outputs

    def outputs(self, for_caller: bool, *arrays: jax.Array) -> list[jax.Array]:
        return self._trace(None, arrays, for_caller)[1]

    def _status_and_outputs(self, *arrays: jax.Array) -> tuple[Any, list[jax.Array]]:
        return self._trace(arrays[-1], arrays[:-1], for_caller=False)

    def _call_and_wait(self, *arrays: Any, effects: list[Occurrence] | None = None) -> Any:
        """Runs to the end, and raises what a callback raised. `effects` gets a record of them."""
        if self._effectful:
            # Earlier effects come first. If one failed, the results of its own call say so.
            with suppress(jax.errors.JaxRuntimeError):
                jax.effects_barrier()
        with recording(effects) as first:
            status, outputs = self._with_status(*arrays, first)
            if (ticket := int(status)) > 0:
                raise FAILURES.pop(ticket)
        return outputs


def compile_program(make: type[Compiled], program: Program, *options: Any) -> Compiled:
    """The compiled form of a program. The cache's entry keeps the objects in its key alive."""
    key = (program.fingerprint, block_of(program).objects, make, options)
    return COMPILED.get(key) or COMPILED.put(key, make(program, *options))
