"""A function's optimization barriers are kept, and those that `sp.lower` adds are not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog import ops
from tests.frontends.round_trip_support import all_operations, round_trip
from tests.support import run_both

X = np.float32([0.3, 0.7])
MAGIC = np.float32(12582912)

ROUNDINGS = {
    "sum": lambda x: lax.optimization_barrier(x + MAGIC) - MAGIC,
    "constant": lambda x: x + MAGIC - lax.optimization_barrier(MAGIC),
    "tree": lambda x: (
        lax.optimization_barrier({"y": x + MAGIC, "k": jax.random.key(0)})["y"] - MAGIC
    ),
}


def count(program, cls):
    return sum(isinstance(operation.op, cls) for operation in all_operations(program))


@pytest.mark.parametrize("name", ROUNDINGS)
def test_a_barrier_survives_everything(name, tmp_path):
    program = sp.from_jax(ROUNDINGS[name], sp.f32[sp.dim("n", max=4)])
    sp.save(program, tmp_path / "p")
    again = sp.from_jax(sp.lower(program), X)
    for each in (program, sp.optimize(program), sp.load(tmp_path / "p"), again):
        assert run_both(each, X).tolist() == [0, 1]
    assert sp.lower(program, pad=True)(X).tolist() == [0, 1]
    assert jax.jit(jax.vmap(sp.lower(program)))(X[None]).tolist() == [[0, 1]]


def test_a_barrier_survives_derivatives():
    program = sp.from_jax(lambda x: (ROUNDINGS["sum"](x) * x).sum(), X)
    expected = (X + np.float32([0, 1])).tolist()
    assert jax.jit(jax.grad(sp.lower(program)))(X).tolist() == expected
    assert run_both(sp.apply(program, sp.transforms.grad()), X)["x"].tolist() == expected


def cured(x):
    y = lax.dynamic_update_slice(jnp.zeros(3), ROUNDINGS["sum"](x) / x, [1])
    return lax.dynamic_slice(y, [jnp.argmax(x) * 1], [2]).sum()


def test_round_trips_do_not_pile_up_cures():
    program = first = sp.optimize(sp.from_jax(cured, X))
    for _ in range(2):
        program = sp.optimize(round_trip(sp.lower(program), X))
        for cls in (ops.OptimizationBarrier, ops.Switch, ops.StopGradient):
            assert count(program, cls) == count(first, cls)
    assert count(program, ops.OptimizationBarrier) == 1


def test_cures_are_undone_in_gradients_and_batches():
    fn = sp.lower(sp.from_jax(cured, X))
    program = round_trip(jax.vmap(jax.value_and_grad(fn)), np.stack([X, X[::-1]]))
    assert count(program, ops.Switch) == 0
