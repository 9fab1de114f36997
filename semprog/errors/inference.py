"""The causes of `ProgramBuildError.Metadata`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, TypeAlias

from semprog.errors.base import SemprogError, variant

if TYPE_CHECKING:
    from semprog.types import DType, Guard

_NEGATIONS = {"==": "!=", "<=": ">", ">=": "<"}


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


@variant("{e.subject} must have dtype {e.expected}, not {e.actual}; convert it with astype")
class _DTypeMismatch(InferenceError, TypeError):
    """An operand has another dtype than it must."""

    subject: str
    expected: DType
    actual: DType


@variant("the dtype must be {e.expected}, but is {e.actual}")
class _UnsupportedDType(InferenceError, TypeError):
    """The op does not take this kind of dtype."""

    expected: str
    actual: DType


@variant("{e.subject} must have rank {e.expected}, not {e.actual}")
class _RankMismatch(InferenceError, ValueError):
    """An operand has another rank than it must."""

    subject: str
    expected: int | str
    actual: int


@variant("{e.requirement}, but {e._fact}")
class _ExtentMismatch(InferenceError, ValueError):
    """A relation between extents is false for all sizes."""

    requirement: str
    guard: Guard

    @property
    def _fact(self) -> str:
        """The guard's negation, which holds."""
        return re.sub("[=<>]=", lambda relation: _NEGATIONS[relation[0]], str(self.guard))


@variant(
    "{e.requirement}, but {e.guard} depends on data and cannot be proved; "
    "cut by the same value, or use snp.pad_to_match"
)
class _Unprovable(InferenceError, ValueError):
    """A relation on an extent that depends on data cannot be proved."""

    requirement: str
    guard: Guard


@variant("axis {e.axis} is out of range for rank {e.rank}")
class _AxisOutOfRange(InferenceError, IndexError, ValueError):
    """An axis does not exist."""

    axis: int
    rank: int


@variant("axis {e.axis} is named twice in {e.axes}")
class _RepeatedAxis(InferenceError, ValueError):
    """An axis is named twice."""

    axis: int
    axes: tuple[int, ...]


@variant("{e.reason}")
class _InvalidIndex(InferenceError, IndexError):
    """A subscript is malformed, or a literal index is out of range."""

    reason: str


@variant("{e.reason}")
class _InvalidAttribute(InferenceError, ValueError):
    """An attribute breaks a constraint."""

    reason: str


@variant("{e.subject} must agree, but one is {e.expected} and the other is {e.actual}")
class _BodyMismatch(InferenceError, TypeError):
    """Branches, or a loop's state before and after a step, differ in type or nest."""

    subject: str
    expected: str
    actual: str


@variant("its inference must give a list of types with named or exact extents, but gave {e.actual}")
class _InvalidResult(InferenceError, TypeError):
    """An extension's inference gives something other than types and guards."""

    actual: str


@variant("its inference raised {e.source!r}")
class _RuleFailed(InferenceError):
    """An extension's inference raises."""

    source: Exception
