"""Custom derivative rules keep their meaning, or differentiating is refused."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.sparse.linalg import cg

import semprog as sp
from semprog.errors import LoweringError
from tests.frontends.round_trip_support import assert_same_tree, numbers, round_trip

X = np.float32([-1, 0, 0.25, 3])
SIZES = pytest.mark.parametrize("type", [sp.f32[4], sp.f32["n"]], ids=["exact", "symbolic"])


@jax.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),))


@jax.custom_vjp
def noisy(key, x, count):
    return x * count, count + 1


noisy.defvjp(
    lambda key, x, count: ((x * count, count + 1), (key, jnp.sin(x))),
    lambda saved, g: (None, g[0] * saved[1] + jax.random.normal(saved[0], g[0].shape), None),
)


@jax.custom_jvp
def scale(x):
    return x


scale.defjvp(lambda xs, ts: (xs[0], ts[0] * 5))


def by_size(x):
    total = jax.custom_jvp(lambda s: s)
    total.defjvp(lambda xs, ts: (xs[0], ts[0] * x.shape[0]))
    return total(x.sum()) ** 2


def matrix(x):
    return jnp.outer(x, x + 1) / 8 + 3 * jnp.eye(x.shape[0])


def root(x):
    def newton(f, y):
        return lax.fori_loop(0, 20, lambda _, y: y - f(y) / (2 * y), lax.stop_gradient(y))

    def divide(g, y):
        return y / g(jnp.ones_like(y))

    return lax.custom_root(lambda y: y * y - x - 2, x + 3, newton, divide)


FUNCTIONS = {
    "relu": lambda x: (jax.nn.relu(x) * (x + 1)).sum(),
    "clip": lambda x: (clip_gradient(x) ** 3).sum(),
    "keys and integers": lambda x: (noisy(jax.random.key(1), x, jnp.int32(2))[0] ** 2).sum(),
    "rule that uses a size": by_size,
    "in a scan": lambda x: lax.scan(lambda c, _: (clip_gradient(c) * c, ()), x, length=2)[0].sum(),
    "under remat": lambda x: jax.checkpoint(lambda x: jnp.sin(scale(x)))(x).sum(),
    "under vmap": lambda x: (jax.vmap(clip_gradient)(x) ** 3).sum(),
    "cg": lambda x: (cg(lambda v: (x * x + 1) * v, x + 2)[0] ** 2).sum(),
    "root": lambda x: root(x).sum(),
    "ldexp": lambda x: (jnp.ldexp(x, 2) ** 2).sum(),
}


@SIZES
@pytest.mark.parametrize("name", FUNCTIONS)
def test_first_and_second_derivatives_are_jaxs(name, type):
    def derivatives(function):
        second = jax.grad(lambda x: (jax.grad(function)(x) * x).sum())
        return jax.jit(lambda x: (jax.value_and_grad(function)(x), second(x)))(X)

    lowered = sp.lower(sp.from_jax(FUNCTIONS[name], type))
    assert_same_tree(derivatives(lowered), derivatives(FUNCTIONS[name]), 1e-4)


def test_the_gradient_of_a_dense_solve_is_jaxs():
    def function(x):
        return (jnp.linalg.solve(matrix(x), x) ** 2).sum()

    lowered = sp.lower(round_trip(function, X))
    assert_same_tree(jax.jit(jax.grad(lowered))(X), jax.jit(jax.grad(function))(X))


@SIZES
def test_rules_survive_optimizing_batching_and_forward_mode(type):
    lowered = sp.lower(sp.optimize(sp.from_jax(lambda x: scale(jax.nn.relu(x)) + x, type)))
    assert jax.jvp(lowered, (X,), (np.ones_like(X),))[1].tolist() == [1, 1, 6, 6]
    gradients = jax.vmap(jax.grad(lambda x: lowered(x).sum()))(np.stack([X, -X]))
    assert gradients.tolist() == [[1, 1, 6, 6], [6, 1, 1, 1]]


def test_a_symbolic_rule_serves_every_size():
    lowered = sp.lower(sp.from_jax(by_size, sp.f32["n"]))
    assert [jax.grad(lowered)(jnp.ones(n))[0] for n in (1, 3)] == [2, 18]


def test_equal_functions_with_different_rules_stay_apart():
    def times(factor):
        function = jax.custom_jvp(lambda x: x)
        function.defjvp(lambda xs, ts: (xs[0], ts[0] * factor))
        return function

    programs = [sp.from_jax(times(factor), 1.0) for factor in (2, 3)]
    assert [jax.grad(sp.lower(program))(1.0) for program in programs] == [2, 3]
    both = sp.optimize(sp.from_jax(lambda x: times(2)(x) + times(3)(x), 1.0))
    assert jax.grad(sp.lower(both))(1.0) == 5


def closing_over(w, kind):
    if kind == "jvp":
        function = jax.custom_jvp(lambda x: x * w)
        function.defjvp(lambda xs, ts: (function(xs[0]), 2 * (ts[0] * w)))
    else:
        function = jax.custom_vjp(lambda x: x * w)
        function.defvjp(lambda x: (function(x), None), lambda _, g: (2 * (g * w),))
    return function


@pytest.mark.parametrize("kind", ["jvp", "vjp"])
@pytest.mark.parametrize("library", [np, jnp])
def test_a_rule_follows_the_binding_that_it_shares_with_its_function(kind, library):
    w = library.asarray(numbers(4))
    program = sp.from_jax(lambda x: closing_over(w, kind)(x).sum(), X)
    (name,), lowered = program.bindings, sp.lower(program)
    assert_same_tree(jax.grad(lowered)(X), 2 * w)
    assert_same_tree(jax.grad(lambda x: lowered(x, **{name: X}))(X), 2 * X)
    with pytest.raises(LoweringError.NotDifferentiable, match="closes over"):
        jax.grad(lambda w: lowered(X, **{name: w}))(X)


@SIZES
@pytest.mark.parametrize("kind", ["jvp", "vjp"])
def test_a_rule_that_closes_over_a_traced_value_is_refused(kind, type):
    lowered = sp.lower(sp.from_jax(lambda x, w: closing_over(w, kind)(x).sum(), type, type))
    assert lowered(X, X) == (X * X).sum()
    with pytest.raises(LoweringError.NotDifferentiable, match="closes over") as caught:
        jax.grad(lowered)(X, X)
    assert caught.value.location.file == __file__


@SIZES
def test_a_file_keeps_a_rule_and_text_refuses_to_do_without(type, tmp_path):
    program = sp.from_jax(lambda x, y: (clip_gradient(x) * y).sum(), type, type)
    sp.save(program, tmp_path / "p")
    for copy in (sp.load(tmp_path / "p"), pickle.loads(pickle.dumps(program))):
        assert_same_tree(jax.grad(sp.lower(copy))(X, X), np.clip(X, -1, 1))
    lowered = sp.lower(sp.parse(str(program)))
    assert lowered(X, X) == (X * X).sum()
    assert_same_tree(jax.grad(lowered, 1)(X, X), X)
    with pytest.raises(LoweringError.NotDifferentiable, match="clip_gradient"):
        jax.grad(lowered)(X, X)


def test_forward_mode_of_a_reverse_rule_is_refused():
    with pytest.raises(LoweringError.NotDifferentiable):
        sp.from_jax(lambda x: jax.jvp(clip_gradient, (x,), (x,)), X)


def test_a_linear_call_keeps_its_transpose():
    def function(x):
        return jax.custom_derivatives.linear_call(lambda _, x: x * 2, lambda _, g: g * 7, (), x)

    assert jax.grad(sp.lower(round_trip(function, 1.0)))(1.0) == 7


@SIZES
def test_a_gradient_by_fewer_operands_does_not_spoil_later_ones(type):
    product = jax.custom_vjp(lambda a, b: a * b)
    product.defvjp(lambda a, b: (a * b, (a, b)), lambda r, g: (7 * g * r[1], g * r[0]))
    fn = sp.lower(sp.from_jax(lambda a, b: product(a, b).sum(), type, type))
    assert_same_tree(jax.grad(fn, (0, 1))(X, X), (7 * X, X))
    assert_same_tree(jax.grad(fn, 0)(X, X), 7 * X)
    assert_same_tree(jax.grad(jax.checkpoint(fn), (0, 1))(X, X), (7 * X, X))
