import itertools
import subprocess
import sys

import jax
import numpy as np
import pytest

import semprog as sp
from semprog import ops
from semprog.backends.jax.table import RULES as JAX_RULES
from semprog.errors import InferenceError, ProgramBindingError
from tests.support import (
    ROOT,
    assert_close,
    assert_refused,
    build_op,
    run_both,
    specified_constraints,
    type_of,
)

m, n = sp.dim("m"), sp.dim("n")
DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
SQUARE = [ops.Cholesky(), ops.Eigh(), ops.Eig()]
FACTORISATIONS = [*SQUARE, ops.Lu(), ops.Qr(), ops.Svd()]
SOLVE, TRIDIAGONAL, PERMUTE = ops.TriangularSolve(), ops.TridiagonalSolve(), ops.PivotsToPermutation

REFUSALS = [
    *[(op, [sp.bf16[2, 2]], "C1", InferenceError.UnsupportedDType) for op in FACTORISATIONS],
    *[(op, [sp.f32[2]], "C2", InferenceError.RankMismatch) for op in FACTORISATIONS],
    *[(op, [sp.f32[n, n + 1]], "C3", InferenceError.ExtentMismatch) for op in SQUARE],
    (PERMUTE(2), [sp.i64[2]], "C1", InferenceError.DTypeMismatch),
    (PERMUTE(2), [sp.i32[()]], "C2", InferenceError.RankMismatch),
    (PERMUTE(2), [sp.i32[3]], "C3", InferenceError.ExtentMismatch),
    (SOLVE, [sp.i32[2, 2], sp.i32[2, 2]], "C1", InferenceError.UnsupportedDType),
    (SOLVE, [sp.f32[2], sp.f32[2]], "C2", InferenceError.RankMismatch),
    (SOLVE, [sp.f32[2, 3], sp.f32[2, 2]], "C3", InferenceError.ExtentMismatch),
    (SOLVE, [sp.f32[2, 2], sp.f64[2, 2]], "C4", InferenceError.DTypeMismatch),
    (SOLVE, [sp.f32[2, 2], sp.f32[2]], "C5", InferenceError.RankMismatch),
    (SOLVE, [sp.f32[2, 2], sp.f32[3, 2]], "C5", InferenceError.ExtentMismatch),
    (SOLVE, [sp.f32[1, 2, 2], sp.f32[3, 2, 2]], "C5", InferenceError.ExtentMismatch),
    (TRIDIAGONAL, [sp.f16[2]] * 3 + [sp.f16[2, 1]], "C1", InferenceError.UnsupportedDType),
    (TRIDIAGONAL, [sp.f32[2]] * 4, "C2", InferenceError.RankMismatch),
    (TRIDIAGONAL, [sp.f32[2]] * 3 + [sp.f32[3, 1]], "C3", InferenceError.ExtentMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("linalg")


def sample(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def dominant(shape, dtype):
    """Matrices of which either triangle stands for a positive definite one."""
    return sample(shape, dtype) + np.diag(8 + 3 * np.arange(shape[-1])).astype(dtype)


def adjoint(a):
    return a.mT.conj()


def hermitian(a, lower):
    strict = np.tril(a, -1) if lower else np.triu(a, 1)
    return strict + adjoint(strict) + a.real * np.eye(a.shape[-1], dtype=a.dtype)


def together(operations, *arrays):
    """One program, on symbolic extents, that gives the results of each op."""
    b = sp.Builder()
    inputs = [b.input(f"x{i}", type_of(x, symbolic=True)) for i, x in enumerate(arrays)]
    return b.freeze([b.add_op(op, *inputs) for op in operations])


def on_each_backend(operations, *arrays):
    """The results of each op on NumPy, then on JAX, of one type but with their own signs."""
    program = together(operations, *arrays)
    assert not program.guards
    expected = sp.evaluate(program, *arrays)
    actual = jax.tree.map(np.asarray, sp.lower(program)(*arrays))
    assert jax.tree.map(type_of, actual) == jax.tree.map(type_of, expected)
    return expected, actual


def assert_orthonormal(q):
    product = adjoint(q) @ q
    assert_close(product, np.broadcast_to(np.eye(q.shape[-1], dtype=q.dtype), product.shape))


RECTANGLES = [
    *zip([(2, 4, 3), (3, 5), (2, 1, 2, 3), (5, 2)], DTYPES, strict=True),
    *[(shape, np.float32) for shape in [(2, 3, 0), (0, 3), (0, 2, 3), (1, 1)]],
]
SQUARES = [
    *zip([(2, 4, 4), (3, 3), (2, 1, 3, 3), (5, 5)], DTYPES, strict=True),
    *[(shape, np.float32) for shape in [(2, 0, 0), (0, 2, 2), (1, 1)]],
]


@pytest.mark.parametrize(("shape", "dtype"), RECTANGLES)
def test_factors_of_a_rectangle(shape, dtype):
    a, k = sample(shape, dtype), min(shape[-2:])
    operations = [ops.Lu(), ops.Qr(), ops.Qr(True), ops.Svd(), ops.Svd(True), ops.Svd(True, False)]
    for (lu, pivots, order), *qrs, thin, full, (values,) in on_each_backend(operations, a):
        lower = np.tril(lu[..., :k], -1) + np.eye(shape[-2], k, dtype=dtype)
        assert_close(lower @ np.triu(lu[..., :k, :]), np.take_along_axis(a, order[..., None], -2))
        assert_close(sp.evaluate(together([PERMUTE(shape[-2])], pivots), pivots)[0][0], order)
        for (q, r), columns in zip(qrs, (k, shape[-2]), strict=True):
            assert q.shape[-1] == columns
            assert_orthonormal(q)
            assert_close(q @ np.triu(r), a)
            assert not np.tril(r, -1).any()
        for u, s, vh in thin, full:
            assert_orthonormal(u)
            assert_orthonormal(adjoint(vh))
            assert_close(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a)
            assert_close(s, values)
        assert (full[0].shape[-1], full[2].shape[-2]) == shape[-2:]
        assert_close(values, np.linalg.svdvals(a))


@pytest.mark.parametrize(("shape", "dtype"), SQUARES)
def test_factors_of_a_square(shape, dtype):
    a = dominant(shape, dtype)
    operations = [ops.Cholesky(), ops.Eigh(), ops.Eigh(False), ops.Eig(True), ops.Eig(True, False)]
    for (factor,), *eighs, (w, u, v), (w_left, u_left) in on_each_backend(operations, a):
        assert_close(factor, np.linalg.cholesky(hermitian(a, lower=True)))
        for (values, vectors), lower in zip(eighs, (True, False), strict=True):
            assert_orthonormal(vectors)
            assert_close(values, np.linalg.eigvalsh(hermitian(a, lower)))
            assert_close(hermitian(a, lower) @ vectors, vectors * values[..., None, :])
        assert_close(a @ v, v * w[..., None, :])
        assert_close(adjoint(a) @ u, u * w[..., None, :].conj())
        assert_close(adjoint(a) @ u_left, u_left * w_left[..., None, :].conj())
        assert_close(np.linalg.norm(v, axis=-2), np.ones_like(w.real))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_every_form_of_triangular_solve(dtype):
    a, b = dominant((2, 3, 3), dtype), sample((2, 3, 3), dtype, seed=1)
    forms = [ops.TriangularSolve(*flags) for flags in itertools.product([False, True], repeat=5)]
    for op, (x,) in zip(forms, run_both(together(forms, a, b), a, b), strict=True):
        t = np.tril(a) if op.lower else np.triu(a)
        t = np.where(np.eye(3, dtype=bool), 1, t) if op.unit_diagonal else t
        t = t.mT if op.transpose_a else t
        t = t.conj() if op.conjugate_a else t
        assert_close(t @ x if op.left_side else x @ t, b)


@pytest.mark.parametrize("shape", [(3, 2), (0, 2), (3, 0), (0, 3, 2), (2, 1, 2), (2, 4, 1)])
def test_solvers_on_any_shape(shape):
    *batch, size, _ = shape
    a = np.triu(np.tril(dominant((*batch, size, size), np.complex64), 1), -1)
    b = sample(shape, np.complex64)
    assert_close(np.triu(a) @ run_both(together([SOLVE], a, b), a, b)[0][0], b)
    diagonals = np.full((3, *shape[:-1]), np.nan, np.complex64)
    below, main, above = diagonals
    below[..., 1:], main[...], above[..., :-1] = (a.diagonal(k, -2, -1) for k in (-1, 0, 1))
    assert_close(a @ run_both(together([TRIDIAGONAL], *diagonals, b), *diagonals, b)[0][0], b)


def test_pivots_are_clamped():
    pivots = np.array([[2**31 - 1, -(2**31)], [-1, 3]], np.int32)
    (order,) = run_both(build_op(PERMUTE(3), type_of(pivots)), pivots)
    assert order.tolist() == [[1, 2, 0], [0, 2, 1]]


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(dtype):
    a = dominant((4, 4, 4), dtype)
    a[0, 2, 0], a[1, 0, 0], a[2] = np.nan, np.inf, -np.inf
    iterative = [ops.Svd(), ops.Svd(True), ops.Svd(compute_uv=False), ops.Eigh(), ops.Eig(True)]
    for results in on_each_backend([ops.Cholesky(), ops.Lu(), ops.Qr(), *iterative], a):
        for x in jax.tree.leaves(results[3:]):
            assert np.isnan(x[:3]).all()
        for factor in results[0][0], results[1][0], results[2][1]:
            assert not np.isfinite(factor[:3]).all(axis=(1, 2)).any()
        assert (np.sort(results[1][2]) == np.arange(4)).all()
        assert all(np.isfinite(x[3]).all() for x in jax.tree.leaves(results))


def test_what_is_not_read_may_hold_anything():
    a = dominant((3, 3), np.complex64)
    spoilt = np.where(np.tri(3, dtype=bool), a, np.nan)
    spoilt.imag[np.diag_indices(3)] = np.inf
    clean = on_each_backend([ops.Cholesky(), ops.Eigh()], a)
    jax.tree.map(assert_close, on_each_backend([ops.Cholesky(), ops.Eigh()], spoilt), clean)


@pytest.mark.parametrize("size", [1, 3])
def test_singular_matrices(size):
    zero, b = np.zeros((size, size), np.float32), np.ones((size, 2), np.float32)
    (factor,), (lu, *_) = run_both(together([ops.Cholesky(), ops.Lu()], zero), zero)
    assert_close(factor, np.tril(zero + np.nan))
    assert_close(lu, zero)
    assert not np.isfinite(run_both(together([SOLVE], zero, b), zero, b)).any()
    operands = zero[0], zero[0], zero[0], b
    assert not np.isfinite(on_each_backend([TRIDIAGONAL], *operands)).any()


def test_squareness_is_guarded():
    program = build_op(ops.Eigh(), sp.f32[m, 3])
    assert [x.type for x in program.outputs] == [sp.f32[3], sp.f32[3, 3]]
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, np.zeros((2, 3), np.float32))


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        (ops.Svd(), [(4, 3)]),
        (ops.Svd(), [(2, 3)]),
        *[(op, [(3, 3)]) for op in [*SQUARE, ops.Eigh(False), ops.Lu(), ops.Qr()]],
        (ops.TriangularSolve(conjugate_a=True), [(3, 3), (3, 2)]),
    ],
    ids=lambda x: getattr(x, "name", ""),
)
def test_gradients_match_differences_under_vmap(op, shapes):
    arrays = [sample((2, *s), np.complex128) + np.eye(*s) * [8, 11, 14][: s[1]] for s in shapes]
    steps = [1e-6 * sample(x.shape, x.dtype, seed=1) for x in arrays]
    one, batch = together([op], *(x[0] for x in arrays)), together([op], *arrays)

    def loss(results):
        """Blind to the phases of vectors."""
        return sum((abs(x) ** 3).sum() for x in results[0] if x.dtype.kind != "i")

    def moved(sign):
        return loss(sp.evaluate(batch, *(x + sign * h for x, h in zip(arrays, steps, strict=True))))

    with jax.enable_x64():
        gradients = jax.jit(jax.vmap(jax.grad(lambda xs: loss(sp.lower(one)(*xs)))))(arrays)
    change = sum((np.asarray(g) * h).real.sum() for g, h in zip(gradients, steps, strict=True))
    assert change == pytest.approx((moved(1) - moved(-1)) / 2, rel=1e-7)


def test_the_full_svd_of_a_rectangle_has_a_gradient_of_its_values():
    fn = sp.lower(build_op(ops.Svd(full_matrices=True), sp.f32[m, n]))
    gradient = jax.grad(lambda a: fn(a)[1].sum())
    assert_close(gradient(np.diag(np.float32([2, -1]))), np.diag(np.float32([1, -1])))
    u, _, vh = np.linalg.svd(a := np.float32([[1, 2], [3, 5], [0, 1]]), full_matrices=False)
    assert_close(gradient(a), u @ vh)


def test_the_gradient_of_a_matrix_that_is_not_finite_is_not_finite():
    fn = sp.lower(build_op(ops.Svd(compute_uv=False), sp.f32[2, 2]))
    a = np.array([[1, np.nan], [2, 3]], np.float32)
    assert np.isnan(jax.grad(lambda a: fn(a)[0].sum())(a)).any()


@pytest.mark.parametrize("op", FACTORISATIONS, ids=lambda op: op.name)
def test_rules_keep_single_precision_under_x64_and_take_symbolic_sizes(op):
    shape = jax.export.symbolic_shape("b, n, n")
    rule = jax.jit(lambda a: JAX_RULES[type(op)](op, a))
    with jax.enable_x64():
        exported = jax.export.export(rule, platforms=["cpu"])(
            jax.ShapeDtypeStruct(shape, np.float32)
        )
    expected = build_op(op, sp.f32["b", n, n]).outputs
    assert [x.dtype for x in exported.out_avals] == [x.dtype.storage for x in expected]


def test_scipy_is_imported_only_when_needed():
    code = "import sys, semprog; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
