"""Ops whose function bodies cancel, overflow or need 64 bits, beside their formulas in float64."""

import jax
import numpy as np
import pytest

import semprog as sp
from tests.onnx.test_neural import case, i64

FAR = (1e4 + np.random.default_rng(0).normal(size=(2, 4, 3, 5))).astype(np.float32)
GAINS = np.float32([1, 2, 3, 4])
ONES = np.ones((3, 5), np.float32)
EXTREMES = np.float32([-1e3, -20, -1e-3, 0, 1e-3, 20, 1e3])


def imported(op, opset, x, *stored, **attributes):
    return sp.from_onnx(case(op, opset, (x.dtype.type, x.shape), *stored, **attributes).model())


def standard(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def grouped(x):
    return standard(x.reshape(2, 2, -1), 2).reshape(x.shape)


def by_channel(x, gains):
    return x * gains[:, None, None] + gains[:, None, None]


@pytest.mark.parametrize(
    ("op", "opset", "stored", "attributes", "formula"),
    [
        ("LayerNormalization", 17, [ONES, ONES], {"axis": 2}, lambda x: standard(x, (2, 3)) + 1),
        ("LayerNormalization", 17, [ONES[0]], {"axis": 1}, lambda x: standard(x, (1, 2, 3))),
        (
            "GroupNormalization",
            18,
            [GAINS[:2]] * 2,
            {"num_groups": 2},
            lambda x: by_channel(grouped(x), GAINS[:2].repeat(2)),
        ),
        (
            "GroupNormalization",
            21,
            [GAINS] * 2,
            {"num_groups": 2},
            lambda x: by_channel(grouped(x), GAINS),
        ),
        (
            "InstanceNormalization",
            6,
            [GAINS] * 2,
            {},
            lambda x: by_channel(standard(x, (2, 3)), GAINS),
        ),
        ("MeanVarianceNormalization", 9, [], {}, lambda x: standard(x, (0, 2, 3), 0)),
        ("MeanVarianceNormalization", 13, [], {"axes": [-1]}, lambda x: standard(x, 3, 0)),
    ],
)
def test_a_mean_far_greater_than_the_deviation(op, opset, stored, attributes, formula):
    program = imported(op, opset, FAR, *stored, **attributes)
    for result in (sp.evaluate(program, FAR), sp.lower(program)(FAR)):
        np.testing.assert_allclose(result["y0"], formula(FAR.astype(np.float64)), atol=0.02)


@pytest.mark.parametrize(
    ("op", "opset", "stored", "formula"),
    [
        ("LayerNormalization", 17, [np.ones(5)], lambda x: standard(x, 3, np.float32(1e-5))),
        ("RMSNormalization", 23, [np.ones(5)], lambda x: x / np.sqrt((x * x).mean(3))[..., None]),
        ("ReduceL2", 18, [i64(3)], lambda x: np.linalg.norm(x, axis=3, keepdims=True)),
    ],
)
def test_doubles_stay_doubles(op, opset, stored, formula):
    x = FAR.astype(np.float64) + 1e-5
    result = sp.evaluate(imported(op, opset, x, *stored), x)["y0"]
    np.testing.assert_allclose(result, formula(x), 1e-10)


@pytest.mark.parametrize(
    ("op", "expected"),
    [("ReduceL2", 8e3), ("ReduceLogSum", np.log(8e4)), ("ReduceLogSumExp", 800 + np.log(100))],
)
def test_halves_overflow_only_where_the_result_does(op, expected):
    x = np.full(100, 800, np.float16)
    np.testing.assert_allclose(sp.evaluate(imported(op, 18, x), x)["y0"], expected, 1e-3)


@pytest.mark.parametrize(
    ("op", "formula"), [("ReduceL1", abs), ("ReduceSumSquare", np.square), ("ReduceMax", np.array)]
)
def test_a_reduction_over_no_axes_keeps_its_other_steps(op, formula):
    program = imported(op, 18, EXTREMES, noop_with_empty_axes=1)
    np.testing.assert_array_equal(sp.evaluate(program, EXTREMES)["y0"], formula(EXTREMES))


def elu(x):
    return np.maximum(x, 0) + np.expm1(np.minimum(x, 0))


@pytest.mark.parametrize(
    ("op", "attributes", "formula"),
    [
        ("Celu", {"alpha": 2.0}, lambda x: 2 * elu(x / 2)),
        ("Elu", {}, elu),
        ("Selu", {"alpha": 1.0, "gamma": 3.0}, lambda x: 3 * elu(x)),
        ("Softplus", {}, lambda x: np.logaddexp(x, 0)),
        ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
        ("LogSoftmax", {}, lambda x: x - np.logaddexp.reduce(x)),
    ],
)
def test_activations_and_their_derivatives_in_32_bits(op, attributes, formula):
    fn = sp.lower(imported(op, 22, EXTREMES, **attributes))
    x, step = EXTREMES.astype(np.float64), 1e-6 * np.eye(len(EXTREMES))
    slopes = np.transpose([(formula(x + h) - formula(x - h)) / 2e-6 for h in step])
    np.testing.assert_allclose(fn(EXTREMES)["y0"], formula(x), 1e-5)
    np.testing.assert_allclose(jax.jacrev(fn)(EXTREMES)["y0"], slopes, atol=1e-5)


def test_log_softmax_has_its_curvature_where_peaks_tie():
    x = np.float32([1, 1, 0])
    fn, p = sp.lower(imported("LogSoftmax", 13, x)), np.exp(x) / np.exp(x).sum()
    hessian = jax.hessian(lambda x: fn(x)["y0"][0])(x)
    np.testing.assert_allclose(hessian, np.outer(p, p) - np.diag(p), atol=1e-6)
