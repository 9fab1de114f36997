"""A 64-bit argument stays 64-bit, and leaves the rest of the function as `jax.jit` has it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random

import semprog as sp
from semprog.errors import FrontendError
from tests.frontends.round_trip_support import assert_same_tree, numbers, round_trip

X, W = numbers(3), numbers(3, seed=1)
BIG = np.int64([2**40 + 3, 1])
DOUBLES = np.float64([1 + 2**-40, 2])


def coins(count=5):
    return random.bernoulli(random.key(0), 0.5, (count,))


def check(function, example, expected):
    program = sp.from_jax(function, example)
    assert program.inputs[0].dtype == example.dtype
    for actual in (sp.lower(program)(example), sp.evaluate(program, example)):
        assert_same_tree(actual, expected, 0)
    return program


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jit"])
@pytest.mark.parametrize("example", [np.array([1, 2]), BIG, DOUBLES, np.uint64(1)], ids=repr)
def test_an_unused_argument_changes_nothing(example, wrap):
    expected = np.bool_([0, 0, 1, 1, 0]), np.ones(2, np.float32), np.int32([0, 1])
    check(wrap(lambda _: (coins(), jnp.ones(2), jnp.arange(2))), example, expected)


AS_UNDER_JIT = {
    "dropout": lambda x, i: x[i] * coins(2),
    "seed": lambda x, i: random.normal(random.key(-i[0]), (2,)),
    "one_hot": lambda x, i: (jax.nn.one_hot(i, 3) * x).sum(),
    "default dtype": lambda x, i: x[i] + jnp.ones(2),
    "closed over": lambda x, i: x[i] * DOUBLES,
    "mean": lambda x, i: i.mean(),
    "weak": lambda x, i: i[0] * 0.5,
    "carry": lambda x, i: lax.scan(lambda c, j: (x[j], c), jnp.zeros(()), i),
    "rule": jax.grad(lambda x, i: jax.nn.relu(x[i] + jnp.ones(2)).sum()),
}


@pytest.mark.parametrize("name", AS_UNDER_JIT)
def test_integers_do_not_widen_floats_or_change_draws(name):
    round_trip(AS_UNDER_JIT[name], X, np.array([1, 2]), types=[X, sp.i64[2]])


def test_doubles_do_not_change_draws():
    round_trip(lambda x: x * coins(2) + random.uniform(random.key(1), (2,)), DOUBLES)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["plain", "jit"])
def test_results_are_exact_beside_those_that_are_as_under_jit(wrap):
    def function(i):
        return i + 1, coins(), i > 5, jnp.ones(2) + W[:2], jnp.zeros_like(i), jnp.arange(2)

    rest = np.bool_([1, 0]), 1 + W[:2], 0 * BIG, np.int32([0, 1])
    program = check(wrap(function), BIG, (BIG + 1, np.bool_([0, 0, 1, 1, 0]), *rest))
    assert len(program.bindings) == 1


@pytest.mark.parametrize(
    ("function", "example", "expected"),
    [
        (lambda x: x * 0.1 + jnp.ones(2), DOUBLES, DOUBLES * 0.1 + 1),
        (jax.grad(lambda x: (0.1 * x).sum()), DOUBLES, np.full(2, 0.1)),
        (lambda i: i + 2**40, BIG, BIG + 2**40),
        (lambda i: i / 2, BIG, BIG / 2),
    ],
)
def test_what_an_argument_reaches_keeps_64_bits(function, example, expected):
    check(function, example, expected)


def test_an_effect_runs_once():
    seen = []

    def function(i):
        jax.debug.callback(seen.append, 1)
        return i + 1, jnp.arange(2)

    assert sp.evaluate(sp.from_jax(function, BIG), BIG)[0].tolist() == (BIG + 1).tolist()
    assert len(seen) == 1


def test_an_example_that_would_wrap_is_refused():
    def function(i):
        return i * coins(2)

    with pytest.raises(FrontendError.Untranslatable, match="enable_x64"):
        sp.from_jax(function, BIG)
    with jax.enable_x64():
        round_trip(function, BIG)


def test_a_function_may_turn_on_64_bits_for_itself():
    def function(key):
        with jax.enable_x64():
            return (random.bits(key, (3,), np.uint64) >> 40).astype(np.uint32)

    program = sp.from_jax(function, key := random.key(0))
    assert_same_tree(sp.evaluate(program, key), function(key))
