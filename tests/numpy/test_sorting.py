import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, InferenceError, ProgramBindingError, ProgramBuildError
from tests.support import assert_close, build, run_both, type_of

POOL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, 2, 3], np.float32)
X = np.random.default_rng(0).choice(POOL, (3, 7))

on_both_extents = pytest.mark.parametrize("symbolic", [False, True])


@on_both_extents
@pytest.mark.parametrize("keywords", [{}, {"axis": 0}, {"axis": None}], ids=str)
def test_sort_and_argsort(keywords, symbolic):
    def both(x):
        return snp.sort(x, kind="heapsort", **keywords), snp.argsort(x, stable=True, **keywords)

    values, order = sp.evaluate(build(both, type_of(X, symbolic)), X)
    assert_close(values, np.sort(X, **keywords))
    assert_close(order, np.argsort(X, stable=True, **keywords).astype(np.int32))


def test_sort_is_one_op():
    assert len(build(snp.sort, sp.f32["n", "m"]).operations) == 1


def test_an_index_never_wraps():
    program = build(lambda x: snp.argsort(x, dtype=sp.u8), sp.f32["n"])
    assert_close(sp.evaluate(program, np.zeros(256, np.float32)), np.arange(256, dtype=np.uint8))
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, np.zeros(257, np.float32))


def test_top_k():
    program = build(lambda x: [*snp.top_k(x, 2), *snp.top_k(x, "n", axis=0)], sp.i32["n", 3])
    assert [y.tolist() for y in sp.evaluate(program, [[1, 7, 7], [4, 9, 2]])] == [
        [[7, 7], [9, 4]],
        [[1, 2], [1, 0]],
        [[4, 9, 7], [1, 7, 2]],
        [[1, 1, 0], [0, 0, 1]],
    ]


@on_both_extents
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(side, symbolic):
    for a in (np.sort(X, None), np.arange(3, dtype=np.int8), POOL[:0]):
        for v in (X, POOL, POOL[:0], np.array(1, np.int32)):
            types = type_of(a, symbolic), type_of(v, symbolic)
            found = sp.evaluate(build(lambda a, v: snp.searchsorted(a, v, side), *types), a, v)
            assert_close(found, np.searchsorted(a, v, side).astype(np.int32))


def test_searchsorted_on_jax():
    assert (
        run_both(build(lambda a: snp.searchsorted(a, 2.5), sp.i32["n"]), np.int32([1, 2, 3])) == 2
    )


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: snp.sort(x, 2), InferenceError.AxisOutOfRange),
        (lambda x: snp.sort(x, kind="bubble"), ArgumentError.InvalidValue),
        (lambda x: snp.sort(x, order="field"), ArgumentError.Signature),
        (lambda x: snp.argsort(x, stable=1), ArgumentError.WrongType),
        (lambda x: snp.argsort(x, dtype=sp.f32), InferenceError.UnsupportedDType),
        (lambda x: snp.top_k(x, 4), InferenceError.ExtentMismatch),
        (lambda x: snp.top_k(x, x), ArgumentError.WrongType),
        (lambda x: snp.searchsorted(x, 1), InferenceError.RankMismatch),
        (lambda x: snp.searchsorted([1], x, "middle"), ArgumentError.InvalidValue),
    ],
)
def test_bad_input(call, error):
    with pytest.raises((ArgumentError, ProgramBuildError.Metadata)) as caught:
        build(call, sp.i32[2, 3])
    assert isinstance(getattr(caught.value, "source", caught.value), error)
