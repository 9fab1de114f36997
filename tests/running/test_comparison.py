"""`sp.lower(check=True)` finds a wrong backend, and raises no false alarm."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ExecutionError
from semprog.remarks import Reason
from tests.running.support import CONSOLE, VECTOR, Note, X, add, program_of, unary

Mismatch = ExecutionError.BackendMismatch


def faulty(lower):
    """The identity, with another rule for JAX."""
    return unary(evaluate=lambda x: [np.array(x)], lower=lambda x: [lower(x)])


def not_compared(program, *args, **options):
    """Why a checked call was not compared in full."""
    with sp.remarks.collect() as engine:
        sp.lower(program, check=True, **options)(*args)
    return [r.message for r in engine.records if r.name == Reason.NOT_COMPARED]


@pytest.mark.parametrize(
    ("dtype", "fault"),
    [
        (sp.f32, lambda x: x * 1.001),
        (sp.f32, lambda x: x.at[1].set(jnp.nan)),
        (sp.f32, lambda x: x.at[1].set(jnp.inf)),
        (sp.f64, lambda x: x * (1 + 1e-7)),
        (sp.bf16, lambda x: -x),
        (sp.c64, lambda x: x + 0.01j),
        (sp.i32, lambda x: x.at[2].add(1)),
        (sp.i64, lambda x: x + 1),
        (sp.bool_, lambda x: ~x),
    ],
)
def test_a_difference_is_raised_at_every_call(dtype, fault):
    program = sp.trace(lambda x: {"a": x, "b": add(faulty(fault), x)}, dtype[3])
    fn, x = sp.lower(program, check=True), (X * 1.1).astype(dtype.storage)
    for _ in range(2):
        with sp.testing.raises(Mismatch, output=1):
            fn(x)
    sp.lower(program)(x)


def test_integer_work_must_be_equal_whatever_the_tolerance_or_the_floats_beside_it():
    program = sp.trace(
        lambda x, i: (snp.sin(x), add(faulty(lambda i: i + 1), i)), VECTOR, sp.i32[1]
    )
    with sp.testing.raises(Mismatch, output=1):
        sp.lower(program, check=True, rtol=1, atol=9)(X, [2**30])


def test_tolerances_are_the_callers():
    program = program_of(faulty(lambda x: x * 1.001))
    assert not not_compared(program, X, rtol=0.01)
    for options in ({"check": True, "rtol": -1}, {"check": "yes"}, {"atol": 0.1}):
        with pytest.raises(ArgumentError):
            sp.lower(program, **options)


@pytest.mark.parametrize("pad", [False, True])
def test_the_first_direct_call_at_each_size_is_compared(pad):
    runs = []
    op = unary(evaluate=lambda x: runs.append(len(x)) or [x + 0], lower=lambda x: [x])
    program = sp.trace(lambda x, y: (add(op, x), y.sum()), sp.f32["n"], sp.f32[sp.dim("m", max=16)])
    fn = sp.lower(program, check=True, pad=pad)
    jax.jit(fn)(X, X)
    assert runs == []
    for n, m in [(3, 3), (3, 3), (2, 3), (2, 1), (3, 3)]:
        fn(jnp.ones(n), jnp.ones(m))
    fn(y=X, x=X)
    assert runs == [3, 2, 2]


def test_donated_inputs_cuts_and_bindings_are_compared():
    def model(x, w):
        return x + 1, x[add(faulty(lambda w: w + 1), w) > 2]

    program = sp.trace(model, VECTOR, VECTOR).with_bindings({"w": X + 5})
    assert sp.lower(program, check=True, donate="x")(jnp.asarray(X))[1].tolist() == [1, 2, 3]
    with sp.testing.raises(Mismatch, output=1):
        sp.lower(program, check=True, donate="x")(jnp.asarray(X), w=X + 0.5)


def test_effects_run_once_and_their_results_are_played_back():
    log, draws = [], iter(range(1, 100))
    draw = unary(effects=[sp.Effect.write(CONSOLE)], evaluate=lambda x: [x + next(draws)])

    def step(i, x):
        add(Note("step", log), i)
        return add(draw, x)

    program = sp.trace(lambda x: sp.fori_loop(0, 3, step, x), VECTOR)
    assert sp.lower(program, check=True)(X).tolist() == [7, 8, 9]
    assert log == [("step", 0), ("step", 1), ("step", 2)]


def test_the_operands_and_the_sequence_of_effects_are_compared():
    def noted(x):
        add(Note("x", []), add(faulty(lambda x: x + 1), x))
        return x

    def repeated(n):
        return sp.fori_loop(0, add(faulty(lambda n: n + 1), n), lambda i, c: noted(c), n)

    with pytest.raises(Mismatch, match=r"operand 0 of test\.note") as caught:
        sp.lower(sp.trace(noted, VECTOR), check=True)(X)
    assert caught.value.output is None
    with pytest.raises(Mismatch, match="effects"):
        sp.lower(sp.trace(repeated, sp.i32[()]), check=True)(2)


def test_rounding_that_a_program_magnifies_is_no_mismatch():
    ulp = faulty(lambda x: jnp.nextafter(x, 9))
    x = np.float32([0.3, 0.7, 0.9])

    def chaos(x):
        return sp.fori_loop(0, 60, lambda i, x: 3.9 * x * (1 - x), add(ulp, x))

    for model in (chaos, lambda x: (add(ulp, x) - x * 1.0000001) * 1e9):
        (why,) = not_compared(sp.trace(model, VECTOR), x)
        assert "rounding" in why
    near = sp.trace(lambda x, y: add(ulp, x) > y, VECTOR, VECTOR)
    assert "rounding" in not_compared(near, x, x)[0]


def test_an_overflow_that_xla_avoids_is_a_remark():
    program = sp.trace(lambda x: snp.log(snp.exp(x)), sp.f32[()])
    assert len(not_compared(program, 100)) == np.isfinite(sp.lower(program)(100))


def test_an_open_choice_is_a_remark_but_what_is_specified_is_not():
    flip = faulty(lambda x: -x)
    a = np.float32([[2, 1], [1, 3]])
    vectors = sp.trace(lambda a: add(flip, snp.linalg.eigh(a)[1]) @ a, sp.f32[2, 2])
    signs = sp.trace(lambda a: add(flip, snp.linalg.qr(a)[0]) > 0, sp.f32[2, 2])
    for program in (vectors, signs):
        assert all("left open" in why for why in not_compared(program, a))
    with sp.testing.raises(Mismatch, output=0):
        not_compared(sp.trace(lambda a: add(flip, snp.linalg.eigh(a)[0]), sp.f32[2, 2]), a)


def test_a_program_that_the_reference_cannot_run_still_runs():
    (why,) = not_compared(program_of(unary(lower=lambda x: [x])), X)
    assert "no evaluate" in why


@pytest.mark.parametrize("dtype", [sp.f32, sp.bf16])
def test_a_deep_model_raises_no_false_alarm(dtype):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(12, 32, 32)).astype(dtype.storage)

    def model(x, weights):
        for i in range(12):
            h = x @ weights[i]
            x = x + snp.special.softmax(h @ h.T) @ snp.maximum(h, 0)
            x = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
        return 100 * x, x.argmax(-1)

    program = sp.trace(model, dtype[8, 32], dtype[12, 32, 32])
    x = rng.normal(size=(8, 32)).astype(dtype.storage)
    checked, plain = (sp.lower(program, check=check)(x, weights) for check in (True, False))
    np.testing.assert_array_equal(checked[1], plain[1])
