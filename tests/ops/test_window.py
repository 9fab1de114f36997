import jax
import numpy as np
import pytest
from jax import lax

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from semprog.errors import InferenceError, ProgramBindingError
from semprog.numpy._recording import current
from tests.support import (
    assert_close,
    assert_refused,
    build,
    build_op,
    run_both,
    specified_constraints,
    type_of,
)

POOLS = [ops.ReduceWindowSum, ops.ReduceWindowMax, ops.ReduceWindowMin]
SCALAR, VECTOR = sp.f32[()], sp.f32[3]
ADD = build(snp.add, SCALAR, SCALAR)
NOT_SCALAR = build(lambda a, b: snp.sum(a + np.ones(2, np.float32)), SCALAR, SCALAR)
Unsupported, Invalid = InferenceError.UnsupportedDType, InferenceError.InvalidAttribute
Rank, Extent = InferenceError.RankMismatch, InferenceError.ExtentMismatch

REFUSALS = [
    (ops.ReduceWindowSum((1,)), [sp.bool_[3]], "C1", Unsupported),
    (ops.ReduceWindowSum((1, 1)), [VECTOR], "C2", Rank),
    (ops.ReduceWindowSum((1,), ()), [VECTOR], "C2", Rank),
    (ops.ReduceWindowMax((1,)), [sp.c64[3]], "C1", Unsupported),
    (ops.ReduceWindowMax((0,)), [VECTOR], "C2", Extent),
    (ops.ReduceWindowMax((1,), (0,)), [VECTOR], "C2", Invalid),
    (ops.ReduceWindowMin((1,)), [sp.c64[3]], "C1", Unsupported),
    (ops.ReduceWindowMin((1,), padding=((-2, -2),)), [VECTOR], "C2", Extent),
    (ops.ReduceWindow((ADD,), (1,)), [VECTOR], "C1", Invalid),
    (
        ops.ReduceWindow((ADD,), (1,)),
        [VECTOR] * 2 + [SCALAR] * 2,
        "C2",
        InferenceError.BodyMismatch,
    ),
    (ops.ReduceWindow((NOT_SCALAR,), (1,)), [VECTOR, SCALAR], "C3", Invalid),
    (ops.ReduceWindow((ADD,), (1,), base_dilation=(0,)), [VECTOR, SCALAR], "C4", Invalid),
    (ops.SelectAndGatherAdd((1,)), [sp.i32[3]] * 2, "C1", Unsupported),
    (ops.SelectAndGatherAdd(()), [VECTOR] * 2, "C2", Rank),
    (ops.SelectAndGatherAdd((1,)), [sp.f32[2], VECTOR], "C3", Extent),
    (ops.SelectAndScatterAdd((1,)), [sp.c64[3]] * 2, "C1", Unsupported),
    (ops.SelectAndScatterAdd(()), [VECTOR] * 2, "C2", Rank),
    (ops.SelectAndScatterAdd((2,)), [VECTOR] * 2, "C3", Extent),
    (ops.SelectAndScatterAdd((1,), window_dilation=(2,)), [VECTOR] * 2, "C4", Invalid),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("window")


def every_op(x, *geometry):
    """The results of each window op that accepts `x`. Distinct numbers show what was selected."""
    b, kind = current(), x.dtype.kind

    def numbered(like):
        return snp.reshape(snp.arange(like.size) + 1, like.shape).astype(x.dtype)

    results = [b.add_op(cls(*geometry), x)[0] for cls in POOLS if kind in cls._kinds]
    for select in ("max", "min"):
        if kind == "float":
            results += b.add_op(ops.SelectAndGatherAdd(*geometry, select=select), numbered(x), x)
        if kind not in ("bool", "complex") and len(geometry) <= 3:
            op = ops.SelectAndScatterAdd(*geometry, select=select)
            results += b.add_op(op, numbered(results[0]), x)
    if x.dtype == sp.f32:
        results += b.add_op(ops.ReduceWindow((ADD,), *geometry), x, b.constant(0.0))
    return results


def edges(dtype, shape):
    """Elements drawn, with many ties, from the extreme values of a dtype."""
    if dtype.kind in ("signed", "unsigned"):
        pool = [np.iinfo(dtype.storage).min, np.iinfo(dtype.storage).max, 1, 2]
    else:
        pool = [0, 0, 1, 2, -1, -2] + [np.nan, np.inf, -np.inf] * (dtype.kind == "float")
    return np.random.default_rng(1).choice(np.array(pool, dtype.storage), shape)


@pytest.mark.parametrize(
    "dtype", [sp.bool_, sp.i8, sp.u64, sp.f16, sp.bf16, sp.f64, sp.c64], ids=str
)
def test_backends_agree_on_every_kind_of_dtype(dtype):
    x = edges(dtype, (24,))
    run_both(build(lambda x: every_op(x, (2,), (1,), ((2, 1),)), type_of(x)), x)


@pytest.mark.parametrize(
    ("shape", "geometry"),
    [
        ((5, 6), [(2, 3), (2, 1), ((1, 0), (2, 2))]),
        ((5, 6), [(2, 2), (1, 2), ((-1, 0), (1, -2))]),
        ((5, 4), [(2, 3), (1, 2), ((0, 1), (-1, 2)), (2, 3), (3, 2)]),
        ((2, 6), [(4, 2)]),
        ((3,), [(2,), (1,), ((-5, 6),)]),
        ((0, 3), [(1, 2)]),
        ((0,), [(2,), (1,), ((2, 1),)]),
        ((0,), [(2,), (1,), ((2, 1),), (2,), (1,)]),
        ((), [()]),
    ],
    ids=str,
)
def test_backends_agree_on_every_geometry(shape, geometry):
    x = edges(sp.f32, shape)
    run_both(build(lambda x: every_op(x, *geometry), type_of(x, symbolic=True)), x)


def test_symbolic_window_and_padding():
    n = sp.dim("n")
    program = build_op(ops.ReduceWindowSum((n,), padding=((n - 1, 0),)), sp.i32[n])
    assert program.outputs[0].shape == (n,)
    assert run_both(program, np.int32([1, 2, 3]))[0].tolist() == [1, 3, 6]
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, [])


@pytest.mark.parametrize(
    "op",
    [
        ops.ReduceWindowMax((2, 2), (2, 2)),
        ops.ReduceWindowMin((2, 2), (2, 2)),
        ops.ReduceWindow((build(snp.maximum, SCALAR, SCALAR),), (2, 2), (2, 2)),
    ],
    ids=lambda op: op.name,
)
def test_large_extremes_keep_nan(op):
    x = np.ones((64, 64), np.float32)
    x[3, 7] = np.nan
    operands = [x, np.array(-np.inf, np.float32)][: 1 + len(op.bodies)]
    (result,) = sp.lower(build_op(op, *map(type_of, operands)))(*operands)
    assert np.argwhere(np.isnan(result)).tolist() == [[1, 3]]


def test_narrow_floats_are_summed_wide():
    program = build_op(ops.ReduceWindowSum((600,), (7,)), sp.bf16[610])
    assert run_both(program, np.ones(610, sp.bf16), tolerance=0)[0].tolist() == [600, 600]


def test_batched_derivatives_are_those_of_lax():
    geometry = (3,), (2,), ((1, 1),)
    x = np.array([[1, 4, 4, 0, 2, 2]], np.float32)
    monoids = [(0.0, lax.add), (-np.inf, lax.max), (np.inf, lax.min)]
    b = sp.Builder()
    operand = b.input("x", sp.f32[6])
    ours = sp.lower(b.freeze([b.add_op(cls(*geometry), operand)[0] for cls in POOLS]))

    def theirs(x):
        return [lax.reduce_window(x, *monoid, *geometry) for monoid in monoids]

    def derivatives(f):
        return jax.jit(jax.vmap(lambda x: [*jax.jacrev(f)(x), *jax.jacfwd(f)(x)]))(x)

    assert_close(derivatives(ours), derivatives(theirs))


def test_reduce_window_combines_several_tensors():
    def keep_greater(value, index, other, other_index):
        return snp.maximum(value, other), snp.where(value >= other, index, other_index)

    op = ops.ReduceWindow((build(keep_greater, *[SCALAR, sp.i32[()]] * 2),), (2,), (2,))
    program = build_op(op, sp.f32["n"], sp.i32["n"], SCALAR, sp.i32[()])
    values, indices = run_both(program, np.float32([1, 5, 7, 2]), np.int32(range(4)), -np.inf, -1)
    assert (values.tolist(), indices.tolist()) == ([5, 7], [1, 2])
