import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from semprog.backends.jax.workarounds.table import RULES
from semprog.errors import InferenceError, ProgramBindingError
from semprog.types.dtypes import BY_NAME, ORDERED
from tests.support import (
    assert_close,
    assert_refused,
    build,
    build_op,
    run_both,
    specified_constraints,
    type_of,
)

ARITHMETIC = [ops.ReduceSum, ops.ReduceProd]
EXTREMES = [ops.ReduceMax, ops.ReduceMin]
BITWISE = [ops.ReduceAny, ops.ReduceAll, ops.ReduceXor]
REDUCTIONS = ARITHMETIC + EXTREMES + BITWISE
INDICES = [ops.Argmax, ops.Argmin]
RUNNING = [ops.CumSum, ops.CumProd, ops.CumMax, ops.CumMin, ops.CumLogSumExp]

SCALAR = sp.f32[()]
ADD = build(snp.add, SCALAR, SCALAR)
NOT_SCALAR = build(lambda a, b: snp.sum(a + np.ones(2, np.float32)), SCALAR, SCALAR)
Unsupported, OutOfRange = InferenceError.UnsupportedDType, InferenceError.AxisOutOfRange


def vector(cls, accepted):
    """A vector type whose dtype the op accepts, or does not."""
    return next(d for d in BY_NAME.values() if (d.kind in cls._kinds) == accepted)[2]


REFUSALS = [
    *((cls((0,)), [vector(cls, False)], "C1", Unsupported) for cls in REDUCTIONS),
    *((cls((1,)), [vector(cls, True)], "C2", OutOfRange) for cls in REDUCTIONS),
    (ops.ReduceSum((0, 0)), [sp.f32[2]], "C2", InferenceError.RepeatedAxis),
    *((cls(0), [vector(cls, False)], "C1", Unsupported) for cls in RUNNING),
    *((cls(-1), [vector(cls, True)], "C2", OutOfRange) for cls in RUNNING),
    *((cls(0), [sp.c64[2]], "C1", Unsupported) for cls in INDICES),
    *((cls(0), [SCALAR], "C2", OutOfRange) for cls in INDICES),
    *((cls(0), [sp.f32[0]], "C3", InferenceError.ExtentMismatch) for cls in INDICES),
    (ops.Argmax(0, sp.f32), [sp.f32[2]], "C4", Unsupported),
    (ops.Argmin(0, sp.i8), [sp.f32[129]], "C4", InferenceError.ExtentMismatch),
    (ops.Reduce((ADD,), ()), [], "C1", InferenceError.InvalidAttribute),
    (ops.Reduce((ADD,), ()), [SCALAR] * 3, "C1", InferenceError.InvalidAttribute),
    (ops.Reduce((ADD,), ()), [SCALAR, sp.f32[1]], "C1", InferenceError.RankMismatch),
    (ops.Reduce((ADD, ADD), ()), [SCALAR] * 2, "C2", InferenceError.InvalidAttribute),
    (ops.Reduce((ADD,), ()), [sp.i32[()]] * 2, "C2", InferenceError.BodyMismatch),
    (ops.Reduce((NOT_SCALAR,), ()), [SCALAR] * 2, "C3", InferenceError.InvalidAttribute),
    (ops.Reduce((ADD,), (0,)), [SCALAR] * 2, "C4", OutOfRange),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("reduction")


def build_all(all_ops, type):
    """The program that applies each op to one input."""
    b = sp.Builder()
    x = b.input("x", type)
    return b.freeze([b.add_op(op, x)[0] for op in all_ops])


def edge_rows(dtype):
    """Rows of three, with ties and the extreme values of a dtype."""
    if dtype.kind == "float":
        inf, nan = np.inf, np.nan
        rows = [[1, nan, -nan], [inf, inf, 2], [-inf, -inf, -inf], [inf, 1, -inf], [-0.0, 0, -1]]
    elif dtype.kind in ("signed", "unsigned"):
        low, high = np.iinfo(dtype.storage).min, np.iinfo(dtype.storage).max
        rows = [[high, high, 3], [low, low, low], [1, low, high]]
    else:
        rows = [[0, 0, 0], [1j if dtype.kind == "complex" else 0, 1, 0]]
    return np.array([*rows, [2, 3, 3]], dtype.storage)


def ops_for(dtype):
    found = [cls((1,)) for cls in REDUCTIONS] + [
        cls(1, i % 2 == 0) for i, cls in enumerate(RUNNING)
    ]
    indices = [cls(1) for cls in INDICES] if dtype.kind in ORDERED else []
    return [op for op in found if dtype.kind in op._kinds] + indices


@pytest.mark.parametrize("dtype", BY_NAME.values(), ids=str)
def test_backends_agree_on_edges(dtype):
    x = edge_rows(dtype)
    run_both(build_all(ops_for(dtype), type_of(x, symbolic=True)), x)


@pytest.mark.parametrize(
    ("dtype", "identities"),
    [
        (sp.bf16, [0, 1, -np.inf, np.inf]),
        (sp.i8, [0, 1, -128, 127, 0, -1, 0]),
        (sp.u16, [0, 1, 0, 65535, 0, 65535, 0]),
        (sp.bool_, [False, True, False, True, False]),
    ],
)
def test_no_elements_give_the_identity(dtype, identities):
    chosen = [op for op in ops_for(dtype) if type(op) not in INDICES]
    results = run_both(build_all(chosen, dtype[1, "n"]), np.zeros((1, 0), dtype))
    assert [result[0] for result in results[: len(identities)]] == identities


def test_no_axes_give_the_operand():
    x = np.array([[np.nan, -2.0]], np.float32)
    for result in run_both(build_all([cls(()) for cls in ARITHMETIC + EXTREMES], type_of(x)), x):
        assert_close(result, x)


def test_an_index_is_guarded():
    program = build_op(ops.Argmax(0, sp.i8), sp.f32["n"])
    assert run_both(program, np.arange(128, dtype=np.float32)) == (127,)
    for size in (0, 129):
        with pytest.raises(ProgramBindingError.GuardViolated):
            sp.evaluate(program, np.zeros(size, np.float32))


def test_extremes_order_zeros_and_keep_their_sign():
    x = np.array([[0.0, -0.0], [-0.0, 0.0], [-0.0, -0.0], [0.0, 0.0]], np.float32)
    program = build_all([cls((1,)) for cls in EXTREMES], type_of(x))
    for greatest, least in (sp.evaluate(program, x), sp.lower(program)(x)):
        assert np.signbit(greatest).tolist() == [False, False, True, False]
        assert np.signbit(least).tolist() == [True, True, True, False]


@pytest.mark.parametrize("dtype", [sp.f16, sp.bf16, sp.f32, sp.f64], ids=str)
@pytest.mark.parametrize(
    "op", [ops.ReduceMax((1,)), ops.ReduceMin((1,))], ids=lambda op: op.name
)  # One op to a program: a second reduction of the operand can hide the fault.
def test_large_extremes_keep_nan(op, dtype):
    x = np.ones((64, 64), dtype)
    x[3, 7], x[4, :2] = np.nan, (np.inf, -np.inf)
    (result,) = run_both(build_op(op, dtype["n", "n"]), x)
    assert np.flatnonzero(np.isnan(result)).tolist() == [3]


@pytest.mark.parametrize(
    "op", [ops.Argmax(0), ops.Argmin(0), ops.CumMax(0), ops.CumMin(0)], ids=str
)
def test_large_indices_and_running_extremes_keep_nan(op):
    x = np.ones(4096, np.float32)
    x[77] = np.nan
    (result,) = run_both(build_op(op, type_of(x)), x)
    assert (np.flatnonzero(np.isnan(result))[0] if result.ndim else result) == 77


def test_a_large_general_maximum_keeps_nan():
    x = np.ones(4096, np.float32)
    x[77] = np.nan
    op = ops.Reduce((build(snp.maximum, SCALAR, SCALAR),), (0,))
    assert np.isnan(sp.lower(build_op(op, type_of(x), SCALAR))(x, -np.inf)[0])


def test_a_batch_of_small_maxima_keeps_nan():
    x = np.ones((256, 16), np.float32)
    x[3, 7] = np.nan
    (result,) = jax.jit(jax.vmap(sp.lower(build_op(ops.ReduceMax((0,)), sp.f32[16]))))(x)
    assert np.flatnonzero(np.isnan(result)).tolist() == [3]


def test_an_exported_maximum_of_symbolic_size_keeps_nan():
    op = ops.ReduceMax((0,))
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
    maximum = jax.jit(lambda x: RULES[ops.ReduceMax](op, x))
    exported = jax.export.export(maximum, platforms=["cpu", "cuda"])(spec)
    assert np.isnan(exported.call(np.insert(np.ones(5000, np.float32), 7, np.nan)))


@pytest.mark.parametrize("dtype", [sp.f16, sp.bf16], ids=str)
def test_narrow_floats_are_summed_wide(dtype):
    x = np.ones((3000, 2), dtype)
    program = build_all([ops.ReduceSum((0,)), ops.CumSum(0)], type_of(x))
    total, running = run_both(program, x, tolerance=0)
    assert total[0] == running[-1, 0] == np.array(3000, dtype)


def test_gradients_are_those_of_lax():
    x = np.array([[1.0, 3.0, 3.0], [0.0, -2.0, 0.5]], np.float32)
    pairs = {
        ops.ReduceProd((1,)): lambda x: lax.reduce_prod(x, (1,)),
        ops.ReduceMax((1,)): lambda x: lax.reduce_max(x, (1,)),
        ops.ReduceMin((0, 1)): lambda x: lax.reduce_min(x, (0, 1)),
        ops.CumSum(1, True): lambda x: lax.cumsum(x, 1, True),
        ops.CumMax(1): lambda x: lax.cummax(x, 1),
    }
    actual = jax.jit(jax.jacrev(sp.lower(build_all(pairs, type_of(x)))))(x)
    expected = jax.jit(jax.jacrev(lambda x: [f(x) for f in pairs.values()]))(x)
    for have, want in zip(actual, expected, strict=True):
        assert_close(have, want)


def last_greatest(value, index, other, other_index):
    keep = snp.logical_or(value > other, snp.equal(value, other) & (index > other_index))
    return snp.maximum(value, other), snp.where(keep, index, other_index)


@pytest.mark.parametrize("size", [0, 3])
def test_reduce_combines_several_tensors(size):
    op = ops.Reduce((build(last_greatest, *[SCALAR, sp.i32[()]] * 2),), (2, 0))
    program = build_op(op, sp.f32["n", 2, 2], sp.i32["n", 2, 2], SCALAR, sp.i32[()])
    indices = np.arange(size * 4, dtype=np.int32).reshape(size, 2, 2)
    values, found = run_both(program, (indices % 5).astype(np.float32), indices, -np.inf, -1)
    assert (values.tolist(), found.tolist()) == (
        ([4, 3], [9, 3]) if size else ([-np.inf] * 2, [-1] * 2)
    )


def test_reduce_with_a_constant_is_differentiable_and_batchable():
    body = build(lambda a, b: (a + 1) * (b + 1) - 1, SCALAR, SCALAR)
    fn = sp.lower(build_op(ops.Reduce((body,), (0,)), sp.f32[3], SCALAR))
    gradient = jax.vmap(jax.grad(lambda x: fn(x, 0.0)[0]))(jnp.array([[1.0, 2.0, 3.0]]))
    assert gradient.tolist() == [[12, 8, 6]]
