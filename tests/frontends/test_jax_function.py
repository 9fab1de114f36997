"""`sp.from_jax` as a whole: arguments, constants, sizes, control flow, locations and errors."""

import pickle
from collections import OrderedDict, namedtuple
from inspect import currentframe

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name

import semprog as sp
from semprog import ops
from semprog.errors import ArgumentError, FrontendError, ProgramBindingError, ProgramBuildError
from tests.frontends.round_trip_support import all_operations, assert_same_tree, numbers, round_trip

X = numbers(4)
Point = namedtuple("Point", "y x")


def next_line():
    return currentframe().f_back.f_lineno + 1


def test_pytrees_go_in_and_come_out():
    def function(params, point, nothing):
        return OrderedDict(b=Point(point.x, 1.5), a=[params["w"] + point.y, nothing, ()])

    args = {"w": X}, Point(X, 2 * X), None
    program = round_trip(function, *args)
    assert [x.name for x in program.inputs] == ["params.w", "point.y", "point.x"]
    assert_same_tree(
        sp.evaluate(pickle.loads(pickle.dumps(program)), *args), jax.jit(function)(*args)
    )
    with pytest.raises(ProgramBindingError.NestMismatch):
        sp.evaluate(program, {"v": X}, *args[1:])


def test_pythons_own_containers_survive_a_file(tmp_path):
    sp.save(sp.from_jax(lambda p: {"y": [p["a"][0] * 2]}, {"a": (X,)}), tmp_path / "p")
    assert_same_tree(sp.evaluate(sp.load(tmp_path / "p"), {"a": (X,)}), {"y": [X * 2]})


@pytest.mark.parametrize("number", [2, 2.0, True, jnp.asarray(2.0), np.float32(2)], ids=repr)
def test_python_numbers_are_weak_as_in_jax(number):
    round_trip(lambda x, s: (x * s, s), X.astype(np.float16), number)


def test_64_bit_examples_are_not_narrowed():
    x = np.int64([2**40 + 3])
    program = sp.from_jax(lambda x, s: (x + 1, s * 2), x, 1.5)
    for run in (sp.lower(program), lambda *args: sp.evaluate(program, *args)):
        assert_same_tree(run(x, 1.5), (x + 1, np.float32(3)))
    assert not jax.enable_x64.value


def test_closed_over_arrays_become_bindings_once():
    w, v = jnp.asarray(numbers(4, seed=1)), numbers(4, seed=2)
    inner = jax.jit(lambda x: x * v)
    program = round_trip(lambda x: lax.scan(lambda c, _: (inner(c) + w, ()), x * w, length=2)[0], X)
    assert sorted(b.tolist() for b in program.bindings.values()) == sorted([w.tolist(), v.tolist()])
    assert not sp.lower(program)(X, **dict.fromkeys(program.bindings, 0 * X)).any()


SYMBOLIC = {
    "mean": lambda x: x.mean(0) + x.shape[0],
    "sizes in shapes": lambda x: jnp.concatenate([x, x[::2], x[1:], x[:2]]).reshape(-1),
    "squared size": lambda x: jnp.outer(x[:, 0], x[:, 1]).reshape(-1),
    "size as a result": lambda x: (x.shape[0] % 2, jnp.arange(x.shape[0])),
    "scan": lambda x: lax.scan(lambda c, row: (c + row, c), x[0], x, reverse=True),
    "loop": lambda x: lax.fori_loop(0, x.shape[0], lambda i, c: c + x[i], x[-1]),
    "einsum": lambda x: jnp.einsum("ij,kj->ik", x, x),
}


@pytest.mark.parametrize("name", SYMBOLIC)
def test_named_dimensions_stay_symbolic(name):
    program = round_trip(SYMBOLIC[name], numbers(5, 3), types=[sp.f32["n", 3]])
    assert_same_tree(sp.evaluate(program, one := numbers(1, 3)), jax.jit(SYMBOLIC[name])(one))
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, numbers(0, 3))


def test_bounded_unknown_and_derived_extents():
    n = sp.dim("n", max=8)
    types = sp.f32[n], sp.f32[2 * n], sp.f32[None], sp.f32[sp.upto(4)]
    args = X, numbers(8), numbers(3), numbers(2)
    round_trip(lambda a, b, c, d: jnp.tile(a, 2) + b + c.sum() + d[-1], *args, types=types)


batched_sine = jax.custom_batching.custom_vmap(jnp.sin)
batched_sine.def_vmap(lambda size, batched, x: (jnp.sin(x), True))

CONTROL = {
    "cond": lambda x: lax.cond(x[0] > 0, jnp.sin, lambda y: y * x, x),
    "switch": lambda x: [lax.switch(i, [jnp.sin, jnp.cos, jnp.exp], x) for i in jnp.array([-1, 7])],
    "while": lambda x: lax.while_loop(lambda c: c.sum() < 9, lambda c: c + jnp.abs(x), x),
    "batched while": jax.vmap(lambda x: lax.while_loop(lambda c: c < 3, lambda c: c + 0.7, x)),
    "empty scan": lambda x: lax.scan(lambda c, y: (c + y, c), 1.0, x[:0]),
    "remat": jax.grad(lambda x: jax.checkpoint(jax.jit(lambda y: jnp.sin(y * x)))(x).sum()),
    "platform": lambda x: lax.platform_dependent(x, cpu=jnp.sin, cuda=jnp.tan, default=jnp.cos),
    "custom_vmap": batched_sine,
    "composite": lax.composite(lambda x: x * 2, name="demo.double"),
    "nonzero": lambda x: jnp.nonzero(x > 0, size=3),
    "searchsorted": lambda x: jnp.searchsorted(jnp.sort(x), x),
    "frexp": jnp.frexp,
    "names": lambda x: checkpoint_name(x, "x") + lax.optimization_barrier(x),
}


@pytest.mark.parametrize("name", CONTROL)
def test_calls_and_control_flow(name):
    round_trip(CONTROL[name], X)


def test_ops_keep_the_users_lines():
    jax.make_jaxpr(jnp.var)(X)  # JAX caches this jaxpr, along with this line.
    first = next_line()

    def step(_, c):
        return jnp.tanh(c)

    def function(x):
        y = jnp.var(x)
        return lax.fori_loop(0, 2, step, y)

    found = list(all_operations(sp.from_jax(function, X)))
    assert {o.location.file for o in found} == {__file__}
    assert {o.location.line - first for o in found} == {2, 5, 6}
    assert [o.location.line - first for o in found if isinstance(o.op, ops.Tanh)] == [2]


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: x if x[0] > 0 else -x, ProgramBuildError.UnsupportedControlFlow),
        (lambda x: np.sin(x), FrontendError.TracingFailed),
        (lambda x: x[x > 0], FrontendError.TracingFailed),
        (lambda x: x + jnp.ones(3), FrontendError.TracingFailed),
        (lambda x: x if x.shape[0] > 2 else -x, FrontendError.TracingFailed),
        (lambda x: jax.new_ref(x)[...], FrontendError.Untranslatable),
    ],
)
def test_a_function_that_cannot_be_imported_is_refused_at_its_line(function, error):
    with pytest.raises(error) as caught:
        sp.from_jax(function, sp.f32["n"])
    assert caught.value.location.line == function.__code__.co_firstlineno


@pytest.mark.parametrize(
    "args",
    [
        (3, X),
        (jnp.sin,),
        (lambda x: x, X, X),
        (jnp.sin, "f32[3]"),
        (jnp.sin, sp.f32),
        (jnp.sin, np.float32),
        (jnp.sin, {"a": object()}),
        (jnp.sin, np.array(["a"])),
        (jnp.sin, {1: X, "a": X}),
        (jnp.sin, jax.ShapeDtypeStruct(jax.export.symbolic_shape("b"), np.float32)),
        (lambda x: "text", X),
        (lambda x: sp.f32[2], X),
    ],
)
def test_bad_arguments_are_typed_errors(args):
    with pytest.raises((ArgumentError, FrontendError, sp.errors.DimensionError)) as caught:
        sp.from_jax(*args)
    assert caught.value.location.file == __file__


def test_importing_within_a_jax_transformation():
    assert_same_tree(jax.jit(lambda x: sp.lower(sp.from_jax(jnp.sin, x))(x))(X), np.sin(X))
    with pytest.raises(FrontendError):
        jax.jit(lambda w: sp.from_jax(lambda x: x * w, X))(X)


def test_a_lowered_program_imports_again():
    round_trip(sp.lower(sp.from_jax(lambda x: CONTROL["while"](jax.nn.relu(x) + X), X)), X)


def test_a_failure_to_expand_a_primitive_is_typed():
    line = next_line()
    function = lambda x, bins: jnp.digitize(x, bins)  # noqa: E731
    with pytest.raises(FrontendError.TracingFailed) as caught:
        sp.from_jax(function, sp.i32[3], sp.i32["n"])
    assert caught.value.location.line == line
    with pytest.raises(FrontendError.TracingFailed):
        sp.from_jax(jnp.digitize, sp.i32[3], sp.i32["n"])
