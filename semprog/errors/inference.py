"""The causes of `ProgramBuildError.Metadata`."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeAlias

from semprog.errors.base import SemprogError, variant

if TYPE_CHECKING:
    from semprog.types import DType, Guard


class InferenceError(SemprogError):
    """An op does not accept its operands' types, or its own attributes."""

    DTypeMismatch: TypeAlias = "_DTypeMismatch"
    UnsupportedDType: TypeAlias = "_UnsupportedDType"
    RankMismatch: TypeAlias = "_RankMismatch"
    ExtentMismatch: TypeAlias = "_ExtentMismatch"
    Unprovable: TypeAlias = "_Unprovable"
    AxisOutOfRange: TypeAlias = "_AxisOutOfRange"
    RepeatedAxis: TypeAlias = "_RepeatedAxis"
    InvalidIndex: TypeAlias = "_InvalidIndex"
    InvalidAttribute: TypeAlias = "_InvalidAttribute"
    BodyMismatch: TypeAlias = "_BodyMismatch"
    InvalidResult: TypeAlias = "_InvalidResult"
    RuleFailed: TypeAlias = "_RuleFailed"

    constraint: str | None = None
    """The broken constraint in the op's specification, such as `C2`, if it has a number."""


@variant("{e.subject} must have dtype {e.expected}, but has {e.actual}; convert it with astype")
class _DTypeMismatch(InferenceError, TypeError):
    subject: str
    expected: DType
    actual: DType


@variant("the dtype must be {e.expected}, but is {e.actual}")
class _UnsupportedDType(InferenceError, TypeError):
    expected: str
    actual: DType


@variant("{e.subject} must have rank {e.expected}, but has rank {e.actual}")
class _RankMismatch(InferenceError, ValueError):
    subject: str
    expected: int | str
    actual: int


@variant("{e.requirement}, but {e.guard} is false")
class _ExtentMismatch(InferenceError, ValueError):
    requirement: str
    guard: Guard


@variant(
    "{e.requirement}, but {e.guard} depends on data and cannot be proved; "
    "cut by the same value, or use snp.pad_to_match"
)
class _Unprovable(InferenceError, ValueError):
    requirement: str
    guard: Guard


@variant("axis {e.axis} is out of range for rank {e.rank}")
class _AxisOutOfRange(InferenceError, IndexError, ValueError):
    axis: int
    rank: int


@variant("axis {e.axis} is named twice in {e.axes}")
class _RepeatedAxis(InferenceError, ValueError):
    axis: int
    axes: tuple[int, ...]


@variant("{e.reason}")
class _InvalidIndex(InferenceError, IndexError):
    reason: str


@variant("{e.reason}")
class _InvalidAttribute(InferenceError, ValueError):
    reason: str


@variant("{e.subject} must agree, but one is {e.expected} and the other is {e.actual}")
class _BodyMismatch(InferenceError, TypeError):
    subject: str
    expected: str
    actual: str


@variant("its inference must give tensor types with named or exact extents, but gave {e.actual}")
class _InvalidResult(InferenceError, TypeError):
    actual: str


@variant("its inference raised {e.source!r}")
class _RuleFailed(InferenceError):
    source: Exception
