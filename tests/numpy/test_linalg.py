import jax
import numpy as np
import pytest
import scipy.linalg

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ProgramBindingError, ProgramBuildError
from semprog.numpy import linalg as la
from tests.support import assert_close, build, run_both, type_of

DTYPES = [np.float32, np.float64, np.complex64, np.complex128]


def sample(shape, dtype=np.complex128, seed=0):
    real, imaginary = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def regular(shape, dtype=np.complex128):
    """Well conditioned matrices, whose elimination has to swap rows."""
    return sample(shape, dtype) / 4 + np.roll(np.eye(shape[-1], dtype=dtype), 1, axis=0) * 2


def results(function, *arrays):
    """What a function gives on exact extents, and on symbolic ones."""
    for symbolic in (False, True):
        yield sp.evaluate(build(function, *(type_of(x, symbolic) for x in arrays)), *arrays)


def assert_like(module, name, arrays, *args, **options):
    expected = getattr(module, name)(*arrays, *args, **options)
    for actual in results(lambda *xs: getattr(la, name)(*xs, *args, **options), *arrays):
        assert getattr(actual, "_fields", None) == getattr(expected, "_fields", None)
        for have, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
            assert_close(have, want)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (2, 3, 3), (4, 4), (0, 0), (0, 2, 2)])
def test_functions_of_a_square(shape, dtype):
    a = regular(shape, dtype)
    for name in ["inv", "det", "slogdet"]:
        assert_like(np.linalg, name, [a])
    for exponent in [0, 1, 2, 5, -3]:
        assert_like(np.linalg, "matrix_power", [a / 2], exponent)
    for upper in (False, True):
        assert_like(np.linalg, "cholesky", [a + 5 * np.eye(shape[-1], dtype=dtype)], upper=upper)
        assert_like(np.linalg, "eigvalsh", [a], "U" if upper else "L")


@pytest.mark.parametrize("shape", [(2, 4, 3), (2, 5), (3, 0)])
def test_functions_of_a_rectangle(shape):
    a, k = sample(shape), min(shape[-2:])
    for mode in ["reduced", "complete", "r"]:
        assert_like(np.linalg, "qr", [a], mode)
    assert_like(np.linalg, "svdvals", [a])
    assert_like(np.linalg, "svd", [a], compute_uv=False)
    assert_like(np.linalg, "pinv", [a])
    for full, thin in results(lambda a: (la.svd(a), la.svd(a, full_matrices=False)), a):
        assert (full.U.shape[-1], full.Vh.shape[-2]) == shape[-2:]
        assert_close(full.U[..., :k] * full.S[..., None, :] @ full.Vh[..., :k, :], a)
        assert_close(thin.U * thin.S[..., None, :] @ thin.Vh, a)


def test_eigensystems():
    a = sample((2, 3, 3), np.float64)
    upper = np.triu(a) + np.triu(a, 1).mT
    for eig, values, eigh in results(lambda a: (la.eig(a), la.eigvals(a), la.eigh(a, "U")), a):
        assert_close(np.sort(values), np.sort(np.linalg.eigvals(a).astype(complex)))
        for matrix, x in [(a, eig), (upper, eigh)]:
            assert_close(matrix @ x.eigenvectors, x.eigenvectors * x.eigenvalues[:, None])


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3, 3), (3,)),
        ((3, 3), (3, 2)),
        ((2, 3, 3), (3,)),
        ((3, 3, 3), (3, 3)),
        ((3, 3), (2, 3, 4)),
        ((2, 1, 3, 3), (4, 3, 1)),
        ((1, 1), (1,)),
        ((0, 0), (0, 2)),
        ((2, 2), (2, 0)),
    ],
)
def test_solve(a, b):
    assert_like(np.linalg, "solve", [regular(a), sample(b, np.float32)])


@pytest.mark.parametrize("trans", [0, 1, 2, "N", "T", "C"])
def test_solve_triangular(trans):
    a = sample((3, 3)) + 4 * np.eye(3)
    assert_like(scipy.linalg, "solve_triangular", [a, sample((3,))], trans)
    assert_like(scipy.linalg, "solve_triangular", [a, sample((3, 2))], trans, True, True)


def test_solve_triangular_broadcasts():
    a, b = np.triu(sample((2, 1, 3, 3)) + 4 * np.eye(3)), sample((4, 3, 2))
    for x in results(la.solve_triangular, a, b):
        assert_close(x, np.linalg.solve(a, b))


def test_lu_factor():
    assert_like(scipy.linalg, "lu_factor", [regular((4, 4))])


def test_singular_matrices_on_both_backends():
    def functions(a):
        return la.det(a), la.slogdet(a), la.slogdet(a * 1j), la.pinv(a), la.inv(a)

    a = np.array([[1, 2], [2, 4]], np.int32)
    det, real, complex_, pinv, inv = run_both(build(functions, type_of(a)), a)
    assert (det, real, complex_) == (0, (0, -np.inf), (0, -np.inf))
    assert_close(pinv, (a / 25).astype(np.float32))
    assert not np.isfinite(inv).any()


def test_det_does_not_overflow_on_the_way():
    a = np.diag(np.array([2.0**100, 2.0**100, 2.0**-100, -(2.0**-100)], np.float32))
    assert_close(sp.evaluate(build(la.det, type_of(a)), a), np.float32(-1))


def test_pinv_cutoffs():
    a = np.stack([np.diag([4.0, 2.0, 1.0])] * 2)
    assert_like(np.linalg, "pinv", [a], 0.25)
    assert_like(np.linalg, "pinv", [a], rtol=np.array([0.1, 0.6]))
    assert_like(np.linalg, "pinv", [0 * a])


def test_matrix_power_keeps_integers_exact():
    a = np.array([[1, 1], [1, 0]], np.int64)
    assert_like(np.linalg, "matrix_power", [a], 90)
    assert_like(np.linalg, "matrix_power", [a], 0)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("order", [None, 0, 1, -1, 2, -2, 3, 0.5, np.inf, -np.inf, "fro", "nuc"])
def test_norm(order, dtype):
    x = sample((2, 3, 4), dtype)
    x[0, 0, 0] = 0
    cases = [(x, None)] if order is None else []
    if order not in ("fro", "nuc"):
        cases += [(x[1, 0], None), (x, 1), (x, (-1,))]
    if order not in (0, 3, 0.5):
        cases += [(x[0], None), (x, (0, 2)), (x, (-1, 1))]
    for position, (array, axis) in enumerate(cases):
        with np.errstate(divide="ignore"):
            assert_like(np.linalg, "norm", [array], order, axis, position % 2 == 1)


def test_norms_of_nothing_and_of_short_floats():
    empty = np.zeros((0, 2), np.float32)
    for norms in results(lambda x: [la.norm(x, p) for p in (None, 1, 2, np.inf, "nuc")], empty):
        assert norms == [0] * 5
    for norm in results(la.norm, np.array([300, 400], np.float16)):
        assert_close(norm, np.float16(500))


@pytest.mark.parametrize(
    "function",
    [
        la.cholesky,
        la.qr,
        la.svd,
        la.svdvals,
        la.eigh,
        la.eigvalsh,
        la.eig,
        la.eigvals,
        la.lu_factor,
    ],
)
def test_a_factorisation_is_one_op(function):
    program = build(function, sp.f32["b", "n", "n"])
    assert (len(program.operations), len(program.guards)) == (1, 0)


def test_gradients_match_differences():
    def loss(a):
        parts = la.solve(a, a[0]), la.inv(a), la.det(a), la.det(snp.real(a)), la.pinv(a)
        return sum(snp.sum(abs(x + 2) ** 2) for x in parts)

    a, step = regular((3, 3)), 1e-6 * sample((3, 3), seed=1)
    program = build(loss, type_of(a, symbolic=True))
    with jax.enable_x64():
        gradient = np.asarray(jax.jit(jax.grad(sp.lower(program)))(a))
    change = (sp.evaluate(program, a + step) - sp.evaluate(program, a - step)) / 2
    assert (gradient * step).real.sum() == pytest.approx(change, rel=1e-7)


@pytest.mark.parametrize(
    ("function", "types", "shapes"),
    [
        (la.det, [("m", "n")], [(2, 3)]),
        (la.inv, [(1, "n")], [(1, 3)]),
        (lambda a: la.matrix_power(a, 1), [("m", 3)], [(1, 3)]),
        (la.solve, [("n", "n"), (1,)], [(2, 2), (1,)]),
        (la.solve, [(2, 2), ("n",)], [(2, 2), (3,)]),
    ],
)
def test_undecided_extents_are_guarded(function, types, shapes):
    program = build(function, *(sp.f32[shape] for shape in types))
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, *(np.ones(shape, np.float32) for shape in shapes))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda a: la.cholesky(a, upper="yes"), ArgumentError.WrongType),
        (lambda a: la.cholesky(a.astype(sp.f16)), ProgramBuildError.Metadata),
        (lambda a: la.qr(a, "raw"), ArgumentError.InvalidValue),
        (lambda a: la.qr(a, ["r"]), ArgumentError.InvalidValue),
        (lambda a: la.svd(a, hermitian=True), ArgumentError.Signature),
        (lambda a: la.svd(a[0]), ProgramBuildError.Metadata),
        (lambda a: la.eigh(a, "lower"), ArgumentError.InvalidValue),
        (lambda a: la.inv(a[:1]), ProgramBuildError.Metadata),
        (lambda a: la.det(a[0]), ProgramBuildError.Metadata),
        (lambda a: la.solve(a, a[:1]), ProgramBuildError.Metadata),
        (lambda a: la.solve(a, 1.0), ProgramBuildError.Metadata),
        (lambda a: la.solve(a, None), ArgumentError.WrongType),
        (lambda a: la.solve_triangular(a[0], a), ProgramBuildError.Metadata),
        (lambda a: la.solve_triangular(a, a, "H"), ArgumentError.InvalidValue),
        (lambda a: la.pinv(a, 0.1, rtol=0.1), ArgumentError.Signature),
        (lambda a: la.pinv(a, 1j), ProgramBuildError.Metadata),
        (lambda a: la.matrix_power(a, 0.5), ArgumentError.WrongType),
        (lambda a: la.norm(a, 3), ArgumentError.InvalidValue),
        (lambda a: la.norm(a, [1]), ArgumentError.WrongType),
        (lambda a: la.norm(a, "fro", 0), ArgumentError.InvalidValue),
        (lambda a: la.norm(a[None], 2), ArgumentError.InvalidValue),
        (lambda a: la.norm(a, axis=(0, 0)), ProgramBuildError.Metadata),
    ],
)
def test_bad_input(function, error):
    with pytest.raises(error):
        build(function, sp.f32[3, 3])


def pinv_gradient(a):
    program = sp.trace(lambda a: la.pinv(a).sum(), type_of(a))
    ours = sp.evaluate(sp.apply(program, sp.transforms.grad(["a"])), a)
    assert_close(jax.grad(sp.lower(program))(a), jax.tree.leaves(ours)[0], 1e-4)
    return jax.tree.leaves(ours)[0]


def test_pinv_has_a_gradient_where_singular_values_repeat():
    assert_close(pinv_gradient(np.float32([[1, 1], [1, -1]])), np.float32([[-1, 0], [0, 0]]))
    assert_close(pinv_gradient(np.eye(3, dtype=np.float32)), -np.ones((3, 3), np.float32))


@pytest.mark.parametrize("shape", [(2, 4), (4, 2), (2, 3, 3)])
def test_the_gradient_of_pinv_is_jaxs(shape):
    a = sample(shape, np.float32)
    assert_close(pinv_gradient(a), jax.grad(lambda a: jax.numpy.linalg.pinv(a).sum())(a), 1e-3)
