"""Each op's rules, against differences, a loop and JAX, at symbolic extents down to zero."""

from functools import cache

import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, transforms
from semprog.autodiff.tangents import CONSTANT
from semprog.errors import LoweringError, ProgramBindingError
from semprog.ir.facts import kinds_of
from semprog.ir.internal import block_of
from semprog.ir.op import CORE_OPS
from tests.autodiff.cases_support import CASES, arrays_of, op, types_of

SIZES = (0, 1, 3, 6)
each_case = pytest.mark.parametrize("name", CASES)


@cache
def program_of(name):
    """The case, with a result for each float of any cut too, so that a cotangent can be given."""

    def flat(*xs):
        ys = [
            y
            for y in sp.ir.nests.flatten(CASES[name][0](*xs))[0]
            if y.dtype.kind in ("float", "complex")
        ]
        return [snp.sin(y).sum() if "cut" in str(y.type) else y for y in ys]

    return sp.trace(flat, *types_of(name))


def examples(name, sizes=SIZES):
    """Arguments that the case takes, with its results and a random tangent and cotangent."""
    random, found = np.random.default_rng(0), []

    def like(arrays):
        noise = (random.normal(size=(2, *x.shape)) for x in arrays)
        return [
            np.asarray(a + 1j * b if x.dtype.kind == "c" else a)
            for x, (a, b) in zip(arrays, noise, strict=True)
            if x.dtype.kind != "i"
        ]

    for size in sizes:
        try:
            ys = sp.evaluate(program_of(name), *(xs := arrays_of(name, size, random)))
        except ProgramBindingError.GuardViolated:
            continue
        found.append((xs, ys, like(xs), like(ys)))
    assert found
    return found


def moved(xs, dxs, step):
    given = iter(dxs)
    return [x if x.dtype.kind == "i" else x + step * next(given) for x in xs]


def close(actual, expected, tolerance=1e-5):
    for a, b in zip(actual, expected, strict=True):
        assert (np.shape(a), a.dtype) == (np.shape(b), b.dtype)
        np.testing.assert_allclose(a, b, tolerance, tolerance)


@each_case
def test_derivatives_match_differences_at_every_size_with_no_new_guard(name):
    program = program_of(name)
    pushed, pulled = (sp.apply(program, mode()) for mode in (transforms.jvp, transforms.vjp))
    assert set(pushed.guards) == set(pulled.guards) == set(program.guards)
    for xs, ys, dxs, cts in examples(name):
        after, before = (sp.evaluate(program, *moved(xs, dxs, step)) for step in (1e-6, -1e-6))
        with np.errstate(invalid="ignore"):
            slopes = [
                np.where(np.isfinite(y), (a - b) / 2e-6, 0)
                for y, a, b in zip(ys, after, before, strict=True)
            ]
        close(dys := sp.evaluate(pushed, *xs, *dxs), slopes)
        back = sp.evaluate(pulled, *xs, *cts).values()
        sides = (
            sum((a * b).real.sum() for a, b in zip(*pair, strict=True))
            for pair in ((dys, cts), (dxs, back))
        )
        np.testing.assert_allclose(*sides, 1e-9, 1e-9)


JAX_LACKS = {"reduce_window", "ReduceWindowMax dilated", "ReduceWindowMin dilated"}


@pytest.mark.parametrize("name", [name for name in CASES if name not in JAX_LACKS])
def test_gradients_match_jaxs_at_ties_too(name):
    ((xs, _, _, cts),) = examples(name, [3])
    if any(word in name.lower() for word in ("max", "min", "abs", "reductions", "sort", "top_k")):
        xs = [np.round(x) for x in xs]
    program = sp.apply(
        program_of(name), transforms.specialize(dict.fromkeys(block_of(program_of(name)).dims, 3))
    )
    if name in ("cuts", "cuts in bodies", "a carried cut"):
        run = sp.lower(sp.apply(program, transforms.vjp()))
        return close(
            run(*xs, *cts).values(),
            sp.evaluate(sp.apply(program, transforms.vjp()), *xs, *cts).values(),
        )
    with jax.enable_x64():
        expected = jax.jit(lambda xs, cts: jax.vjp(sp.lower(program), *xs)[1](cts))(xs, cts)
    found = sp.evaluate(sp.apply(program_of(name), transforms.vjp()), *xs, *cts).values()
    if name == "complex Acosh" and jax.__version_info__ < (0, 12):
        # That JAX has the wrong sign left of the imaginary axis, as differences show.
        expected = [np.asarray(expected[0]) * np.sign(xs[0].real)]
    return close(found, [x for x in expected if x.dtype != jax.dtypes.float0])


@pytest.mark.parametrize("name", [name for name in CASES if "cut" not in name])
def test_batching_matches_a_loop(name):
    program, random = program_of(name), np.random.default_rng(0)
    names, rows = [x.name for x in program.inputs], [arrays_of(name, 3, random) for _ in range(2)]
    for chosen in {tuple(names), *((name,) for name in names)}:
        own = [
            [x if n in chosen else first for n, x, first in zip(names, row, rows[0], strict=True)]
            for row in rows
        ]
        stacked = [
            np.stack(xs) if n in chosen else xs[0] for n, *xs in zip(names, *own, strict=True)
        ]
        expected = list(
            map(np.stack, zip(*(sp.evaluate(program, *row) for row in own), strict=True))
        )
        for size in ("batch", 2):
            close(
                sp.evaluate(sp.apply(program, transforms.vmap(chosen, dim=size)), *stacked),
                expected,
                1e-9,
            )


TESTED_BELOW = {ops.IgammaGradA, ops.Nextafter, ops.ReducePrecision, ops.While, ops.Zeta}
NO_INEXACT_OPERAND_OR_RESULT = {
    *(ops.Argmax, ops.Argmin, ops.Compare, ops.IsFinite, ops.ShapeOf),
    *(ops.PivotsToPermutation, ops.Threefry2x32),
}


def test_every_op_has_a_case_or_a_reason():
    seen = {type(node.op) for name in CASES for node in block_of(program_of(name)).all_nodes()}
    inexact = {cls for cls in CORE_OPS.values() if cls.arity != 0 and "float" in kinds_of(cls)}
    assert inexact - seen - CONSTANT - NO_INEXACT_OPERAND_OR_RESULT == TESTED_BELOW


@pytest.mark.parametrize(
    ("function", "slope"),
    [
        (lambda x: op(ops.Nextafter())(x, x + 1), 1),
        (op(ops.ReducePrecision(5, 10)), 1),
        (lambda x: sp.while_loop(lambda c: c < 9, lambda c: c * c, x), 32),
        (lambda x: op(ops.Zeta())(snp.full_like(x, 2), x), -2 * 0.2020569),
        (
            lambda x: op(ops.IgammaGradA())(snp.ones_like(x), x),
            np.exp(-2) * (np.log(2) + np.euler_gamma),
        ),
        (snp.stop_gradient, 0),
    ],
)
def test_known_slopes(function, slope):
    program = sp.apply(sp.trace(function, sp.f32[()]), transforms.jvp())
    np.testing.assert_allclose(sp.evaluate(program, 2, 1), slope, 1e-5)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: op(ops.Zeta())(a, a),
        lambda a: snp.linalg.svd(a).U,
        lambda a: snp.linalg.qr(a, "complete").Q,
        lambda a: a.at[np.int32([0, 0, 1])].multiply(a),
    ],
)
@pytest.mark.parametrize("mode", [transforms.jvp, transforms.vjp])
def test_what_has_no_derivative_is_refused(function, mode):
    with pytest.raises(LoweringError.NotDifferentiable):
        sp.apply(sp.trace(function, sp.f32[3, 2]), mode())
