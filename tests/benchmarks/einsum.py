"""Compares `snp.einsum` with `jnp.einsum` on the same contraction paths.

    python -m tests.benchmarks.einsum FOLDER

FOLDER holds instances of the Einsum Benchmark as JSON files, each with `format_string`, `shapes`,
`dtype` and `paths.opt_flops.path`. A ratio is JAX's time over semprog's, so above 1 is a gain.
"""

import json
import sys
import time
from pathlib import Path
from statistics import geometric_mean

import jax
import jax.numpy as jnp
import numpy as np

import semprog as sp
import semprog.numpy as snp

HEADER = ("instance", "JAX ms", "semprog ms", "run ratio", "compile ratio", "relative error")
LEAST_ROUNDS = 5
LEAST_SECONDS = 2.0


def operands(instance):
    """Positive arrays, scaled so that each label's sum is a mean and the result is near 1."""
    inputs, output = instance["format_string"].split("->")
    rng, seen, arrays = np.random.default_rng(0), set(output), []
    for labels, shape in zip(inputs.split(","), instance["shapes"], strict=True):
        scale = np.prod([n for label, n in zip(labels, shape, strict=True) if label not in seen])
        arrays.append(jnp.asarray(rng.uniform(0.5, 1.5, shape) / scale, instance["dtype"]))
        seen.update(labels)
    return arrays


def with_jax(subscripts, path, arrays):
    return jax.jit(lambda *xs: jnp.einsum(subscripts, *xs, optimize=path, precision="highest"))


def with_semprog(subscripts, path, arrays):
    b = sp.Builder()
    xs = [b.input(f"x{i}", sp.TensorType(x.dtype, x.shape)) for i, x in enumerate(arrays)]
    return sp.lower(b.freeze(snp.einsum(subscripts, *xs, optimize=path, precision="highest")))


def seconds(function, arrays):
    start = time.perf_counter()
    function(*arrays).block_until_ready()
    return time.perf_counter() - start


def compare(instance):
    """JAX's and semprog's best run times, their compile times, and the largest relative error.

    A compile time runs from the subscripts to the executable, so semprog's includes building.
    """
    arrays = operands(instance)
    path = [tuple(step) for step in instance["paths"]["opt_flops"]["path"]]
    functions, compiling = [], []
    for make in (with_jax, with_semprog):
        start = time.perf_counter()
        functions.append(make(instance["format_string"], path, arrays))
        jax.jit(functions[-1]).lower(*arrays).compile()
        compiling.append(time.perf_counter() - start)

    expected, actual = (np.asarray(function(*arrays)) for function in functions)
    rounds = []
    while len(rounds) < LEAST_ROUNDS or np.sum(rounds) < LEAST_SECONDS:
        rounds.append([seconds(function, arrays) for function in functions])
    return np.min(rounds, axis=0), compiling, np.max(np.abs(actual / expected - 1))


def measure(folder: Path) -> list[tuple[str, ...]]:
    """A row under `HEADER` for each instance in `folder`, and one of geometric means."""
    files = sorted(folder.glob("*.json"))
    if not files:
        raise FileNotFoundError(f"there are no instances in {folder}")
    rows, ratios = [], []
    with jax.enable_x64(True):
        for make in (with_jax, with_semprog):  # Neither side pays for starting XLA or for imports.
            pair = [jnp.ones(2), jnp.ones(2)]
            make("i,i", [(0, 1)], pair)(*pair)
        for file in files:
            run, compiling, error = compare(json.loads(file.read_text(encoding="utf-8")))
            ratios.append((run[0] / run[1], compiling[0] / compiling[1]))
            times, gains = (f"{t * 1e3:.1f}" for t in run), (f"{r:.2f}" for r in ratios[-1])
            rows.append((file.stem, *times, *gains, f"{error:.0e}"))
    means = (f"{geometric_mean(column):.2f}" for column in zip(*ratios, strict=True))
    return [*rows, ("geometric mean", "", "", *means, "")]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for name, *cells in [HEADER, *measure(Path(sys.argv[1]))]:
        print(f"{name:40}", *(f"{cell:>15}" for cell in cells))
