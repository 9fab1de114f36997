"""What a remark is, and the names that the library gives its own."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, IntEnum, StrEnum
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from semprog.errors import Location

if TYPE_CHECKING:
    from semprog.ir import Operation


class RemarkKind(Enum):
    """What a remark reports, as in LLVM."""

    PASSED = "Passed"
    MISSED = "Missed"
    FAILURE = "Failure"
    ANALYSIS = "Analysis"


class Level(IntEnum):
    """How much a remark matters. The numbers are those of `logging`."""

    INFO = 20
    WARNING = 30
    ERROR = 40


class Reason(StrEnum):
    """The names of the library's own remarks."""

    SUMMARY = "Summary"
    MERGED = "Merged"
    NOT_MERGED_EFFECT = "NotMergedEffect"
    REMOVED = "Removed"
    KEPT_EFFECT = "KeptEffect"
    KEPT_GUARD = "KeptGuard"
    FOLDED = "Folded"
    TOO_LARGE_TO_FOLD = "TooLargeToFold"
    SIMPLIFIED = "Simplified"
    DECOMPOSED = "Decomposed"
    INLINED = "Inlined"
    NO_DECOMPOSITION = "NoDecomposition"
    REWRITTEN = "Rewritten"
    SEALED = "Sealed"
    NOT_MATCHED = "NotMatched"
    DECLINED = "Declined"
    ROUND_LIMIT = "RoundLimit"
    OUTLINED = "Outlined"
    ROLLED = "Rolled"
    NOT_REPEATED = "NotRepeated"
    REPEATS_COMPILED = "RepeatsCompiled"
    NOT_IMPORTED = "NotImported"
    RUN_ON_HOST = "RunOnHost"
    COMPILED = "Compiled"
    RECOMPILED = "Recompiled"
    NOT_PADDED = "NotPadded"
    NOT_DONATED = "NotDonated"
    NEEDS_COMPILER_OPTIONS = "NeedsCompilerOptions"
    NOT_COMPARED = "NotCompared"
    DROPPED = "Dropped"
    NARROWED = "Narrowed"
    OPAQUE_PRIMITIVE = "OpaquePrimitive"


class RemarkWarning(UserWarning):
    """The warning that a remark of level `WARNING` or `ERROR` gives."""


_PLAIN = re.compile(r"[\w.+\-/<>:]+")


def in_quotes(text: str) -> str:
    """`text` between double quotes, with an escape for all that is not printable."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)


def _quote(text: str) -> str:
    return text if _PLAIN.fullmatch(text) else in_quotes(text)


@dataclass(frozen=True)
class Remark:
    """One thing that was done, or not done, and why."""

    kind: RemarkKind
    name: str
    category: str
    location: Location
    id: int
    sub_category: str = ""
    function: str = ""
    message: str = ""
    args: Mapping[str, Any] = field(default_factory=dict, hash=False)
    level: Level = Level.INFO
    related: tuple[int, ...] = ()
    """The ids of the remarks that this one follows from."""
    operation: Operation | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "args", MappingProxyType(dict(self.args)))

    @property
    def full_category(self) -> str:
        """`category:sub_category`, or the category alone."""
        return f"{self.category}:{self.sub_category}" if self.sub_category else self.category

    def __str__(self) -> str:
        details = [f"{_quote(key)}={_quote(str(value))}" for key, value in self.args.items()]
        if self.message:
            details.insert(0, f"Remark={in_quotes(self.message)}")
        parts = [
            f"[{self.kind.value}] {_quote(self.name)}",
            self.full_category and f"Category:{_quote(self.full_category)}",
            self.function and f"Function={_quote(self.function)}",
            ", ".join(details),
        ]
        return " | ".join(filter(None, parts))

    def __reduce__(self) -> tuple[Any, ...]:
        return Remark, tuple({**vars(self), "args": dict(self.args)}.values())
