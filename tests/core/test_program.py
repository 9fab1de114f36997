"""A frozen program: its queries, bindings and fingerprint."""

import copy
import enum
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import semprog as sp
from semprog import ops
from semprog.errors import ArgumentError, ProgramBindingError, ProgramQueryError
from semprog.ir.op import CORE_OPS
from tests.core.support import Custom, log, refused, run_python, source_at
from tests.support import build, build_op

n, m = sp.dim("n"), sp.dim("m")


def layer(name="layer", weights=((1, 2),) * 3):
    b = sp.Builder(name)
    x, w = b.input("x", sp.f32[n, 3]), b.input("w", sp.f32[3, 2])
    b.bind(w, weights)
    y = x @ w
    return b.freeze({"b": [y * y, None], "a": (y[-1],)})


def test_queries():
    program = layer()
    x, w = program.inputs
    dot, square = program.operations[:2]
    assert (program.name, program.input("w"), w.name, w.producer) == ("layer", w, "w", None)
    assert (dot.operands, dot.results[0].name, dot.op.name) == ((x, w), None, "dot_general")
    assert program.users(dot.results[0]) == (square, program.operations[2])
    assert program.users(program.outputs[0]) == ()
    assert program.type_of(program.outputs[1]) is sp.f32[n, 2]
    assert program.unflatten("pq") == {"a": ("p",), "b": ["q", None]}
    assert (program.guards, program.remarks, dot.effects) == ((n >= 1,), (), ())
    assert (dot.aliases, source_at(dot.location)) == ((sp.Alias.fresh(0),), "y = x @ w")
    match program.outputs[1]:
        case sp.Value(producer=sp.Operation(ops.Mul(), [left, right])):
            assert left == right == dot.results[0]
        case _:
            pytest.fail("no match")


def test_refused_queries():
    program, stranger = layer(), layer().input("x")
    for variant, call in [
        (ProgramQueryError.ForeignValue, lambda: program.type_of(stranger)),
        (ProgramQueryError.ForeignValue, lambda: program.users(stranger)),
        (ProgramQueryError.UnknownName, lambda: program.input("z")),
        (ProgramQueryError.NotBound, lambda: program.bindings["x"]),
        (ProgramQueryError.NoSuchOperation, lambda: program.operations[99]),
        (ArgumentError.WrongType, lambda: program.operations["dot"]),
        (ArgumentError.WrongType, lambda: program.users("x")),
        (ArgumentError.InvalidValue, lambda: program.unflatten([1])),
        (ArgumentError.Signature, lambda: program.with_bindings(w=None)),
        (ArgumentError.Signature, lambda: sp.Program()),
        (ProgramBindingError.InvalidTarget, lambda: program.with_bindings({"z": None})),
        (ProgramBindingError.RankMismatch, lambda: program.with_bindings({"w": 1})),
        (ProgramBindingError.DTypeMismatch, lambda: program.with_bindings({"w": np.ones((3, 2))})),
        (ProgramBindingError.GuardViolated, lambda: program.with_bindings({"x": EMPTY})),
    ]:
        with refused(variant):
            call()
    assert program.bindings.get("x") is None


EMPTY = np.zeros((0, 3), np.float32)


def test_with_bindings_merges_and_unbinds():
    program = layer()
    both = program.with_bindings({"x": [[1, 2, 3]]})
    assert (list(both.bindings), list(program.bindings)) == (["x", "w"], ["w"])
    assert both.bindings["w"] is program.bindings["w"]
    assert list(both.with_bindings({"w": None}).bindings) == ["x"]
    assert (both.fingerprint, both.outputs) == (program.fingerprint, program.outputs)
    assert layer().bindings == program.bindings != layer(weights=[[0, 0]] * 3).bindings


@pytest.mark.parametrize(
    "view", [lambda a: a, lambda a: a.T.T, lambda a: np.broadcast_to(a, (3, 2))]
)
def test_a_program_holds_private_read_only_arrays(view):
    weights = np.ones((3, 2), np.float32)
    program = layer(weights=view(weights))
    held = [
        program.bindings["w"],
        layer().with_bindings({"w": view(weights)}).bindings["w"],
        pickle.loads(pickle.dumps(program)).bindings["w"],
        copy.deepcopy(program).bindings["w"],
        sp.Builder().constant(view(weights)).producer.op.value,
        build_op(Custom(view(weights)), sp.f32[2]).operations[0].op.label,
    ]
    weights[:] = 7
    for array in held:
        assert (array == 1).all()
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True
    assert layer(weights=held[0]).bindings["w"] is held[0]


def test_a_program_is_immutable():
    program = layer()
    with pytest.raises(AttributeError):
        program.name = "other"
    with pytest.raises(TypeError):
        program.bindings["x"] = EMPTY


def test_pickling_keeps_everything():
    program = layer()
    other = pickle.loads(pickle.dumps(program))
    assert other.to_text(locations=True) == program.to_text(locations=True)
    assert (other.fingerprint, other.bindings) == (program.fingerprint, program.bindings)
    assert other.unflatten("pq") == program.unflatten("pq")


def test_threads_share_a_program():
    program = layer()

    def use(_):
        b = sp.Builder()
        return b.freeze(b.import_program(program)).fingerprint

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(use, range(32))) == {program.fingerprint}


def test_fingerprint_leaves_out_what_is_not_structure():
    assert layer().fingerprint == layer("other", [[0, 0]] * 3).fingerprint
    flat = build(lambda x: (-x, x), sp.f32[2])
    assert flat.fingerprint == build(lambda x: {"b": x, "a": [-x]}, sp.f32[2]).fingerprint


def test_fingerprint_sees_all_structure():
    def guarded(x):
        x.builder.guard(y := -x, n >= 1)
        return y

    Mode, vector = enum.Enum("Mode", "A B"), sp.f32[n]
    labels = [None, 0, 0.0, -0.0, False, 0j, "0", b"0", (0,), ((0,),), (), "n", n, sp.f32, "f32"]
    labels += [np.float32(0), np.zeros(()), np.zeros(1), float("nan"), Mode.A, Mode.B]
    labels += [np.int8, *map(enum.IntFlag("Bits", "A"), (0, 8, 16))]
    types = [vector, sp.f16[n], sp.f32[m], sp.f32[sp.dim("n", max=4)], sp.f32[n, 1], sp.f32[4]]
    functions = [
        lambda x, y: x - y,
        lambda x, y: y - x,
        lambda x, y: x + y,
        lambda x, y: (x, y),
        lambda x, y: (y, x),
        lambda x, y: (x, y, y),
        lambda x, y: (-x, (x, y))[1],
        lambda x, y: -x,
        lambda x, y: guarded(x),
        lambda x, y: x + 0.0,
        lambda x, y: x + -0.0,
        lambda x, y: sp.cond(x[0] > 0, lambda: x + y, lambda: x),
        lambda x, y: sp.cond(x[0] > 0, lambda: x - y, lambda: x),
    ]
    programs = [
        *(build_op(Custom(label), vector) for label in labels),
        build_op(log(None), vector),
        build_op(Custom(aliases=[sp.Alias.view_of(0, 0)]), vector),
        *(build(lambda x: x, type) for type in types),
        sp.trace(lambda renamed: renamed, vector),
        *(build(function, vector, vector) for function in functions),
    ]
    assert len({program.fingerprint for program in programs}) == len(programs)


def test_constants_compare_bit_for_bit():
    assert ops.Constant(float("nan")) == ops.Constant(float("nan"))
    assert len({ops.Constant(x) for x in (0.0, -0.0, 0, False, [0.0], 0.0)}) == 5


ELSEWHERE = """
import sys, semprog as sp, semprog.numpy as snp
b = sp.Builder()
x, y = b.input("x", sp.f32["a", "b", None]), b.input("y", sp.bf16["c", sp.upto(9), "d"])
z = sp.cond(x[-1, 0, 2] > 0, lambda: (x + y)[1:].mean(), lambda: snp.tanh(x).max())
program = b.freeze(z).with_bindings({"y": [[[1, 2, 3]]]})
print(program, program.fingerprint)
assert "jax" not in sys.modules
"""


def test_processes_agree_and_building_imports_no_jax():
    assert run_python(ELSEWHERE, PYTHONHASHSEED="1") == run_python(ELSEWHERE, PYTHONHASHSEED="2")


def test_nothing_recurses_over_a_long_program():
    length, b = 3 * sys.getrecursionlimit(), sp.Builder()
    y = x = b.input("x", sp.i32[n])
    for _ in range(length):
        y = y + x
    program, other = copy.deepcopy(pickle.loads(pickle.dumps(b.freeze(y)))), sp.Builder()
    imported = other.freeze(other.import_program(program, program.outputs))
    assert imported.fingerprint == program.fingerprint
    assert len(str(imported).splitlines()) == length + 3
    assert sp.evaluate(program, [1]) == length + 1


def test_every_core_op_is_public():
    assert {getattr(ops, name) for name in ops.__all__} == set(CORE_OPS.values())
