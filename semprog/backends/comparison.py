"""Holds a call of a compiled program to the reference backend.

Effects must happen once, so the compiled run records them and the reference plays them back. Their
operands are compared as outputs are. Only when something differs does the reference run again, with
noise, to learn whether rounding or a choice that the specification leaves open explains it.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from semprog.backends.reference.interpreter import Interpreter
from semprog.backends.reference.perturbed import Noise, is_inexact, overflows
from semprog.backends.tolerances import Tolerances, mismatch, outside
from semprog.errors import ExecutionError, SemprogError
from semprog.ir import ExtensionOp, Program
from semprog.ir.arrays import Array
from semprog.ir.block import Block
from semprog.ir.extension import has_rule, lowers_effects
from semprog.ir.facts import unspecified_results
from semprog.ir.internal import block_of
from semprog.ir.nodes import Node
from semprog.remarks import Reason, RemarkKind, emit
from semprog.types.dtypes import BY_STORAGE

MARGIN = 100
"""How many times the effect of a rounding error a float may be off."""
_NOISE_BITS = (1, 1, 2, 2, 4, 4, 7, 7)
"""The noise of each trial. A float is held to those of one bit, times the margin."""
_PATIENCE = 4
"""How many times the steps of the plain run a trial may take. Noise can keep a loop from ending."""


class Occurrence(NamedTuple):
    """One run of an op with effects."""

    op: str
    operands: Sequence[Array]
    results: Sequence[Array]


class _Diverged(Exception):
    """A run of the reference has left the path of the run that it follows."""


class _Playback(Interpreter):
    """A run that takes the results of effects from a record of them."""

    def __init__(
        self,
        sizes: Mapping[str, int],
        effects: Sequence[Occurrence],
        noise: Noise | None = None,
        limit: float = np.inf,
    ) -> None:
        super().__init__(sizes)
        self._effects, self._noise, self._limit = iter(effects), noise, limit
        self._observed: list[Array] = []
        self.steps, self.overflowed, self.chose = 0, False, False

    def observe(self, program: Program, inputs: Sequence[Array]) -> list[Array]:
        """The outputs, and then the operands of each effect."""
        outputs = self.call(program, map(self._noise.input, inputs) if self._noise else inputs)
        if next(self._effects, None):
            raise _Diverged
        return [*outputs, *self._observed]

    def step(
        self, block: Block, index: int, node: Node, operands: tuple[Array, ...]
    ) -> Sequence[Array]:
        self.steps += 1
        if self.steps > self._limit:
            raise _Diverged
        if node.effects and isinstance(node.op, ExtensionOp):
            if (effect := next(self._effects, None)) is None or effect.op != node.op.name:
                raise _Diverged
            self._observed += operands
            return effect.results
        results = super().step(block, index, node, operands)
        unspecified = unspecified_results(node.op)
        self.chose |= bool(unspecified)
        if (noise := self._noise) is None:
            self.overflowed = self.overflowed or overflows(operands, results)
            return results
        return [
            (noise.unspecified if position in unspecified else noise.result)(y)
            for position, y in enumerate(results)
        ]


def is_comparable(program: Program) -> bool:
    """Whether the reference can follow a run of the program. If not, a remark says why."""
    for _, _, node in block_of(program).all_operations() if block_of(program).extensions else ():
        if isinstance(op := node.op, ExtensionOp):
            if node.effects and lowers_effects(op):
                return _not_compared(program, f"the effects of {op.name} would happen twice")
            if not has_rule(op, "evaluate"):
                return _not_compared(program, f"{op.name} has no evaluate or decompose rule")
    return True


def _not_compared(program: Program, why: str) -> bool:
    message = f"not compared with the reference backend: {why}"
    emit(
        RemarkKind.MISSED,
        Reason.NOT_COMPARED,
        category="lower",
        function=program.name,
        message=message,
    )
    return False


class Comparison:
    """One call of a program: its inputs, and the effects that the compiled code had."""

    def __init__(self, program: Program, inputs: Sequence[Array], sizes: Mapping[str, int]) -> None:
        self._program, self._inputs, self._sizes = program, inputs, sizes
        self.effects: list[Occurrence] = []
        self._plain = _Playback(sizes, self.effects)

    def require_same(self, outputs: Sequence[Array], tolerances: Tolerances) -> None:
        """Raises `BackendMismatch` for a difference that nothing explains."""
        program, found = self._program, list(outputs)
        subjects: list[tuple[int | None, str]] = [(i, f"output {i}") for i in range(len(found))]
        for effect in self.effects:
            found += effect.operands
            subjects += [(None, f"operand {i} of {effect.op}") for i in range(len(effect.operands))]
        try:
            wanted = self._plain.observe(program, self._inputs)
        except _Diverged:
            if not self._trials():
                raise ExecutionError.BackendMismatch(None, "the effects are others") from None
            _not_compared(program, "rounding decides which effects happen")
            return
        trials = None
        for i, ((output, subject), want, have) in enumerate(
            zip(subjects, wanted, found, strict=True)
        ):
            if (difference := mismatch(want, have, *tolerances)) is None:
                continue
            trials = self._trials() if trials is None else trials
            if not self._explains([(bits, run[i]) for bits, run in trials], want, have, tolerances):
                raise ExecutionError.BackendMismatch(output, f"{subject} {difference[0]}")
            cause = "a choice that is left open" if self._plain.chose else "rounding"
            _not_compared(program, f"{subject} {difference[0]}, which {cause} can explain")

    def _trials(self) -> list[tuple[int, list[Array]]]:
        """The bits of noise and the observations of each trial that has the same effects."""
        trials, limit = [], _PATIENCE * self._plain.steps + 1000
        for seed, bits in enumerate(_NOISE_BITS):
            run = _Playback(self._sizes, self.effects, Noise(seed, bits), limit)
            with suppress(_Diverged, SemprogError):
                trials.append((bits, run.observe(self._program, self._inputs)))
        return trials

    def _explains(
        self, trials: list[tuple[int, Array]], want: Array, have: Array, tolerances: Tolerances
    ) -> bool:
        """Whether the spread of the trials covers the way from `want` to `have`."""
        if all(bits > 1 for bits, _ in trials):  # The least noise changes which effects happen.
            return True
        if any(trial.shape != want.shape for _, trial in trials):  # It changed a cut.
            return True
        if (want.dtype, want.shape) != (have.dtype, have.shape) or want.dtype not in BY_STORAGE:
            return False
        if is_inexact(want):
            return self._near(trials, want, have, tolerances)
        runs = np.stack([want, *(trial for _, trial in trials)])
        chosen = self._plain.chose and (runs != want).any()
        return bool(chosen or ((runs.min(0) <= have) & (have <= runs.max(0))).all())

    def _near(
        self, trials: list[tuple[int, Array]], want: Array, have: Array, tolerances: Tolerances
    ) -> bool:
        wrong = outside(want, have, *tolerances)
        a, b = want.astype(np.complex128), have.astype(np.complex128)
        reach, unstable = 0.0, self._plain.overflowed & ~np.isfinite(a)
        with np.errstate(all="ignore"):
            for bits, trial in trials:
                change = abs(trial.astype(np.complex128) - a)
                greatest = change.max(initial=0, where=np.isfinite(change))
                reach = max(reach, greatest * MARGIN if bits == 1 else 0)
                unstable |= np.isfinite(trial) != np.isfinite(a)
            finite = np.isfinite(a) & np.isfinite(b)
            return bool(np.where(finite, abs(a - b) <= reach, unstable)[wrong].all())
