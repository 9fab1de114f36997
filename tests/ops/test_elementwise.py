import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog import ops
from semprog.errors import InferenceError, ProgramBindingError
from semprog.types.dtypes import BY_NAME
from tests.elementwise_support import assert_backends_agree, assert_same, edges, grid
from tests.support import (
    assert_close,
    assert_refused,
    build_op,
    run_both,
    specified_constraints,
    type_of,
)

OWN_CHECKS = {"Bitcast", "Compare", "Complex", "Convert", "IntegerPow", "ReducePrecision", "Select"}
OWN_CHECKS |= {"Hint", "OptimizationBarrier"}
NAMES = sorted(ops.elementwise.__all__ + ops.transcendental.__all__)
PLAIN = [getattr(ops, name)() for name in NAMES if name not in OWN_CHECKS]
VARIANTS = [ops.Round("away"), ops.IntegerPow(0), ops.IntegerPow(5)]
VARIANTS += [ops.ReducePrecision(5, 2), ops.ReducePrecision(1, 0)]


def unsupported(op):
    return [dtype for dtype in BY_NAME.values() if dtype.kind not in op._kinds]


REFUSALS = [
    *(
        (op, [dtype[2]] * op.arity, "C1", InferenceError.UnsupportedDType)
        for op in PLAIN + VARIANTS
        for dtype in unsupported(op)[:1]
    ),
    *(
        (op, [dtype[2]] * (op.arity - 1) + [dtype[1]], "C2", InferenceError.ExtentMismatch)
        for op in [*PLAIN, ops.Complex(), ops.Compare("eq")]
        for dtype in [sp.f32 if "float" in op._kinds else sp.i32]
        if op.arity > 1
    ),
    (ops.Add(), [sp.f32[2], sp.i32[2]], "C2", InferenceError.DTypeMismatch),
    (ops.Add(), [sp.f32[2], sp.f32[()]], "C2", InferenceError.RankMismatch),
    (ops.IntegerPow(-1), [sp.i32[2]], "C2", InferenceError.InvalidAttribute),
    (ops.ReducePrecision(0, 2), [sp.f32[2]], "C2", InferenceError.InvalidAttribute),
    (ops.ReducePrecision(2, -1), [sp.f32[2]], "C2", InferenceError.InvalidAttribute),
    (ops.Complex(), [sp.f16[2]] * 2, "C1", InferenceError.UnsupportedDType),
    (ops.Compare("lt"), [sp.c64[2]] * 2, "C1", InferenceError.UnsupportedDType),
    (ops.Compare("eq", True), [sp.c64[2]] * 2, "C1", InferenceError.UnsupportedDType),
    (ops.Select(), [sp.i32[2]] * 3, "C1", InferenceError.DTypeMismatch),
    (ops.Select(), [sp.bool_[()], sp.i32[2], sp.i32[2]], "C1", InferenceError.RankMismatch),
    (ops.Select(), [sp.bool_[2], sp.i32[2], sp.f32[2]], "C2", InferenceError.DTypeMismatch),
    (ops.Bitcast(sp.bool_), [sp.u8[2]], "C1", InferenceError.UnsupportedDType),
    (ops.Bitcast(sp.f64), [sp.c64[2]], "C1", InferenceError.UnsupportedDType),
    (ops.Bitcast(sp.f32), [sp.u8[3]], "C2", InferenceError.ExtentMismatch),
    (ops.Bitcast(sp.f32), [sp.u8[()]], "C2", InferenceError.RankMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("elementwise")


def applicable(dtype):
    """Every op that takes operands of this dtype alone."""
    found = [op for op in PLAIN + VARIANTS if dtype.kind in op._kinds] + [ops.Compare("ne")]
    if dtype.kind != "complex":
        found += [ops.Compare("ge"), ops.Compare("lt", total_order=True)]
    if dtype.kind in ("float", "complex"):
        found.append(ops.IntegerPow(-3))
    if dtype in (sp.f32, sp.f64):
        found.append(ops.Complex())
    return found + [ops.Convert(BY_NAME[n]) for n in ("bool", "u8", "i32", "u64", "bf16", "c64")]


@pytest.mark.parametrize("name", ["bool", "i8", "u32", "i64", "f16", "bf16", "f32", "c64"])
def test_backends_agree_on_edges(name):
    assert_backends_agree(applicable(BY_NAME[name]), edges(BY_NAME[name]))


@pytest.mark.parametrize("dtype", [sp.i16, sp.u64, sp.f32, sp.f64, sp.c128], ids=str)
def test_backends_agree_on_constants_which_xla_folds_by_other_code(dtype):
    assert_backends_agree(applicable(dtype), edges(dtype), constant=True)


@pytest.mark.parametrize("dtype", BY_NAME.values(), ids=str)
def test_scalars_and_empty_tensors_have_the_inferred_type(dtype):
    for x in (np.ones((), dtype), np.ones((2, 0), dtype)):
        b = sp.Builder()
        value = b.input("x", type_of(x))
        program = b.freeze([b.add_op(op, *[value] * op.arity)[0] for op in applicable(dtype)])
        assert [type_of(y) for y in sp.evaluate(program, x)] == [y.type for y in program.outputs]


def test_unequal_symbolic_extents_are_guarded():
    program = build_op(ops.Add(), sp.f32["n"], sp.f32["m"])
    assert_close(sp.evaluate(program, [1.0], [2.0])[0], np.float32([3]))
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, [1.0], [2.0, 3.0])


LOW, HIGH = -(2**31), 2**31 - 1
SETTLED = [
    (ops.Div(), [[-7, 5, LOW], [2, 0, -1]], np.int32([-3, -1, LOW])),
    (ops.Rem(), [[-7, 5, LOW], [2, 0, -1]], np.int32([-1, 5, 0])),
    (ops.Div(), np.uint8([[5, 255], [0, 255]]), np.uint8([255, 1])),
    (ops.Div(), [5, 0], np.int32(-1)),
    (ops.Rem(), [5, 0], np.int32(5)),
    (ops.Pow(), [[2, 3, 1, -1, 5], [64, 64, -5, -5, -1]], np.int32([0, 2038349057, 1, -1, 0])),
    (ops.Pow(), [[-np.inf, -0.0], [0.5, 0.5]], np.float32([np.inf, 0])),
    (ops.Maximum(), [[0.0, -0.0], [-0.0, 0.0]], np.float32([0, 0])),
    (ops.Minimum(), [[0.0, -0.0], [-0.0, 0.0]], np.float32([-0.0, -0.0])),
    (ops.Sign(), [-0.0], np.float32(-0.0)),
    (ops.Convert(sp.i32), [[np.nan, np.inf, 3e9, -3e9]], np.int32([0, HIGH, HIGH, LOW])),
    (ops.Convert(sp.u8), [[-1.5, 300.0]], np.uint8([0, 255])),
    (ops.Convert(sp.bool_), [[1j, 0j]], np.array([True, False])),
    (ops.ShiftLeft(), [[1, 1], [32, -1]], np.int32([0, 0])),
    (ops.ShiftRightArithmetic(), [[-8, 8], [32, -1]], np.int32([-1, 0])),
    (ops.ShiftRightLogical(), [[-8, -8], [32, 28]], np.int32([0, 15])),
    (ops.Round("away"), [[0.49999997, 8388609.0]], np.float32([0, 8388609])),
]


def test_settled_cases_hold_for_constants_which_xla_folds():
    b = sp.Builder()
    program = b.freeze([b.add_op(op, *map(b.constant, xs))[0] for op, xs, _ in SETTLED])
    for results in (sp.evaluate(program), sp.lower(program)()):
        for (op, _, expected), actual in zip(SETTLED, results, strict=True):
            assert_same(actual, expected, op, tolerance=0)


def test_integer_powers_wrap_as_python_computes_them():
    x, y = grid(np.arange(256, dtype=np.uint8), 2)
    (power,) = run_both(build_op(ops.Pow(), type_of(x), type_of(y)), x, y)
    assert power.tolist() == [pow(int(a), int(b), 256) for a, b in zip(x, y, strict=True)]


def test_log1p_keeps_the_digits_of_a_small_complex_number():
    (y,) = run_both(build_op(ops.Log1p(), sp.c64[()]), 1e-10 + 2e-10j)
    np.testing.assert_allclose(y, 1e-10 + 2e-10j, rtol=1e-6)


@pytest.mark.parametrize("shape", [(), (0,), (3, 2)])
def test_bitcast_round_trips_through_other_widths(shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32).T
    b = sp.Builder()
    values = [b.input("x", type_of(x, symbolic=True))]
    for dtype in (sp.u8, sp.i32, sp.u16, sp.f32):
        values += b.add_op(ops.Bitcast(dtype), values[-1])
    _, pieces, *_, back = run_both(b.freeze(values), x, tolerance=0)
    assert (pieces.shape, pieces.tobytes()) == ((*x.shape, 4), x.tobytes())
    assert_close(back, x, 0)


def test_gradients_are_those_of_lax_and_batch():
    pairs = [
        (ops.Div(), lax.div),
        (ops.Rem(), lax.rem),
        (ops.Pow(), lax.pow),
        (ops.Maximum(), lax.max),
        (ops.IntegerPow(3), lambda x: lax.integer_pow(x, 3)),
        (ops.Abs(), lax.abs),
        (ops.Exp2(), lax.exp2),
        (ops.StopGradient(), lax.stop_gradient),
    ]
    b = sp.Builder()
    inputs = [b.input(name, sp.f32[()]) for name in "xy"]
    ours = sp.lower(b.freeze([b.add_op(op, *inputs[: op.arity])[0] for op, _ in pairs]))

    def theirs(*xs):
        return [function(*xs[: op.arity]) for op, function in pairs]

    def jacobian(function):
        stacked = jax.jacrev(lambda xs: jnp.stack(function(*xs)))
        return jax.jit(jax.vmap(stacked))(np.float32([[0, 2], [1.5, 1.5], [-3, 2]]))

    assert_close(jacobian(ours), jacobian(theirs))


def test_converting_a_constant_scalar_saturates():
    numbers = np.float32([np.nan, 3e9, -np.inf, -1.5])
    b = sp.Builder()
    rows = [[b.add_op(ops.Convert(d), b.constant(x))[0] for x in numbers] for d in (sp.i32, sp.u8)]
    results = np.array(run_both(b.freeze(rows))).tolist()
    assert results == [[0, 2**31 - 1, -(2**31), -1], [0, 255, 0, 0]]


def test_a_clamp_of_constant_bools_is_folded_rightly():
    b = sp.Builder()
    triples = np.transpose(grid(np.array([False, True]), 3))
    rows = [b.add_op(ops.Clamp(), *(b.constant(np.full(3, x)) for x in t))[0] for t in triples]
    for (low, x, high), row in zip(triples, run_both(b.freeze(rows)), strict=True):
        assert row.tolist() == [min(max(x, low), high)] * 3
