import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog.frontends.jax.shape import TRANSLATIONS
from semprog.ir.op import CoreOp
from tests.support import assert_close, type_of

X = np.arange(24, dtype=np.float32).reshape(4, 2, 3)


def rearrange(x):
    n, (first, second) = x.shape[0], lax.split(x, [1, 1], 1)
    scalar = lax.reshape(lax.slice(x, (0, 1, 1), (1, 2, 2)), ())
    return [
        lax.reshape(x, (3, 2 * n)),
        lax.reshape(x, (n, 6), (2, 0, 1)),
        lax.transpose(x, (1, 2, 0)),
        lax.broadcast_in_dim(first, (2, n, 5, 3), (1, 2, 3)),
        lax.squeeze(second, (1,)),
        lax.rev(x, (2, 0)),
        lax.slice(x, (1, 0, 3), (n, 2, 3)),
        lax.slice(x, (0, 1, 0), (n, 2, 3), (3, 1, 2)),
        lax.pad(x, scalar, [(n, -1, 2), (-1, 1, 0), (0, 2, 1)]),
        lax.pad(scalar, np.float32(1), []),
        lax.concatenate([second, x, first], 1),
        *lax.split(x, [1, 0, n - 1]),
        lax.tile(x, (2, 1, n)),
        jnp.stack([x, lax.rev(x, (0,))], -1),
        *jnp.unstack(x, axis=2),
    ]


def gradient(x):
    return jax.grad(lambda x: sum((y * y).sum() for y in rearrange(x)))(x)


def broadcast_out_of_order(x):
    return lax.broadcast_in_dim(x, (3, 5, 4, 2), (2, 3, 0))


def is_core(program):
    return all(isinstance(o.op, CoreOp) and not o.op.bodies for o in program.operations)


def test_every_translation_is_tested():
    used = {eqn.primitive.name for eqn in jax.make_jaxpr(rearrange)(X).eqns}
    assert set(TRANSLATIONS) <= used


@pytest.mark.parametrize("function", [rearrange, gradient, broadcast_out_of_order])
def test_exact_extents(function):
    program = sp.from_jax(function, X)
    assert is_core(program)
    jax.tree.map(assert_close, sp.evaluate(program, X), jax.jit(function)(X))


def test_symbolic_extents():
    program = sp.from_jax(rearrange, sp.f32["n", 2, 3])
    assert is_core(program)
    for x in (X, X[:1]):
        jax.tree.map(assert_close, sp.evaluate(program, x), jax.jit(rearrange)(x))


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, jnp.bfloat16, np.complex64])
def test_dtypes_are_kept(dtype):
    def join(x):
        return jnp.stack([x, x]), lax.concatenate([x, x], 1), lax.tile(x, (1, 2, 0))

    x = X.astype(dtype)
    jax.tree.map(assert_close, sp.evaluate(sp.from_jax(join, type_of(x)), x), jax.jit(join)(x))


@pytest.mark.parametrize(
    "spaced",
    [
        lambda x, y: lax.slice(x, (0,), (24,), y.shape),
        lambda x, y: lax.pad(x, np.float32(0), [(0, 0, y.size)]),
    ],
)
def test_a_symbolic_stride_or_gap_is_refused(spaced):
    with pytest.raises(sp.errors.FrontendError.Untranslatable, match="is symbolic"):
        sp.from_jax(spaced, sp.f32[24], sp.f32["k"])
