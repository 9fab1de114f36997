"""Runs transforms as transactions. The driver, not each transform, checks the result."""

from __future__ import annotations

from typing import Any

from semprog.backends.tolerances import require_tolerances
from semprog.errors import (
    ProgramBuildError,
    ProgramFinishError,
    SemanticTransformError,
)
from semprog.errors.argument import checked_call, require_type
from semprog.errors.escaping import printable
from semprog.errors.location import caller_loc, resolve
from semprog.ir import Program
from semprog.ir.calls import alone
from semprog.ir.internal import signature_of, table_of
from semprog.ir.program import as_program, revised
from semprog.remarks import Reason, Remark, RemarkKind
from semprog.remarks.engine import new_id, publish, silenced
from semprog.transforms import invariants
from semprog.transforms.blame import Check
from semprog.transforms.context import Context, Ledger, Transform
from semprog.transforms.examples import shared_examples
from semprog.transforms.functions import checked_name, name_of
from semprog.transforms.outputs import finish


@checked_call
def apply(
    program: Program,
    /,
    *transforms: Transform,
    check: bool | tuple[Any, ...] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    check_gradients: bool = False,
) -> Program:
    """The program after each transform in turn, or a `SemanticTransformError` that names one.

    Each result must keep the bindings, effects and guards that the transform did not release.
    With `check`, a tuple of example arguments or True for generated ones, each must also give the
    source's outputs and effects on the reference backend, within `rtol` and `atol`.
    `check_gradients` compares derivatives too, and implies a check.
    """
    stages = [program := alone(as_program(program))]
    names = [checked_name(t, "each transform", "ctx", "program") for t in transforms]
    require_type(check, bool | tuple | None, "check")
    require_tolerances(rtol, atol)
    if require_type(check_gradients, bool, "check_gradients") and not isinstance(check, tuple):
        check = True
    given = [signature_of(program).match(check, {})] if isinstance(check, tuple) else []

    def check_results() -> None:
        examples = shared_examples(stages) if check is True else given
        Check(_quietly, rtol, atol, check_gradients).require_same(stages, transforms, examples)

    try:
        for transform, name in zip(transforms, names, strict=True):
            stages.append(run_transform(transform, name, stages[-1], Ledger()))
    except SemanticTransformError:
        check_results()  # An earlier transform that changed results is the first guilty one.
        raise
    check_results()
    return stages[-1]


def _quietly(transform: Transform, source: Program) -> Program:
    with silenced():
        return run_transform(transform, name_of(transform), source, Ledger())


def run_transform(transform: Transform, name: str, source: Program, ledger: Ledger) -> Program:
    """The result of one transform, checked. Its decisions are counted in `ledger`."""
    ctx = Context(source, ledger)
    try:
        try:
            with ctx.builder:
                returned = transform(ctx, source)
            moved_guards = table_of(ctx.builder).moved_guards
            result = finish(ctx.builder, source, returned)
        except ProgramBuildError as error:
            raise SemanticTransformError.Build(error) from error
        except ProgramFinishError as error:
            raise SemanticTransformError.Finish(error) from error
        invariants.keeps_bindings(source, result, ledger)
        invariants.keeps_effects(source, result, ledger)
        invariants.keeps_guards(source, result, ledger, moved_guards)
    except SemanticTransformError as error:
        error.transform = error.transform or name
        raise
    except Exception as error:
        error.add_note(f"raised in the transform {printable(name)}")
        raise
    return revised(result, remarks=(*source.remarks, _summary(ledger, name, source, result)))


def _summary(ledger: Ledger, name: str, source: Program, result: Program) -> Remark:
    before, after = len(source.operations), len(result.operations)
    counts = {reason.value: count for reason, count in ledger.decisions.items() if count}
    remark = Remark(
        RemarkKind.ANALYSIS,
        Reason.SUMMARY,
        name.partition("(")[0],
        resolve(caller_loc()),
        new_id(),
        function=result.name,
        message=f"{name} turned {before} operations into {after}",
        args={"before": before, "after": after, **counts},
    )
    publish(remark)
    return remark
