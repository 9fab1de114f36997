"""What a call of a lowered program costs beyond a call of a jitted function."""

from functools import partial

import jax
import jax.numpy as jnp

import semprog as sp
import semprog.numpy as snp
from tests.benchmarks.timing import interleaved

HEADER = ("calls", "jax.jit (µs)", "semprog (µs)", "ratio")
CALLS = 1000


def repeatedly(function, *args):
    for _ in range(CALLS):
        result = function(*args)
    result.block_until_ready()


def measure():
    rows, x = [], jnp.ones(4)
    for name, count in (("a tiny program", 0), ("with 200 bindings", 200)):
        b, weights = sp.Builder(), [jnp.full(4, float(i)) for i in range(count)]
        total = b.input("x", sp.f32[4])
        for i, weight in enumerate(weights):
            b.bind(w := b.input(f"w{i}", sp.f32[4]), weight)
            total += w
        theirs, ours = interleaved(
            partial(repeatedly, jax.jit(lambda x, *ws: jnp.tanh(sum(ws, x))), x, *weights),
            partial(repeatedly, sp.lower(b.freeze(snp.tanh(total))), x),
            rounds=21,
        )
        rows.append(
            (name, *(f"{t / CALLS * 1e6:.1f}" for t in (theirs, ours)), f"{ours / theirs:.2f}")
        )
    return rows
