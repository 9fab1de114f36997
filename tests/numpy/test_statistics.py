"""Quantiles, interpolation, weighted means and the reductions that leave NaN out."""

import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, InferenceError, ProgramBuildError
from tests.numpy.support import check_calls, check_gradients
from tests.support import assert_close, build, run_both

RANDOM = np.random.default_rng(0)
T = RANDOM.normal(size=(2, 5, 4)).astype(np.float32)
H = np.where(RANDOM.random((5, 4)) < 0.3, np.nan, T[0])
H[1] = np.nan
ARRAYS = {
    "t": T,
    "h": H,
    "v": T[1, :, 0],
    "w": np.float32([1, 2, 0, 4, 3]),
    "k": np.float32([-1.5, -0.5, 0, 0.25, 1]),
    "q": np.float32([0, 0.3, 1]),
    "i": np.int32([3, -1, 4, 1, 5, 9]),
}

COMMON = """
median(t, 1); median(h, 0); nanmedian(h, 1); quantile(t, q, (0, 2), keepdims=True)
nanquantile(h, q, 0); average(t, 1, w, True); interp(h, k, v); interp(t, k, v, period=1.75)
nansum(h, 0); nanmax(h, 1); nanargmin(h, 0); nanstd(h, 1, ddof=1); nancumprod(h, 1)
"""
OTHERS = """
median(t); median(i); median(t, (2, 0), keepdims=True); median(v[0]); median(t, ()); nanmedian(h)
median(t[:, :0], 1); median(t[:0], 1); nanmedian(h[:0]); quantile(v, 0.5); quantile(h, 0.25, 1)
quantile(t, [[0.1, 0.2]], -1); quantile(i, q); quantile(v, q[:0]); nanquantile(h, 0.6)
[quantile(i, [0, 0.1, 0.3, 0.5, 0.75, 1], method=m) for m in ('lower', 'higher', 'nearest')]
quantile(v, [0.1, 0.25, 1], method='midpoint'); nanquantile(h, q, 1, method='higher'); average(t)
average(i, returned=True); average(v, weights=w); average(t, None, t * t)
average(t, (2, 1), t[0].T ** 2, keepdims=True); average(v + 1j, 0, w); average(t, -2, w)
interp(k, k, v); interp(t, k, v, -7, 7); interp(0.1, k, v); interp(i, [0, 4], [1, 2])
interp(v[:0], k, v); interp(v, k[:1], v[:1]); interp(v, k, v * 1j); interp([-inf, inf], k, v)
interp(t, v, w, period=-2); interp([0, 1, 1.5, 2, 3], [0, 1, 1, 2, 2], w)
interp([0, 0.5, 1, 2], [0, 1, 2], [1, inf, 2]); nansum(h); nansum(i); nansum(h + 1j, 1)
nansum(h, 1, initial=2, where=t[1] > 0); nansum(h[:0], 0); nanprod(h, 0, keepdims=True)
nancumsum(h); nanmin(h, 1); nanmax(h); nanmin(i); nanmax(h, 1, initial=0)
nanmin(h, 0, initial=0.5, where=t[1] > 0); nanmax(h[:0], 0, initial=nan); nanargmax(h); nanargmax(i)
nanargmax(h, 0, keepdims=True); nanmean(h, 1); nanmean(i); nanmean(h, 0, where=t[1] > 0); nanvar(h)
nanvar(h, 0, ddof=3, keepdims=True); nanstd(h * 1j, 0); nanvar(h[:0], 0)
"""


@pytest.mark.parametrize("symbolic", [False, True])
def test_functions_agree_with_numpy(symbolic):
    check_calls(COMMON + OTHERS, snp, np, ARRAYS, symbolic=symbolic)


def test_functions_on_jax():
    check_calls(COMMON, snp, np, ARRAYS, symbolic=True, on_jax=True)


def test_gradients():
    calls = """median(t, 1); quantile(v, q * 0.9 + 0.03); average(t, 1, w); interp(t, k, v)
        nanmedian(h, 0); nanmean(h, 0); nanvar(h, 0); nanmax(h, 0); nanprod(h, 1)"""
    check_gradients(calls, snp, jnp, {k: x for k, x in ARRAYS.items() if k != "i"})


def test_what_is_left_out_does_not_reach_a_gradient():
    def loss(x):
        rows = [f(x, 1) for f in (snp.nanmedian, snp.nanmean, snp.nanmax, snp.nanstd)]
        return snp.nansum(snp.stack(rows)) + snp.nansum(snp.interp(x, [-9, 9], [0, 0]))

    x = np.float32([[np.nan, np.nan, np.nan], [1, np.nan, 3]])
    assert_close(
        sp.evaluate(build(sp.grad(loss), sp.f32[2, 3]), x), np.float32([[0] * 3, [0.5, 0, 2.5]])
    )


def test_along_a_cut():
    def function(x, y):
        kept = x > 0
        some = x[kept]
        scalars = snp.median(some), snp.quantile(some, 0.25), snp.interp(2.5, some, y[kept])
        return snp.stack([*scalars, snp.nanmean(some), snp.nanmax(some, initial=np.nan)])

    program, y = build(function, sp.f32["n"], sp.f32["n"]), np.float32([10, 0, 20, 40])
    assert_close(run_both(program, np.float32([1, -5, 2, 6]), y), np.float32([2, 1.5, 22.5, 3, 6]))
    assert np.isnan(run_both(program, -y, y)).all()
    assert np.isnan(sp.evaluate(program, y[:0], y[:0])).all()


@pytest.mark.parametrize("method", ["lower", "higher"])
def test_rounding_moves_no_quantile_to_a_neighbour(method):
    fractions, x = [i / 100 for i in range(101)], np.arange(101, dtype=np.float32)
    program = build(lambda x: snp.quantile(x, fractions, method=method), sp.f32["n"])
    assert_close(sp.evaluate(program, x), x)


def test_where_numpy_raises_or_loses_an_infinity():
    def function(x, q):
        return snp.quantile(x, q), snp.median(x[:3]), snp.nanargmax(x[None] * np.nan, 1)

    x, q = np.float32([-np.inf, 1, np.inf, np.inf]), np.float32([0, 0.1, 1, 1.5, np.nan])
    quantiles, middle, index = sp.evaluate(build(function, sp.f32[4], sp.f32[5]), x, q)
    assert_close(quantiles, np.float32([-np.inf, -np.inf, np.inf, np.nan, np.nan]))
    assert (middle, index.tolist()) == (1, [-1])


@pytest.mark.parametrize("dtype", [sp.f16, sp.bf16, sp.f64], ids=str)
def test_a_float_keeps_its_dtype_and_literals_their_precision(dtype):
    def function(x):
        return snp.quantile(x, [0.1])[0], snp.interp(x, [0, 0.3], [0, 0.1])[0], snp.average(x)

    x = np.linspace(0.25, 1, 4097).astype(dtype)
    expected = np.array([0.325, 0.25 / 3, 0.625]).astype(dtype)
    assert_close(np.stack(sp.evaluate(build(function, dtype["n"]), x)), expected)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: snp.quantile(x, 50), ArgumentError.InvalidValue),
        (lambda x: snp.quantile(x, [0.5, np.nan]), ArgumentError.InvalidValue),
        (lambda x: snp.quantile(x, 0.5, method="hazen"), ArgumentError.InvalidValue),
        (lambda x: snp.quantile(x, 0.5j), InferenceError.UnsupportedDType),
        (lambda x: snp.median(x * 1j), InferenceError.UnsupportedDType),
        (lambda x: snp.average(x, weights=x[0]), InferenceError.RankMismatch),
        (lambda x: snp.average(x, 0, x[0]), InferenceError.ExtentMismatch),
        (lambda x: snp.interp(x, x, x), InferenceError.RankMismatch),
        (lambda x: snp.interp(x, x[0], x[:, 0]), InferenceError.ExtentMismatch),
        (lambda x: snp.interp(x, x[0], x[0], period=0), ArgumentError.InvalidValue),
        (lambda x: snp.interp(x * 1j, x[0], x[0]), InferenceError.UnsupportedDType),
        (lambda x: snp.nanmax(x[:0]), InferenceError.ExtentMismatch),
        (lambda x: snp.nanmax(x, where=x > 0), ArgumentError.InvalidValue),
        (lambda x: snp.nanmean(x, where=x), InferenceError.DTypeMismatch),
    ],
)
def test_bad_input(call, error):
    with pytest.raises((ArgumentError, ProgramBuildError.Metadata)) as caught:
        build(call, sp.f32[2, 3])
    assert isinstance(getattr(caught.value, "source", caught.value), error)
