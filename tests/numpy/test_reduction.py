import warnings

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, InferenceError, ProgramBindingError, ProgramBuildError
from tests.support import assert_close, build, run_both, type_of

X = np.random.default_rng(0).integers(-2, 4, (2, 3, 4)).astype(np.float32)
MASK = np.array([[True, False, True, True], [False] * 4, [True] * 4])
ONE_AXIS = ["argmax", "argmin", "cumsum", "cumprod"]
NARROWED = {"int64": np.int32, "uint64": np.uint32, "float64": np.float32}
REDUCTIONS = [
    name
    for name in snp.__all__
    if getattr(getattr(snp, name), "__module__", "").endswith("_reduction")
]


def check(name, x, symbolic=False, **keywords):
    """The function gives what NumPy's does, but in 32 bits where that takes 64 unasked."""
    with warnings.catch_warnings(action="ignore"):
        expected = np.asarray(getattr(np, name)(x, **keywords))
    if expected.dtype != x.dtype and "dtype" not in keywords:
        expected = expected.astype(NARROWED.get(expected.dtype.name, expected.dtype))
    program = build(lambda x: getattr(snp, name)(x, **keywords), type_of(x, symbolic))
    assert_close(sp.evaluate(program, x), expected)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_axes(name, symbolic):
    for axis in [None, 0, -1] + ([] if name in ONE_AXIS else [(2, 0), ()]):
        check(name, X, symbolic, axis=axis)
        if not name.startswith("cum"):
            check(name, X, symbolic, axis=axis, keepdims=True)
    check(name, np.array(2.5, np.float32))


@pytest.mark.parametrize("name", REDUCTIONS)
def test_dtypes(name):
    for dtype in (bool, np.int8, np.uint16, np.int32, np.float16, np.float64):
        if (name, dtype) != ("ptp", bool):
            check(
                name,
                np.abs(X * 30).astype(dtype) if "prod" not in name else X.astype(dtype),
                axis=1,
            )
    if "max" not in name and "min" not in name and name != "ptp":
        check(name, X + 1j * X[::-1], axis=1)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("names", "keywords"),
    [
        ("sum prod any all mean var std", {"where": MASK}),
        ("sum prod max min", {"initial": 2}),
        ("sum prod max min", {"initial": 2, "where": MASK, "keepdims": True}),
        ("sum prod cumsum cumprod", {"dtype": np.int8}),
        ("sum prod cumsum cumprod", {"dtype": np.bool_}),
        ("sum cumsum mean var std", {"dtype": np.float64}),
        ("var std", {"ddof": 1}),
        ("var std", {"ddof": 3.5, "where": MASK}),
        ("var std", {"ddof": 9}),
    ],
)
def test_keywords(names, keywords, symbolic):
    for name in names.split():
        for axis in (None, 2):
            check(name, X, symbolic, axis=axis, **keywords)


@pytest.mark.parametrize("symbolic", [False, True])
def test_empty_axes(symbolic):
    x = np.zeros((2, 0), np.float32)
    for name in ["sum", "prod", "any", "all", "mean", "var", "count_nonzero", "cumsum"]:
        check(name, x, symbolic, axis=1)
    check("max", x, symbolic, axis=1, initial=3)
    check("max", x, symbolic, axis=0)


@pytest.mark.parametrize("function", [snp.max, snp.min, snp.ptp, snp.argmax, snp.argmin])
def test_an_extreme_needs_an_element(function):
    for _ in range(2):  # The second call takes the remembered op.
        with pytest.raises(ProgramBindingError.GuardViolated):
            sp.evaluate(build(function, sp.f32["n"]), np.zeros(0, np.float32))
    with pytest.raises(ProgramBuildError.Metadata, match="must not be empty"):
        build(function, sp.f32[2, 0])


def test_half_precision_statistics_do_not_overflow():
    x = np.tile(np.array([600, 1400], np.float16), 40_000)
    assert run_both(build(lambda x: (snp.mean(x), snp.std(x)), sp.f16["n"]), x) == (1000, 400)


def test_a_value_serves_as_mask_and_initial():
    program = build(lambda x, s: snp.min(x, 1, initial=s, where=x > 0), type_of(X), sp.f32[()])
    assert_close(run_both(program, X, 2.5), np.min(X, 1, initial=2.5, where=X > 0))


def test_an_index_takes_a_dtype():
    assert run_both(build(lambda x: snp.argmax(x, dtype=sp.i64), type_of(X)), X).dtype == np.int64


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", *ONE_AXIS])
def test_the_common_case_is_one_op(name):
    assert len(build(lambda x: getattr(snp, name)(x, -1), sp.f32["n", "m"]).operations) == 1


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: snp.sum(x, 2), InferenceError.AxisOutOfRange),
        (lambda x: snp.sum(x, (1, -1)), InferenceError.RepeatedAxis),
        (lambda x: snp.sum(x, 1.0), ArgumentError.WrongType),
        (lambda x: snp.sum(x, keepdims="no"), ArgumentError.WrongType),
        (lambda x: snp.sum(x, out=x), ArgumentError.Signature),
        (lambda x: snp.sum(x, dtype="text"), ArgumentError.WrongType),
        (lambda x: snp.sum(x, where=x), InferenceError.DTypeMismatch),
        (lambda x: snp.sum(x, where=x != x + 1), ArgumentError.WrongType),
        (lambda x: snp.sum(x, where=[True] * 5), InferenceError.ExtentMismatch),
        (lambda x: snp.sum(x, 0, initial=[1, 2, 3]), InferenceError.RankMismatch),
        (lambda x: snp.max(x, initial=0.5), ArgumentError.InvalidValue),
        (lambda x: snp.max(x, where=x > 0), ArgumentError.InvalidValue),
        (lambda x: snp.max(x * 1j, ()), InferenceError.UnsupportedDType),
        (lambda x: snp.argmax(x, (0, 1)), ArgumentError.WrongType),
        (lambda x: snp.cumsum(x, -3), InferenceError.AxisOutOfRange),
        (lambda x: snp.mean(x, dtype=sp.i32), InferenceError.UnsupportedDType),
        (lambda x: snp.var(x * 1j, dtype=sp.f32), InferenceError.UnsupportedDType),
        (lambda x: snp.var(x, ddof="1"), ArgumentError.WrongType),
        (lambda x: snp.any("x", where=x > 0), ArgumentError.WrongType),
    ],
)
def test_bad_input(call, error):
    with pytest.raises((ArgumentError, ProgramBuildError.Metadata)) as caught:
        build(call, sp.i32[2, 3])
    assert isinstance(getattr(caught.value, "source", caught.value), error)
