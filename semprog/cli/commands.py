"""The commands. Only `run` and `profile` import JAX."""

from __future__ import annotations

import pkgutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, wraps
from importlib.util import find_spec
from os.path import realpath
from pathlib import Path
from typing import Any, Literal

import click
import numpy as np

import semprog as sp
from semprog import remarks, transforms
from semprog.cli.arrays import output_names, output_writer, read_arguments
from semprog.cli.files import STREAM, is_saved, read_program, shown, write_bytes, write_program
from semprog.cli.terminal import explain, is_internal, progress, reporting
from semprog.errors import Location, SemprogError
from semprog.ir import Program, Value
from semprog.ir.nests import flat_tuple
from semprog.remarks.writers import write_yaml


def optimize(ctx: transforms.Context, program: Program) -> tuple[Value, ...]:
    """`sp.optimize` as a transform, which `--check` can check."""
    return ctx.import_program(transforms.optimize(program))


_PASSES: dict[str, transforms.Transform] = {
    "optimize": optimize,
    "cse": transforms.cse,
    "dce": transforms.dce,
    "decompose": transforms.decompose,
    "fold_constants": transforms.fold_constants,
    "simplify": transforms.simplify,
}
_DATA_SUFFIXES = (".semprog", ".npy", ".npz", ".safetensors")
_IS_BINARY = {".semprog": True, ".txt": False}

_ARRAYS_HELP = """\b
Each of ARRAYS is one of:
  NAME=x.npy              an input by name, bound or not
  x.npy                   the next unbound input
  x.npz, x.safetensors    inputs under the names that the file has
  NAME=2.5, NAME=[1,2]    numbers in JSON, which take the input's dtype
"""

_Command = Callable[..., None]


def _import_extensions(ctx: click.Context, option: object, names: Sequence[str]) -> list[Any]:
    if names:
        sys.path.append("")  # The working directory, which `python -m semprog` searches too.
    try:
        return list(map(pkgutil.resolve_name, names))
    except Exception as error:  # Importing a module runs it.
        raise click.BadParameter(f"{type(error).__name__}: {error}") from error


def _read_sizes(ctx: click.Context, option: object, words: Sequence[str]) -> dict[str, int]:
    try:
        return {name: int(size) for name, size in (word.rsplit("=", 1) for word in words)}
    except ValueError:
        raise click.BadParameter("write a dimension and its size, as in n=4") from None


_extensions = click.option(
    "-e",
    "--extension",
    "extensions",
    multiple=True,
    metavar="MODULE:NAME",
    callback=_import_extensions,
    help="Import an extension op or a primitive that the program uses.",
)
_output = partial(
    click.option, "-o", "--output", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True)
)


def _takes_program(command: _Command) -> _Command:
    """Gives a command the argument FILE, and passes it the program in that file."""

    @click.argument("file", type=click.Path(allow_dash=True))
    @_extensions
    @wraps(command)
    def read(file: str, extensions: list[Any], **options: Any) -> None:
        command(read_program(file, extensions), **options)

    return read


def _file() -> str:
    """The running command's FILE."""
    return str(click.get_current_context().params["file"])


def _check_log(log: str, others: Sequence[str | None]) -> None:
    """Remarks never replace data, as they would if --remarks were taken for a flag."""
    taken = {realpath(path) for path in others if path and path != STREAM}
    if Path(log).suffix in _DATA_SUFFIXES or realpath(log) in taken:
        message = f"{log!r} is for a program or arrays; name another file, such as remarks.yaml"
        raise click.BadParameter(message, param_hint="--remarks")


def _collects_remarks(command: _Command) -> _Command:
    @click.option("--remarks", "log", metavar="FILE", help="Write what was done and why, as YAML.")
    @wraps(command)
    def collect(program: Program, log: str | None, **options: Any) -> None:
        if log is None:
            return command(program, **options)
        _check_log(log, [_file(), options.get("output")])
        write_bytes(log, b"")  # A bad path fails before any work is done.
        kept: list[remarks.Remark] = []
        try:
            with remarks.collect(callback=kept.append):
                return command(program, **options)
        finally:
            whole = Location(shown(_file()), 1)
            placed = (replace(r, location=whole) if is_internal(r.location) else r for r in kept)
            write_bytes(log, b"".join(map(write_yaml, placed)))

    return collect


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="semprog")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Works on semprog programs, as text or as files that sp.save wrote.

    A FILE of - is standard input.
    """
    ctx.with_resource(reporting())


@main.command()
@_takes_program
@click.option("--indent", type=click.IntRange(0, 16), default=2, help="Spaces for each level.")
@click.option("--types/--no-types", default=True, help="Show the types of results.")
@click.option("--attributes/--no-attributes", default=True, help="Show the attributes of ops.")
@click.option("--locations", is_flag=True, help="Show the source line of each op.")
def show(program: Program, **options: Any) -> None:
    """Print a program as text."""
    click.echo(program.to_text(**options))


@main.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True))
@_extensions
def check(files: Sequence[str], extensions: list[Any]) -> None:
    """Check that each file holds a valid program."""
    failed = False
    for file in files:
        try:
            program = read_program(file, extensions)
        except SemprogError as error:
            failed, explained = True, explain(error)
            if shown(file) not in explained.message:
                explained = click.ClickException(f"{shown(file)}: {explained.message}")
            explained.show()
        else:
            sizes = map(len, (program.inputs, program.operations, program.outputs))
            summary = "inputs: {}, operations: {}, outputs: {}".format(*sizes)
            click.echo(f"{shown(file)}: ok ({summary})")
    sys.exit(failed)


@main.command()
@_takes_program
@_collects_remarks
@click.option(
    "-p",
    "--pass",
    "passes",
    multiple=True,
    type=click.Choice(list(_PASSES)),
    default=["optimize"],
    help="Run this pass; repeat for more. By default, optimize.",
)
@click.option(
    "--size", "sizes", multiple=True, metavar="DIM=N", callback=_read_sizes, help="Fix a dimension."
)
@click.option("--check", is_flag=True, help="Compare results after each pass, on generated inputs.")
@_output(default=STREAM, help="Write here: .txt is text, .semprog binary, and others as FILE is.")
def opt(
    program: Program, passes: Sequence[str], sizes: dict[str, int], check: bool, output: str
) -> None:
    """Transform a program, and print or save the result."""
    with progress(f"Running {', '.join(passes)}"):
        if sizes:
            program = transforms.apply(program, transforms.specialize(sizes))
        program = transforms.apply(program, *(_PASSES[name] for name in passes), check=check)
    binary = output != STREAM and (bool(program.bindings) or is_saved(_file()))
    write_program(output, program, binary=_IS_BINARY.get(Path(output).suffix, binary))


@main.command(epilog=_ARRAYS_HELP)
@_takes_program
@_collects_remarks
@click.argument("arrays", nargs=-1)
@click.option(
    "--backend",
    type=click.Choice(["jax", "reference"]),
    default="jax",
    help="Compile with JAX (the default), or evaluate on NumPy.",
)
@_output(help="Save the outputs as .npy, .npz or .safetensors, and do not print them.")
def run(program: Program, arrays: Sequence[str], backend: str, output: str | None) -> None:
    """Run a program, and print or save its outputs."""
    write = None if output is None else output_writer(output, program)
    args, kwargs = read_arguments(arrays, program)
    flat = program._with(_nest=flat_tuple(len(program.outputs)))
    with progress("Compiling and running" if backend == "jax" else "Running"):
        function = sp.lower(flat) if backend == "jax" else partial(sp.evaluate, flat)
        results = list(map(np.asarray, function(*args, **kwargs)))
    if write is not None:
        return write(results)
    for name, array in zip(output_names(program), results, strict=True):
        click.echo(f"{name}: {sp.TensorType(array.dtype, array.shape)}\n{array}")
    return None


@main.command(epilog=_ARRAYS_HELP)
@_takes_program
@_collects_remarks
@click.argument("arrays", nargs=-1)
@click.option("--by", type=click.Choice(["op", "line"]), help="Show only this table.")
@click.option("--leaf", is_flag=True, help="Leave the time of an op's bodies out of its own.")
@click.option("--limit", type=click.IntRange(1), default=20, help="The most rows in a table.")
def profile(
    program: Program,
    arrays: Sequence[str],
    by: Literal["op", "line"] | None,
    leaf: bool,
    limit: int,
) -> None:
    """Time a program by op and by source line."""
    args, kwargs = read_arguments(arrays, program)
    with progress("Profiling"):
        report = sp.debug.profile(program, *args, **kwargs)
    click.echo((report.leaf if leaf else report).table(by=by, limit=limit))


@main.command("import")
@click.argument("model", type=click.Path(dir_okay=False))
@click.option(
    "--fixed",
    multiple=True,
    metavar="NAME=ARRAY",
    help="Fix an input at a .npy file or numbers in JSON, or several at a .npz file.",
)
@click.option(
    "--bound",
    "bounds",
    multiple=True,
    metavar="DIM=N",
    callback=_read_sizes,
    help="Give a dimension a maximum.",
)
@_output(default=STREAM, help="Write here: .txt is text, and others hold the weights too.")
def import_onnx(model: str, fixed: Sequence[str], bounds: dict[str, int], output: str) -> None:
    """Import an ONNX model, and print or save its program."""
    if find_spec("onnx") is None:
        raise click.ClickException("importing needs the onnx package: pip install onnx")
    from semprog.frontends.onnx import from_onnx  # noqa: PLC0415

    unnamed, arrays = read_arguments(fixed, sp.Builder().freeze(()))
    if unnamed:
        raise click.BadParameter("name the input, as in shape=[2,3]", param_hint="--fixed")
    with progress(f"Importing {model}"):
        program = from_onnx(model, fixed=arrays, bounds=bounds)
    write_program(output, program, binary=_IS_BINARY.get(Path(output).suffix, output != STREAM))


@main.command()
@_takes_program
@_output(default=STREAM, help="Write a .dot, .svg, .png or .pdf file, and do not print DOT.")
def draw(program: Program, output: str) -> None:
    """Draw a program's flow of data."""
    if output == STREAM:
        write_bytes(output, sp.debug.draw(program).dot.encode())
    else:
        with progress(f"Drawing {output}"):
            sp.debug.draw(program, output)
