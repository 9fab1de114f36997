"""Models and solvers of the libraries built on JAX round-trip to JAX's own results."""

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optax
import pytest
from flax.training.train_state import TrainState
from jax.scipy.sparse.linalg import cg

import semprog as sp
from semprog.errors import ProgramBindingError
from tests.frontends.models_support import CNN, Transformer, filled, gradient
from tests.frontends.round_trip_support import assert_same_tree, imported, numbers
from tests.support import on_cpu

MODELS = {"transformer": (Transformer(), numbers(3, 5, 8)), "cnn": (CNN(), numbers(3, 8, 8, 2))}


def check_every_form(function, *args, folder, tolerance=1e-4, types=None):
    """The function's own results on both backends, after `optimize`, and from a file."""
    expected = jax.jit(function)(*args)
    program, opaque = imported(function, *(types or args))
    assert not opaque
    optimized = sp.optimize(program)
    assert_same_tree(sp.lower(program)(*args), expected, tolerance)
    exact = expected if jax.default_backend() == "cpu" else on_cpu(function, *args)
    for each in (program, optimized):
        assert_same_tree(sp.evaluate(each, *args), exact, tolerance)

    sp.save(optimized, folder / "program")
    loaded = sp.load(folder / "program")
    names = [x.name for x in loaded.inputs if x.name not in loaded.bindings]
    results = sp.lower(loaded)(**dict(zip(names, jax.tree.leaves(args), strict=True)))
    assert_same_tree(jax.tree.leaves(results), jax.tree.leaves(expected), tolerance)
    return program, expected


@pytest.mark.parametrize("name", MODELS)
def test_a_flax_model_and_its_gradient(name, tmp_path):
    model, x = MODELS[name]
    params, batch = filled(model, x), sp.f32[("n", *x.shape[1:])]
    program, _ = check_every_form(model.apply, params, x, folder=tmp_path, types=(params, batch))
    _, expected = check_every_form(gradient(model.apply), params, x, folder=tmp_path)
    assert_same_tree(jax.jit(gradient(sp.lower(program)))(params, x), expected, 1e-4)


def test_an_adam_step_on_a_train_state(tmp_path):
    def step(state, x):
        return state.apply_gradients(grads=gradient(state.apply_fn)(state.params, x))

    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adam(1e-2))
    params, x = {"w": numbers(3, 2)}, numbers(4, 3)
    state = TrainState.create(apply_fn=lambda p, x: x @ p["w"], params=params, tx=optimizer)
    lowered = sp.lower(check_every_form(step, state, x, folder=tmp_path)[0])
    assert_same_tree(lowered(lowered(state, x), x), jax.jit(step)(jax.jit(step)(state, x), x))


def test_sampling(tmp_path):
    def sample(key):
        return jax.random.uniform(key, (9,)), jax.random.randint(key, (9,), 0, 99)

    check_every_form(sample, jax.random.key(0), folder=tmp_path, tolerance=0)


def test_conjugate_gradients(tmp_path):
    a = numbers(5, 5)
    args = a @ a.T + 5 * jnp.eye(5), numbers(5)
    check_every_form(lambda a, b: cg(a, b)[0], *args, folder=tmp_path)


@pytest.fixture
def nnx():
    """Flax's NNX, which imports JAX's private names and so can lag behind the newest JAX."""
    try:
        from flax import nnx
    except ImportError as error:
        if not (error.name or "").startswith("jax._src"):
            raise
        pytest.skip(f"this Flax's NNX does not import on JAX {jax.__version__}: {error}")
    return nnx


def test_an_nnx_module_that_changes_its_state(nnx):
    class Net(nnx.Module):
        def __init__(self, rngs):
            self.norm, self.drop = nnx.BatchNorm(3, rngs=rngs), nnx.Dropout(0.5, rngs=rngs)

    def step(net, x):
        return net.drop(net.norm(x)), net

    args = Net(nnx.Rngs(0)), numbers(4, 3)
    program = sp.optimize(sp.from_jax(step, *args))
    for results in (sp.lower(program)(*args), sp.evaluate(program, *args)):
        assert isinstance(results[1], Net)
        assert_same_tree(results, jax.jit(step)(*args))


def test_an_equinox_module_keeps_its_functions_and_settings():
    class Net(eqx.Module):
        w: jax.Array
        activation: object
        dropout: eqx.nn.Dropout

    def loss(net, x, key):
        return net.dropout(net.activation(x @ net.w), key=key).sum()

    def step(net, x, key):
        grads = eqx.filter_grad(loss)(net, x, key)
        return eqx.apply_updates(net, grads), grads

    net = Net(jnp.asarray(numbers(3, 8)), jax.nn.relu, eqx.nn.Dropout(0.25))
    args = numbers(3), jax.random.key(0)
    lowered = sp.lower(sp.optimize(sp.from_jax(step, net, *args)))
    assert_same_tree(lowered(net, *args), eqx.filter_jit(step)(net, *args))
    with pytest.raises(ProgramBindingError.NestMismatch):
        lowered(eqx.nn.inference_mode(net), *args)


def test_a_diffrax_solve_and_its_gradient():
    def solve(y0, rate):
        term = diffrax.ODETerm(lambda t, y, rate: -rate * y)
        control = diffrax.PIDController(rtol=1e-3, atol=1e-5)
        options = {"stepsize_controller": control, "max_steps": 64}
        return diffrax.diffeqsolve(term, diffrax.Heun(), 0, 1, 0.1, y0, rate, **options).ys

    def slope(function):
        return jax.jit(jax.grad(lambda rate: function(y0, rate).sum()))(rate)

    y0, rate = jnp.float32([1, 2]), jnp.float32(0.5)
    program = sp.from_jax(solve, y0, rate)
    expected, lowered = jax.jit(solve)(y0, rate), sp.lower(sp.optimize(program))
    assert_same_tree(
        (lowered(y0, rate), sp.evaluate(program, y0, rate)), (expected, expected), 1e-4
    )
    assert_same_tree(slope(lowered), slope(solve), 1e-4)
