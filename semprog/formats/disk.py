"""Access to files, with typed errors. A file is written whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from semprog.errors import FileError


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Blames the file at `path` for the block's failures to read."""
    try:
        yield
    except FileNotFoundError:
        raise FileError.NotFound(path) from None
    except OSError as error:
        raise FileError.Unreadable(path, error) from error


@contextmanager
def writing(path: str) -> Iterator[None]:
    """Blames the file at `path` for the block's failures to write."""
    try:
        yield
    except OSError as error:
        raise FileError.Unwritable(path, error) from error


@contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A new file that takes the place of the one at `path` once it is all on the disk.

    Links are followed, and permissions are kept.
    """
    if os.path.basename(path) in ("", os.curdir, os.pardir):  # Resolving would drop that part.
        raise OSError(errno.EISDIR, "The path names a directory")
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file")
    draft = target.with_name(f".semprog-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
