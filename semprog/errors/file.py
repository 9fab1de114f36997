"""Faults in reading and writing text and files."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import TypeAlias

from semprog.errors.base import SemprogError, variant


class FileError(SemprogError):
    """Text or a file cannot be read or written."""

    NotFound: TypeAlias = "_NotFound"
    Unreadable: TypeAlias = "_Unreadable"
    Unwritable: TypeAlias = "_Unwritable"
    Syntax: TypeAlias = "_Syntax"
    UnknownFormat: TypeAlias = "_UnknownFormat"
    Truncated: TypeAlias = "_Truncated"
    Corrupt: TypeAlias = "_Corrupt"
    NewerVersion: TypeAlias = "_NewerVersion"
    LimitExceeded: TypeAlias = "_LimitExceeded"
    InvalidSpec: TypeAlias = "_InvalidSpec"
    UnknownOp: TypeAlias = "_UnknownOp"
    MissingExtension: TypeAlias = "_MissingExtension"
    ExtensionFailed: TypeAlias = "_ExtensionFailed"
    DeclarationMismatch: TypeAlias = "_DeclarationMismatch"
    NotSavable: TypeAlias = "_NotSavable"


@variant("there is no file {e.path!r}")
class _NotFound(FileError, FileNotFoundError):
    """The file does not exist."""

    path: str


@variant("cannot read {e.path!r}: {e.source.strerror}")
class _Unreadable(FileError, OSError):
    """The system refuses to read a file."""

    path: str
    source: OSError


@variant("cannot write {e.path!r}: {e.source.strerror}")
class _Unwritable(FileError, OSError):
    """The system refuses to write a file."""

    path: str
    source: OSError


@variant("{e.reason}\n{e.excerpt}")
class _Syntax(FileError, ValueError):
    """Text does not follow the grammar."""

    reason: str
    line: int
    column: int
    excerpt: str


@variant("{e.path!r} is not a program file: {e.reason}")
class _UnknownFormat(FileError, ValueError):
    """The file is not a program file."""

    path: str
    reason: str


@variant("{e.path!r} is cut short: it has {e.actual} bytes of {e.expected}")
class _Truncated(FileError, ValueError):
    """A file is cut short."""

    path: str
    expected: int
    actual: int


@variant("{e.path!r} is damaged: {e.reason}")
class _Corrupt(FileError, ValueError):
    """A file's checksum or contents are wrong."""

    path: str
    reason: str


@variant(
    "{e.path!r} has format version {e.version}, and this semprog reads up to {e.supported}; "
    "upgrade semprog"
)
class _NewerVersion(FileError, ValueError):
    """A later version of the format wrote the file."""

    path: str
    version: int
    supported: int


@variant("{e.subject} is past the limit of {e.limit}")
class _LimitExceeded(FileError, ValueError):
    """Text or a file passes a limit of size or depth."""

    subject: str
    limit: int


@variant("the description of the program is invalid: {e.reason}")
class _InvalidSpec(FileError, ValueError):
    """A spec does not follow the schema."""

    reason: str


@variant("there is no core op {e.name!r}")
class _UnknownOp(FileError, ValueError):
    """Text or a file names a core op that does not exist."""

    name: str
    _: KW_ONLY
    fix: str = ""


@variant("nothing defines {e.family!r}; pass {e.wanted} in extensions=")
class _MissingExtension(FileError, LookupError):
    """Nothing defines an extension op, or an enum in its attributes."""

    family: str
    _: KW_ONLY
    wanted: str = "its class or primitive"


@variant("cannot make the extension op {e.family!r}: {e.source!r}")
class _ExtensionFailed(FileError, ValueError):
    """Loading or constructing an extension op raises."""

    family: str
    source: Exception
    _: KW_ONLY
    fix: str = ""


@variant("{e.op} is written with {e.subject} {e.written}, but has {e.inferred}")
class _DeclarationMismatch(FileError, ValueError):
    """What is written about an op differs from what it declares or infers."""

    op: str
    subject: str
    written: str
    inferred: str


@variant("{e.subject} cannot be saved: {e.reason}")
class _NotSavable(FileError, TypeError):
    """Something has no form in the file that is asked for."""

    subject: str
    reason: str
