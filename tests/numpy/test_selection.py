"""Sets, counts, choices, and shifts and repeats that data decides."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, DimensionError, InferenceError
from tests.numpy.support import calls_in, check_calls, check_gradients, program_of, results
from tests.support import assert_close, assert_trees_close, build, run_both, type_of

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": RANDOM.normal(size=(4, 3)).astype(np.float32),
    "f": np.float32([2, np.nan, 0, 2, -np.inf, np.nan, -0.0]),
    "i": np.int32([3, 0, 3, 5, 1, 0, 3]),
    "m": RANDOM.integers(-1, 1, (6, 2), np.int8),
    "many": RANDOM.integers(-50, 50, 70, np.int32),
    "s": np.array(-5, np.int32),
}

COMMON = """
unique(f, True, True, True); isin(i, many); where(m); select([x > 1, x < 0], [x, -x], 7)
roll(x, s, 0); repeat(x[:3], [2, 0, 1], 0); unravel_index(i, m.shape); cross(x[:, :3], x[0, :3])
"""
OTHERS = """
unique(m); unique(f, equal_nan=False, return_counts=True); unique(m, return_inverse=True); unique(s)
unique(i[:0], True, True, True); unique(i > 0); unique(f * (1 + 1j) + 1j, return_counts=True)[1]
isin(f, f); isin(m, [0, 7], invert=True); isin(many, i); isin(many, many[:0]); isin(i[:0], many)
isin(3, many); isin(x, x[0]); isin(f, many); isin(many * 1j, many[3:] * 1j); isin(i > 0, many > 60)
where(f); where(i[:0]); select([i > 2], [i]); select([i > 2, i > 0], [1, 2.5]); append(x, 1)
append(x, x[:1], 0); append(i, f); allclose(x, x + 1e-9); allclose(f, f); allclose(x[:0], 1)
allclose(f, f, equal_nan=True); roll(x, s); roll(x, (s, 1), (1, 0)); roll(x, s, (0, 1))
roll(x[:0], s, 0); roll(x, (s, s)); roll(many, s.astype('uint8'))
roll(many, (s * 25).astype('int8')); repeat(x[:, :3], np.array([0, 0, 2]), 1); repeat(x, [2])
repeat(i[:2], (0, 0)); repeat(i[:2], [len(x.shape), x.shape[0]]); unravel_index(i, (2, 1, 3), 'F')
unravel_index(5, x.shape); unravel_index([[1, 7]], x.shape); unravel_index(i[:0], (0, 2))
cross(x.T, x.T[::-1], axis=0); cross(x, x.T * x.T, -1, 0, 0); cross(i[:3], [1, 2, 3])
cross(x[:0], x[0])
"""
LITERAL = """
unique(m, True, True, True, 0); unique(m.T, return_counts=True, axis=-1); unique(m[:, :0], axis=0)
unique(stack([f, f], 1), axis=0); roll(x, i[:2], (0, 1)); select(x[:2] > 0, x[2:])
"""


@pytest.mark.parametrize("symbolic", [False, True])
def test_functions_agree_with_numpy(symbolic):
    check_calls(COMMON + OTHERS + LITERAL * (not symbolic), snp, np, ARRAYS, symbolic=symbolic)


def test_functions_on_jax():
    check_calls(COMMON, snp, np, ARRAYS, symbolic=True, on_jax=True)


def test_extents_that_are_given_as_in_jax():
    calls = """bincount(i, length=4); bincount(i, f, length=many.size); bincount(i[:0], length=2)
        repeat(f, i, total_repeat_length=9); repeat(f, i, total_repeat_length=many.size)
        repeat(x, -s, 1, total_repeat_length=15); repeat(f, i, total_repeat_length=0)"""
    program = program_of(calls_in(calls), snp, {k: type_of(x, True) for k, x in ARRAYS.items()})
    oracle = jax.jit(lambda xs: [results(call, jnp, xs) for call in calls_in(calls)])
    assert_trees_close(sp.evaluate(program, *ARRAYS.values()), oracle(ARRAYS))


def test_indices_out_of_range():
    def function(i):
        counts = snp.bincount(i, minlength=3, length=2), snp.bincount(i > 0, length=2)
        return *counts, *snp.unravel_index(i, (2, 3)), snp.repeat(i, i, total_repeat_length=3)

    found = [y.tolist() for y in run_both(build(function, sp.i8["n"]), np.int8([-1, 2, 9]))]
    assert found == [[0, 0, 1], [1, 2], [1, 0, 1], [2, 2, 2], [2, 2, 9]]


def test_gradients():
    calls = """roll(x, (x[0, 0] * 20).astype('int32'), 0); repeat(x[:3], np.array([2, 0, 1]), 0)
        bincount((x[:, 0] > 0) * 2, x[:, 1], length=3); cross(x, x[::-1] ** 2)
        select([x > 1, x < 0], [x, -x * x])"""
    check_gradients(calls, snp, jnp, {"x": ARRAYS["x"]})
    slope = build(sp.grad(lambda x: (snp.unique(x) ** 2).sum()), sp.f32["n"])
    assert run_both(slope, np.float32([3, 1, 3])).tolist() == [6, 2, 0]


def test_along_a_cut():
    def function(x):
        some = x[x > 0]
        spread = snp.repeat(x, x, total_repeat_length=9)[: some.sum()]
        counts = snp.bincount(some, length=4), snp.unique(some, return_counts=True)[1]
        return *counts, snp.isin(x + 1, some), snp.roll(some, x.sum()), spread

    program = build(function, sp.i32["n"])
    found = [y.tolist() for y in run_both(program, np.int32([3, -3, 1, 0, 3]))]
    assert found == [[0, 1, 0, 2], [1, 2], [0, 0, 0, 1, 0], [3, 3, 1], [3, 3, 3, 1, 3, 3, 3]]
    assert [y.size for y in run_both(program, np.zeros(5, np.int32))] == [4, 0, 5, 0, 0]


def test_a_multiple_of_a_cut_can_be_sorted():
    program = build(lambda x: snp.unique(x[x[:, 0] > 0]), sp.i32["n", 2])
    assert sp.evaluate(program, [[3, 1], [0, 7], [1, 2]]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("bits", [32, 64])
def test_isin_never_confuses_signed_and_unsigned(bits, symbolic):
    signed = np.array([-1, 2**30 + 1, 5], f"int{bits}")
    unsigned = np.array([2**bits - 1, 2**30, 5], f"uint{bits}")
    types = type_of(signed, symbolic), type_of(unsigned, symbolic)
    program = build(lambda a, b: snp.stack([snp.isin(a, b), snp.isin(b, a)]), *types)
    assert sp.evaluate(program, signed, unsigned).tolist() == [[False, False, True]] * 2


def test_a_list_is_compared_at_the_other_operands_precision():
    program = build(lambda x: snp.equal(x, [0.1]) & snp.isin(x, [0.1]), sp.f64[1])
    assert sp.evaluate(program, [0.1]).all()


@pytest.mark.parametrize("dtype", [sp.f16, sp.f32, sp.f64], ids=str)
def test_exponents_are_exact(dtype):
    info = np.finfo(dtype.storage)
    normal = [0, -0.0, np.inf, np.nan, 1, -0.75, 1234.5, info.max, -info.smallest_normal]
    x = np.array([*normal, info.smallest_subnormal * 3], dtype)[:, None]
    span = info.maxexp - info.minexp
    n = np.int32([0, 3, -7, span - 1, 1 - span, info.minexp - 5, span + 9, 2**31 - 1, -(2**31)])
    program = build(lambda x, n: (*snp.frexp(x), snp.ldexp(x, n)), dtype["m", 1], sp.i32["n"])
    with np.errstate(all="ignore"):
        expected = (*np.frexp(x), np.ldexp(x, n))
    for have, lowered, want in zip(
        sp.evaluate(program, x, n), sp.lower(program)(x[:-1], n), expected, strict=True
    ):
        assert_close(have, want, 0)
        kept = ~(abs(want[:-1]) < info.smallest_normal)  # XLA flushes subnormals.
        assert_close(np.asarray(lowered)[kept], want[:-1][kept], 0)


def test_exponents_have_derivatives_and_survive_folding():
    def function(x):
        return sp.grad(lambda x: (snp.ldexp(x, 3) + snp.frexp(x)[0]).sum())(x), snp.ldexp(x, 200)

    slope, scaled = run_both(build(function, sp.f32[3]), np.float32([0, 5, 2**-100]))
    assert (slope.tolist(), scaled.tolist()) == ([9, 8.125, 2**99], [0, np.inf, 2**100])


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda i: snp.bincount(i, minlength=4), ArgumentError.InvalidValue),
        (lambda i: snp.bincount(i / 2, length=4), InferenceError.UnsupportedDType),
        (lambda i: snp.bincount(i[None], length=4), InferenceError.RankMismatch),
        (lambda i: snp.bincount(i, length=-1), InferenceError.ExtentMismatch),
        (lambda i: snp.bincount(i, i[1:], length=4), InferenceError.ExtentMismatch),
        (lambda i: snp.repeat(i, i), ArgumentError.InvalidValue),
        (lambda i: snp.repeat(i, [1, 2]), InferenceError.ExtentMismatch),
        (lambda i: snp.repeat(i, [1, -1, 1, 1]), InferenceError.ExtentMismatch),
        (lambda i: snp.repeat(i, i / 2, total_repeat_length=2), InferenceError.UnsupportedDType),
        (lambda i: snp.roll(i, i[0] / 2), InferenceError.UnsupportedDType),
        (lambda i: snp.roll(i, i[None]), InferenceError.RankMismatch),
        (lambda i: snp.where(i, i), ArgumentError.Signature),
        (lambda i: snp.select([i], [i]), InferenceError.DTypeMismatch),
        (lambda i: snp.select([i == i + 1], [i]), ArgumentError.WrongType),
        (lambda i: snp.select([i > 0], [i, i]), ArgumentError.InvalidValue),
        (lambda i: snp.unravel_index(6, (2, 3)), InferenceError.InvalidIndex),
        (lambda i: snp.unique(i[None, i > 0], axis=0), DimensionError.NotConcrete),
        (lambda i: snp.cross(i, i), InferenceError.ExtentMismatch),
        (lambda i: snp.ldexp(1.0, i / 2), InferenceError.UnsupportedDType),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(sp.errors.SemprogError) as caught:
        build(call, sp.i32[4])
    assert isinstance(getattr(caught.value, "source", caught.value), error)
