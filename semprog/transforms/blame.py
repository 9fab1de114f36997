"""Finds the transform that changes a program's results, and within a rewrite, the rewrite."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from math import inf
from operator import or_
from typing import Any

from semprog.errors import LoweringError, SemanticTransformError
from semprog.errors.reproducing import reproducible
from semprog.ir import Program
from semprog.ir.internal import block_of, signature_of
from semprog.remarks.engine import silenced
from semprog.transforms.checking import Baseline, Difference
from semprog.transforms.context import Context, Transform
from semprog.transforms.examples import adapt
from semprog.transforms.functions import name_of
from semprog.transforms.narrowing import widened
from semprog.transforms.rewriter import Log
from semprog.transforms.rewriting import Rewrite
from semprog.transforms.slopes import Slopes

Run = Callable[[Transform, Program], Program]


@dataclass(frozen=True)
class Check:
    run: Run
    rtol: float | None
    atol: float | None
    gradients: bool

    def require_same(
        self,
        stages: Sequence[Program],
        transforms: Sequence[Transform],
        examples: Sequence[Mapping[str, Any]],
    ) -> None:
        """Blames the first transform whose program, in `stages[1:]`, differs from the source."""
        if not (examples and stages[1:]):
            return
        narrows = accumulate((hasattr(x, "narrows") for x in transforms), or_, initial=False)
        stages = [
            widened(stages[0], x) if flag else x for x, flag in zip(stages, narrows, strict=False)
        ]
        judges = [_Judge(self, stages, given) for given in examples]
        for before, after, transform in zip(stages, stages[1:], transforms, strict=False):
            for judge, given in zip(judges, examples, strict=True):
                if found := judge.compare(after):
                    inputs = adapt(stages[0], given, before)
                    with silenced():
                        raise self._blamed(judge, found, before, transform, inputs)

    def _blamed(
        self,
        judge: _Judge,
        found: Difference,
        source: Program,
        transform: Transform,
        given: Mapping[str, Any],
    ) -> SemanticTransformError:
        error = SemanticTransformError.ChangedResults(
            found.output, found.message, max_error=found.max_error
        )
        error.transform, plan = name_of(transform), getattr(transform, "plan", None)
        suspects = [transform]
        if isinstance(plan, Rewrite) and (guilty := self._first_wrong(judge, source, plan)):
            rule, block, index = guilty
            error.rule, error.operation = name_of(rule), block.operation(index)
            suspects = [_limited(Rewrite([rule]), Log), _limited(plan, Log)]
        return reproducible(error, source, partial(self._changes, suspects, []), given)

    def _first_wrong(self, judge: _Judge, source: Program, plan: Rewrite) -> Any:
        """The rewrite after which results first differ."""
        logs: list[Log] = []

        def differs(limit: float) -> bool:
            logs.append(Log(limit))
            return bool(judge.fork().compare(self.run(_limited(plan, lambda: logs[-1]), source)))

        try:
            if not differs(inf):  # A rule may do otherwise when it is run again.
                return None
            made = logs[0].made
            return made[bisect_left(range(1, len(made)), True, key=differs)] if made else None
        except SemanticTransformError:  # Some rewrites make sense only together.
            return None

    def _changes(
        self,
        suspects: Sequence[Transform],
        chosen: list[Transform],
        program: Program,
        *arguments: Any,
    ) -> bool:
        """Whether a suspect changes a program's results. The first that does is kept to."""
        given = signature_of(program).match(arguments, {})
        for transform in chosen or suspects:
            result = self.run(transform, program)
            is_changed = result.fingerprint != program.fingerprint or result.bindings
            if is_changed and _Judge(self, [program, result], given).compare(result):
                chosen[:] = [transform]
                return True
        return False


def _limited(plan: Rewrite, log: Callable[[], Log]) -> Transform:
    def rewrite(ctx: Context, program: Program) -> object:
        return plan.run(ctx, program, log())

    return rewrite


class _Judge:
    """Holds programs to one run of the first of some stages, with its derivatives if asked."""

    def __init__(self, check: Check, stages: Sequence[Program], given: Mapping[str, Any]) -> None:
        self._slopes = Slopes(stages, check.run) if check.gradients else None
        first = self._slopes.of(stages[0]) if self._slopes else stages[0]
        self._baseline = Baseline(first, given, check.rtol, check.atol)

    def fork(self) -> _Judge:
        other = copy(self)
        vars(other)["_baseline"] = copy(self._baseline)
        return other

    def compare(self, program: Program) -> Difference | None:
        slopes = self._slopes
        if slopes is None or len(block_of(program).outputs) < slopes.count:
            return self._baseline.compare(program)
        try:
            found = self._baseline.compare(slopes.of(program))
        except LoweringError.NotDifferentiable as error:
            return Difference(None, f"the source has a derivative, but now {error.message}")
        if found is None or found.output is None or found.output < slopes.count:
            return found
        said = found.message.removeprefix(f"output {found.output}")
        return replace(found, output=None, message=slopes.subject(found.output) + said)
