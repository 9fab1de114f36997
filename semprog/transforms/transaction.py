"""Runs transforms as transactions. The driver, not each transform, checks the result."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from semprog.errors import (
    ArgumentError,
    ProgramBindingError,
    ProgramBuildError,
    ProgramFinishError,
    SemanticTransformError,
)
from semprog.errors.argument import require_type
from semprog.errors.base import describe
from semprog.errors.location import caller_site, resolve
from semprog.ir import Program, Value
from semprog.ir.calling import Signature
from semprog.ir.nests import Parameter, flatten
from semprog.ir.program import as_program
from semprog.remarks import Reason, Remark, RemarkKind
from semprog.remarks.engine import new_id, publish
from semprog.transforms import checking, invariants
from semprog.transforms.context import Context, Nested, Transform
from semprog.transforms.examples import adapt, example_inputs, no_examples


def apply(
    program: Program,
    /,
    *transforms: Transform,
    check: bool | tuple[Any, ...] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Program:
    """The program after each transform in turn, or a `SemanticTransformError` that names one.

    Each result must keep the bindings, effects and guards that the transform did not release.
    With `check`, a tuple of example arguments or True for generated ones, each must also give the
    source's outputs and effects on the reference backend, within `rtol` and `atol`.
    """
    stages = [as_program(program)]
    names = [checked_name(t, "each transform", "ctx", "program") for t in transforms]
    require_type(check, bool | tuple | None, "check")
    for option, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not require_type(tolerance, Real, option) >= 0:
            raise ArgumentError.InvalidValue(option, "at least 0", repr(tolerance))
    examples = [Signature(program).match(check, {})] if isinstance(check, tuple) else []
    try:
        for transform, name in zip(transforms, names, strict=True):
            stages.append(_run(transform, name, stages[-1]))
    except SemanticTransformError:
        # An earlier transform that changed results is the first guilty one.
        _check(stages, names, _generated(stages) if check is True else examples, rtol, atol)
        raise
    _check(stages, names, _generated(stages) if check is True else examples, rtol, atol)
    return stages[-1]


def name_of(transform: object) -> str:
    """What a transform or a rule is called in errors and remarks."""
    inner = getattr(transform, "func", transform)  # A `functools.partial` has no name.
    return str(getattr(transform, "__name__", getattr(inner, "__name__", type(inner).__name__)))


def checked_name(function: Callable[..., object], argument: str, *parameters: str) -> str:
    """The name of a transform or a rule, which must take these parameters."""
    name = name_of(require_type(function, Callable, argument))
    try:
        inspect.signature(function, follow_wrapped=False).bind(*parameters)
    except TypeError:
        expected = f"a function of ({', '.join(parameters)})"
        raise ArgumentError.WrongType(argument, expected, f"{name}, which is not") from None
    except ValueError:  # A built-in may not show its signature.
        pass
    return name


def _run(transform: Transform, name: str, source: Program) -> Program:
    ctx = Context(source)
    try:
        try:
            with ctx.builder:
                returned = transform(ctx, source)
            moved_guards = ctx.builder._table.moved_guards
            result = finish(ctx, source, returned)
        except ProgramBuildError as error:
            raise SemanticTransformError.Build(error) from error
        except ProgramFinishError as error:
            raise SemanticTransformError.Finish(error) from error
        invariants.keeps_bindings(source, result, ctx._ledger)
        invariants.keeps_effects(source, result, ctx._ledger)
        invariants.keeps_guards(source, result, ctx._ledger, moved_guards)
    except SemanticTransformError as error:
        error.transform = error.transform or name
        raise
    except Exception as error:
        error.add_note(f"raised in the transform {name}")
        raise
    return result._with(_remarks=(*source.remarks, _summary(ctx, name, source, result)))


def finish(ctx: Context, source: Program, returned: object) -> Program:
    """Freezes what a transform returned, with the source's nests where they still fit."""
    if isinstance(returned, Nested):
        leaves, nest = list(returned.leaves), returned.nest
    else:
        leaves, nest = flatten(returned)
        if type(returned) is tuple and len(returned) == len(source._outputs):
            nest = source._nest if all(isinstance(x, Value) for x in returned) else nest
    for leaf in [None] if returned is None else leaves:
        if not isinstance(leaf, Value) or leaf._table is not ctx.builder._table:
            raise SemanticTransformError.ForeignReturnedValue(value=describe(leaf))
    result = ctx.builder._freeze(leaves, nest)
    return result._with(_parameters=_surviving_parameters(source, result))


def _surviving_parameters(source: Program, result: Program) -> tuple[Parameter, ...]:
    """The source's nested arguments whose inputs are all still there, if they still come first."""
    inputs, bound = result._table.inputs, result.bindings
    kept = tuple(p for p in source._parameters if all(name in inputs for name in p.inputs))
    leading = [name for p in kept for name in p.inputs if name not in bound]
    unbound = [name for name in inputs if name not in bound]
    return kept if unbound[: len(leading)] == leading else ()


def _summary(ctx: Context, name: str, source: Program, result: Program) -> Remark:
    before, after = len(source.operations), len(result.operations)
    counts = {reason.value: count for reason, count in ctx._ledger.decisions.items() if count}
    remark = Remark(
        RemarkKind.ANALYSIS,
        Reason.SUMMARY,
        name.partition("(")[0],
        resolve(caller_site()),
        new_id(),
        function=result.name,
        message=f"{name} turned {before} operations into {after}",
        args={"before": before, "after": after, **counts},
    )
    publish(remark)
    return remark


def _generated(stages: Sequence[Program]) -> list[Mapping[str, Any]]:
    """Arguments for the source that suit the later programs too, which may have fixed sizes.

    There is only one set if any program has effects, so that those run once.
    """
    source, count = stages[0], 1 if any(stage._effects for stage in stages) else None

    def suits(given: Mapping[str, Any], stage: Program) -> bool:
        try:
            Signature(stage).check(adapt(source, given, stage))
        except ProgramBindingError:
            return False
        return True

    own: list[Mapping[str, Any]] = list(example_inputs(source))
    for stage in stages:
        needed = {x.name for x in source.inputs} - source.bindings.keys()
        examples = own if stage is source else example_inputs(stage)
        fitting = [e for e in examples if e.keys() == needed and all(suits(e, s) for s in stages)]
        if fitting:
            return fitting[:count]
    if not own:
        raise no_examples()
    return own[:count]


def _check(
    stages: Sequence[Program],
    names: Sequence[str],
    examples: Iterable[Mapping[str, Any]],
    rtol: float | None,
    atol: float | None,
) -> None:
    baselines = [
        checking.Baseline(stages[0], given, rtol, atol) for given in examples if stages[1:]
    ]
    for stage, name in zip(stages[1:], names, strict=False):
        for baseline in baselines:
            if found := baseline.compare(stage):
                error = SemanticTransformError.ChangedResults(
                    found.output, found.message, max_error=found.max_error
                )
                error.transform = name
                raise error
