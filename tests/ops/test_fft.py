import jax
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog import ops
from semprog.errors import InferenceError, ProgramBindingError
from tests.support import (
    assert_close,
    assert_refused,
    build_op,
    run_both,
    specified_constraints,
    type_of,
)

n = sp.dim("n")

REFUSALS = [
    (ops.Fft("fft", (4,)), [sp.f32[4]], "C1", InferenceError.UnsupportedDType),
    (ops.Fft("rfft", (4,)), [sp.c64[4]], "C1", InferenceError.UnsupportedDType),
    (ops.Fft("rfft", (4,)), [sp.f16[4]], "C1", InferenceError.UnsupportedDType),
    (ops.Fft("fft", ()), [sp.c64[4]], "C2", InferenceError.InvalidAttribute),
    (ops.Fft("fft", (2,) * 4), [sp.c64[2, 2, 2, 2]], "C2", InferenceError.InvalidAttribute),
    (ops.Fft("irfft", (-1,)), [sp.c64[0]], "C3", InferenceError.ExtentMismatch),
    (ops.Fft("fft", (4, 4)), [sp.c64[4]], "C4", InferenceError.RankMismatch),
    (ops.Fft("fft", (n + 1,)), [sp.c64[n]], "C4", InferenceError.ExtentMismatch),
    (ops.Fft("irfft", (4,)), [sp.c64[4]], "C4", InferenceError.ExtentMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("fft")


def by_definition(x, count):
    """The forward transform of the last `count` axes, as sums."""
    for axis in range(-count, 0):
        j = np.arange(size := x.shape[axis])
        waves = np.exp(-2j * np.pi * np.outer(j, j) / max(size, 1))
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ waves, -1, axis)
    return x


@pytest.mark.parametrize(
    ("shape", "count", "dtype"),
    [
        ((1,), 1, np.float32),
        ((2, 7), 1, np.float64),
        ((2, 3, 4), 2, np.float32),
        ((2, 3, 4, 5), 3, np.float64),
        ((0, 4), 1, np.float32),
        ((0, 4), 2, np.float32),
    ],
)
def test_transforms_and_their_inverses(shape, count, dtype):
    x, y = np.random.default_rng(0).normal(size=(2, *shape)).astype(dtype)
    z = x + 1j * y
    b = sp.Builder()
    real, both = b.input("x", type_of(x, symbolic=True)), b.input("z", type_of(z, symbolic=True))
    lengths = real.shape[-count:]
    (full,) = b.add_op(ops.Fft("fft", lengths), both)
    (half,) = b.add_op(ops.Fft("rfft", lengths), real)
    backs = b.add_op(ops.Fft("ifft", lengths), full) + b.add_op(ops.Fft("irfft", lengths), half)
    program = b.freeze((full, half, *backs))
    assert not program.guards
    kept = by_definition(x, count)[..., : shape[-1] // 2 + 1]
    expected = by_definition(z, count).astype(z.dtype), kept.astype(z.dtype), z, x
    for have, want in zip(run_both(program, x, z), expected, strict=True):
        assert_close(have, want)


def test_a_length_of_zero():
    x = np.zeros((2, 0), np.float32)
    forward = build_op(ops.Fft("rfft", (n,)), sp.f32[2, n])
    (spectrum,) = run_both(forward, x)
    assert_close(spectrum, np.zeros((2, 1), np.complex64))
    assert_close(run_both(build_op(ops.Fft("irfft", (0,)), sp.c64[2, 1]), spectrum)[0], x)
    assert_close(jax.grad(lambda x: sp.lower(forward)(x)[0].real.sum())(x), x)


@pytest.mark.parametrize("lengths", [(4,), (5,), (3, 4)])
def test_irfft_of_a_spectrum_that_no_real_signal_has(lengths):
    z = np.random.default_rng(0).normal(size=(3, 6)).view(np.complex128)
    (actual,) = run_both(build_op(ops.Fft("irfft", lengths), type_of(z)), z)
    half = np.fft.ifft(z, axis=0) if len(lengths) == 2 else z
    full = np.concatenate([half, half[:, (lengths[-1] - 1) // 2 : 0 : -1].conj()], axis=1)
    assert_close(actual, np.fft.ifft(full).real)


def test_nan_stays_in_its_own_transform():
    x = np.array([[1, np.nan, 3, 4], [1, np.inf, 3, 4], [1, 1, 1, 1]], np.float32)
    program = build_op(ops.Fft("rfft", (4,)), type_of(x))
    for (y,) in sp.evaluate(program, x), sp.lower(program)(x):
        assert list(np.isfinite(y).all(axis=1)) == [False, False, True]


def test_an_undecided_length_is_guarded():
    program = build_op(ops.Fft("irfft", (6,)), sp.c64[n])
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, np.zeros(3, np.complex64))


def test_gradient_and_batching_are_those_of_lax():
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    fn = sp.lower(build_op(ops.Fft("rfft", (3, 4)), sp.f32[3, 4]))

    def gradients(transform):
        return jax.jit(jax.vmap(jax.grad(lambda x: abs(transform(x)).sum())))(x)

    assert_close(gradients(lambda x: fn(x)[0]), gradients(lambda x: lax.fft(x, "rfft", (3, 4))))
