"""What an import keeps above single ops: calls, scopes, checkpoints and what they save."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.ad_checkpoint import checkpoint_name

import semprog as sp
from tests.benchmarks.training import CASES, temporary_bytes
from tests.support import assert_close, run_both

X = np.float32([1, -2, 3])


def test_inner_functions_are_calls_on_request():
    @jax.jit
    def layer(x):
        with jax.named_scope("mix"):
            return jnp.where(x > 0, jnp.sin(x), jax.nn.silu(x))

    def model(x):
        with jax.named_scope("net"):
            return layer(layer(x))

    kept, flat = sp.from_jax(model, X, calls=True), sp.from_jax(model, X)
    first, second = kept.operations
    assert (first.scope, second.scope, first.op.bodies) == (
        "net/layer_0",
        "net/layer_1",
        second.op.bodies,
    )
    assert [o.scope for o in first.op.bodies[0].operations if o.op.bodies] == ["mix/silu_0"]
    assert {o.scope for o in flat.operations if o.op.name != "constant"} == {"net/mix"}
    assert_close(run_both(kept, X), model(X))


def test_a_lowered_extension_op_comes_back_as_itself():
    cube = sp.primitive("test.cube.v1", pure=True)(lambda x: x)
    cube.def_lowering(lambda x: x**3)
    program = sp.trace(cube, sp.f32[3])
    fn = sp.lower(program)
    assert [o.op for o in sp.from_jax(fn, X, calls=True).operations] == [program.operations[0].op]
    slopes = sp.from_jax(jax.grad(lambda x: fn(x).sum()), X, calls=True)
    assert_close(sp.evaluate(slopes, X), 3 * X**2)
    assert_close(sp.evaluate(sp.from_jax(jax.vmap(fn), X[None], calls=True), X[None]), X[None] ** 3)


def test_a_policy_of_jaxs_is_kept_and_its_loss_is_said(tmp_path):
    policy = jax.checkpoint_policies.save_only_these_names("inner")
    f = jax.checkpoint(lambda x: jnp.sin(checkpoint_name(jnp.sin(x), "inner")).sum(), policy=policy)
    program = sp.from_jax(f, X)
    count = [str(jax.make_jaxpr(jax.grad(g))(X)).count(" sin ") for g in (f, sp.lower(program))]
    assert count[0] == count[1]
    with sp.remarks.collect() as remarks:
        sp.save(program, tmp_path / "p")
        copy = pickle.loads(pickle.dumps(program))
    assert [remark.name for remark in remarks.records] == ["Dropped"] * 2
    assert_close(jax.grad(sp.lower(copy))(X), jax.grad(f)(X))


def test_unroll_is_kept():
    program = sp.from_jax(lambda x: jax.lax.scan(lambda c, y: (c + y, c), x[0], x, unroll=3), X)
    assert "unroll=3" in str(jax.make_jaxpr(sp.lower(program))(X))


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_takes_no_more_memory_than_jaxs(name):
    own, ours, args = CASES[name]()
    assert temporary_bytes(ours, args) <= 1.1 * temporary_bytes(own, args)
