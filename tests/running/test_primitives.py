import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import semprog as sp
from semprog.errors import (
    ArgumentError,
    ExecutionError,
    FrontendError,
    LoweringError,
    ProgramBuildError,
)
from tests.running.support import CONSOLE, VECTOR, X, line, program_of, unary
from tests.support import assert_close, run_both

RULES_RUN = []


@sp.primitive("test.spread.v1", pure=True)
def spread(*types, by):
    RULES_RUN.append("infer")
    return types[0], types[0]


@spread.def_impl
def _(*arrays, by):
    return sum(arrays) - by, sum(arrays) + by


@spread.def_lowering
def _(*arrays, by):
    RULES_RUN.append("lower")
    return sum(arrays) - by, sum(arrays) + by


def test_one_definition_records_and_runs_at_once():
    program = sp.trace(lambda x: spread(x, x, [0.0, 0, 0], by=1), VECTOR)
    assert program.operations[-1].op.attributes == {"by": 1}
    for low, high in [
        run_both(program, X),
        sp.evaluate(pickle.loads(pickle.dumps(program)), X),
        spread(X, [1.0, 2, 3], by=1),
        spread.bind(jnp.array(X), X, by=1),
        jax.jit(lambda x: spread(x, x, by=1))(X),
    ]:
        assert_close(low, 2 * X - 1)
        assert_close(high, 2 * X + 1)
    assert isinstance(spread(X, by=1)[0], np.ndarray)
    assert jax.grad(lambda x: spread(x, x, by=1)[0])(1.0) == 2


def test_a_repeated_call_rebuilds_and_recompiles_nothing():
    RULES_RUN.clear()
    for _ in range(3):
        spread(jnp.array(X), by=7)
    assert RULES_RUN == ["infer", "lower"]
    for _ in range(2):
        sp.lower(sp.trace(lambda x: spread(x, by=8), VECTOR))(X)
    assert RULES_RUN.count("lower") == 2


def test_attributes_are_told_apart_bit_for_bit():
    signs = [np.signbit(spread(np.float32(0), by=by)[0] * -1) for by in (0.0, 1, -1)]
    assert signs == [True, False, True]
    assert len({spread.op(by=by) for by in (0.0, -0.0, 0, False, 0)}) == 4


def test_a_failure_points_at_its_own_call():
    failing = sp.primitive("test.failing.v1", pure=True)(lambda x: x)
    failing.def_impl(lambda x: x.missing)
    with pytest.raises(ExecutionError.OpFailed):
        failing(X)
    with pytest.raises(ExecutionError.OpFailed) as caught:
        failing(X)
    assert caught.value.location.line == line() - 1


def test_an_effectful_primitive_may_have_no_operand_and_no_result():
    log = []
    tick = sp.primitive("test.tick.v1", effects=[sp.Effect.write(CONSOLE)])(lambda label: None)
    tick.def_impl(lambda label: log.append(label))
    program = sp.trace(lambda: tick(label="recorded"))
    assert tick(label="at once") is run_both(program) is None
    assert log == ["at once", "recorded", "recorded"]


def test_a_composite_takes_nests_of_values_and_constants():
    blend = sp.Primitive("test.blend.v1", pure=True)
    blend.def_trace(lambda parts, *, by: {"y": spread(parts["x"] * parts["k"][0], by=by)[1]})
    call = lambda x: blend({"x": x, "k": [2, "unused"]}, by=1)  # noqa: E731
    for result in (run_both(sp.trace(call, VECTOR), X), call(X), jax.jit(call)(X)):
        assert_close(result["y"], 2 * X + 1)


def test_a_rule_can_call_a_primitive_while_a_builder_is_current():
    program = program_of(unary(evaluate=lambda x: spread(x, by=1)[:1]))
    with sp.Builder():
        assert_close(sp.evaluate(program, X), X - 1)


def test_mistakes_are_typed():
    bare = sp.Primitive("test.bare.v1", pure=True)
    abstract = sp.primitive("test.abstract.v1", pure=True)(lambda x: x)
    undeclared = sp.primitive("test.undeclared.v1")(lambda x: x)
    for call, error in [
        (lambda: bare(X), FrontendError.MissingRule),
        (lambda: sp.trace(lambda x: bare(x), VECTOR), FrontendError.MissingRule),
        (lambda: abstract(X), FrontendError.MissingRule),
        (lambda: sp.lower(sp.trace(lambda x: abstract(x), VECTOR)), LoweringError.MissingRule),
        (
            lambda: sp.trace(lambda x: undeclared(x), VECTOR),
            ProgramBuildError.UndeclaredExtensionEffects,
        ),
        (lambda: sp.trace(lambda x: spread(x, by=(x,)), VECTOR), ArgumentError.WrongType),
        (lambda: spread(X, by=[1]), ProgramBuildError.InvalidOp),
        (lambda: spread(X), ProgramBuildError.Metadata),
        (lambda: spread("x", by=1), ArgumentError.WrongType),
        (lambda: bare.def_impl(3), ArgumentError.WrongType),
        (lambda: sp.Primitive("test.unsure.v1", pure="no"), ArgumentError.WrongType),
        (lambda: sp.primitive("test.misspelt.v1", effect=[]), ArgumentError.Signature),
    ]:
        with pytest.raises(error):
            call()


def test_a_family_may_be_defined_again_only_in_the_same_way():
    def define(factor, **declarations):
        made = sp.primitive("test.twice.v1", **declarations)(lambda x: x)
        made.def_impl(lambda x: x * factor)
        return made

    first, second = define(2, pure=True), define(2, pure=True)
    for redefine in (
        lambda: define(3, pure=True),
        lambda: define(2, effects=[sp.Effect.read(CONSOLE)]),
        lambda: first.def_impl(lambda x: -x),
    ):
        with pytest.raises(FrontendError.FamilyRedefined):
            redefine()
    assert first(X)[0] == second(X)[0] == 2


def stacked():
    stack = sp.Primitive("test.stack.v1", pure=True)
    stack.def_abstract_eval(lambda x, y: x.dtype[x.shape[0] + y.shape[0], 2])
    stack.def_lowering(lambda x, y: jnp.concatenate([x, 2 * y]))
    return stack


def test_a_primitive_runs_on_symbolic_tracers():
    stack, x = stacked(), np.arange(6, dtype=np.float32).reshape(3, 2)

    def function(x):
        return stack(stack(x, x), x[1:]) + stack(x, x)[0]

    rows = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 2"), np.float32)
    assert_close(jax.export.export(jax.jit(function))(rows).call(x), function(x))
    assert_close(run_both(sp.from_jax(function, sp.f32["n", 2]), x), function(x))


def test_a_primitive_runs_on_tracers_while_a_builder_is_current():
    stack, x = stacked(), np.ones((1, 2), np.float32)
    with sp.Builder():
        program = sp.from_jax(lambda x: stack(x, x), sp.f32["n", 2])
    assert run_both(program, x).tolist() == [[1, 1], [2, 2]]
