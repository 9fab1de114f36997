import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import remarks
from semprog.errors import (
    ArgumentError,
    ExecutionError,
    LoweringError,
    ProgramBindingError,
    ProgramQueryError,
)
from semprog.remarks import Reason
from tests.running.support import SCALAR, VECTOR, X, backends, line, program_of, unary
from tests.support import ROOT, assert_close


def scaled():
    """`w * x - y`, with `w` bound and between the other inputs."""
    program = sp.trace(lambda x, w, y: {"z": w * x - y}, sp.f32["n"], sp.f32["n"], SCALAR)
    return program.with_bindings({"w": X})


def reasons(engine):
    return [record.name for record in engine.records]


@backends
def test_arguments_go_in_order_or_by_name(backend):
    fn = backend(scaled())
    for _ in range(2):
        assert_close(fn(jnp.array(X), jnp.float32(1))["z"], X * X - 1)
    assert_close(fn(y=1, x=[1, 2, 3])["z"], X * X - 1)
    assert_close(fn(X[:2], 0, w=[5, 5])["z"], X[:2] * 5)


@backends
@pytest.mark.parametrize(
    ("args", "error"),
    [
        ((X,), ProgramBindingError.MissingArgument),
        ((X, 1, 1), ProgramBindingError.TooManyArguments),
        ((X.astype(np.float64), 1), ProgramBindingError.DTypeMismatch),
        ((X[:2], 1), ProgramBindingError.ExactExtentMismatch),
        ((X, X), ProgramBindingError.RankMismatch),
        ((X, "one"), ProgramBindingError.InvalidTensor),
    ],
)
def test_a_bad_call_is_refused_at_its_line(backend, args, error):
    fn = backend(scaled())
    fn(jnp.array(X), jnp.float32(1))
    with pytest.raises(error) as caught:
        fn(*args)
    assert (caught.value.location.file, caught.value.location.line) == (__file__, line() - 1)


@backends
def test_outputs_share_no_memory_with_arguments_or_bindings(backend):
    program = sp.trace(lambda x, w: (x, w), sp.f32[64], sp.f32[64])
    fn = backend(program.with_bindings({"w": np.ones(64, np.float32)}))
    memory = np.zeros(80, np.float32)
    x = memory[-memory.ctypes.data % 64 // 4 :][:64]  # JAX shares memory that is aligned.
    y, w = fn(x)
    x += 1
    assert not np.any(y)
    w.delete() if isinstance(w, jax.Array) else w.fill(0)
    assert np.all(fn(x)[1])


def test_transformations_work_with_bindings_as_keywords():
    fn = sp.lower(scaled())
    loss = lambda weights, x: fn(x, 1.0, **weights)["z"].sum()  # noqa: E731
    assert_close(jax.jit(jax.grad(loss))(dict(fn.bindings), 2 * X)["w"], 2 * X)
    assert_close(jax.vmap(fn)(np.stack([X, X]), X[:2])["z"], np.stack([X * X - 1, X * X - 2]))


def test_a_while_has_a_forward_derivative_only():
    fn = sp.lower(sp.trace(lambda x: sp.while_loop(lambda c: c < 5, lambda c: c * 2, x), SCALAR))
    assert jax.jacfwd(fn)(1.0) == 8
    assert_close(jax.vmap(fn)(X), np.float32([8, 8, 6]))
    with pytest.raises(LoweringError.NotDifferentiable, match="sp.scan"):
        jax.grad(fn)(1.0)


def test_64_bits_are_exact_in_a_direct_call():
    fn = sp.lower(sp.trace(lambda x, y: (x + 1, y / 3), sp.i64[()], sp.f64[()]))
    for args in [(np.array(2**40 + 3), np.array(1.0)), (2**40 + 3, jnp.asarray(1.0))]:
        assert [np.asarray(y).item() for y in fn(*args)] == [2**40 + 4, 1 / 3]
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("transform", [jax.jit, jax.grad, lambda f: lambda x: jax.vmap(f)(x[None])])
def test_64_bits_in_a_callers_trace_need_the_flag(transform):
    fn = sp.lower(sp.trace(lambda x: x / 3, sp.f64[()]))
    with pytest.raises(LoweringError.X64Required, match="jax_enable_x64"):
        transform(fn)(np.array(1.0))
    with jax.enable_x64():
        assert transform(fn)(np.array(1.0)).item() == 1 / 3


def test_results_are_strong_and_the_same_under_x64():
    program = sp.trace(
        lambda x, s: (s, snp.argmax(x), sp.fori_loop(0, 2, snp.add, s)), VECTOR, SCALAR
    )
    for flag in (False, True):
        with jax.enable_x64(flag):
            for fn in (sp.lower(program), jax.jit(sp.lower(program))):
                for have, want in zip(
                    fn(X, jnp.asarray(2.0)), sp.evaluate(program, X, 2), strict=True
                ):
                    assert_close(have, want)
                    assert not have.weak_type


def test_a_64_bit_array_is_not_narrowed():
    fn = sp.lower(sp.trace(lambda x: -x, VECTOR))
    fn(jnp.array(X))
    with pytest.raises(ProgramBindingError.DTypeMismatch):
        fn(sp.lower(sp.trace(lambda x: -x, sp.f64[3]))([1, 2, 3]))


def test_donation_reuses_the_buffer():
    fn = sp.lower(sp.trace(lambda x: x + 1, VECTOR), donate="x")
    x = jnp.array(X) * 1
    assert_close(jax.vmap(fn)(batch := x[None]), X[None] + 1)
    assert not batch.is_deleted()
    address = x.unsafe_buffer_pointer()
    assert fn(x).unsafe_buffer_pointer() == address
    with pytest.raises(ArgumentError.InvalidValue, match="donated"):
        fn(x)


@pytest.mark.parametrize("case", ["binding", "no room", "numpy", "repeated", "is a binding"])
def test_what_cannot_be_donated_is_said_and_survives(case):
    program = sp.trace(lambda x, y, w, s: x + y + w + s, VECTOR, VECTOR, VECTOR, SCALAR)
    with pytest.warns(remarks.RemarkWarning), remarks.collect() as engine:
        donate = {"binding": "w", "no room": "s"}.get(case, "x")
        fn = sp.lower(program.with_bindings({"w": X}), donate=donate)
        y = jnp.array(X)
        x = {"numpy": X, "is a binding": fn.bindings["w"]}.get(case, y)
        assert_close(fn(x, y, 0), 3 * X)
    assert reasons(engine).count(Reason.NOT_DONATED) == 1
    assert_close(x, np.float32([1, 2, 3]))


def test_equal_programs_share_code_and_each_new_size_compiles_once():
    traces = []
    op = unary(lower=lambda x: [traces.append(x.shape) or x])
    with remarks.collect() as engine:
        for size in (2, 3, 2):
            sp.lower(program_of(op, sp.f32["n"]))(X[:size])
    assert traces == [(2,), (3,)]
    assert reasons(engine) == [Reason.COMPILED, Reason.RECOMPILED]


def test_other_rules_share_nothing():
    programs = [program_of(unary(lower=lambda x, k=k: [x * k])) for k in (2, 3)]
    assert programs[0].fingerprint == programs[1].fingerprint
    assert [sp.lower(program)(X)[0] for program in programs] == [2, 3]


def test_stablehlo_takes_bindings_as_arguments():
    assert sp.lower(scaled()).stablehlo().split("@main")[1].split("->")[0].count("%arg") == 3
    fn = sp.lower(sp.trace(lambda x: x[-1], sp.f64["n"]))
    assert "tensor<7xf64>" in fn.stablehlo(n=7)
    for dims, error in [
        ({}, ArgumentError.Signature),
        ({"m": 1}, ProgramQueryError.UnknownName),
        ({"n": 0}, ProgramBindingError.GuardViolated),
    ]:
        with pytest.raises(error):
            fn.stablehlo(**dims)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"device": "cpu"}, ArgumentError.WrongType),
        ({"mesh": 4}, ArgumentError.WrongType),
        ({"shardings": {}}, LoweringError.InvalidPlacement),
        ({"donate": 0}, ArgumentError.WrongType),
        ({"donate": ["q"]}, ProgramQueryError.UnknownName),
    ],
)
def test_bad_options(options, error):
    with pytest.raises(error):
        sp.lower(scaled(), **options)


def test_devices_and_meshes():
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    command = [sys.executable, "-m", "tests.running.four_devices"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_failure_of_xlas_is_typed():
    fn = sp.lower(sp.trace(lambda x, y: x + y, VECTOR, VECTOR), donate="x")
    x = jnp.asarray(X)
    alias = jax.make_array_from_single_device_arrays(x.shape, x.sharding, [x])
    with pytest.raises(ExecutionError.BackendFailed) as caught:
        fn(x, alias)  # One buffer is both donated and read.
    assert caught.value.location.line == line() - 1
    assert isinstance(caught.value.__cause__, jax.errors.JaxRuntimeError)


@pytest.mark.parametrize(("extent", "pad"), [(3, False), ("n", False), (sp.dim("n", max=9), True)])
def test_a_reverse_mode_rule_gives_second_derivatives_and_refuses_forward_mode(extent, pad):
    @jax.custom_vjp
    def product(a, b):
        return a * b

    product.defvjp(lambda a, b: (a * b, (a, b)), lambda ab, g: (7 * g * ab[1], g * ab[0]))
    fn = sp.lower(sp.from_jax(product, sp.f32[extent], sp.f32[extent]), pad=pad)

    def total(a, b):
        return fn(a, b).sum()

    assert_close(jax.jacfwd(jax.grad(total), 1)(X, X), 7 * np.eye(3, dtype=np.float32))
    assert_close(jax.grad(lambda a: jax.vmap(total)(a, X[None]).sum())(X[None]), 7 * X[None])
    with pytest.raises(LoweringError.NotDifferentiable, match="reverse mode only"):
        jax.jvp(total, (X, X), (X, X))
