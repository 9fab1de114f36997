"""Times a program one operation at a time, and as a whole once compiled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

from semprog.backends.lowering import lower
from semprog.backends.reference.interpreter import Interpreter, prepare
from semprog.debug.timings import Profile, Timing, Timings, merged
from semprog.errors import LoweringError
from semprog.errors.argument import checked_call
from semprog.errors.location import join_scopes, scope_of, with_scope
from semprog.ir import Program
from semprog.ir.arrays import Array
from semprog.ir.block import Block
from semprog.ir.calls import alone
from semprog.ir.internal import block_of, signature_of
from semprog.ir.nodes import Node

_COMPILED_CALLS = 5


class _Timer(Interpreter):
    def __init__(self, sizes: Mapping[str, int]) -> None:
        super().__init__(sizes)
        self.whole: Timings = {}
        self.own: Timings = {}
        self._nested = 0.0
        """The time so far in the bodies of the op that is running."""
        self._overhead = 0.0
        """The time so far in keeping these records, which is charged to no op."""

    def step(
        self, block: Block, index: int, node: Node, operands: tuple[Array, ...]
    ) -> Sequence[Array]:
        outer, self._nested, start = self._nested, 0.0, perf_counter() - self._overhead
        results = super().step(block, index, node, operands)
        end = perf_counter()
        spent = end - self._overhead - start
        loc = block.locs[index]
        key = node.op.name, with_scope(loc, join_scopes(self.scope, scope_of(loc)))
        for timings, time in ((self.whole, spent), (self.own, spent - self._nested)):
            once = Timing(1, time, time, time)
            timings[key] = merged(timings[key], once) if key in timings else once
        self._nested = outer + spent
        self._overhead += perf_counter() - end
        return results


def _timed(program: Program, inputs: Sequence[Array], sizes: Mapping[str, int]) -> _Timer:
    timer = _Timer(sizes)
    timer.call(program, inputs)
    return timer


def _time_compiled(program: Program, inputs: Sequence[Array], sizes: Mapping[str, int]) -> float:
    """The least time of a few calls, with the code compiled and the arrays on the device."""
    import jax  # noqa: PLC0415 (the other tools work without JAX)

    function = lower(program.with_bindings(dict.fromkeys(program.bindings)))
    with jax.enable_x64(True):
        placed = jax.device_put(dict(zip(block_of(program).inputs, inputs, strict=True)))
    placed |= {name: sizes[name] for name in signature_of(alone(program)).size_keywords}

    def time() -> float:
        start = perf_counter()
        jax.block_until_ready(function(**placed))
        return perf_counter() - start

    time()
    return min(time() for _ in range(_COMPILED_CALLS))


@checked_call
def profile(program: Program, /, *args: Any, **kwargs: Any) -> Profile:
    """Times each operation of one run, for the arguments of `sp.evaluate`.

    A pure program also runs once before that, to warm up, and six times compiled. A program with
    effects runs once in all, so it has no compiled total.
    """
    expanded, inputs, sizes = prepare(program, args, kwargs)
    if block_of(program).effects:
        timer = _timed(expanded, inputs, sizes)
        return Profile(None, "that would repeat the program's effects", timer.whole, timer.own)
    _timed(expanded, inputs, sizes)
    timer = _timed(expanded, inputs, sizes)
    try:
        return Profile(_time_compiled(program, inputs, sizes), "", timer.whole, timer.own)
    except LoweringError as error:
        return Profile(None, error.message, timer.whole, timer.own)
