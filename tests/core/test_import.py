"""`Builder.import_program`."""

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, ProgramBuildError, ProgramFinishError, ProgramQueryError
from tests.core.support import log, names, refused

n, m = sp.dim("n"), sp.dim("m")


@pytest.fixture
def b():
    return sp.Builder()


@pytest.fixture
def source():
    b = sp.Builder("source")
    x, y, w = b.input("x", sp.f32[n]), b.input("y", sp.f32[m]), b.input("w", sp.f32[2])
    b.bind(w, [1, 2])
    b.add_op(log(), x)
    b.guard(snp.exp(x), n >= 2)
    return b.freeze({"a": -x, "b": snp.tanh(y), "c": w * w})


def inputs(program):
    return {value.name: value.type for value in program.inputs}


def test_a_whole_import_is_the_same_program(b, source):
    copy = b.freeze(b.import_program(source))
    assert copy.fingerprint == source.fingerprint
    assert copy.bindings["w"] is source.bindings["w"]
    assert [o.location for o in copy.operations] == [o.location for o in source.operations]


def test_roots_bring_effects_guards_and_bound_inputs(b, source):
    a, x = source.outputs[0], source.input("x")
    results = b.import_program(source, [a, x, a])
    program = b.freeze(results)
    assert results[0] == results[2] and results[1] == program.input("x")
    assert names(program) == ["test.custom.v1", "exp", "neg"]
    assert (list(inputs(program)), program.guards) == (["x", "w"], (n >= 2,))


def test_one_root_or_none(b, source):
    assert b.import_program(source, (), prefix="a.") == ()
    assert b.import_program(source, source.outputs[1])[0].producer.op.name == "tanh"


def test_a_root_brings_the_input_that_sizes_it(b):
    source = sp.trace(lambda x, y: snp.zeros(y.shape), sp.f32[n], sp.f32[m])
    assert inputs(b.freeze(b.import_program(source, source.outputs))) == {"y": sp.f32[m]}


def test_bindings_can_stay_behind(b, source):
    program = b.freeze(b.import_program(source, bindings=None))
    assert (list(inputs(program)), program.bindings) == (["x", "y", "w"], {})


def test_mapped_inputs_fix_dimensions_and_leave_their_bindings(b, source):
    v, u = b.input("v", sp.f32[3]), b.input("u", sp.f32[2])
    program = b.freeze(b.import_program(source, inputs={"x": v, "w": u}, prefix="s."))
    assert list(inputs(program)) == ["v", "u", "s.y"]
    assert [value.shape for value in program.outputs] == [(3,), (sp.dim("s.m"),), (2,)]
    assert (program.guards, program.bindings) == ((), {})


def test_dimensions_are_replaced_at_once_and_within_bodies(b):
    def function(x, y):
        steps = sp.cond(x[-1] > 0, lambda: snp.arange(y.shape[0]), lambda: -snp.arange(y.shape[0]))
        return steps + x.shape[0]

    source = sp.trace(function, sp.f32[n], sp.f32[m])
    swapped = {"x": b.input("p", sp.f32[m]), "y": b.input("q", sp.f32[n])}
    program = b.freeze(b.import_program(source, inputs=swapped))
    assert program.outputs[0].shape == (n,) and (m >= 1) in program.guards
    assert sp.evaluate(program, [1], [0, 0, 0])[0].tolist() == [1, 2, 3]


def test_what_a_mapping_assumes_is_guarded(b):
    k = sp.dim("k", max=4)
    source = sp.trace(lambda x, y, z: x, sp.f32[k], sp.f32[k], sp.f32[3])
    p, q = b.input("p", sp.f32[n]), b.input("q", sp.f32[m])
    program = b.freeze(b.import_program(source, inputs={"x": p, "y": q, "z": q}))
    assert set(program.guards) == {n <= 4, sp.Guard(n, "==", m), sp.Guard(m, "==", 3)}


def test_a_binding_must_fit_the_dimensions_that_a_mapping_fixes(b):
    source = sp.trace(lambda x, w: x + w, sp.f32[n], sp.f32[n]).with_bindings({"w": [1, 2]})
    results = b.import_program(source, inputs={"x": b.input("v", sp.f32[3])})
    with refused(ProgramFinishError.BindingFinalization, b):
        b.freeze(results)


def test_prefixes_keep_two_imports_apart(b, source):
    program = b.freeze([b.import_program(source, prefix=prefix) for prefix in ("a.", "b.")])
    assert list(program.bindings) == ["a.w", "b.w"]
    assert set(program.guards) == {sp.dim("a.n") >= 2, sp.dim("b.n") >= 2}


def test_refusals(b, source):
    E, short = ProgramBuildError, b.input("short", sp.f32[1])
    matrix, ints = b.input("y", sp.f32[2, 2]), b.input("ints", sp.i32[n])
    for variant, options in [
        (E.DuplicateDimension, {}),
        (E.DuplicateInput, {"inputs": {"x": matrix[0]}}),
        (E.GuardRefuted, {"inputs": {"x": short}, "prefix": "s."}),
        (E.Metadata, {"inputs": {"x": matrix}, "prefix": "s."}),
        (E.Metadata, {"inputs": {"x": ints}, "prefix": "s."}),
        (E.Metadata, {"inputs": {"w": short}, "prefix": "s."}),
        (E.ForeignValue, {"inputs": {"x": source.input("x")}}),
        (E.ForeignImportRoot, {"roots": [short]}),
        (E.ForeignImportRoot, {"roots": "x"}),
        (E.ForeignBindings, {"bindings": {"w": np.ones(2, np.float32)}}),
        (E.ForeignBindings, {"bindings": source.with_bindings({"w": [3, 4]}).bindings}),
        (ProgramQueryError.UnknownName, {"inputs": {"z": short}}),
        (ArgumentError.WrongType, {"inputs": [short]}),
        (ArgumentError.WrongType, {"inputs": {"x": [1.0]}}),
        (ArgumentError.WrongType, {"prefix": None}),
    ]:
        with refused(variant, b):
            b.import_program(source, **options)


@pytest.mark.parametrize("limit", range(8))
def test_an_import_that_does_not_fit_adds_nothing(source, limit):
    b = sp.Builder(max_values=limit)
    with refused(ProgramBuildError.TooManyValues, b):
        b.import_program(source)
