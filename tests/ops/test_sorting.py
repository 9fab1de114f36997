import jax
import numpy as np
import pytest

import semprog as sp
from semprog import ops
from semprog.errors import InferenceError, ProgramBindingError
from semprog.types.dtypes import BY_NAME
from tests.support import assert_refused, build_op, run_both, specified_constraints, type_of

REFUSALS = [
    (ops.Sort(0), [], "C1", InferenceError.InvalidAttribute),
    (ops.Sort(0, 0), [sp.f32[2]], "C1", InferenceError.InvalidAttribute),
    (ops.Sort(0), [sp.f32[2], sp.i32[3]], "C2", InferenceError.ExtentMismatch),
    (ops.Sort(0), [sp.f32[()]], "C3", InferenceError.AxisOutOfRange),
    (ops.TopK(1, 0), [sp.c64[2]], "C1", InferenceError.UnsupportedDType),
    (ops.TopK(1, 1), [sp.f32[2]], "C2", InferenceError.AxisOutOfRange),
    (ops.TopK(3, 0), [sp.f32[2]], "C3", InferenceError.ExtentMismatch),
    (ops.TopK(-1, 0), [sp.f32[2]], "C3", InferenceError.ExtentMismatch),
    (ops.TopK(1, 0), [sp.f32[2**31 + 1]], "C4", InferenceError.ExtentMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("sorting")


def edges(dtype):
    """Two columns drawn, with many ties, from the extreme values of a dtype."""
    if dtype.kind in ("signed", "unsigned"):
        pool = [np.iinfo(dtype.storage).min, np.iinfo(dtype.storage).max, 0, 1]
    else:
        pool = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0]
    if dtype.kind == "complex":
        pool = [complex(real, imag) for real in pool for imag in pool]
    return np.random.default_rng(0).choice(np.array(pool, dtype.storage), (40, 2))


@pytest.mark.parametrize("dtype", BY_NAME.values(), ids=str)
def test_backends_agree_on_the_order(dtype):
    b, array = sp.Builder(), edges(dtype)
    x = b.input("x", type_of(array, symbolic=True))
    outputs = b.add_op(ops.Sort(0), x, *b.add_op(ops.Iota(sp.i32, x.shape)))
    if dtype.kind != "complex":
        outputs += b.add_op(ops.TopK(x.shape[0] - 1, 0), x) + b.add_op(ops.TopK(1, 1), x)
    run_both(b.freeze(outputs), array)


def test_later_keys_break_ties_and_other_operands_do_not():
    operands = np.array([[1, 0, 1, 1], [5, 9, 2, 5], [3, 2, 1, 0]], np.int32)
    results = run_both(build_op(ops.Sort(0, 2), *map(type_of, operands)), *operands)
    assert np.array(results).tolist() == [[0, 1, 1, 1], [9, 2, 5, 5], [2, 1, 3, 0]]


@pytest.mark.parametrize("shape", [(0, 2), (2, 0)])
def test_empty_operands(shape):
    b = sp.Builder()
    x = b.input("x", sp.f32["n", "m"])
    outputs = [*b.add_op(ops.Sort(1), x), *b.add_op(ops.TopK(x.shape[1], 1), x)]
    outputs += b.add_op(ops.TopK(0, 0), x)
    assert not any(y.size for y in run_both(b.freeze(outputs), np.zeros(shape, np.float32)))


def test_k_is_guarded():
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(build_op(ops.TopK(2, 0), sp.f32["n"]), [1.0])


@pytest.mark.parametrize(
    ("op", "expected"), [(ops.Sort(0), [3, 1, 2]), (ops.TopK(3, 0), [1, 3, 2])], ids=str
)
def test_batched_gradients(op, expected):
    fn = sp.lower(build_op(op, sp.f32[3]))
    gradient = jax.grad(lambda x: fn(x)[0] @ np.array([1, 2, 3], np.float32))
    assert jax.jit(jax.vmap(gradient))(np.array([[9, 4, 7]], np.float32)).tolist() == [expected]
