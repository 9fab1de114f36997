"""The arguments and options that several commands share."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import wraps
from os.path import realpath
from pathlib import Path
from typing import Any, TypeAlias

import click

from semprog import remarks
from semprog.cli.arrays import ARRAY_SUFFIXES
from semprog.cli.files import BINARY_SUFFIX, STREAM, read_program, shown, write_bytes
from semprog.cli.terminal import is_internal
from semprog.errors import Location
from semprog.ir import Program
from semprog.remarks.writers import write_yaml

Command: TypeAlias = Callable[..., None]
Option: TypeAlias = Callable[[Command], Command]


def _import_extensions(ctx: click.Context, option: object, names: Sequence[str]) -> list[Any]:
    if names:
        sys.path.append("")  # The working directory, which `python -m semprog` searches too.
    try:
        return list(map(pkgutil.resolve_name, names))
    except Exception as error:  # Importing a module runs it.
        raise click.BadParameter(f"{type(error).__name__}: {error}") from error


extensions_option: Option = click.option(
    "-e",
    "--extension",
    "extensions",
    multiple=True,
    metavar="MODULE:NAME",
    callback=_import_extensions,
    help="Import an extension op or a primitive that the program uses.",
)


def _read_sizes(ctx: click.Context, option: object, words: Sequence[str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for word in words:
        name, _, size = word.rpartition("=")
        if not (name and size.isdecimal()):
            raise click.BadParameter(f"{word!r} is not a dimension and its size, as in n=4")
        if name in sizes:
            raise click.BadParameter(f"{name!r} is given twice")
        sizes[name] = int(size)
    return sizes


def sizes_option(flag: str, parameter: str, help: str) -> Option:
    """An option that gives a number for each of some dimensions."""
    return click.option(
        flag, parameter, multiple=True, metavar="DIM=N", callback=_read_sizes, help=help
    )


def output_option(suffixes: Collection[str]) -> Option:
    """`-o FILE`, whose suffix picks the format. Any other is refused before work is done."""
    listed = ", ".join(suffixes)

    def check(ctx: click.Context, option: object, path: str) -> str:
        if path != STREAM and Path(path).suffix not in suffixes:
            raise click.BadParameter(f"{path!r} must end in one of {listed}")
        return path

    return click.option(
        "-o",
        "--output",
        metavar="FILE",
        default=STREAM,
        callback=check,
        help=f"Write a file ({listed}), and print nothing.",
    )


def takes_program(command: Command) -> Command:
    """Gives a command the argument FILE, and passes it the program in that file."""

    @click.argument("file", type=click.Path(allow_dash=True))
    @extensions_option
    @wraps(command)
    def read(file: str, extensions: list[Any], **options: Any) -> None:
        command(read_program(file, extensions), **options)

    return read


def _check_log(log: str, file: str, output: str) -> None:
    """Remarks never mix with data, nor replace it if --remarks is taken for a flag."""
    if log == STREAM:
        taken = output == STREAM
    else:
        named = {realpath(path) for path in (file, output) if path != STREAM}
        taken = Path(log).suffix in (BINARY_SUFFIX, *ARRAY_SUFFIXES) or realpath(log) in named
    if taken:
        message = f"{log!r} is for the command's data; name another file, such as remarks.yaml"
        raise click.BadParameter(message, param_hint="--remarks")


def collects_remarks(command: Command) -> Command:
    """Gives a command that takes a program the option `--remarks FILE`."""

    @click.option("--remarks", "log", metavar="FILE", help="Write what was done and why, as YAML.")
    @wraps(command)
    def collect(program: Program, log: str | None, **options: Any) -> None:
        if log is None:
            return command(program, **options)
        file = click.get_current_context().params["file"]
        _check_log(log, file, options.get("output", STREAM))
        write_bytes(log, b"")  # A bad path fails before any work is done.
        kept: list[remarks.Remark] = []
        try:
            with remarks.collect(callback=kept.append):
                return command(program, **options)
        finally:
            whole = Location(shown(file), 1)
            placed = (replace(r, location=whole) if is_internal(r.location) else r for r in kept)
            write_bytes(log, b"".join(map(write_yaml, placed)))

    return collect
