"""Faults in a question put to a program."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class ProgramQueryError(SemprogError):
    """A program was asked about something that it does not have."""

    ForeignValue: TypeAlias = "_ForeignValue"
    UnknownName: TypeAlias = "_UnknownName"
    NotBound: TypeAlias = "_NotBound"
    NoSuchOperation: TypeAlias = "_NoSuchOperation"


@variant("{e.value} is not a value of program {e.program!r}")
class _ForeignValue(ProgramQueryError, ValueError):
    """A program is asked about a value that is not its own."""

    _: KW_ONLY
    value: str = "this"
    program: str = ""


@variant("the program has no {e.kind} named {e.name!r}; it has {e.known}")
class _UnknownName(ProgramQueryError, LookupError):
    """A program has no input or dimension of that name."""

    kind: str
    name: str
    known: list[str]


@variant("no array is bound to {e.input!r}; the bound inputs are {e.known}")
class _NotBound(ProgramQueryError, KeyError):
    """`program.bindings[name]` names no bound input."""

    input: str
    known: list[str]


@variant("there is no operation {e.index} in a program of {e.count}")
class _NoSuchOperation(ProgramQueryError, IndexError):
    """`program.operations[index]` is out of range."""

    index: int
    count: int
