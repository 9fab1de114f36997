"""Times `sp.lower(sp.from_jax(fn))` against `jax.jit(fn)`, for a transformer block and a CNN.

python -m tests.benchmarks.round_trip
"""

import time

import jax
import numpy as np

import semprog as sp
from tests.frontends.models_support import CNN, Transformer, filled, gradient

HEADER = ("function", "jax.jit (ms)", "round trip (ms)", "ratio")
MODELS = {
    "transformer": (Transformer(heads=4), (8, 128, 256)),
    "CNN": (CNN(features=32), (32, 28, 28, 1)),
}
LEAST_ROUNDS, LEAST_SECONDS = 20, 3


def seconds(function, args) -> float:
    start = time.perf_counter()
    jax.block_until_ready(function(*args))
    return time.perf_counter() - start


def compare(function, args) -> tuple[float, float, float]:
    """The median time of each side, and the median ratio of runs that were made in turn."""
    sides = jax.jit(function), sp.lower(sp.from_jax(function, *args))
    for want, have in zip(*(jax.tree.leaves(side(*args)) for side in sides), strict=True):
        np.testing.assert_allclose(have, want, rtol=1e-3, atol=1e-3 * max(1, np.abs(want).max()))
    rounds = []
    while len(rounds) < LEAST_ROUNDS or np.sum(rounds) < LEAST_SECONDS:
        rounds.append([seconds(side, args) for side in sides])
    theirs, ours = np.transpose(rounds)
    return np.median(theirs), np.median(ours), np.median(ours / theirs)


def measure() -> list[tuple[str, ...]]:
    """A row under `HEADER` for each model, and for its gradient."""
    rows = []
    for name, (model, shape) in MODELS.items():
        x = np.random.default_rng(0).standard_normal(shape, np.float32)
        args = jax.device_put((filled(model, x), x))
        for label, function in ((name, model.apply), (f"{name} gradient", gradient(model.apply))):
            theirs, ours, ratio = compare(function, args)
            rows.append((label, f"{theirs * 1e3:.2f}", f"{ours * 1e3:.2f}", f"{ratio:.2f}"))
    return rows


if __name__ == "__main__":
    for name, *cells in [HEADER, *measure()]:
        print(f"{name:24}", *(f"{cell:>16}" for cell in cells))
