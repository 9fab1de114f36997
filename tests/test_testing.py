"""`raises`, `assert_equivalent` and the strategies."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from semprog.errors import (
    ArgumentError,
    CheckError,
    InferenceError,
    ProgramBindingError,
    ProgramBuildError,
)
from semprog.testing import assert_equivalent, check_op, raises, strategies
from semprog.testing.strategies._effects import Read, Write
from tests.support import ROOT, build, build_op

VECTOR = sp.f32["n"]
SEARCH = settings(settings.get_profile("quick"), max_examples=500, phases=["generate"])


def add_one_operand():
    build_op(ops.Add(), VECTOR)


def transpose_badly():
    build_op(ops.Transpose((3,)), VECTOR)


def test_raises_matches_by_class_and_fields():
    with raises(ProgramBuildError.Arity, expected=2, actual=1) as caught:
        add_one_operand()
    assert caught.value.code == "ProgramBuildError.Arity"
    with raises(ProgramBuildError):
        add_one_operand()


def test_raises_matches_a_link_of_the_source_chain():
    with raises(InferenceError.AxisOutOfRange, axis=3, constraint="C2") as caught:
        transpose_badly()
    assert isinstance(caught.value, InferenceError.AxisOutOfRange)


@pytest.mark.parametrize(
    ("block", "fields", "message"),
    [
        (lambda: None, {"actual": 1}, r"Arity\(actual=1\), but nothing was raised"),
        (add_one_operand, {"actual": 3}, "actual is 1, not 3"),
        (add_one_operand, {"acutal": 1}, "it has no acutal"),
        (transpose_badly, {}, r"Metadata\(.*\n  from InferenceError.AxisOutOfRange\(axis=3"),
    ],
)
def test_raises_says_what_happened_instead(block, fields, message):
    with pytest.raises(AssertionError, match=message), raises(ProgramBuildError.Arity, **fields):
        block()


def test_raises_lets_other_exceptions_through():
    with pytest.raises(ZeroDivisionError), raises(ProgramBuildError.Arity):
        1 / 0


def test_equivalence_ignores_form_and_names():
    doubled = sp.trace(lambda y: y + y, sp.f32["m"])
    assert_equivalent(build(lambda x: x * 2, VECTOR), doubled)


@pytest.mark.parametrize(
    ("function", "types", "message"),
    [
        (lambda x, y: x + y, [VECTOR, VECTOR], "output 0 differs"),
        (lambda x: x, [VECTOR], "unbound inputs is 1, and not 2"),
        (lambda x, y: (x - y, x), [VECTOR, VECTOR], "outputs is 2, and not 1"),
        (lambda y, x: x - y, [VECTOR, VECTOR], "input 0 is 'y', and not 'x'"),
        (lambda x, y: x - y, [VECTOR, sp.f32["m"]], r"input 1 is f32\[m\]"),
        (lambda x, y: x - y, [sp.f32[3], sp.f32[3]], r"input 0 is f32\[3\]"),
        (lambda x, y: x - y, [sp.f32[sp.dim("n", max=9)]] * 2, "with n <= 9"),
        (lambda x, y: snp.astype(x - y, sp.f16), [VECTOR, VECTOR], "output 0 is f16"),
        (lambda x, y: (x - y)[1:], [VECTOR, VECTOR], "output 0 is f32"),
    ],
)
def test_a_difference_is_named(function, types, message):
    p, q = sp.trace(lambda x, y: x - y, VECTOR, VECTOR), sp.trace(function, *types)
    with pytest.raises(CheckError.NotEquivalent, match=message) as caught:
        assert_equivalent(p, q)
    assert caught.value.location.file == __file__
    with raises(CheckError.NotEquivalent):
        assert_equivalent(q, p)


def test_equivalence_uses_the_given_arguments_and_tolerances():
    p, q = build(lambda x: x, VECTOR), build(snp.abs, VECTOR)
    assert_equivalent(p, q, [1.0, np.nan])
    assert_equivalent(p, q, [-0.1], atol=0.3)
    with raises(CheckError.NotEquivalent):
        assert_equivalent(p, q, [-0.1])
    with raises(ProgramBindingError.DTypeMismatch):
        assert_equivalent(p, q, np.zeros(2, np.int32))


def test_equivalence_compares_effects_and_runs_them_once():
    record = []

    def program(*effects):
        b = sp.Builder()
        x = b.input("x", VECTOR)
        for op in effects:
            b.add_op(op, *[x] * op.arity)
        return b.freeze(x)

    read, write = Read(0, record), Write(0, record)
    assert_equivalent(program(write, read), program(write, read))
    assert [entry[0] for entry in record] == ["write", "read"]
    for other in (program(read, write), program(write), program(write, read, write)):
        with raises(CheckError.NotEquivalent):
            assert_equivalent(program(write, read), other)


@pytest.mark.parametrize(
    "call",
    [
        lambda p: raises("Arity"),
        lambda p: assert_equivalent(p, sp.Builder()),
        lambda p: assert_equivalent(p, p, rtol=-1),
        lambda p: assert_equivalent(p, p, atol="small"),
        lambda p: assert_equivalent(p, p, x=[1]),
        lambda p: check_op(Read(0), rtol=-1),
        lambda p: strategies.programs(3),
        lambda p: strategies.dtypes(kinds=["int"]),
        lambda p: strategies.tensor_types(min_rank=4),
        lambda p: strategies.arrays(sp.f32),
        lambda p: strategies.arguments(sp.lower),
        lambda p: strategies.programs(max_operations=0),
        lambda p: strategies.programs(effects=True),
    ],
)
def test_misuse_is_a_typed_error(call):
    with raises(ArgumentError):
        call(build(lambda x: x, VECTOR))


def test_only_the_strategies_need_hypothesis():
    script = "import sys, semprog as sp; sp.testing.raises; assert 'hypothesis' not in sys.modules"
    subprocess.run([sys.executable, "-c", f"{script}; sp.testing.strategies"], check=True, cwd=ROOT)


@given(st.data(), strategies.tensor_types())
def test_arrays_fit_their_type(data, type):
    array = data.draw(strategies.arrays(type))
    assert sp.evaluate(build(lambda x: x, type), array).tobytes() == array.tobytes()


@pytest.mark.parametrize(
    "wanted",
    [
        lambda x: x.size == 0,
        lambda x: np.isnan(x).any(),
        lambda x: np.isinf(x).any(),
        lambda x: np.signbit(x[x == 0]).any(),
        lambda x: (x == np.finfo(np.float32).max).any(),
    ],
)
def test_arrays_reach_the_edges(wanted):
    assert wanted(find(strategies.arrays(sp.f32["n", 4]), wanted, settings=SEARCH))


@given(strategies.arrays(sp.c64[4, 4], extreme=False))
def test_ordinary_arrays_are_small_and_finite(array):
    assert np.abs(array).max() < 100


@given(st.data())
def test_arguments_satisfy_guards_and_bindings(data):
    b = sp.Builder()
    x, w = b.input("x", sp.f32["n", "k"]), b.input("w", sp.f32["k"])
    y = b.input("y", sp.i8[sp.dim("n") - 2, sp.upto(1)])
    b.bind(w, np.ones(7, np.float32))
    program = b.freeze((snp.reshape(x[20:] @ w, (-1, 3))[0], y))
    first, second = data.draw(strategies.arguments(program))
    assert first.shape[0] >= 23
    assert first.shape[1] == 7
    assert sp.evaluate(program, first, second)[0].shape == (3,)


@given(st.data())
def test_arguments_are_nested_as_the_parameters_are(data):
    program = sp.trace(lambda p, x: p["w"] * x, {"w": VECTOR}, VECTOR)
    parameters, x = data.draw(strategies.arguments(program))
    assert parameters["w"].shape == x.shape


def test_guards_that_no_sizes_satisfy_are_refused():
    b = sp.Builder()
    y = -b.input("x", VECTOR)
    b.guard(y, sp.Guard("n", ">=", 3))
    b.guard(y, sp.Guard("n", "<=", 2))
    with raises(ArgumentError.InvalidValue, argument="the guards"):
        find(strategies.arguments(b.freeze(y)), lambda args: True, settings=SEARCH)


@given(strategies.programs(bodies=False))
def test_programs_can_be_flat_and_pure(program):
    assert not any(operation.op.bodies or operation.effects for operation in program.operations)


@pytest.mark.parametrize(
    "wanted",
    [
        lambda p: p.guards and p.bindings,
        lambda p: any(o.op.bodies and o.effects for o in p.operations),
        lambda p: any(i.op.bodies for o in p.operations for b in o.op.bodies for i in b.operations),
        lambda p: len({(o.op, o.operands) for o in p.operations}) < len(p.operations),
    ],
)
def test_programs_reach_what_passes_must_handle(wanted):
    assert wanted(find(strategies.programs(effects=[]), wanted, settings=SEARCH))
