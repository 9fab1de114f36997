"""Traces and differentiates other libraries' functions. Run it with `SCIPY_ARRAY_API=1`."""

import sys
from types import SimpleNamespace

import array_api_extra as xpx
import einops.array_api as einops
import numpy as np
from scipy import fft, integrate, signal, special, stats
from scipy.spatial.transform import Rotation

import semprog as sp
from tests.numpy.support import assert_agree, calls_in, results

MODULES = {m.__name__.rpartition(".")[2]: m for m in (fft, integrate, signal, special, stats)}
LIBRARIES = SimpleNamespace(einops=einops, xpx=xpx, Rotation=Rotation, **MODULES)

ANY_SIZE = """
einops.rearrange(x, 'a (b c) -> b (c a)', c=2); einops.reduce(x, 'a b -> b', 'max')
einops.repeat(x, 'a b -> a k b', k=2); einops.pack([x, x[:, 0]], 'a *')[0]
einops.unpack(x, [(), (-1,)], 'a *')[1]
xpx.atleast_nd(x, ndim=3); xpx.cov(x); xpx.nan_to_num(x); xpx.sinc(x); xpx.union1d(x[0], x[1])
fft.fft(x).real; fft.rfft(x).imag; fft.irfft(x + 0j); fft.fftn(x).real; fft.hfft(x + 0j)
fft.fftshift(x); integrate.trapezoid(x); integrate.cumulative_trapezoid(x); special.softmax(x)
special.erf(x); special.ndtri(x / 3); special.log_ndtr(x); special.gammaln(x); special.xlogy(x, x)
Rotation.from_rotvec(x[:, :3]).apply(x[:, 1:])
"""
LITERAL_SIZE = """
xpx.kron(x, x); xpx.partition(x[0], 2)[2]; signal.fftconvolve(x[0], x[1]); stats.gmean(x)
stats.sem(x); stats.entropy(x); stats.trim_mean(x, 0.2); stats.zmap(x, x * x)
"""
REFUSED = """
special.logsumexp(x); stats.zscore(x); stats.pearsonr(x, x + 1); xpx.at(x, 0).set(1.0)
xpx.isclose(x, x + 0); Rotation.from_quat(x)
"""


def function_of(call):
    return lambda x: results(call, LIBRARIES, {"x": x})[0]


def check(call, rows):
    """The result is that on NumPy's arrays, and the gradient agrees with a difference of those."""
    function, random = function_of(call), np.random.default_rng(0)
    x, step = random.uniform(0.5, 2, (8, 4)), random.normal(0, 1e-6, (8, 4))

    def loss(x):
        return (function(x) ** 2).sum()

    program = sp.trace(lambda x: (function(x), sp.grad(loss)(x)), sp.f64[rows, 4])
    found, gradient = sp.evaluate(program, x)
    assert_agree(call, [found], [function(x)], 1e-9)
    change = (loss(x + step) - loss(x - step)) / 2
    np.testing.assert_allclose((gradient * step).sum(), change, 1e-5, err_msg=call)


if __name__ == "__main__":
    for calls, rows in ((ANY_SIZE, "n"), (LITERAL_SIZE, 8)):
        for call in calls_in(calls):
            check(call, rows)
    for call in calls_in(REFUSED):
        with sp.testing.raises(sp.errors.SemprogError):
            sp.trace(function_of(call), sp.f64[8, 4])
    assert "jax" not in sys.modules
