"""`snp.random` against `jax.random`, on both backends."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ProgramBuildError

LOGITS = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)


def compare(draw, seed=np.int32(7), tolerance=0):  # noqa: B008
    """`draw(random, key)` gives the same with either module."""
    program = sp.trace(
        lambda seed: draw(snp.random, snp.random.key(seed)), sp.TensorType(seed.dtype, ())
    )
    with jax.enable_x64():
        expected = np.asarray(draw(jax.random, jax.random.PRNGKey(seed)))
    for actual in map(np.asarray, (sp.evaluate(program, seed), sp.lower(program)(seed))):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if tolerance:
            np.testing.assert_allclose(
                actual.astype(complex), expected.astype(complex), tolerance, tolerance
            )
        else:
            np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    "seed",
    [np.int32(-5), np.uint32(2**32 - 1), np.int64(-(2**40) - 3), np.uint64(2**63 + 9), np.int8(-3)],
)
def test_keys_of_values(seed):
    compare(lambda random, key: key, seed)


@pytest.mark.parametrize("seed", [0, 42, -1, 2**31 + 1, 2**40 + 3, -(2**40)])
def test_keys_of_python_integers(seed):
    with jax.enable_x64(abs(seed) > 2**32):
        expected = jax.random.PRNGKey(seed).tolist()
    assert sp.evaluate(sp.trace(lambda: snp.random.key(seed))).tolist() == expected


EXACT = {
    "split": lambda r, key: r.split(key),
    "split to a shape": lambda r, key: r.split(r.split(key, 3)[2], (2, 3)),
    "fold_in": lambda r, key: r.fold_in(r.fold_in(key, 2**32 - 1), key[1]),
    **{
        f"bits of {n}": lambda r, key, n=n: r.bits(key, (3, 5), f"uint{n}") for n in (8, 16, 32, 64)
    },
    "a scalar": lambda r, key: r.bits(key, dtype=np.uint32),
    "nothing": lambda r, key: r.uniform(key, (0, 2), np.float32),
    **{
        f"uniform {dtype.__name__}": lambda r, key, dtype=dtype: r.uniform(key, (50,), dtype)
        for dtype in (jnp.bfloat16, np.float16, np.float32, np.float64)
    },
    "bernoulli": lambda r, key: r.bernoulli(key, np.float32([0.1, 0.5, 0.9]), (40, 3)),
    "categorical": lambda r, key: r.categorical(key, LOGITS).astype(np.int32),
    "along an axis": lambda r, key: r.categorical(key, LOGITS, 0, (9, 5)).astype(np.int32),
    "stretched": lambda r, key: r.categorical(key, LOGITS[:1], shape=(30,)).astype(np.int32),
}


@pytest.mark.parametrize("name", EXACT)
def test_jaxs_numbers(name):
    compare(EXACT[name])


@pytest.mark.parametrize(
    ("dtype", "tolerance"),
    [
        (jnp.bfloat16, 1e-2),
        (np.float16, 2e-3),
        (np.float32, 1e-5),
        (np.float64, 1e-11),
        (np.complex64, 1e-5),
    ],
)
def test_normal(dtype, tolerance):
    compare(lambda r, key: r.normal(key, (200,), dtype), tolerance=tolerance)


def test_uniform_between_ends():
    compare(
        lambda r, key: r.uniform(key, (9, 2), np.float32, np.float32([-3, 1]), 5), tolerance=1e-6
    )


def test_shapes_that_are_symbolic_padded_or_cut():
    def draw(key, x):
        return snp.random.uniform(key, (2, *x.shape)), snp.random.bits(key, (3, *x[x > 0].shape))

    program, key = sp.trace(draw, sp.u32[2], sp.f32[sp.dim("n", max=9)]), jax.random.PRNGKey(3)
    unbounded = sp.trace(draw, sp.u32[2], sp.f32["n"])
    for run in (sp.lower(program, pad=True), lambda *xs: sp.evaluate(unbounded, *xs)):
        floats, words = run(key, [1, -1, 2])
        np.testing.assert_array_equal(floats, jax.random.uniform(key, (2, 3)))
        np.testing.assert_array_equal(words, jax.random.bits(key, (3, 2)))


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda key: snp.random.key(1.5), ProgramBuildError.Metadata),
        (lambda key: snp.random.key(2**64), ArgumentError.InvalidValue),
        (lambda key: snp.random.fold_in(key, key), ProgramBuildError.Metadata),
        (lambda key: snp.random.normal(3), ProgramBuildError.Metadata),
        (lambda key: snp.random.normal(snp.random.split(key)), ProgramBuildError.Metadata),
        (lambda key: snp.random.normal(key, (-1, -1)), ProgramBuildError.Metadata),
        (lambda key: snp.random.bits(key, dtype=np.int32), ProgramBuildError.Metadata),
        (
            lambda key: snp.random.uniform(key, (2,), minval=np.zeros((3, 2))),
            ProgramBuildError.Metadata,
        ),
        (lambda key: snp.random.bernoulli(key, 1), ProgramBuildError.Metadata),
        (lambda key: snp.random.categorical(key, LOGITS, shape=()), ProgramBuildError.Metadata),
    ],
)
def test_refusals(draw, error):
    with pytest.raises(error):
        sp.trace(draw, sp.u32[2])
