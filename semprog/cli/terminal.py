"""What a person sees on standard error: progress, warnings and errors."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from semprog.errors import FileError, Location, SemprogError
from semprog.errors.escaping import printable_lines

_CLICK = Path(click.__file__).parent


def is_internal(place: Location) -> bool:
    """Whether a location is merely what called semprog, which here is click and not the user."""
    return Path(place.file).is_relative_to(_CLICK)


def explain(error: SemprogError) -> click.ClickException:
    """A typed error as a short message, after its location if that is in the user's files."""
    place, message = error.location, error.message
    if isinstance(error, FileError.MissingExtension):
        message = f"nothing defines {error.family!r}; name its class with --extension MODULE:NAME"
    if not is_internal(place):
        message = f"{place}{f':{place.column}' * bool(place.column)}: {message}"
    return click.ClickException("\n".join([message, *getattr(error, "__notes__", ())]))


def warn(message: object, *details: object) -> None:
    """Shows a warning in one line. It also serves as `warnings.showwarning`."""
    click.echo(printable_lines(f"Warning: {message}"), file=sys.stderr)


@contextmanager
def reporting() -> Iterator[None]:
    """Turns failures and warnings into short messages. Click ends quietly on a closed pipe."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn  # type: ignore[assignment]
            yield
    except SemprogError as error:
        if isinstance(error.__cause__, BrokenPipeError):
            raise error.__cause__ from None
        raise explain(error) from error
    except click.ClickException as error:
        error.message = printable_lines(error.message)  # type: ignore[misc]
        raise
    except BrokenPipeError:
        raise
    except (OSError, MemoryError, ModuleNotFoundError, UnicodeError) as error:
        raise click.ClickException(printable_lines(str(error)) or "out of memory") from error
