"""Faults while a program runs."""

from __future__ import annotations

from typing import TypeAlias

from semprog.errors.base import SemprogError, variant
from semprog.errors.reproducing import Reproducible


class ExecutionError(SemprogError):
    """A program failed while it ran. The location is the op's, if one is known to be at fault."""

    OpFailed: TypeAlias = "_OpFailed"
    InvalidResult: TypeAlias = "_InvalidResult"
    BackendFailed: TypeAlias = "_BackendFailed"
    BackendMismatch: TypeAlias = "_BackendMismatch"


@variant("{e.op} raised {e.source!r}")
class _OpFailed(ExecutionError, RuntimeError):
    """An extension op's rule raises."""

    op: str
    source: BaseException


@variant("the {e.rule} rule of {e.op} must give {e.expected}, as inferred, but gave {e.actual}")
class _InvalidResult(ExecutionError, TypeError):
    """An extension op's rule gives other results than were inferred."""

    op: str
    rule: str
    expected: str
    actual: str


@variant("could not compile or run {e.program}: {e.source}")
class _BackendFailed(ExecutionError, RuntimeError):
    """XLA or NumPy fails before a call returns, as when it runs out of memory."""

    program: str
    source: BaseException


@variant("JAX and the reference backend disagree: {e.difference}")
class _BackendMismatch(ExecutionError, RuntimeError, Reproducible):
    """Under `sp.lower(check=True)`, a call gives another answer than `sp.evaluate`."""

    output: int | None
    difference: str
