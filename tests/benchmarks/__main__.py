"""Prints every benchmark as a Markdown table: `python -m tests.benchmarks --help`."""

from importlib import import_module
from pathlib import Path

import click

SECTIONS = (
    "building",
    "fresh",
    "passes",
    "files",
    "calls",
    "language_model",
    "round_trip",
    "training",
    "derivatives",
    "startup",
    "patterns",
    "minilm",
)
WITH_TORCH = ("smollm2",)
"""These run only when named, in the environment of `tox -e torch`."""


def show(name, *args):
    section = import_module(f"tests.benchmarks.{name}")
    for row in (section.HEADER, ["---"] * len(section.HEADER), *section.measure(*args)):
        click.echo(f"| {' | '.join(row)} |")
    click.echo()


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS + WITH_TORCH))
@click.option(
    "--einsum",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of Einsum Benchmark instances in JSON.",
)
def main(sections, einsum):
    """Runs SECTIONS, or all of them. Each ratio compares runs that were made in turn."""
    for name in sections or SECTIONS:
        show(name)
    if einsum:
        show("einsum", einsum)


main()
