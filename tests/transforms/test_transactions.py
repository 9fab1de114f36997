import inspect
import pickle
from fractions import Fraction

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops, transforms
from semprog.errors import ArgumentError, ProgramBuildError, ProgramQueryError
from semprog.errors import SemanticTransformError as Failed
from tests.transforms.support import MATRIX, X, log_of_exp, touch


@pytest.fixture
def layer():
    b = sp.Builder("layer")
    x, w = b.input("x", MATRIX), b.input("w", sp.f32[3])
    b.bind(w, np.ones(3, np.float32))
    return b.freeze({"y": snp.tanh(x * w)})


def identity(ctx, program):
    return ctx.import_program(program)


def double(ctx, program):
    return tuple(y * 2 for y in ctx.import_program(program))


def replaying(*order):
    """A transform that copies the operations at these positions, each on the input."""

    def replay(ctx, program):
        x = ctx.builder.input("x", program.inputs[0].type)
        for index in order:
            ctx.builder.copy_op(program.operations[index], x)
        return x

    return replay


def effects(*specs):
    return sp.trace(lambda x: ([touch(x, *spec) for spec in specs], x)[1], MATRIX)


def test_a_transform_keeps_nests_locations_and_bindings(layer):
    text = str(layer)
    result = sp.apply(layer, double)
    np.testing.assert_allclose(sp.evaluate(result, X)["y"], 2 * np.tanh(X))
    assert result.bindings["w"] is layer.bindings["w"]
    assert result.operations[0].location == layer.operations[0].location
    assert (result.name, str(layer)) == ("layer", text)


def test_anything_but_a_flat_tuple_is_the_new_nest(layer):
    assert isinstance(sp.evaluate(sp.apply(layer, lambda c, p: identity(c, p)[0]), X), np.ndarray)
    assert isinstance(sp.evaluate(sp.apply(layer, lambda c, p: list(identity(c, p))), X), list)


def test_nested_arguments_survive():
    program = sp.trace(lambda p, x: p["a"] * x, {"a": sp.f32[()], "b": sp.f32[()]}, MATRIX)
    np.testing.assert_array_equal(sp.evaluate(sp.optimize(program), {"a": 2, "b": 0}, X), 2 * X)


def wrong_binding(ctx, program):
    ctx.builder.bind(ctx.builder.input("extra", sp.f32[2]), np.ones(3, np.float32))
    return identity(ctx, program)


def reject(ctx, program):
    raise Failed.Rejected("not today")


def copy_of_binding(ctx, program):
    w = ctx.builder.input("w2", sp.f32[3])
    ctx.builder.bind(w, program.bindings["w"].copy())
    return ctx.import_program(program, inputs={"w": w})


@pytest.mark.parametrize(
    ("transform", "variant"),
    [
        (lambda ctx, p: ctx.builder.add_op(ops.Add()), Failed.Build),
        (lambda ctx, p: p.outputs[0] * 2, Failed.Build),
        (lambda ctx, p: ctx.builder.freeze(identity(ctx, p)) and (), Failed.Build),
        (wrong_binding, Failed.Finish),
        (lambda ctx, p: p.outputs, Failed.ForeignReturnedValue),
        (lambda ctx, p: None, Failed.ForeignReturnedValue),
        (lambda ctx, p: "y", Failed.ForeignReturnedValue),
        (lambda ctx, p: ctx.import_program(p, bindings=None), Failed.DroppedBindings),
        (copy_of_binding, Failed.DroppedBindings),
        (reject, Failed.Rejected),
    ],
)
def test_failures_name_their_transform(layer, transform, variant):
    with pytest.raises(variant) as caught:
        sp.apply(layer, identity, transform, identity)
    assert caught.value.transform == transform.__name__
    assert transform.__name__ in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).transform == transform.__name__


def test_a_build_failure_shows_its_source(layer):
    with pytest.raises(Failed.Build) as caught:
        sp.apply(layer, lambda ctx, p: ctx.builder.add_op(ops.Add()))
    assert isinstance(caught.value.__cause__, ProgramBuildError.Arity)
    assert str(caught.value.source) in str(caught.value)


def test_a_users_exception_passes_through_with_a_note(layer):
    error = KeyError("mine")

    def broken(ctx, program):
        raise error

    with pytest.raises(KeyError) as caught:
        sp.apply(layer, broken)
    assert caught.value is error
    assert "broken" in error.__notes__[0]


def test_a_binding_may_be_renamed_or_released(layer):
    assert list(sp.apply(layer, rename).bindings) == ["a.w"]
    assert not sp.apply(layer, unbind).bindings


def test_only_the_sources_inputs_and_operations_are_released(layer):
    other = effects(("a",))
    for target, variant in [
        (other.inputs[0], ProgramQueryError.ForeignValue),
        (other.operations[0], ProgramQueryError.ForeignValue),
        (layer.outputs[0], ArgumentError.WrongType),
        ("w", ArgumentError.WrongType),
    ]:
        with pytest.raises(variant):
            sp.apply(layer, lambda ctx, p, target=target: ctx.release(target))


@pytest.mark.parametrize(
    ("specs", "order", "variant"),
    [
        ([("a",), ("b",)], (0,), Failed.DroppedEffect),
        ([("a",), ("a",)], (0, 0), Failed.DroppedEffect),
        ([("a",), ("b",)], (0, 1, 1), Failed.RepeatedEffect),
        ([("a",), ("b",)], (1, 0), Failed.ReorderedEffects),
        ([("a", "read"), ("b", "write")], (1, 0), Failed.ReorderedEffects),
        ([("a", "write"), ("b", "read"), ("c", "read")], (2, 0, 1), Failed.ReorderedEffects),
        ([("a", "read"), ("b", "read")], (1, 0), None),
        ([("a", "write", 0), ("b", "write", 1)], (1, 0), None),
    ],
)
def test_effects_are_kept_once_and_in_order(specs, order, variant):
    if variant is None:
        result = sp.apply(effects(*specs), replaying(*order), check=True)
        assert [operation.op.label for operation in result.operations] == ["b", "a"]
    else:
        with pytest.raises(variant):
            sp.apply(effects(*specs), replaying(*order))


def test_an_equal_new_op_is_not_the_effect():
    with pytest.raises(Failed.DroppedEffect):
        sp.apply(effects(("a",)), lambda ctx, p: touch(ctx.builder.input("x", MATRIX), "a"))


def test_an_effect_cannot_leave_its_loop():
    program = sp.trace(lambda x: sp.fori_loop(0, 3, lambda i, c: touch(c, "a"), x), MATRIX)

    def hoist(ctx, program):
        inner = next(o for o in program.operations[-1].op.bodies[0].operations if o.effects)
        return ctx.builder.copy_op(inner, ctx.builder.input("x", MATRIX))

    with pytest.raises(Failed.DroppedEffect):
        sp.apply(program, hoist)


def test_guards_are_kept_or_released():
    line = inspect.currentframe().f_lineno + 1
    program = sp.trace(lambda x: (x[-1], x)[1], MATRIX)
    with pytest.raises(Failed.DroppedGuard) as caught:
        sp.apply(program, replaying())
    assert (caught.value.guard, caught.value.location.line) == (sp.Guard("n", ">=", 1), line)

    def release_all(ctx, program):
        for operation in program.operations:
            ctx.release(operation)
        return replaying()(ctx, program)

    assert sp.apply(program, release_all).guards == ()
    renamed = sp.apply(program, lambda ctx, p: ctx.import_program(p, prefix="a."))
    assert renamed.guards == (sp.Guard("a.n", ">=", 1),)


@pytest.mark.parametrize("check", [True, (X,)])
def test_check_blames_the_first_guilty_transform(layer, check):
    with pytest.raises(Failed.ChangedResults) as caught:
        sp.apply(layer, transforms.cse, double, identity, reject, check=check)
    assert (caught.value.transform, caught.value.output) == ("double", 0)
    assert 0.5 < caught.value.max_error <= 1
    assert "output 0 differs" in str(caught.value)


def test_check_takes_tolerances(layer):
    def nudge(ctx, program):
        return tuple(y + 0.01 for y in identity(ctx, program))

    with pytest.raises(Failed.ChangedResults):
        sp.apply(layer, nudge, check=True)
    assert len(sp.apply(layer, nudge, check=True, atol=0.02).remarks) == 1


def test_check_runs_each_real_effect_once_and_allows_additions():
    log = []
    program = sp.trace(lambda x: touch(x, "old", log=log), MATRIX)

    def extend(ctx, program):
        (y,) = identity(ctx, program)
        return y, touch(y, "new", log=log)

    sp.apply(program, transforms.cse, extend, transforms.dce, identity, check=True)
    assert log == ["old", "new"]


def test_check_sees_what_effects_are_given_and_how_often_they_run():
    def loop(x):
        sp.while_loop(lambda i: i < 2, lambda i: (touch(x + 1, "a"), i + 1)[1], 0)
        return x

    def replace_constant(old, new):
        def rule(site):
            if isinstance(site.op, ops.Constant) and site.op.value.tobytes() == old.tobytes():
                return site.builder.constant(new)
            return None

        return sp.rewrite(rule)

    program = sp.trace(loop, MATRIX)
    for old, new, text in [
        (np.int32(2), np.int32(1), "effects run 1 times"),
        (np.int32(2), np.int32(3), "more often"),
        (np.float32(1), np.float32(5), "operand 0"),
    ]:
        with pytest.raises(Failed.ChangedResults, match=text):
            sp.apply(program, replace_constant(old, new), check=True)


def test_generated_arguments_satisfy_guards_and_fixed_sizes():
    program = sp.trace(lambda x, y: x[6] + y, MATRIX, sp.f32["m"])
    assert sp.apply(program, transforms.specialize(n=9), check=True).inputs[0].shape == (9, 3)


@pytest.mark.parametrize("options", [{"check": [X]}, {"rtol": -1}, {"atol": "0"}])
def test_bad_options(layer, options):
    with pytest.raises(ArgumentError):
        sp.apply(layer, identity, **options)


@pytest.mark.parametrize("wrong", [transforms.grad, sp.optimize, log_of_exp, "dce"])
def test_what_is_not_a_transform_is_refused(layer, wrong):
    with pytest.raises(ArgumentError.WrongType):
        sp.apply(layer, wrong)


def test_releasing_one_operation_does_not_give_up_anothers_guard():
    program = sp.parse("""
    program @main(%x: f32[n]) {
      %a = neg(%x) where n >= 2
      %b = exp(%x) where n >= 2
      return %x
    }""")

    def release_first(ctx, program):
        ctx.release(program.operations[0])
        return replaying()(ctx, program)

    with pytest.raises(Failed.DroppedGuard) as caught:
        sp.apply(program, release_first)
    assert caught.value.op == "exp"


def test_check_runs_an_effect_once_when_the_source_had_none(layer):
    log = []
    sp.apply(layer, lambda ctx, p: touch(identity(ctx, p)[0], "new", log=log), check=True)
    assert log == ["new"]


def unbind(ctx, program):
    ctx.release(program.input("w"))
    return ctx.import_program(program, bindings=None)


def rename(ctx, program):
    return ctx.import_program(program, prefix="a.")


def add_input(ctx, program):
    extra = ctx.builder.input("extra", sp.f32["k"])
    return (*ctx.import_program(program), extra[4])


@pytest.mark.parametrize("check", [True, (X,)])
@pytest.mark.parametrize("steps", [(unbind,), (rename,), (unbind, rename), (add_input, rename)])
def test_check_follows_inputs_that_are_released_renamed_or_added(layer, steps, check):
    assert len(sp.apply(layer, *steps, check=check).remarks) == len(steps)
    with pytest.raises(Failed.ChangedResults) as caught:
        sp.apply(layer, *steps, double, check=check)
    assert (caught.value.transform, caught.value.output) == ("double", 0)


def test_check_follows_renamed_inputs_when_one_is_dropped():
    program = sp.trace(lambda unused, x: -x, MATRIX, MATRIX)
    result = sp.apply(program, lambda c, p: c.import_program(p, p.outputs, prefix="a."), check=True)
    assert [x.name for x in result.inputs] == ["a.x"]


def test_fixing_another_programs_dimension_does_not_excuse_a_dropped_guard():
    unrelated = sp.trace(snp.tanh, MATRIX)

    def drop(ctx, program):
        ctx.import_program(unrelated, inputs={"x": snp.ones((2, 3))})
        return replaying()(ctx, program)

    with pytest.raises(Failed.DroppedGuard):
        sp.apply(sp.trace(lambda x: (x[-1], x)[1], MATRIX), drop)


def test_generated_arguments_see_past_nan():
    types = sp.f32[64], sp.i32[64]
    program = sp.trace(lambda x, mask: snp.log(x).sum() + snp.sqrt(1 - mask).sum(), *types)
    with pytest.raises(Failed.ChangedResults):
        sp.apply(program, double, check=True)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (transforms.cse, r"sp.apply\(program, transforms.cse\)"),
        (transforms.fold_constants, r"sp.apply\(program, transforms.fold_constants\)"),
        (lambda p: sp.apply(p, transforms.grad), r"grad\(...\) makes a transform"),
        (lambda p: sp.apply(p, sp.rewrite), r"rewrite\(...\) makes a transform"),
        (lambda p: sp.apply(p, lambda q: q), r"but is <lambda>\(q\)"),
    ],
)
def test_a_misused_transform_says_what_to_do(layer, mistake, advice):
    with pytest.raises(ArgumentError, match=advice):
        mistake(layer)


@pytest.mark.parametrize(
    "transform",
    [
        transforms.extract(()),
        transforms.fold_constants(max_bytes=8),
        transforms.grad(),
        transforms.specialize(n=2),
        sp.rewrite(log_of_exp),
    ],
)
def test_a_transform_that_a_call_made_says_how_to_run_it(layer, transform):
    with pytest.raises(ArgumentError.Signature, match=r"sp\.apply"):
        transform(layer)
    with pytest.raises(ArgumentError.WrongType, match="must be a Program"):
        sp.apply(layer, lambda ctx, program: transform(ctx, program.name))


@pytest.mark.parametrize(
    ("dtype", "start", "step"),
    [("i8", 2**62, 1), ("u8", 2**63, 3), ("i1", -100, 120), ("?", 0, 1)],
)
def test_a_check_gives_the_exact_error_of_integers(dtype, start, step):
    def shift(ctx, program):
        return ctx.import_program(program)[0] + np.array(step, dtype)

    program = sp.trace(lambda x: x, sp.TensorType(np.dtype(dtype), ()))
    with sp.testing.raises(Failed.ChangedResults, max_error=step):
        sp.apply(program, shift, check=(np.array(start, dtype),))


def test_a_tolerance_is_any_real_number(layer):
    assert sp.apply(layer, double, check=(X,), rtol=Fraction(3, 2)).outputs[0].type == MATRIX
