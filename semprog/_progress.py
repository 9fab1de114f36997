"""Shows on a terminal that a long task is under way."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from semprog.errors.escaping import printable

_SHOWING = threading.Lock()


@contextmanager
def progress(task: str, *, after: float = 0) -> Iterator[Any]:
    """Shows the task and its time so far, from `after` seconds on, and erases that at the end.

    It gives a function that changes the text. Only the outermost task is shown.
    """
    if not (sys.stderr and sys.stderr.isatty() and _SHOWING.acquire(blocking=False)):
        yield lambda text: None
        return
    try:
        from rich import progress as bars  # noqa: PLC0415 (pipelines need not wait for it)
        from rich.console import Console  # noqa: PLC0415

        shown = bars.Progress(
            bars.SpinnerColumn(),
            bars.TextColumn("{task.description}", markup=False),
            bars.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        line, timer = (
            shown.add_task(printable(task), total=None),
            threading.Timer(after, shown.start),
        )
        timer.start() if after else shown.start()
        try:
            yield lambda text: shown.update(line, description=printable(text))
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()
            if shown.live.is_started:
                shown.stop()
    finally:
        _SHOWING.release()
