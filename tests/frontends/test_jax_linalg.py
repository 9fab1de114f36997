from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.lax import linalg

import semprog as sp
from tests.support import assert_close, type_of


def sample(*shape):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imaginary + 6 * np.eye(*shape[-2:])).astype(np.complex64)


SQUARE, TALL = sample(2, 3, 3), sample(2, 4, 3)
SVD_WITHOUT_ALGORITHM = {"full_matrices": True, "compute_uv": False, "subset_by_index": None}


def magnitudes(function):
    """`function`, blind to the phases of the vectors that it gives."""
    return lambda *args: jax.tree.map(abs, function(*args))


def tridiagonal(a, **options):
    return linalg.tridiagonal_solve(a[:, 0] / 9, a[:, 1] + 9, a[:, 2] / 9, a, **options)


CASES = {
    "cholesky": (linalg.cholesky, SQUARE),
    "cholesky of a triangle": (partial(linalg.cholesky, symmetrize_input=False), SQUARE),
    "lu": (linalg.lu, TALL[:, ::-1]),
    "pivots": (lambda a: linalg.lu_pivots_to_permutation(linalg.lu(a)[1], 5), SQUARE[:, ::-1]),
    "qr": (magnitudes(linalg.qr), TALL),
    "reduced qr": (magnitudes(partial(linalg.qr, full_matrices=False)), TALL),
    "svd": (magnitudes(linalg.svd), TALL),
    "reduced svd": (magnitudes(partial(linalg.svd, full_matrices=False)), TALL),
    "singular values": (partial(linalg.svd, compute_uv=False), TALL),
    "svd_p": (lambda a: linalg.svd_p.bind(a, **SVD_WITHOUT_ALGORITHM), TALL),
    "eigh": (magnitudes(partial(linalg.eigh, lower=False, symmetrize_input=False)), SQUARE),
    "eig": (magnitudes(linalg.eig), SQUARE),
    "left eig": (magnitudes(partial(linalg.eig, compute_right_eigenvectors=False)), SQUARE),
    "triangular": (lambda a: linalg.triangular_solve(a, a, lower=True, conjugate_a=True), SQUARE),
    "tridiagonal": (tridiagonal, SQUARE),
}


def opaque(program):
    return [o for o in program.operations if isinstance(o.op, sp.ExtensionOp)]


def assert_same(program, function, a):
    jax.tree.map(assert_close, sp.evaluate(program, a), jax.jit(function)(a))


@pytest.mark.parametrize("name", CASES)
def test_primitive(name):
    function, a = CASES[name]
    exact, symbolic = sp.from_jax(function, a), sp.from_jax(function, sp.c64["b", *a.shape[1:]])
    assert not opaque(exact) + opaque(symbolic)
    expected = jax.jit(function)(a)
    for program in exact, symbolic:
        jax.tree.map(assert_close, sp.evaluate(program, a), expected)


def test_symbolic_rows_and_columns():
    def function(a):
        return linalg.lu(a), linalg.svd(a, compute_uv=False)

    program = sp.from_jax(function, type_of(TALL, symbolic=True))
    assert not opaque(program)
    assert_same(program, function, TALL.mT)


def test_the_primitives_of_a_gradient():
    def loss(a):
        factors = jnp.linalg.cholesky(a), *jnp.linalg.svd(a), *jnp.linalg.eigh(a)
        return sum((abs(x) ** 3).mean() for x in factors) / 100

    program = sp.from_jax(jax.grad(loss), SQUARE)
    assert not opaque(program)
    assert_same(program, jax.grad(loss), SQUARE)


@pytest.mark.parametrize(
    "function",
    [
        partial(linalg.qr, pivoting=True),
        partial(linalg.svd, algorithm=linalg.SvdAlgorithm.QR),
        partial(tridiagonal, perturb_singular=True),
    ],
)
def test_what_the_ops_do_not_offer_stays_opaque(function):
    assert len(opaque(sp.from_jax(function, SQUARE))) == 1


def test_a_half_precision_triangular_solve_is_widened():
    a, b = jnp.float16([[2, 1], [0, 4]]), jnp.float16([[1, 3]])
    program = sp.from_jax(linalg.triangular_solve, a, b)
    assert not opaque(program)
    for result in (sp.evaluate(program, a, b), sp.lower(program)(a, b)):
        assert_close(result, np.float16([[0.5, 0.625]]), 0)


@pytest.mark.parametrize("function", [linalg.eigh, partial(linalg.svd, full_matrices=False)])
def test_only_the_whole_range_of_values_is_translated(function):
    assert not opaque(sp.from_jax(partial(function, subset_by_index=(0, 3)), SQUARE))
    assert opaque(sp.from_jax(partial(function, subset_by_index=(1, 3)), SQUARE))
