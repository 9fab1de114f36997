import string

import jax
import numpy as np
import pytest

import semprog as sp
from semprog import ops
from semprog.errors import ArgumentError, InferenceError, ProgramBindingError
from semprog.types.dtypes import BY_NAME
from tests.support import (
    assert_close,
    assert_refused,
    build_op,
    run_both,
    specified_constraints,
    type_of,
)

Dot = ops.DotGeneral
MATMUL = (1,), (0,)
A, B = sp.f32[2, 3], sp.f32[3, 4]

REFUSALS = [
    (Dot(*MATMUL), [A, sp.i32[3, 4]], "C1", InferenceError.DTypeMismatch),
    (Dot(*MATMUL, dtype=sp.f16), [A, B], "C2", InferenceError.UnsupportedDType),
    (Dot(*MATMUL, dtype=sp.i64), [A, B], "C2", InferenceError.UnsupportedDType),
    (Dot((), (), dtype=sp.bf16), [sp.f16[2], sp.f16[2]], "C2", InferenceError.UnsupportedDType),
    (Dot((-1,), (0,)), [A, B], "C3", InferenceError.AxisOutOfRange),
    (Dot((1,), (0,), (0,), (0,)), [A, B], "C3", InferenceError.RepeatedAxis),
    (Dot((1,), ()), [A, B], "C4", InferenceError.InvalidAttribute),
    (Dot((1,), (0,), (0,), ()), [A, B], "C4", InferenceError.InvalidAttribute),
    (Dot((0,), (0,)), [A, B], "C5", InferenceError.ExtentMismatch),
    (Dot((), (), (0,), (0,)), [sp.f32[1], B], "C5", InferenceError.ExtentMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: case[2])
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("contraction")


def test_an_unknown_precision_is_refused():
    with pytest.raises(ArgumentError.InvalidValue):
        Dot(*MATMUL, precision="tf32")


def run_together(cases, symbolic=False):
    """Runs many products on both backends, as one program. Their sums must be exact."""
    b, results, arrays = sp.Builder(), [], []
    for i, (op, lhs, rhs) in enumerate(cases):
        x, y = b.input(f"x{i}", type_of(lhs, symbolic)), b.input(f"y{i}", type_of(rhs, symbolic))
        results += b.add_op(op, x, y)
        arrays += [lhs, rhs]
    return run_both(b.freeze(results), *arrays, tolerance=0)


def test_any_pairing_of_axes_agrees_with_einsum():
    rng, cases, expected = np.random.default_rng(0), [], []
    for _ in range(20):
        letters = iter(string.ascii_letters)
        batch, summed, rows, columns = ([next(letters) for _ in range(n)] for n in rng.choice(3, 4))
        size = {k: rng.choice([0, 1, 2, 2, 3, 3, 3, 4]) for k in batch + summed + rows + columns}
        left, right = ("".join(rng.permutation(batch + summed + own)) for own in (rows, columns))
        arrays = [rng.integers(-4, 5, [size[k] for k in s]).astype("f") for s in (left, right)]
        axes = [[s.index(k) for k in role] for role in (summed, batch) for s in (left, right)]
        output = "".join(batch + [k for k in left + right if k in rows + columns])
        cases.append((Dot(*axes), *arrays))
        expected.append(np.einsum(f"{left},{right}->{output}", *arrays))
    for actual, want in zip(run_together(cases, symbolic=True), expected, strict=True):
        assert_close(actual, want, 0)


def test_every_dtype_and_wider_results():
    rng = np.random.default_rng(1)
    a, b = rng.integers(-100, 100, (2, 3)), rng.integers(-100, 100, (3, 2))
    pairs = [(dtype, dtype) for dtype in BY_NAME.values()]
    pairs += [(sp.i8, sp.i32), (sp.u8, sp.u64), (sp.bf16, sp.f32), (sp.c64, sp.c128)]
    cases = [(Dot(*MATMUL, dtype=wide), a.astype(own), b.astype(own)) for own, wide in pairs]
    for (op, lhs, rhs), result in zip(cases, run_together(cases), strict=True):
        exact = np.complex128 if op.dtype.kind == "complex" else np.int64
        assert_close(result, (lhs.astype(exact) @ rhs.astype(exact)).astype(op.dtype), 0)


def test_edges():
    def squared(x):
        return Dot((0,), (0,)), x, x

    special = np.float32([[np.inf, 1], [np.nan, 1], [1, 1]])
    *sums, outer, poisoned = run_together(
        [
            squared(np.ones(8192, np.float16)),
            squared(np.ones(8192, sp.bf16)),
            squared(np.ones(256, bool)),
            squared(np.int32([2**31 - 1, -(2**31)])),
            squared(np.int64([2**31 + 1])),
            (Dot((), ()), np.float32([0, 1]), np.float32([np.inf])),
            (Dot(*MATMUL), special, np.float32([0, 1])),
        ]
    )
    assert sums == [8192, 8192, True, 1, (2**31 + 1) ** 2]
    assert_close(outer, np.float32([[np.nan], [np.inf]]))
    assert_close(poisoned, np.float32([np.nan, np.nan, 1]))


def test_undecided_extents_are_guarded():
    program = build_op(Dot(*MATMUL), sp.f32[2, "n"], sp.f32["m", 4])
    assert list(program.guards) == [sp.Guard("n", "==", "m")]
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, np.ones((2, 3), "f"), np.ones((1, 4), "f"))


@pytest.mark.parametrize(
    ("keywords", "mark"),
    [({}, "HIGHEST"), ({"precision": "high"}, "HIGH"), ({"precision": "default"}, "DEFAULT")],
)
def test_f32_means_f32_unless_the_op_asks_for_less(keywords, mark):
    fn = jax.jit(sp.lower(build_op(Dot(*MATMUL, **keywords), A, B)))
    assert f"[{mark}, {mark}]" in fn.lower(np.ones(A.shape, "f"), np.ones(B.shape, "f")).as_text()


def test_gradient_under_vmap():
    rng = np.random.default_rng(2)
    xs, w = rng.normal(size=(5, 2, 3)).astype("f"), rng.normal(size=(3, 4)).astype("f")
    fn = sp.lower(build_op(Dot(*MATMUL), A, B))
    gradient = jax.jit(jax.vmap(jax.grad(lambda x: (fn(x, w)[0] ** 2).sum())))
    assert_close(gradient(xs), 2 * xs @ w @ w.T)
