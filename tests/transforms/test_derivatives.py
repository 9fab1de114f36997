from collections import OrderedDict

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import transforms
from semprog.errors import CheckError, LoweringError, ProgramQueryError
from tests.transforms.support import MATRIX, X, names, touch

RNG = np.random.default_rng(0)


def slopes(function, x, step=1e-6):
    """Central differences of a scalar function, in each element of `x`."""
    moves = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.reshape([(function(x + m) - function(x - m)) / (2 * step) for m in moves], x.shape)


@pytest.fixture(scope="module")
def model():
    b = sp.Builder("model")
    x, w = b.input("x", sp.f64["n", 3]), b.input("w", sp.f64[3, 3])
    b.bind(w, RNG.normal(size=(3, 3)))
    state, rows = sp.scan(lambda c, row: (snp.tanh(c @ w + row), c), x[-1], x)
    loss = sp.cond(state[0] > -2, lambda: snp.special.softmax(rows).max(), lambda: state[0])
    return b.freeze(loss + (x[1:] * x[:-1]).sum() + x.mean())


@pytest.mark.parametrize("n", [2, 4])
def test_grad_matches_finite_differences(model, n):
    program = sp.apply(model, transforms.grad(wrt=["x", "w"], with_outputs=True))
    assert program.bindings["w"] is model.bindings["w"]
    assert program.input("x").shape == (sp.dim("n"), 3)
    x, w = RNG.normal(size=(n, 3)), model.bindings["w"]
    for run in (lambda x: sp.evaluate(program, x), sp.lower(program)):
        loss, found = run(x)
        np.testing.assert_allclose(loss, sp.evaluate(model, x))
        np.testing.assert_allclose(
            found["x"], slopes(lambda x: sp.evaluate(model, x), x), atol=1e-7
        )
        by_w = slopes(lambda w: sp.evaluate(model, x, w=w), w)
        np.testing.assert_allclose(found["w"], by_w, atol=1e-7)


def test_derivatives_of_derivatives():
    program = sp.trace(lambda x: snp.sin(x), sp.f32[()])
    second = sp.apply(program, transforms.grad(), transforms.grad())
    np.testing.assert_allclose(sp.evaluate(second, 1.0)["x"], -np.sin(1), rtol=1e-6)
    twice = sp.apply(program, transforms.jvp("x"), transforms.jvp("x"))
    assert [x.name for x in twice.inputs] == ["x", "tangent.x", "tangent.tangent.x"]
    np.testing.assert_allclose(sp.evaluate(twice, 1.0, 2.0, 3.0), -6 * np.sin(1), rtol=1e-6)


def test_vjp_and_jvp_append_their_seeds():
    program = sp.trace(lambda x, y: {"a": x * y, "i": x.argmax(axis=1)}, MATRIX, sp.f32["m", 3])
    pulled = sp.apply(program, transforms.vjp())
    assert [x.name for x in pulled.inputs] == ["x", "y", "cotangent.0"]
    assert [y.type for y in pulled.outputs] == [MATRIX, sp.f32["m", 3]]
    found = sp.evaluate(pulled, X, 2 * X, 3 * X)
    np.testing.assert_array_equal([found["x"], found["y"]], [6 * X * X, 3 * X * X])
    outputs, tangents = sp.evaluate(
        sp.apply(program, transforms.jvp("y", with_outputs=True)), X, X, 2 * X
    )
    np.testing.assert_array_equal([outputs["a"], tangents["a"]], [X * X, 2 * X * X])
    assert tangents["i"].tolist() == [0, 0]


def test_complex_inputs_follow_jax():
    z = np.array([1 + 2j, -3j], np.complex64)
    program = sp.trace(lambda z: (z * z).real.sum() + abs(z).sum(), sp.c64["n"])
    expected = jax.grad(lambda z: (z * z).real.sum() + abs(z).sum())(z)
    np.testing.assert_allclose(
        sp.evaluate(sp.apply(program, transforms.grad()), z)["z"], expected, rtol=1e-6
    )


@jax.tree_util.register_pytree_node_class
class Pair:
    def __init__(self, a, b):
        self.a, self.b = a, b

    def tree_flatten(self):
        return (self.a, self.b), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


def test_a_nested_argument_gets_a_nested_derivative():
    program = sp.from_jax(lambda p, x: (jax.nn.relu(x) * p.a + p.b).sum(), Pair(1.0, 1.0), MATRIX)
    found = sp.lower(sp.apply(program, transforms.grad(["p", "x"])))(Pair(2.0, 0.0), X - 1)
    assert (found["p"].a, found["p"].b) == (15, 6)
    assert found["x"].tolist() == [[0, 2, 2], [2, 2, 2]]


@jax.custom_vjp
def clipped(x):
    return x


clipped.defvjp(lambda x: (x, None), lambda _, g: (jnp.clip(g, -1, 1),))


def test_a_custom_vjp_keeps_its_meaning():
    program = sp.from_jax(lambda x: (clipped(x) * 5).sum(), MATRIX)
    assert sp.evaluate(sp.apply(program, transforms.grad()), X)["x"].tolist() == [[1] * 3] * 2


@pytest.mark.parametrize(
    ("make", "transform"),
    [
        (lambda: sp.trace(lambda x: x, MATRIX), transforms.grad()),
        (lambda: sp.trace(lambda x: x, sp.c64[()]), transforms.grad()),
        (lambda: sp.trace(lambda i: i * 1.0, sp.i32[()]), transforms.grad("i")),
        (lambda: sp.trace(lambda i: i * 1.0, sp.i32[()]), transforms.grad()),
        (lambda: sp.trace(lambda x: touch(x, "a"), sp.f32[()]), transforms.jvp()),
        (
            lambda: sp.trace(
                lambda x: sp.while_loop(lambda c: c < 9, lambda c: c * c, x), sp.f32[()]
            ),
            transforms.grad(),
        ),
        (lambda: sp.from_jax(clipped, X), transforms.jvp()),
        (lambda: sp.from_jax(clipped, MATRIX), transforms.jvp()),
    ],
)
def test_refusals(make, transform):
    with pytest.raises(LoweringError.NotDifferentiable):
        sp.apply(make(), transform)


def test_an_unknown_name(model):
    with pytest.raises(ProgramQueryError.UnknownName):
        sp.apply(model, transforms.grad("v"))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[np.array([-1, 0, 0])],
        lambda x: x[::2],
        lambda x: x[2:],
        lambda x: x.reshape(2, -1),
        lambda x: snp.sort(x, 0).cumsum(0),
        lambda x: snp.linalg.solve(x.T @ x + snp.eye(3), x[0]),
        lambda x: sp.fori_loop(0, x.shape[0], lambda i, c: c * x[i], x[0]),
    ],
)
def test_symbolic_shapes_against_finite_differences(function):
    program = sp.trace(lambda x: snp.sin(function(x)).sum(), sp.f64["n", 3])
    x = np.random.default_rng(1).normal(size=(4, 3))
    found = sp.evaluate(sp.apply(program, transforms.grad()), x)["x"]
    np.testing.assert_allclose(found, slopes(lambda x: sp.evaluate(program, x), x), atol=1e-6)


@pytest.mark.parametrize("key", [np.s_[1::2], np.s_[::3], np.s_[2:-1:2], np.s_[::-2], np.s_[1:7:4]])
def test_strided_slices_at_every_size(key):
    program = sp.apply(sp.trace(lambda x: (x[key] ** 2).sum(), sp.f32["n"]), transforms.grad())
    for n in range(1, 9):
        x, expected = np.arange(1, n + 1, dtype=np.float32), np.zeros(n)
        expected[key] = 2 * x[key]
        np.testing.assert_array_equal(sp.evaluate(program, x)["x"], expected)


def test_a_size_of_zero_needs_no_guard():
    program = sp.apply(sp.trace(lambda x: x.sum(), sp.f32["n"]), transforms.grad())
    assert sp.evaluate(program, np.ones(0, np.float32))["x"].shape == (0,)


def test_literals_stay_literals_so_that_seeds_come_last():
    program = sp.trace(lambda x: x * np.arange(3, dtype=np.float32), MATRIX)
    pulled = sp.apply(program, transforms.vjp())
    assert ([x.name for x in pulled.inputs], len(pulled.bindings)) == (["x", "cotangent.0"], 0)


def test_a_set_of_names_adds_tangents_in_sorted_order():
    program = sp.trace(lambda d, c, b, a: a * b * c * d, *[sp.f32[()]] * 4)
    pushed = sp.apply(program, transforms.jvp(set("abcd")))
    assert [x.name for x in pushed.inputs[4:]] == [f"tangent.{name}" for name in "abcd"]


def test_each_op_has_the_line_of_the_op_that_it_is_derived_from():
    def f(x):
        y = snp.sin(x)
        return snp.log(y)

    first = f.__code__.co_firstlineno
    program = sp.apply(sp.trace(f, sp.f32[()]), transforms.grad())
    lines = {o.op.name: o.location.line - first for o in program.operations}
    assert (lines["cos"], lines["mul"], lines["div"]) == (1, 1, 2)


@pytest.mark.parametrize("run", [sp.evaluate, lambda program, x: sp.lower(program)(x)])
def test_effects_without_results_run_once_and_in_order(run, capsys):
    def f(x):
        cube = sp.fori_loop(0, 2, lambda i, c: sp.debug.print("step", c) * x, x)
        return sp.debug.check_finite(sp.debug.print("end", cube))

    program = sp.apply(sp.trace(f, sp.f32[()]), transforms.grad(), transforms.grad())
    capsys.readouterr()
    assert run(program, 2.0)["x"] == 12
    labels = [line.partition(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert labels == ["step", "step", "end"]
    with pytest.raises(CheckError.NonFinite):
        run(program, np.inf)


def test_another_librarys_mapping_keeps_its_class():
    program = sp.from_jax(lambda p: p["b"] * p["a"], OrderedDict(b=1.0, a=1.0))
    found = sp.evaluate(sp.apply(program, transforms.grad()), OrderedDict(b=2.0, a=3.0))["p"]
    assert (type(found), list(found.items())) == (OrderedDict, [("b", 3), ("a", 2)])


def test_a_host_op_stays_itself_off_the_path_and_is_refused_on_it():
    twice = sp.Primitive("test.twice.v1", pure=True)
    twice.def_abstract_eval(lambda x: x)
    twice.def_impl(lambda x: x * 2)
    program = sp.trace(lambda x, y: (x * twice(-y)).sum(), sp.f32["n"], sp.f32["n"])
    pulled = sp.apply(program, transforms.vjp("x"))
    assert "test.twice.v1" in names(pulled)
    assert sp.evaluate(pulled, [1, 2], [3, 4], 0.5)["x"].tolist() == [-3, -4]
    with pytest.raises(LoweringError.NotDifferentiable):
        sp.apply(program, transforms.grad("y"))
