"""The time to differentiate a transformer, and the cost of running the result."""

from functools import partial

import jax

import semprog as sp
from tests.benchmarks import models
from tests.benchmarks.timing import interleaved
from tests.benchmarks.training import temporary_bytes

HEADER = ("Gradient of a transformer", "JAX", "semprog", "ratio")
GRADIENT = sp.transforms.grad("layers")


def _row(name, unit, theirs, ours):
    return name, f"{theirs:.3g} {unit}", f"{ours:.3g} {unit}", f"{ours / theirs:.2f}"


def _trace(loss, args):
    return jax.make_jaxpr(jax.grad(lambda *args: loss(*args)))(*args)  # JAX caches by function.


def _wait(function, args):
    jax.block_until_ready(function(*args))


def measure():
    shared = partial(models.transformer, block=jax.jit(models.block))
    for name, loss, depth in [
        ("flat", models.transformer, 48),
        ("calls of one function", shared, 12),
        ("calls of one function", shared, 48),
    ]:
        args = models.weights(depth)
        ours = partial(sp.apply, sp.from_jax(loss, *args, calls=True), GRADIENT)
        times = interleaved(partial(_trace, loss, args), ours, rounds=5)
        yield _row(f"differentiating {depth} layers, {name}", "s", *times)
    args = models.weights(6)
    program = sp.apply(sp.from_jax(models.transformer, *args), GRADIENT)
    sides = jax.grad(models.transformer), sp.lower(program)
    times = interleaved(*(partial(_wait, jax.jit(f), args) for f in sides), rounds=41)
    yield _row("running 6 layers", "ms", *(1e3 * time for time in times))
    yield _row("its temporary memory", "MiB", *(temporary_bytes(f, args) / 2**20 for f in sides))
