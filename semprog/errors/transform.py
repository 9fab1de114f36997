"""Faults of a transform. The source program is never changed."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, TypeAlias

from semprog.errors.base import SemprogError, variant
from semprog.errors.build import ProgramBuildError
from semprog.errors.escaping import printable
from semprog.errors.finish import ProgramFinishError

if TYPE_CHECKING:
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

    transform: str = ""
    """The name of the transform at fault."""

    @property
    def message(self) -> str:
        """What went wrong, after the name of the transform."""
        prefix = f"transform {printable(self.transform)}: " if self.transform else ""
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
class _ChangedResults(SemanticTransformError):
    """`check=` finds other outputs or effects than the source's."""

    output: int | None
    difference: str
    _: KW_ONLY
    max_error: float | None = None
