"""Random keys come through, and give JAX's own bits."""

from functools import partial

import jax
import jax.numpy as jnp
import pytest
from jax import lax, random

import semprog as sp
from semprog.errors import ProgramBindingError
from tests.frontends.round_trip_support import assert_same_tree, imported, round_trip

KEY = random.key(7)
KEYS = random.split(KEY, 4)


def walk(key):
    def step(key, i):
        key, used = random.split(key)
        return key, (random.fold_in(used, i), random.bits(used, (2,), jnp.uint8))

    return lax.scan(step, key, jnp.arange(3))


def rearrange(keys):
    moved = jnp.concatenate([keys[::-1], keys[jnp.array([3, 0])]]).reshape(2, 3).T
    chosen = jnp.where(jnp.arange(4) < 2, keys, keys[0]).at[1].set(keys[3])
    return moved, chosen, chosen == keys, chosen != keys[0], jnp.copy(keys), lax.stop_gradient(keys)


CASES = {
    "draws": (lambda k: (random.uniform(k, (5,)), random.randint(k, (3,), 0, 9)), KEY),
    "raw key": (lambda k: (random.split(k), random.bernoulli(k, 0.5, (9,))), random.PRNGKey(3)),
    "seed": (lambda seed: random.key_data(random.key(seed)), 5),
    "closed over": (lambda i: random.fold_in(KEY, i), 5),
    "scan": (walk, KEY),
    "vmap": (jax.vmap(lambda k: (random.fold_in(k, 1), random.bits(k, (2,)))), KEYS),
    "vmap of data": (jax.vmap(lambda i: random.fold_in(KEY, i)), jnp.arange(3)),
    "cond": (lambda ks: lax.cond(random.bernoulli(ks[0]), lambda: ks[1], lambda: ks[2]), KEYS),
    "arrays of keys": (rearrange, KEYS),
}


@pytest.mark.parametrize("name", CASES)
def test_keys_give_jaxs_bits(name):
    round_trip(*CASES[name], tolerance=0)


def test_normal_samples_are_jaxs_bit_for_bit():
    sample = partial(random.normal, shape=(64,))
    assert_same_tree(sp.lower(sp.from_jax(sample, KEY))(KEY), sample(KEY), 0)


def test_draws_of_a_symbolic_size():
    def function(key, x):
        return random.uniform(key, x.shape), random.split(key, x.shape[0])

    round_trip(function, KEY, jnp.ones(5), types=(KEY, sp.f32["n"]), tolerance=0)


def test_a_lowered_function_takes_keys_under_vmap_and_by_name():
    lowered = sp.lower(sp.from_jax(lambda key: random.split(key), KEY))
    assert_same_tree(jax.vmap(lowered)(KEYS), jax.vmap(random.split)(KEYS))
    assert_same_tree(lowered(key=KEY), random.split(KEY))


def test_another_generator_runs_as_opaque_ops():
    def draw(keys):
        return keys[::-1], random.bits(keys[0], (3,))

    key = random.wrap_key_data(jnp.arange(8, dtype=jnp.uint32).reshape(2, 4), impl="rbg")
    program, opaque = imported(draw, key)
    assert opaque == {"random_bits"}
    assert_same_tree((sp.lower(program)(key), sp.evaluate(program, key)), (jax.jit(draw)(key),) * 2)
    with pytest.raises(ProgramBindingError.NestMismatch):
        sp.evaluate(program, random.wrap_key_data(random.key_data(key), impl="unsafe_rbg"))


@pytest.mark.parametrize("outside", [False, True])
def test_each_draw_keeps_its_own_threefry_setting(outside):
    def draws(key):
        return jax.random.bits(key, (5,)), jax.random.split(key, 3), jax.random.gamma(key, 2.0)

    def function(key):
        with jax.threefry_partitionable(not outside):
            inside = draws(key)
        return inside, draws(key)

    with jax.threefry_partitionable(outside):
        program = sp.from_jax(function, key := jax.random.key(3))
        expected = jax.jit(function)(key)
    assert expected[0][0].tolist() != expected[1][0].tolist()
    for each in (program, sp.optimize(program)):
        assert_same_tree(sp.lower(each)(key), expected)
        assert_same_tree(sp.evaluate(each, key), expected)


def test_opaque_draws_with_different_settings_are_not_merged():
    def function(key):
        with jax.threefry_partitionable(False):
            inside = jax.random.split(key)
        return inside, jax.random.split(key)

    key = jax.random.key(3, impl="rbg")
    program = sp.optimize(sp.from_jax(function, key))
    assert_same_tree(sp.evaluate(program, key), jax.jit(function)(key))
