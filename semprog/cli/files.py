"""Reads and writes the files that commands name. `-` is standard input or output."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from semprog._progress import progress
from semprog.cli.terminal import warn
from semprog.errors import FileError
from semprog.formats.container import MAGIC, has_magic
from semprog.formats.disk import reading, replacing, writing
from semprog.formats.extensions import Extension
from semprog.formats.files import load, save
from semprog.formats.text import parse
from semprog.ir import Program

STREAM = "-"
BINARY_SUFFIX = ".semprog"
PROGRAM_SUFFIXES = (BINARY_SUFFIX, ".txt")


def shown(path: str) -> str:
    """What messages call a file."""
    return "<stdin>" if path == STREAM else path


def read_bytes(path: str) -> bytes:
    """All of a file, or of standard input."""
    with reading(shown(path)):
        return sys.stdin.buffer.read() if path == STREAM else Path(path).read_bytes()


def write_bytes(path: str, data: bytes) -> None:
    """Writes to a stream or a device, or replaces a file as a whole."""
    if path == STREAM:
        click.echo(data, nl=False)
        return
    target = Path(path)
    with writing(path):
        special = target.exists() and not target.is_file()
        with target.open("wb") if special else replacing(path) as file:
            file.write(data)


def _is_saved(path: str) -> bool:
    """Whether a path names a regular file that `sp.save` wrote."""
    with reading(path):
        if path == STREAM or not Path(path).is_file():
            return False
        with open(path, "rb") as file:
            return has_magic(file.read(len(MAGIC)))


def read_program(path: str, extensions: Sequence[Extension]) -> Program:
    """The program in a file or a pipe, whether it is text or binary."""
    data = None if _is_saved(path) else read_bytes(path)
    with progress(f"Reading {shown(path)}"):
        if data is None:
            return load(path, extensions=extensions)
        if has_magic(data):
            return _load_piped(data, shown(path), extensions)
        try:
            text = data.decode()
        except UnicodeDecodeError:
            reason = "it is neither UTF-8 text nor a file that sp.save wrote"
            raise FileError.UnknownFormat(shown(path), reason) from None
        return parse(text, extensions=extensions, filename=shown(path))


def _load_piped(data: bytes, name: str, extensions: Sequence[Extension]) -> Program:
    """Loading maps a file into memory, which a pipe does not allow."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (copy := Path(folder, "program")).write_bytes(data)
        try:
            return load(copy, extensions=extensions)
        except FileError as error:
            if hasattr(error, "path"):
                error.path = name
            raise


def write_program(path: str, program: Program) -> None:
    """Saves a program under a name with the binary suffix, and otherwise writes its text."""
    if Path(path).suffix == BINARY_SUFFIX:
        with progress(f"Writing {path}"):
            save(program, path)
        return
    write_bytes(path, f"{program}\n".encode())
    if program.bindings:
        warn("text does not hold the bound arrays; -o FILE.semprog keeps them")
