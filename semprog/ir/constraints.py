"""The checks that inference is written in. Each names a constraint of the op's specification."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NoReturn

from semprog.errors import InferenceError
from semprog.types import DType, Extent, Guard, Shape, TensorType
from semprog.types.dims import Relation, checkable, proves, tidied
from semprog.types.dtypes import INTEGER, Kind

_KIND_NAMES: dict[Kind, str] = {
    "signed": "a signed integer",
    "unsigned": "an unsigned integer",
    "float": "a float",
}


class Constraints:
    """Refuses what is false, and gathers as guards what is not yet known."""

    def __init__(self) -> None:
        self.guards: list[Guard] = []

    def fail(self, id: str | None, error: InferenceError) -> NoReturn:
        """Raises `error` as a breach of constraint `id`."""
        error.constraint = id
        raise error

    def attribute(self, id: str | None, holds: bool, reason: str) -> None:
        """A fact about the op's attributes."""
        if not holds:
            self.fail(id, InferenceError.InvalidAttribute(reason))

    def relation(
        self, id: str | None, lhs: Extent, relation: Relation, rhs: Extent, requirement: str
    ) -> None:
        """A relation between extents: proved, refuted or guarded."""
        if lhs == rhs or (type(lhs) is int is type(rhs) and proves(lhs, relation, rhs)):
            return
        guard = Guard(lhs, relation, rhs)
        if (answer := guard.decide()) is None:
            if (kept := checkable(guard)) is None:
                self.fail(id, InferenceError.Unprovable(requirement, guard))
            self.guards.append(tidied(kept))
        elif not answer:
            self.fail(id, InferenceError.ExtentMismatch(requirement, guard))

    def kind(self, id: str | None, dtype: DType, kinds: Sequence[Kind]) -> None:
        """A dtype is of one of these kinds."""
        if dtype.kind not in kinds:
            names = _KIND_NAMES | dict.fromkeys(
                INTEGER if set(INTEGER) <= set(kinds) else (), "an integer"
            )
            *others, last = dict.fromkeys(names.get(kind, kind) for kind in kinds)
            expected = f"{', '.join(others)} or {last}" if others else last
            self.fail(id, InferenceError.UnsupportedDType(expected, dtype))

    def dtype(self, id: str | None, subject: str, actual: DType, expected: DType) -> None:
        """A dtype is exactly this one."""
        if actual != expected:
            self.fail(id, InferenceError.DTypeMismatch(subject, expected, actual))

    def rank(self, id: str | None, subject: str, actual: int, expected: int) -> None:
        """A rank is exactly this one."""
        if actual != expected:
            self.fail(id, InferenceError.RankMismatch(subject, expected, actual))

    def shape(self, id: str | None, subject: str, actual: Shape, expected: Shape) -> None:
        """A shape is this one."""
        self.rank(id, subject, len(actual), len(expected))
        for axis, (have, want) in enumerate(zip(actual, expected, strict=True)):
            self.relation(id, have, "==", want, f"axis {axis} of {subject} must be {want}")

    def type(self, id: str | None, subject: str, actual: TensorType, expected: TensorType) -> None:
        """A type is this one."""
        if actual is not expected:
            self.dtype(id, subject, actual.dtype, expected.dtype)
            self.shape(id, subject, actual.shape, expected.shape)

    def axes(self, id: str | None, axes: Sequence[int], rank: int) -> None:
        """Axes are distinct, and each is at least 0 and less than `rank`."""
        for position, axis in enumerate(axes):
            if not 0 <= axis < rank:
                self.fail(id, InferenceError.AxisOutOfRange(axis, rank))
            if axis in axes[:position]:
                self.fail(id, InferenceError.RepeatedAxis(axis, tuple(axes)))

    def extents(self, id: str | None, extents: Sequence[Extent]) -> None:
        """No extent is negative."""
        for extent in extents:
            self.relation(id, extent, ">=", 0, "an extent must be at least 0")
