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
    _: KW_ONLY
    input: str | int = ""
    known: list[str] | None = None


@variant(
    "input {e.input!r} has dtype {e.expected}, but was given {e.actual}; "
    "semprog never converts an array, so use astype"
)
class _DTypeMismatch(ProgramBindingError, TypeError):
    expected: DType
    actual: DType | np.dtype[np.generic]
    _: KW_ONLY
    input: str = ""


@variant("input {e.input!r} has rank {e.expected}, but was given rank {e.actual}")
class _RankMismatch(ProgramBindingError, ValueError):
    expected: int
    actual: int
    _: KW_ONLY
    input: str = ""


@variant(
    "axis {e.axis} of input {e.input!r} has extent {e.expected}{e.because}, "
    "but was given {e.actual}"
)
class _ExactExtentMismatch(ProgramBindingError, ValueError):
    axis: int
    expected: int
    actual: int
    _: KW_ONLY
    input: str = ""
    because: str = ""


@variant("axis {e.axis} of input {e.input!r} is at most {e.bound}, but was given {e.actual}")
class _UpperBoundExceeded(ProgramBindingError, ValueError):
    axis: int
    bound: int
    actual: int
    _: KW_ONLY
    input: str = ""


@variant("{e.op} needs {e.guard}, which is false for the sizes {e.sizes}")
class _GuardViolated(ProgramBindingError, ValueError):
    guard: Guard
    sizes: dict[str, int]
    _: KW_ONLY
    op: str = "the program"


@variant("input {e.input!r} has dtype {e.expected}, which cannot hold {e.actual}")
class _InvalidTensor(ProgramBindingError, TypeError):
    input: str
    expected: DType
    actual: str


@variant("the call gives nothing for the inputs {e.inputs}")
class _MissingArgument(ProgramBindingError, TypeError):
    inputs: list[str]


@variant(
    "the program takes {e.expected} positional arguments, {e.names}, but was given {e.actual}; "
    "a bound input is overridden by keyword"
)
class _TooManyArguments(ProgramBindingError, TypeError):
    expected: int
    actual: int
    _: KW_ONLY
    names: list[str] | None = None


@variant("the call gives input {e.input!r} twice")
class _RepeatedArgument(ProgramBindingError, TypeError):
    input: str


@variant("argument {e.input!r} must be nested as {e.expected}, but is {e.actual}")
class _NestMismatch(ProgramBindingError, TypeError):
    input: str
    expected: str
    actual: str
