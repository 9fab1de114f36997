import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from semprog.errors import ArgumentError, InferenceError, ProgramBindingError, ProgramBuildError
from tests.support import assert_close, assert_refused, build, run_both, specified_constraints

F, I, P = sp.f32[()], sp.i32[()], sp.bool_[()]  # noqa: E741
X = np.array([1, 2, 3], np.float32)
same, below = build(lambda x: x, F), build(lambda x: x < 0, F)

REFUSALS = [
    (ops.Call((), "f"), [], "C1", InferenceError.InvalidAttribute),
    (
        ops.Call((same.with_bindings({same.inputs[0].name: 1}),), "f"),
        [F],
        "C2",
        InferenceError.InvalidAttribute,
    ),
    (ops.Call((same,), "f", number=-1), [F], "C3", InferenceError.InvalidAttribute),
    (ops.Call((same,), "f"), [I], "C4", InferenceError.BodyMismatch),
    (
        ops.Call((build(lambda x: x[2], sp.f32["n"]),), "f"),
        [sp.f32[2]],
        "C5",
        InferenceError.ExtentMismatch,
    ),
    (ops.Cond((same,)), [P, F], "C1", InferenceError.InvalidAttribute),
    (ops.Cond((same, same)), [I, F], "C2", InferenceError.DTypeMismatch),
    (ops.Cond((same, same)), [P, I], "C3", InferenceError.BodyMismatch),
    (ops.Cond((same, below)), [P, F], "C4", InferenceError.BodyMismatch),
    (ops.Switch(()), [I], "C1", InferenceError.InvalidAttribute),
    (ops.Switch((same,)), [sp.i32[1], F], "C2", InferenceError.RankMismatch),
    (ops.Switch((same,)), [I], "C3", InferenceError.BodyMismatch),
    (ops.Switch((same, same, below)), [I, F], "C4", InferenceError.BodyMismatch),
    (ops.While((below,)), [F], "C1", InferenceError.InvalidAttribute),
    (ops.While((below, same)), [I], "C2", InferenceError.BodyMismatch),
    (ops.While((same, same)), [F], "C3", InferenceError.BodyMismatch),
    (ops.While((below, below)), [F], "C4", InferenceError.BodyMismatch),
    (ops.Scan((same,), 2, 1, 1), [F], "C1", InferenceError.InvalidAttribute),
    (ops.Scan((same,), 2, 0, 1), [sp.f32[3]], "C2", InferenceError.ExtentMismatch),
    (ops.Scan((same,), 2, 0, 1), [sp.i32[2]], "C3", InferenceError.BodyMismatch),
    (ops.Scan((below,), 2, 1, 0), [F], "C4", InferenceError.BodyMismatch),
    (ops.CustomDerivative((), "f"), [], "C1", InferenceError.InvalidAttribute),
    (ops.CustomDerivative((same,), "f"), [I], "C2", InferenceError.BodyMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: f"{case[0].name}-{case[2]}")
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("control")


LIKE_JAX = {
    "cond": lambda m, x: m.cond(x.sum() - 6, lambda d: d["a"], lambda d: -x, {"a": x * 2}),
    "switch": lambda m, x: [m.switch(i, [lambda: x, lambda: x + 1]) for i in (-1, 1, 9)],
    "while": lambda m, x: m.while_loop(
        lambda s: s["i"] < 3, lambda s: {"i": s["i"] + 1, "y": s["y"] * x}, {"i": 0, "y": x}
    ),
    "weak carry": lambda m, x: m.fori_loop(0, x.shape[0], lambda i, c: c + x.sum() * i, 0),
    "weak result": lambda m, x: m.fori_loop(np.int32(0), 2, lambda i, c: 0.5, 0, unroll=2),
    "traced bound": lambda m, x: m.fori_loop(1, x.sum().astype(np.int32), lambda i, c: c + i, x),
    "no steps": lambda m, x: m.fori_loop(3, 1, lambda i, c: c + 1, x),
    "scan": lambda m, x: m.scan(
        lambda c, p: (c + p[0], (c * p[1], None)), 1.0, (x, -x), None, True
    ),
    "nested": lambda m, x: m.scan(
        lambda c, a: (m.cond(a > 1, lambda: c * a + x, lambda: c), c.sum()), x, x, unroll=2
    ),
}


@pytest.mark.parametrize("name", LIKE_JAX)
def test_it_computes_what_jax_does(name):
    program = sp.trace(lambda x: LIKE_JAX[name](sp, x), sp.f32["n"])
    for x in (X, X[:0]):
        jax.tree.map(
            assert_close, run_both(program, x), LIKE_JAX[name](jax.lax, jax.numpy.array(x))
        )


@pytest.mark.parametrize(
    ("function", "shown"),
    [
        (lambda x: sp.cond(True, lambda: x, lambda: x[1:]), ["f32[3]", "f32[2]"]),
        (
            lambda x: sp.switch(0, [lambda: {"a": x}, lambda: {"b": x}]),
            ["'a': f32[3]", "'b': f32[3]"],
        ),
        (lambda x: sp.while_loop(lambda c: True, lambda c: c > 0, x), ["f32[3]", "bool[3]"]),
        (lambda x: sp.while_loop(lambda c: True, lambda c: (c,), x), ["f32[3]", "(f32[3],)"]),
        (lambda x: sp.scan(lambda c, a: (x, a), 0.0, x), ["f32[]", "f32[3]"]),
        (lambda x: sp.while_loop(lambda c: c > 0, snp.sin, x), ["while_loop", "cond_fun's result"]),
        (lambda x: sp.fori_loop(0, 1.5, snp.add, x), ["each bound", "i32", "f32"]),
        (
            lambda x: sp.fori_loop(0, 2, lambda i, c: {"a": x[0]}, {"a": x}),
            ["fori_loop(f32[3])", "{'a': f32[3]}", "{'a': f32[]}"],
        ),
        (
            lambda x: sp.cond(True, lambda: {"a": x}, lambda: {"a": x[1:]}),
            ["{'a': f32[3]}", "{'a': f32[2]}"],
        ),
    ],
)
def test_a_disagreement_shows_both_types(function, shown):
    with pytest.raises(ProgramBuildError.Metadata) as caught:
        sp.trace(function, sp.f32[3])
    assert all(text in str(caught.value) for text in shown)
    assert caught.value.location.line == function.__code__.co_firstlineno


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: sp.cond(x, tuple, tuple), ProgramBuildError.Metadata),
        (lambda x: sp.cond(True, lambda: 0.5, lambda: x.argmax()), ProgramBuildError.Metadata),
        (lambda x: sp.cond(True, x, tuple), ArgumentError.WrongType),
        (lambda x: sp.cond(True, str, str), ArgumentError.WrongType),
        (lambda x: sp.switch(0.5, [tuple]), ProgramBuildError.Metadata),
        (lambda x: sp.switch(0, []), ProgramBuildError.Metadata),
        (lambda x: sp.fori_loop(0, 1.5, snp.add, x), ProgramBuildError.Metadata),
        (lambda x: sp.scan(divmod, x), ArgumentError.Signature),
        (lambda x: sp.scan(lambda c, a: (c, a), x, x, 4), ProgramBuildError.Metadata),
        (lambda x: sp.scan(lambda c, a: (c, a), x, length=-1), ProgramBuildError.Metadata),
        (lambda x, y: x, ArgumentError.Signature),
        (lambda x: None, ArgumentError.WrongType),
        (lambda x: sp.scan(lambda c, a: c, x, x), ArgumentError.WrongType),
        (lambda x: sp.while_loop(lambda c: 1.0, snp.sin, x), ProgramBuildError.Metadata),
        (lambda x: sp.cond(True, tuple), ArgumentError.Signature),
        (lambda x: sp.cond(True, lambda a: a, lambda a: a), ArgumentError.Signature),
        (lambda x: sp.fori_loop(0, 2, lambda c: c, x), ArgumentError.Signature),
        (lambda x: sp.trace(lambda y: y, y=F), ArgumentError.Signature),
    ],
)
def test_bad_arguments(function, error):
    with pytest.raises(error):
        sp.trace(function, sp.f32[3])


@pytest.mark.parametrize("dtype", [sp.f64, sp.bf16])
def test_a_number_takes_the_dtype_of_another_branch(dtype):
    program = sp.trace(
        lambda i, x: sp.switch(i, [lambda: 0.1, lambda: x, lambda: 0.1]), I, dtype[()]
    )
    for index in (0, 2):
        assert_close(run_both(program, index, 1), np.array(0.1, dtype))


def test_extents_that_may_agree_are_guarded():
    for function in (
        lambda x, y: sp.cond(True, lambda: x, lambda: y),
        lambda x, y: sp.fori_loop(0, 1, lambda i, c: y, x),
    ):
        program = sp.trace(function, sp.f32["n"], sp.f32["m"])
        assert_close(run_both(program, X, X), X)
        with pytest.raises(ProgramBindingError.GuardViolated):
            sp.evaluate(program, X, X[1:])


def test_a_type_error_in_a_body_passes_through():
    with pytest.raises(TypeError, match="has no len") as caught:
        sp.trace(lambda x: sp.fori_loop(0, 2, lambda i, c: len(3), x), F)
    assert type(caught.value) is TypeError


def test_a_symbolic_length_can_be_exported():
    def count(x):
        return sp.scan(lambda c, _: (c + 1, None), 0, length=x.shape[0])[0]

    def export(function):
        described = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n"), np.float32)
        return jax.export.export(jax.jit(sp.lower(sp.trace(function, sp.f32["n"]))))(described)

    assert export(count).call(X) == 3
    with pytest.raises(sp.errors.LoweringError.NotExportable, match="guards"):
        export(lambda x: x[5])


def test_a_body_that_raises_leaves_the_builder_as_it_was():
    b, leaked = sp.Builder(), []
    x = b.input("x", sp.f32["n"])
    with pytest.raises(ZeroDivisionError):
        sp.fori_loop(0, 2, lambda i, c: leaked.append(x[-1]) or 1 / 0, x)
    with pytest.raises(ProgramBuildError.ForeignValue):
        x + leaked[0]
    with pytest.raises(ProgramBuildError.BodyOpen):
        sp.cond(True, lambda x: b.input("y", F), snp.sum, x)
    assert b.freeze(x).fingerprint == sp.trace(lambda x: x, sp.f32["n"]).fingerprint


def test_the_guard_of_a_branch_that_is_not_taken_is_checked():
    program = sp.trace(lambda x: sp.cond(False, lambda: x[-1], lambda: 0.0), sp.f32["n"])
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, X[:0])


def test_trace_names_inputs_by_parameter_and_path():
    program = sp.trace(lambda p, *rest: p["w"][1] + rest[0], {"w": [F, F]}, F)
    assert [x.name for x in program.inputs] == ["p.w.0", "p.w.1", "rest.0"]
    assert sp.evaluate(program, {"w": [1, 2]}, 3) == sp.lower(program)({"w": [1, 2]}, 3) == 5


def test_bodies_nest_as_deep_as_is_allowed_and_print_indented():
    def nested(depth, x):
        return sp.scan(lambda c, _: (nested(depth - 1, c), None), x, length=1)[0] if depth else -x

    program = sp.trace(lambda x: nested(64, x), F)
    assert run_both(program, np.float32(1)) == -1
    assert max(len(row) - len(row.lstrip()) for row in str(program).splitlines()) > 2 * 64
    with pytest.raises(ArgumentError.InvalidValue, match="64"):
        sp.trace(lambda x: nested(65, x), F)


def test_a_bound_is_never_wrapped_to_the_other_s_dtype():
    def count(lower, upper):
        return sp.fori_loop(lower, upper, lambda i, total: total + 1, 0)

    assert sp.evaluate(sp.trace(count, sp.i8[()], sp.u8[()]), -100, 200) == 300
    with sp.testing.raises(InferenceError.DTypeMismatch, actual=sp.u32):
        sp.trace(count, I, sp.u32[()])
