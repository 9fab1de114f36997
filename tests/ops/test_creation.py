import numpy as np
import pytest

import semprog as sp
from semprog import ops
from semprog.errors import InferenceError, ProgramBindingError
from tests.support import assert_close, assert_refused, build_op, run_both, specified_constraints

n = sp.dim("n")

REFUSALS = [
    (ops.Iota(sp.bool_, (2,)), [], "C1", InferenceError.UnsupportedDType),
    (ops.Iota(sp.i32, (-2,)), [], "C2", InferenceError.ExtentMismatch),
    (ops.Iota(sp.i32, (2,), 1), [], "C3", InferenceError.AxisOutOfRange),
    (ops.Size(2, sp.bool_), [], "C1", InferenceError.UnsupportedDType),
    (ops.Size(n + 300, sp.u8), [], "C2", InferenceError.ExtentMismatch),
    (ops.ShapeOf(sp.f32), [sp.f32[2]], "C1", InferenceError.UnsupportedDType),
    (ops.ShapeOf(sp.i8), [sp.f32[200]], "C2", InferenceError.ExtentMismatch),
    (ops.Require(n + 1, "<=", n), [], "C1", InferenceError.ExtentMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("creation")


@pytest.mark.parametrize("size", [0, 3])
def test_symbolic_extents_become_numbers(size):
    b = sp.Builder()
    x = b.input("x", sp.f32[n, 2])
    outputs = [
        *b.add_op(ops.Iota(sp.u8, (2, n), 1)),
        *b.add_op(ops.Size(2 * n - 1)),
        *b.add_op(ops.Size(n * 2**70, sp.f32)),
        *b.add_op(ops.ShapeOf(), x),
    ]
    iota, odd, huge, shape = run_both(b.freeze(outputs), np.zeros((size, 2), np.float32))
    assert_close(iota, np.array([range(size)] * 2, np.uint8))
    assert (odd, huge, list(shape)) == (2 * size - 1, size * 2.0**70, [size, 2])


def test_a_size_never_wraps():
    program = build_op(ops.ShapeOf(sp.i8), sp.f32[n])
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, np.zeros(128, np.float32))
