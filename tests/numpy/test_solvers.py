"""Least squares, ranks, condition numbers, chains and the matrix exponential."""

from types import SimpleNamespace

import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
import pytest
import scipy.linalg

import semprog as sp
from semprog.errors import ArgumentError, InferenceError
from semprog.numpy import linalg
from tests.numpy.support import check_calls, check_gradients
from tests.support import assert_close, build, run_both

RANDOM = np.random.default_rng(0)
SHAPES = {"a": (3, 3), "tall": (5, 3), "b": (5, 2), "stack": (2, 3, 3)}
ARRAYS = {name: RANDOM.normal(size=shape).astype(np.float32) for name, shape in SHAPES.items()}


def joined(numpy, scipy):
    borrowed = {name: getattr(scipy, name) for name in ("expm", "lu_factor", "lu_solve")}
    return SimpleNamespace(**vars(numpy) | borrowed)


COMMON = """
lstsq(tall, b); lu_solve(lu_factor(a), tall.T, 1); expm(stack); cond(stack); matrix_rank(tall)
multi_dot([b.T, tall, a, a[0]])
"""
OTHERS = """
lstsq(tall, b[:, 0]); lstsq(tall * (1 + 2j), b + 1j); lstsq(tall.T, a)[::2]
lstsq(tall, b, 0.7)[::2]; lstsq(tall, b, -1); lstsq(tall[:, [0, 0, 1]], b, 1e-5)[::2]
lstsq(tall[:0], b[:0])[::2]; [lu_solve(lu_factor(a + 1j * a.T), a[0], trans) for trans in (0, 1, 2)]
lu_solve(lu_factor(a[::-1]), a); lu_solve(lu_factor(a[:0, :0]), a[:0]); expm(a * 0); expm(a * 1j)
expm(a[:1, :1]); expm(a[:0, :0]); expm(stack[:0]); expm(stack * np.float32([[[0.01]], [[2]]]))
cond(tall); cond(a * 0); cond(a * 0, 1)
[cond(stack, p) for p in (2, -2, 1, -1, np.inf, -np.inf, 'fro', 'nuc')]; cond(a * 1j, 1)
matrix_rank(stack); matrix_rank(tall @ tall.T, hermitian=True); matrix_rank(a, 1.0)
matrix_rank(a[0]); matrix_rank(stack, rtol=[0.1, 0.9]); matrix_rank(a * 0); multi_dot([a, a])
multi_dot([a[0], a, a[1]]); multi_dot([a[0], a[1]]); multi_dot([b[:, 0], tall, a, tall.T])
multi_dot([a[:, :0], a[:0], a])
"""


@pytest.mark.parametrize(("dtype", "symbolic"), [(np.float64, False), (np.float32, True)])
def test_functions_agree_with_numpy_and_scipy(dtype, symbolic):
    arrays = {name: x.astype(dtype) for name, x in ARRAYS.items()}
    check_calls(COMMON + OTHERS, linalg, joined(np.linalg, scipy.linalg), arrays, symbolic=symbolic)


def test_functions_on_jax():
    theirs = joined(np.linalg, scipy.linalg)
    check_calls(COMMON, linalg, theirs, ARRAYS, symbolic=True, on_jax=True)


def test_gradients():
    calls = "lstsq(tall, b); lu_solve(lu_factor(a), tall.T, 1); expm(a * 2) / 99; cond(a)"
    check_gradients(calls, linalg, joined(jnp.linalg, jax.scipy.linalg), ARRAYS, 1e-3)


def test_lu_solve_broadcasts_batches():
    program = build(
        lambda a, b: linalg.lu_solve(linalg.lu_factor(a), b), sp.f32["k", 3, 3], sp.f32[3, 3]
    )
    stack, b = ARRAYS["stack"], ARRAYS["a"]
    assert_close(sp.evaluate(program, stack, b), np.linalg.solve(stack, b))


def test_multi_dot_forms_no_large_matrix():
    program = build(lambda a, b: linalg.multi_dot([a, b, a]), sp.f32[99, 2], sp.f32[2, 99])
    assert max(y.size for each in program.operations for y in each.results) == 198


def test_expm_of_awkward_matrices():
    matrices = [[[1, 1e8], [0, -1]], [[-1e6, 0], [0, -2e6]], [[0, 1e30], [0, 0]], [[0, 9], [-9, 0]]]
    beyond = [[[-1e12, 0], [0, 0]], [[np.nan, 0], [0, 0]], [[np.inf, 0], [0, 0]]]
    found = run_both(build(linalg.expm, sp.f32["k", 2, 2]), np.float32(matrices + beyond))
    assert_close(found[:4], scipy.linalg.expm(np.array(matrices)).astype(np.float32))
    assert np.isnan(found[4:]).all()


def test_expm_has_a_gradient_at_zero():
    slope = build(sp.grad(lambda a: linalg.expm(a)[0, 1]), sp.f32[2, 2])
    assert sp.evaluate(slope, np.zeros((2, 2), np.float32)).tolist() == [[0, 1], [0, 0]]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: linalg.expm(x), InferenceError.ExtentMismatch),
        (lambda x: linalg.cond(x, 1), InferenceError.ExtentMismatch),
        (lambda x: linalg.cond(x[:0]), InferenceError.ExtentMismatch),
        (lambda x: linalg.cond(x @ x.T, 3), ArgumentError.InvalidValue),
        (lambda x: linalg.lstsq(x, x.T), InferenceError.ExtentMismatch),
        (lambda x: linalg.lstsq(x, 1.0), InferenceError.RankMismatch),
        (lambda x: linalg.lu_solve(x, x), ArgumentError.WrongType),
        (lambda x: linalg.lu_solve((x @ x.T, x[:, 0]), x), InferenceError.UnsupportedDType),
        (lambda x: linalg.lu_solve((x @ x.T, [0]), x), InferenceError.ExtentMismatch),
        (lambda x: linalg.matrix_rank(x, 1.0, rtol=1.0), ArgumentError.Signature),
        (lambda x: linalg.multi_dot([x]), ArgumentError.InvalidValue),
        (lambda x: linalg.multi_dot([x[:, :1], x]), InferenceError.ExtentMismatch),
        (lambda x: linalg.multi_dot([x, x[0], x]), InferenceError.RankMismatch),
    ],
)
def test_bad_input(call, error):
    with pytest.raises(sp.errors.SemprogError) as caught:
        build(call, sp.f32[2, 3])
    assert isinstance(getattr(caught.value, "source", caught.value), error)
