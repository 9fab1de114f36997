import inspect

import jax
import numpy as np
import pytest
import scipy.special

import semprog as sp
from semprog.errors import ArgumentError, ProgramBuildError
from semprog.numpy import special
from tests.elementwise_support import FLOATS
from tests.support import assert_close, build, run_both, type_of

ALONG_AXES = ["softmax", "log_softmax", "logsumexp"]
INSIDE = {"polygamma": [1.0, 2.0, 5.0], "zeta": [1.5, 2.0, 7.0], "betainc": [0.1, 0.5, 0.9, 3.0]}


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("name", sorted(set(special.__all__) - set(ALONG_AXES)))
def test_function_agrees_with_scipy(name, symbolic):
    ours = getattr(special, name)
    numbers = np.array(INSIDE.get(name, [x for x in FLOATS if (name, x) != ("gammaln", -np.inf)]))
    xs = np.meshgrid(*[numbers] * len(inspect.signature(ours).parameters), sparse=True)
    actual = sp.evaluate(build(ours, *(type_of(x, symbolic) for x in xs)), *xs)
    assert_close(actual, getattr(scipy.special, name)(*xs))


@pytest.mark.parametrize("axis", [None, -1, (2, 0), ()])
@pytest.mark.parametrize("name", ALONG_AXES)
def test_large_numbers_do_not_overflow(name, axis):
    x = np.random.default_rng(0).normal(1000, 3, (2, 3, 4))
    program = build(lambda x: getattr(special, name)(x, axis), type_of(x, symbolic=True))
    assert_close(sp.evaluate(program, x), getattr(scipy.special, name)(x, axis))


def test_logsumexp_with_weights_and_infinities():
    x = np.float32([[-np.inf, -np.inf, 0], [np.inf, 1, 0], [1, 2, np.inf], [np.nan, 1, 0]])
    weights = np.float32([1, 2, 0])
    program = build(lambda x: special.logsumexp(x, 1, weights, keepdims=True), sp.f32["n", 3])
    expected = np.float32([[-np.inf], [np.inf], [np.log(np.e + 2 * np.e**2)], [np.nan]])
    assert_close(run_both(program, x), expected)


def test_empty_axes():
    program = build(lambda x: (special.logsumexp(x), special.softmax(x)), sp.bf16["n"])
    total, weights = run_both(program, np.zeros(0, sp.bf16))
    assert (float(total), type_of(weights)) == (-np.inf, sp.bf16[0])


def test_gradients_at_awkward_points():
    def function(x):
        return special.logsumexp(x), special.log_expit(x), special.xlogy(x, 2)

    total, logistic, product = jax.jacrev(sp.lower(build(function, sp.f32[2])))(np.float32([0, 0]))
    assert_close(total, np.float32([0.5, 0.5]))
    assert_close(logistic, np.float32(np.eye(2) / 2))
    assert_close(product, np.float32(np.eye(2) * np.log(2)))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: special.erf(x * 1j), ProgramBuildError.Metadata),
        (lambda x: special.softmax(x * 1j), ProgramBuildError.Metadata),
        (lambda x: special.softmax(x, 1), ProgramBuildError.Metadata),
        (lambda x: special.logsumexp(x, keepdims="yes"), ArgumentError.WrongType),
        (lambda x: special.logsumexp(x, return_sign=True), ArgumentError.Signature),
    ],
)
def test_bad_input(function, error):
    with pytest.raises(error):
        build(function, sp.f32[2])


@pytest.mark.parametrize(("dtype", "on_jax"), [(np.float32, True), (np.float64, False)])
def test_the_normal_distribution_is_accurate_in_its_tails(dtype, on_jax):
    def function(x, p):
        slopes = sp.grad(lambda xs: special.log_ndtr(xs[0]).sum() + special.ndtri(xs[1]).sum())
        return special.log_ndtr(x), special.ndtri(p), *slopes([x, p])

    info = np.finfo(dtype)
    x = np.r_[-np.geomspace(1e4, 20, 9), np.linspace(-13, 5, 73)].astype(dtype)
    p = np.r_[np.geomspace(info.tiny * 1e3, 0.4, 99), 0.009, 0.011, 0.5, 0.995, 1 - info.eps]
    p = p.astype(dtype)
    z, ratio = scipy.special.ndtri(np.float64(p)), scipy.special.erfcx(-np.float64(x) / 2**0.5)
    slopes = (2 / np.pi) ** 0.5 / ratio, (2 * np.pi) ** 0.5 * np.exp(z * z / 2)
    expected = scipy.special.log_ndtr(np.float64(x)), z, *slopes
    program = build(function, type_of(x), type_of(p))
    for found in (sp.evaluate(program, x, p), *([sp.lower(program)(x, p)] if on_jax else [])):
        for have, want, ulps in zip(found, expected, (30, 10, 200, 2000), strict=True):
            np.testing.assert_allclose(have, want, ulps * info.eps)
