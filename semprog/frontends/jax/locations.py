"""Finds the user's line behind an equation, or behind an error that tracing raised."""

from __future__ import annotations

import os
import sysconfig
from collections.abc import Iterable
from functools import cache
from itertools import takewhile
from pathlib import Path
from types import CodeType
from typing import Any

import jax

from semprog.errors.location import Loc, caller_loc
from semprog.frontends.jax.versions import starts_trace

_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    Path(jax.__file__).parent,
    Path(__file__).parents[2],
)
_LIBRARIES = ("<frozen", *(f"{folder}{os.sep}" for folder in _FOLDERS))


@cache
def _is_library(file: str) -> bool:
    return file.startswith(_LIBRARIES)


def _first_of_user(frames: Iterable[tuple[CodeType, int]]) -> Loc | None:
    return next((frame for frame in frames if not _is_library(frame[0].co_filename)), None)


def equation_loc(eqn: Any) -> Loc | None:
    """The user's line within the trace that made an equation, if there is one.

    Lines further out do not count: JAX caches jaxprs, so those may be of an earlier caller.
    """
    traceback = eqn.source_info.traceback
    frames = zip(*traceback.raw_frames(), strict=True) if traceback else ()
    return _first_of_user(takewhile(lambda frame: not starts_trace(frame[0]), frames))


def error_loc(error: BaseException) -> Loc:
    """The user's line that is nearest to where an error was raised."""
    frames, entry = [], error.__traceback__
    while entry is not None:
        frames.append((entry.tb_frame.f_code, entry.tb_lasti))
        entry = entry.tb_next
    return _first_of_user(reversed(frames)) or caller_loc()


def equation_scope(eqn: Any) -> str:
    """The named scopes around an equation, without transformations and semprog's own marks."""
    entries = eqn.source_info.name_stack.stack
    names = (entry.name for entry in entries if type(entry).__name__ == "Scope")
    return "/".join(name for name in names if not name.startswith("semprog_"))
