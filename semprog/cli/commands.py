"""The commands. Only `run` and `profile` import JAX."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import click
import numpy as np

import semprog as sp
from semprog import transforms
from semprog._progress import progress
from semprog.cli.arrays import ARRAY_SUFFIXES, output_writer, read_arguments, read_named
from semprog.cli.files import (
    PROGRAM_SUFFIXES,
    STREAM,
    read_program,
    shown,
    write_bytes,
    write_program,
)
from semprog.cli.options import (
    collects_remarks,
    extensions_option,
    output_option,
    sizes_option,
    takes_program,
)
from semprog.cli.shrinking import shrink_by_command
from semprog.cli.terminal import explain, reporting
from semprog.errors import SemprogError
from semprog.errors.escaping import printable
from semprog.ir import Program
from semprog.ir.nests import flat_tuple
from semprog.ir.program import revised
from semprog.transforms.examples import shared_examples

_PASSES: dict[str, transforms.Transform] = {
    "optimize": transforms.optimize,
    "cse": transforms.cse,
    "dce": transforms.dce,
    "decompose": transforms.decompose,
    "fold_constants": transforms.fold_constants,
    "inline": transforms.inline,
    "narrow": transforms.narrow,
    "outline": transforms.outline,
    "recognize": transforms.recognize,
    "roll": transforms.roll,
    "simplify": transforms.simplify,
}

_ARRAYS_HELP = """\b
Each of ARRAYS is one of:
  NAME=x.npy              an input by name, bound or not
  x.npy                   the next unbound input that nothing names
  x.npz, x.safetensors    inputs under the names that the file has
  NAME=2.5, NAME=[1,2]    numbers in JSON, which take the input's dtype
"""


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="semprog")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Works on semprog programs, as text or as files that sp.save wrote.

    A FILE of - is standard input.
    """
    ctx.with_resource(reporting())


@main.command()
@takes_program
@click.option("--indent", type=click.IntRange(0, 16), default=2, help="Spaces for each level.")
@click.option("--types/--no-types", default=True, help="Show the types of results.")
@click.option("--attributes/--no-attributes", default=True, help="Show the attributes of ops.")
@click.option("--locations", is_flag=True, help="Show the source line of each op.")
@click.option("--names", is_flag=True, help="Keep the names that a text gave to results.")
def show(program: Program, **options: Any) -> None:
    """Print a program as text."""
    click.echo(program.to_text(**options))


@main.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True))
@extensions_option
def check(files: Sequence[str], extensions: list[Any]) -> None:
    """Check that each file holds a valid program."""
    failed = False
    for file in files:
        name = printable(shown(file))
        try:
            program = read_program(file, extensions)
        except SemprogError as error:
            failed, explained = True, explain(error)
            if name not in explained.message:
                explained = click.ClickException(f"{name}: {explained.message}")
            explained.show()
        else:
            sizes = map(len, (program.inputs, program.operations, program.outputs))
            summary = "inputs: {}, operations: {}, outputs: {}".format(*sizes)
            click.echo(f"{name}: ok ({summary})")
    sys.exit(failed)


@main.command()
@takes_program
@collects_remarks
@click.option(
    "-p",
    "--pass",
    "passes",
    multiple=True,
    type=click.Choice(list(_PASSES)),
    default=["optimize"],
    help="Run this pass; repeat for more. By default, optimize.",
)
@sizes_option("--size", "sizes", "Fix a dimension before the passes.")
@click.option("--check", is_flag=True, help="Compare results after each pass, on generated inputs.")
@output_option(PROGRAM_SUFFIXES)
def opt(
    program: Program, passes: Sequence[str], sizes: dict[str, int], check: bool, output: str
) -> None:
    """Transform a program, and print or save the result."""
    with progress(f"Running {', '.join(passes)}"):
        if sizes:
            program = sp.apply(program, transforms.specialize(sizes))
        program = sp.apply(program, *(_PASSES[name] for name in passes), check=check)
    write_program(output, program)


@main.command(epilog=_ARRAYS_HELP)
@takes_program
@collects_remarks
@click.argument("arrays", nargs=-1)
@click.option(
    "--backend",
    type=click.Choice(["jax", "reference"]),
    default="jax",
    help="Compile with JAX (the default), or evaluate on NumPy.",
)
@output_option(ARRAY_SUFFIXES)
def run(program: Program, arrays: Sequence[str], backend: str, output: str) -> None:
    """Run a program, and print or save its outputs."""
    write, inputs = output_writer(output, program), read_arguments(arrays, program)
    flat = revised(program, nest=flat_tuple(len(program.outputs)))
    with progress("Compiling and running" if backend == "jax" else "Running"):
        function = sp.lower(flat) if backend == "jax" else partial(sp.evaluate, flat)
        results = list(map(np.asarray, function(**inputs)))
    write(results)


@main.command("find-nonfinite", epilog=_ARRAYS_HELP)
@takes_program
@click.argument("arrays", nargs=-1)
def find_nonfinite(program: Program, arrays: Sequence[str]) -> None:
    """Find where a NaN or an infinity in the outputs began.

    The status is 1 if there is one.
    """
    inputs = read_arguments(arrays, program)
    with progress("Searching"):
        origin = sp.debug.find_nonfinite(program, **inputs)
    click.echo(origin or "the outputs are finite")
    sys.exit(origin is not None)


@main.command(epilog=_ARRAYS_HELP)
@takes_program
@click.argument("arrays", nargs=-1)
@click.option(
    "--test",
    "command",
    required=True,
    metavar="COMMAND",
    help="Exits with 0 if the fault is there.",
)
@output_option([".txt"])
def shrink(program: Program, arrays: Sequence[str], command: str, output: str) -> None:
    """Find a small program that still shows a fault.

    The shell runs COMMAND with two more words: a program's file, and that of its arrays. Without
    ARRAYS, inputs are generated. With -o, the arrays are saved beside the result.
    """
    given = read_arguments(arrays, program) if arrays else dict(shared_examples([program])[0])
    found = shrink_by_command(program, given, command)
    if output == STREAM:
        click.echo(found.program)
    else:
        found.save(output)


@main.command(epilog=_ARRAYS_HELP)
@takes_program
@collects_remarks
@click.argument("arrays", nargs=-1)
@click.option("--by", type=click.Choice(["op", "line", "scope"]), help="Show only this table.")
@click.option("--leaf", is_flag=True, help="Leave the time of an op's bodies out of its own.")
@click.option("--limit", type=click.IntRange(1), default=20, help="The most rows in a table.")
@click.option("--depth", type=click.IntRange(1), default=1, help="The levels of scopes to show.")
def profile(
    program: Program,
    arrays: Sequence[str],
    by: Literal["op", "line", "scope"] | None,
    leaf: bool,
    limit: int,
    depth: int,
) -> None:
    """Time a program by op, source line or scope."""
    inputs = read_arguments(arrays, program)
    with progress("Profiling"):
        report = sp.debug.profile(program, **inputs)
    click.echo((report.leaf if leaf else report).table(by=by, limit=limit, depth=depth))


@main.command("import")
@click.argument("model", type=click.Path(dir_okay=False))
@click.option(
    "--fixed",
    multiple=True,
    metavar="NAME=ARRAY",
    help="Fix an input at a .npy file or numbers in JSON, or several at a .npz file.",
)
@sizes_option("--bound", "bounds", "Give a dimension a maximum.")
@click.option("--calls", is_flag=True, help="Keep functions and named layers as calls.")
@output_option(PROGRAM_SUFFIXES)
def import_model(
    model: str, fixed: Sequence[str], bounds: dict[str, int], calls: bool, output: str
) -> None:
    """Import an ONNX model or PyTorch's .pt2 file, and print or save its program."""
    is_torch = model.lower().endswith(".pt2")
    if is_torch and (fixed or bounds):
        raise click.UsageError("--fixed and --bound are for ONNX; a .pt2 file states its own sizes")
    arrays, unnamed = read_named(fixed, ())
    if unnamed:
        raise click.BadParameter("name the input, as in shape=[2,3]", param_hint="--fixed")
    with progress(f"Importing {model}"):
        if is_torch:
            program = sp.from_torch(model, calls=calls)
        else:
            program = sp.from_onnx(model, fixed=arrays, bounds=bounds, calls=calls)
    write_program(output, program)


@main.command()
@takes_program
@output_option([".dot", ".svg", ".png", ".pdf"])
@click.option("--depth", type=click.IntRange(1), help="Show each scope at this depth as one box.")
def draw(program: Program, output: str, depth: int | None) -> None:
    """Draw a program's flow of data, as DOT or as a picture."""
    drawing = sp.debug.draw(program, depth=depth)
    if output == STREAM:
        write_bytes(output, drawing.dot.encode())
    else:
        with progress(f"Drawing {output}"):
            drawing.save(output)
