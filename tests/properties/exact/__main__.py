"""Searches for miscompilations: `python -m tests.properties.exact --help`."""

import click
import jax

from tests.properties.exact.search import Search, call_directly, call_under_jit

_ROUND = 500
"""How many cases are drawn at a time, to be sorted into batches."""


@click.command()
@click.option("--count", type=click.IntRange(1), default=1000, help="How many programs to run.")
@click.option("--seed", type=click.IntRange(0), default=0, help="The first program's seed.")
@click.option("--jit", is_flag=True, help="Call under jax.jit, without compiler options.")
def main(count, seed, jit):
    """Compares sp.lower with sp.evaluate on random programs, and prints those that differ.

    The exit status is 1 if any did so without a warning.
    """
    silent = warned = 0
    with Search(call_under_jit if jit else call_directly) as search:
        for first in range(seed, seed + count, _ROUND):
            last = min(first + _ROUND, seed + count)
            for finding in search.findings(range(first, last)):
                click.echo(f"{search.narrowed(finding)}\n")
                warned += finding.warned
                silent += not finding.warned
            totals = f"{silent} failed silently, and {warned} with a warning"
            click.echo(f"JAX {jax.__version__}: of {last - seed} programs, {totals}", err=True)
    raise SystemExit(bool(silent))


if __name__ == "__main__":
    main()
