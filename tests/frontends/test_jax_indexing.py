import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog.ir.op import CoreOp
from tests.support import assert_close, on_cpu, run_both, type_of

X = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)
INDICES = np.array([[3, 1], [-1, 0], [0, 2], [4, 0], [0, 9], [1, 0]], np.int32)
UPDATES = np.random.default_rng(1).normal(size=(2, 6)).astype(np.float32)
GATHER = lax.GatherDimensionNumbers((0,), (1,), (0, 1))
SCATTER = lax.ScatterDimensionNumbers((0,), (1,), (0, 1))
BOTH = pytest.mark.parametrize("symbolic", [False, True], ids=["exact", "symbolic"])


def check(function, *args, symbolic=False, run=sp.evaluate):
    """The function imports as core ops alone, and gives what JAX gives."""
    program = sp.from_jax(function, *(type_of(arg, symbolic) for arg in args))
    assert not [row for row in program.operations if not isinstance(row.op, CoreOp)]
    results = jax.tree.leaves(run(program, *args))
    for actual, expected in zip(results, jax.tree.leaves(on_cpu(function, *args)), strict=True):
        assert_close(actual, expected)
    return program


@BOTH
def test_dynamic_slices(symbolic):
    def function(x, i):
        window = lax.dynamic_slice(x, (i[4, 1], i[1, 0]), (x.shape[0] // 2 + 1, 1))
        return window, lax.dynamic_update_slice(x, -window, (i[0, 1], 2))

    check(function, X, INDICES, symbolic=symbolic)


@BOTH
def test_every_mode_of_gather(symbolic):
    def function(x, i):
        def gather(i, **options):
            return lax.gather(x, i, GATHER, (x.shape[0] // 2, 1), **options)

        return [
            gather(i, mode="clip"),
            gather(i, mode="fill"),
            gather(i.astype(np.uint8), mode="fill", fill_value=7),
            gather(i % 2, mode="promise_in_bounds"),
        ]

    check(lambda x, *columns: function(x, jnp.stack(columns, 1)), X, *INDICES.T, symbolic=symbolic)


@BOTH
@pytest.mark.parametrize("mode", ["clip", "drop"])
def test_every_scatter(mode, symbolic):
    scatters = [getattr(lax, f"scatter{s}") for s in ("", "_add", "_sub", "_mul", "_min", "_max")]

    def function(x, y, *columns):
        indices, updates = jnp.stack(columns, 1).astype(np.int8), x[: x.shape[0] // 2, :1] * y
        applied = lax.scatter_apply(
            x, indices, jnp.sin, SCATTER, update_shape=updates.shape, mode=mode
        )
        return applied, [scatter(x, indices, updates, SCATTER, mode=mode) for scatter in scatters]

    check(function, X, UPDATES[0], *INDICES.T, symbolic=symbolic)


@BOTH
def test_batching_axes(symbolic):
    def function(x, i):
        return jax.vmap(lambda row, i: (row[i], row.at[i].add(1.0), row.at[i].set(2.0)))(x, i)

    check(function, X, INDICES[:5], symbolic=symbolic, run=run_both)


def test_gradients():
    def loss(x, y):
        written = lax.scatter_max(lax.scatter(x, INDICES, y, SCATTER), INDICES, y * y, SCATTER)
        read = lax.gather(written, INDICES, GATHER, (2, 1), mode="fill", fill_value=0)
        return jnp.sum(read * y) + jnp.sum(lax.dynamic_slice(written, (1, 1), (2, 2)))

    check(jax.grad(loss, (0, 1)), X, UPDATES)


def test_default_fill_values():
    def function(x, i):
        return [jnp.take(x.astype(t), i, 0) for t in (bool, np.int8, jnp.bfloat16, np.complex64)]

    check(function, X, INDICES)


def test_a_plain_gather_is_one_op():
    program = check(lambda x, i: lax.gather(x, i, GATHER, (2, 1), mode="clip"), X, INDICES)
    assert [operation.op.name for operation in program.operations] == ["gather"]


def test_a_mode_that_jax_cannot_run_stays_opaque():
    program = sp.from_jax(lambda x, i: lax.gather(x, i, GATHER, (2, 1), mode="one_hot"), X, INDICES)
    assert not isinstance(program.operations[0].op, CoreOp)


READS = {
    "elements": lambda x, i: x[i[:, 0], i[:, 1]],
    "rows": lambda x, i: x[i[:, 1]],
    "windows": lambda x, i: lax.gather(x, i, GATHER, (x.shape[0] // 2, 1)),
    "clipped": lambda x, i: x.at[i[:, 1]].get(mode="clip"),
    "filled": lambda x, i: x.at[i[:, 1]].get(mode="fill", fill_value=1),
    "batched": lambda x, i: jax.vmap(lambda j: x[j] + lax.dynamic_slice(x[0], [j], [2])[0])(
        i[:, 1]
    ),
}


@pytest.mark.parametrize("name", READS)
@pytest.mark.parametrize("rows", [5, "n"])
def test_a_read_out_of_range_has_the_gradient_that_jax_gives(name, rows):
    def loss(x, i):
        return (READS[name](x, i) ** 2).sum()

    program = sp.from_jax(loss, sp.f32[rows, 4], type_of(INDICES))
    value, gradient = jax.value_and_grad(loss)(X, INDICES)
    assert_close(run_both(program, X, INDICES), value)
    assert_close(jax.grad(sp.lower(program))(X, INDICES), gradient)
    assert_close(sp.evaluate(sp.apply(program, sp.transforms.grad()), X, INDICES)["x"], gradient)


def test_an_index_past_the_end_gets_no_gradient():
    program = sp.from_jax(lambda v: v[jnp.array([1, 4])].sum(), sp.f32[4])
    assert jax.grad(sp.lower(program))(X[0]).tolist() == [0, 1, 0, 0]
