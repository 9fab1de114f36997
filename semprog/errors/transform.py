"""Faults of a transform. The source program is never changed."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, TypeAlias

from semprog.errors.base import SemprogError, variant
from semprog.errors.build import ProgramBuildError
from semprog.errors.escaping import printable
from semprog.errors.finish import ProgramFinishError
from semprog.errors.reproducing import Reproducible

if TYPE_CHECKING:
    from semprog.ir import Operation
    from semprog.types import Guard


class SemanticTransformError(SemprogError):
    """A transform failed, and nothing was committed."""

    Build: TypeAlias = "_Build"
    Finish: TypeAlias = "_Finish"
    ForeignReturnedValue: TypeAlias = "_ForeignReturnedValue"
    DroppedBindings: TypeAlias = "_DroppedBindings"
    Rejected: TypeAlias = "_Rejected"
    DroppedEffect: TypeAlias = "_DroppedEffect"
    RepeatedEffect: TypeAlias = "_RepeatedEffect"
    ReorderedEffects: TypeAlias = "_ReorderedEffects"
    DroppedGuard: TypeAlias = "_DroppedGuard"
    ReplacementMismatch: TypeAlias = "_ReplacementMismatch"
    ChangedResults: TypeAlias = "_ChangedResults"
    UnexpectedCount: TypeAlias = "_UnexpectedCount"
    NotNarrowable: TypeAlias = "_NotNarrowable"

    transform: str = ""
    """The name of the transform at fault."""

    rule: str | None = None
    """The name of the rule at fault, if one is."""

    operation: Operation | None = None
    """The operation that it was rewriting."""

    @property
    def message(self) -> str:
        """What went wrong, after the name of the transform."""
        prefix = f"transform {printable(self.transform)}: " if self.transform else ""
        if self.rule is not None:
            on = self.operation and f", on {self.operation.op.name} at {self.operation.location}"
            prefix += printable(f"rule {self.rule}{on or ''}: ")
        return prefix + super().message


@variant("{e.source.message}")
class _Build(SemanticTransformError):
    """Building fails within a transform."""

    source: ProgramBuildError


@variant("{e.source.message}")
class _Finish(SemanticTransformError):
    """Freezing a transform's result fails."""

    source: ProgramFinishError


@variant(
    "it returned {e.value}, which is not a value of ctx.builder; "
    "ctx.import_program(program) copies the source there and gives its outputs"
)
class _ForeignReturnedValue(SemanticTransformError):
    """A transform returns something that is not a value of `ctx.builder`."""

    _: KW_ONLY
    value: str = "something"


@variant("the arrays bound to {e.inputs} are gone; keep them, or call ctx.release(input)")
class _DroppedBindings(SemanticTransformError):
    """A binding of the source is missing from the result."""

    _: KW_ONLY
    inputs: list[str] | None = None


@variant("declined: {e.reason}")
class _Rejected(SemanticTransformError):
    """The transform declines; `reason` is optional."""

    reason: str = "no reason given"


@variant(
    "the effect of {e.op} is gone, or is in another body; "
    "copy the op with copy_op, or give it up with release"
)
class _DroppedEffect(SemanticTransformError):
    """An effect of the source is missing, or has moved to another body."""

    op: str


@variant("the effect of {e.op} was copied more than once")
class _RepeatedEffect(SemanticTransformError):
    """An effect is copied more than once."""

    op: str


@variant("{e.first} must run before {e.second}, since they share {e.resource} and one writes it")
class _ReorderedEffects(SemanticTransformError):
    """Two effects on one resource change places, and one is a write."""

    first: str
    second: str
    resource: str


@variant("the guard {e.guard} of {e.op} is gone; keep the op, or call ctx.release(operation)")
class _DroppedGuard(SemanticTransformError):
    """A guard of the source is missing."""

    guard: Guard
    op: str


@variant("a rule replaced {e.op}, which gives {e.expected}, with {e.actual}")
class _ReplacementMismatch(SemanticTransformError, TypeError):
    """A rewrite rule gives results of other types."""

    op: str
    expected: str
    actual: str


@variant("{e.difference}")
class _ChangedResults(SemanticTransformError, Reproducible):
    """`check=` finds other outputs or effects than the source's."""

    output: int | None
    difference: str
    _: KW_ONLY
    max_error: float | None = None


@variant("it made {e.actual} rewrites, and not {e.expected}; its remarks say what nearly matched")
class _UnexpectedCount(SemanticTransformError):
    """A rewrite makes another number of rewrites than `expect`."""

    expected: int
    actual: int


@variant("{e.subject} cannot be narrowed: {e.reason}")
class _NotNarrowable(SemanticTransformError, ValueError):
    """`transforms.narrow` meets a constant, a binding or an op that needs 64 bits."""

    subject: str
    reason: str
