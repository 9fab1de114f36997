"""Building with operands that the process has never seen, so that no cache of either side helps."""

from functools import partial
from itertools import count

import jax
import jax.numpy as jnp
import numpy as np

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from tests.benchmarks import chains
from tests.benchmarks.timing import interleaved

HEADER = ("new operands", "semprog, µs an op", "jax.make_jaxpr", "times semprog's")
_ROUNDS = count(1)


def constants(xp, turn, x):
    y = x
    for i in range(1000):
        y = y * x + (turn + i / 1024)
    return y


def subscripts(xp, turn, x):
    return [x[i] for i in range(1000)]


def shapes(xp, turn, x):
    lengths = range(300 * turn, 300 * turn + 300)
    return [xp.sum(xp.reshape(xp.tanh(x[:n]), (2 * n, 4)), axis=0) for n in lengths]


def with_add_op(turn):
    b = sp.Builder()
    x, w = b.input("x", sp.f32[turn + 8, turn + 8]), b.input("w", sp.f32[turn + 8, turn + 8])
    for _ in range(2000):
        (x,) = b.add_op(ops.Add(), x, w)
        (x,) = b.add_op(ops.Mul(), x, w)
        (x,) = b.add_op(ops.Tanh(), x)
        (x,) = b.add_op(ops.DotGeneral((1,), (0,)), x, w)
        (x,) = b.add_op(ops.Transpose((1, 0)), x)
    return b.freeze(x)


def sides(function, rows):
    """Each call has a shape of its own."""

    def ours():
        turn = next(_ROUNDS)
        return sp.trace(partial(function, snp, turn), sp.f32[rows + turn, 8])

    def theirs():
        turn = next(_ROUNDS)
        x = jax.ShapeDtypeStruct((rows + turn, 8), np.float32)
        return jax.make_jaxpr(partial(function, jnp, turn))(x)

    return ours, theirs


WORK = {
    "the chain through add_op": (
        lambda: with_add_op(next(_ROUNDS)),
        lambda: chains.with_jaxpr(10_000, next(_ROUNDS) + 8),
    ),
    "y * x + c for 1,000 new constants": sides(constants, 8),
    "x[i] for 1,000 new i": sides(subscripts, 1000),
    "slice, tanh, reshape and sum on 300 new shapes": sides(shapes, 10**6),
    "the chain through operators": (
        lambda: chains.with_semprog(10_000, next(_ROUNDS) + 8),
        lambda: chains.with_jaxpr(10_000, next(_ROUNDS) + 8),
    ),
}


def measure():
    rows = []
    for name, (ours, theirs) in WORK.items():
        times, length = interleaved(ours, theirs, rounds=5), len(ours().operations)
        rows.append(
            (name, *(f"{t / length * 1e6:.1f}" for t in times), f"{times[1] / times[0]:.1f}")
        )
    return rows
