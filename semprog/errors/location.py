"""Source locations: where in the user's code something happened.

Recording a location must cost next to nothing, because every op gets one. So a `Loc` is just the
caller's code object and bytecode offset, and it becomes a `Location` only when someone looks.
"""

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import takewhile
from sys import _getframe
from types import CodeType, FrameType
from typing import TypeAlias

from semprog.errors.escaping import printable

_PLUMBING = frozenset(
    {"semprog", "jax", "jaxlib", "numpy", "pydantic", "lark"}
    | {"collections", "contextlib", "copy", "dataclasses", "functools"}
)


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a source file. Lines and columns count from 1; column 0 means unknown."""

    file: str
    line: int
    column: int = 0

    def __str__(self) -> str:
        return printable(f"{self.file}:{self.line}")


@dataclass(frozen=True, slots=True)
class Scoped:
    """A place in the source, and the scope that was open there."""

    place: tuple[CodeType, int] | Location
    scope: str


Loc: TypeAlias = tuple[CodeType, int] | Location | Scoped

SCOPE = ContextVar("semprog scope", default="")
"""The open scope, relative to the body that is being recorded."""
OUTER_SCOPE = ContextVar("semprog outer scope", default="")
"""The whole scope of the op that will hold that body."""


def join_scopes(*scopes: str) -> str:
    return "/".join(filter(None, scopes))


def common_scope(scopes: Iterable[str]) -> str:
    """The innermost scope that all of these lie in."""
    levels = zip(*(scope.split("/") for scope in set(scopes)), strict=False)
    return "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))


def scope_of(loc: Loc) -> str:
    return loc.scope if isinstance(loc, Scoped) else ""


def with_scope(loc: Loc, scope: str) -> Loc:
    """The same place in another scope."""
    place = loc.place if isinstance(loc, Scoped) else loc
    return Scoped(place, scope) if scope else place


def resolved(loc: Loc) -> Loc:
    """A `Loc` that holds no code object."""
    return with_scope(resolve(loc), scope_of(loc))


@cache
def is_plumbing(module: object) -> bool:
    """Whether a module is semprog or a library that stands between semprog and its user."""
    return str(module).partition(".")[0] in _PLUMBING


def user_frame(frame: FrameType) -> FrameType:
    """The innermost frame, from `frame` outward, that runs the user's code."""
    while is_plumbing(frame.f_globals.get("__name__")) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def caller_loc() -> Loc:
    """The place in the user's code that led to this call."""
    frame = user_frame(_getframe(1))
    place = frame.f_code, frame.f_lasti
    return Scoped(place, scope) if (scope := SCOPE.get()) else place


def resolve(loc: Loc) -> Location:
    """Turns a `Loc` into a file, line and column."""
    loc = loc.place if isinstance(loc, Scoped) else loc
    if isinstance(loc, Location):
        return loc
    code, offset = loc
    line, _, column, _ = _positions(code, code.co_linetable)[offset // 2]
    return Location(
        code.co_filename, line or code.co_firstlineno, 0 if column is None else column + 1
    )


@lru_cache(maxsize=256)
def _positions(code: CodeType, _line_table: bytes) -> tuple[tuple[int | None, ...], ...]:
    # Code objects that differ only in layout can compare equal, hence the second key.
    return tuple(code.co_positions())
