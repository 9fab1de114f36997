"""Faults in the tensors given to a program, as bindings or as a call's arguments."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, TypeAlias

from semprog.errors.base import SemprogError, variant

if TYPE_CHECKING:
    import numpy as np

    from semprog.types import DType, Guard


class ProgramBindingError(SemprogError):
    """A bound tensor or a call's argument does not fit the program."""

    InvalidTarget: TypeAlias = "_InvalidTarget"
    DTypeMismatch: TypeAlias = "_DTypeMismatch"
    RankMismatch: TypeAlias = "_RankMismatch"
    ExactExtentMismatch: TypeAlias = "_ExactExtentMismatch"
    UpperBoundExceeded: TypeAlias = "_UpperBoundExceeded"
    GuardViolated: TypeAlias = "_GuardViolated"
    InvalidTensor: TypeAlias = "_InvalidTensor"
    MissingArgument: TypeAlias = "_MissingArgument"
    TooManyArguments: TypeAlias = "_TooManyArguments"
    RepeatedArgument: TypeAlias = "_RepeatedArgument"
    NestMismatch: TypeAlias = "_NestMismatch"


@variant("{e.input!r} is not an input of the program; its inputs are {e.known}")
class _InvalidTarget(ProgramBindingError, TypeError):
    """A spec's binding, a name given to `with_bindings`, or a call's keyword is not an input."""

    _: KW_ONLY
    input: str | int = ""
    known: list[str] | None = None


@variant(
    "input {e.input!r} must have dtype {e.expected}, but was given {e.actual}; "
    "semprog never converts an array, so use astype"
)
class _DTypeMismatch(ProgramBindingError, TypeError):
    """An array's dtype differs from its input's."""

    expected: DType
    actual: DType | np.dtype[np.generic]
    _: KW_ONLY
    input: str = ""


@variant("input {e.input!r} must have rank {e.expected}, but was given an array of rank {e.actual}")
class _RankMismatch(ProgramBindingError, ValueError):
    """An array's rank differs from its input's."""

    expected: int
    actual: int
    _: KW_ONLY
    input: str = ""


@variant(
    "axis {e.axis} of input {e.input!r} must have extent {e.expected}{e.because}, "
    "but was given {e.actual}"
)
class _ExactExtentMismatch(ProgramBindingError, ValueError):
    """An extent differs from a literal one, or from the size that its dimension has already."""

    axis: int
    expected: int
    actual: int
    _: KW_ONLY
    input: str = ""
    because: str = ""


@variant("axis {e.axis} of input {e.input!r} must be at most {e.bound}, but was given {e.actual}")
class _UpperBoundExceeded(ProgramBindingError, ValueError):
    """An extent passes its dimension's bound."""

    axis: int
    bound: int
    actual: int
    _: KW_ONLY
    input: str = ""


@variant("{e.op} needs {e.guard}, which is false for the sizes {e.sizes}")
class _GuardViolated(ProgramBindingError, ValueError):
    """A guard is false at the sizes given."""

    guard: Guard
    sizes: dict[str, int]
    _: KW_ONLY
    op: str = "the program"


@variant(
    "input {e.input!r} must be an array, or numbers that {e.expected} can hold, "
    "but was given {e.actual}"
)
class _InvalidTensor(ProgramBindingError, TypeError):
    """`bind` or a call is given neither an array nor numbers that the dtype holds."""

    input: str
    expected: DType
    actual: str


@variant("the call gives nothing for the inputs {e.inputs}")
class _MissingArgument(ProgramBindingError, TypeError):
    """A call gives nothing for an unbound input."""

    inputs: list[str]


@variant(
    "the program takes only {e.names} by position, but was given {e.actual}; "
    "a bound input is overridden by keyword"
)
class _TooManyArguments(ProgramBindingError, TypeError):
    """A call has too many positional arguments."""

    expected: int
    actual: int
    _: KW_ONLY
    names: list[str] | None = None


@variant("the call gives input {e.input!r} twice")
class _RepeatedArgument(ProgramBindingError, TypeError):
    """A call gives one input twice."""

    input: str


@variant("argument {e.input!r} must be nested as {e.expected}, but is {e.actual}")
class _NestMismatch(ProgramBindingError, TypeError):
    """An argument is nested in another way than when it was traced."""

    input: str
    expected: str
    actual: str
