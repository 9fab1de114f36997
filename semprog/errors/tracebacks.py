"""Tracebacks that end at the user's line. `python -X dev` keeps semprog's own frames in them."""

import sys
from types import TracebackType

from semprog.errors.base import SemprogError
from semprog.errors.location import is_plumbing


def hide_frames(error: BaseException | None) -> None:
    """Drops semprog's frames from a refusal and its typed causes. A bare `raise` must follow."""
    done: set[int] = set()  # `raise error from error` makes a cycle.
    while isinstance(error, SemprogError) and id(error) not in done and not sys.flags.dev_mode:
        done.add(id(error))
        kept = None
        for entry in reversed(_foreign_entries(error)):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        error.__traceback__ = kept
        error = error.__cause__


def passed_user_code(error: BaseException) -> bool:
    """Whether an error has come this far by way of a function of the user's, such as a body."""
    return not all(is_plumbing(_module(entry)) for entry in _foreign_entries(error))


def _module(entry: TracebackType) -> str:
    return str(entry.tb_frame.f_globals.get("__name__"))


def _foreign_entries(error: BaseException) -> list[TracebackType]:
    """The steps of an error's traceback that are outside semprog, outermost first."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        if _module(entry).partition(".")[0] != "semprog":
            entries.append(entry)
        entry = entry.tb_next
    return entries
