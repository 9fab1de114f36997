"""Blame down to a rule and an operation, and small programs that show a fault."""

import pickle
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import semprog as sp
import semprog.numpy as snp
from semprog.cli import main
from semprog.errors import ArgumentError, ExecutionError
from semprog.errors import SemanticTransformError as Failed

X = np.float32([[0.5, 2, 1, 3]] * 6)


def deep(finish=lambda x: x, depth=6):
    @sp.function
    def layer(x, w):
        return snp.tanh(x @ w) + snp.abs(snp.sin(x)) * 2

    def function(x, weights):
        for i, w in enumerate(weights):
            x = layer(finish(x) if i == depth // 2 else x, w)
        return x

    weights = list(np.random.default_rng(0).normal(size=(depth, 4, 4)).astype("f4"))
    return sp.trace(function, sp.f32["n", 4], [sp.f32[4, 4]] * depth).with_bindings(
        {"weights": weights}
    )


def has_nan(program, *arguments):
    return np.isnan(sp.evaluate(program, *arguments)).any()


def in_a_loop(x):
    return sp.fori_loop(0, 20, lambda i, x: snp.cos(x) + snp.sqrt(18.5 - i.astype(sp.f32)), x)


@pytest.mark.parametrize("finish", [lambda x: snp.log(x - 1), in_a_loop])
def test_shrink_leaves_one_small_op(finish, tmp_path):
    def makes_nan(program, *arguments):
        return has_nan(program, *arguments) and not any(np.isnan(x).any() for x in arguments)

    found = sp.debug.shrink(deep(finish), makes_nan, X)
    assert [o.op.name for o in found.program.operations] in (["log"], ["sqrt"])
    assert sum(x.size for x in found.arguments) == 1 and not found.program.bindings
    arrays = found.save(tmp_path / "bug.txt")
    assert np.isnan(
        sp.evaluate(sp.parse((tmp_path / "bug.txt").read_text()), **np.load(arrays))
    ).all()


def test_a_program_that_does_not_fail_is_refused():
    with pytest.raises(ArgumentError.InvalidValue):
        sp.debug.shrink(deep(), has_nan, X)


def test_the_wrong_rule_is_named_with_its_operation_and_shrunk():
    def root_of_square(x):
        return snp.sqrt(x * x)

    right = sp.pattern(lambda x: x * 2, lambda x: x + x)
    program = deep(lambda x: root_of_square(x - 1) + root_of_square(x * x))
    with pytest.raises(Failed.ChangedResults, match="rule root_of_square, on sqrt") as caught:
        sp.apply(program, sp.rewrite(right, sp.pattern(root_of_square, lambda x: x)), check=(X,))
    error = caught.value
    assert error.operation == next(o for o in program.operations if o.op.name == "sqrt")
    assert [o.op.name for o in error.reproducer.program.operations] == ["mul", "sqrt"]
    copy = pickle.loads(pickle.dumps(error))
    assert (copy.rule, copy.reproducer) == ("root_of_square", None)


@pytest.mark.parametrize(
    "around", [lambda x: x, lambda x: sp.while_loop(lambda y: y.sum() > 1e9, snp.sin, x)]
)
def test_a_dropped_stop_gradient_is_found_by_its_derivative(around):
    program = deep(lambda x: around(x) * snp.stop_gradient(x), depth=2)
    step = sp.rewrite(sp.pattern(snp.stop_gradient, lambda x: x))
    sp.apply(program, step, check=True)
    with sp.testing.raises(
        Failed.ChangedResults, rule="stop_gradient", match="gradient by|tangent of"
    ) as caught:
        sp.apply(program, step, check_gradients=True)
    assert len(caught.value.reproducer.program.operations) == 1


def test_a_backend_mismatch_carries_a_reproducer():
    twice = sp.Primitive("test.shrink.twice.v1", pure=True)
    twice.def_abstract_eval(lambda x: x)
    twice.def_impl(lambda x: 2 * x)
    twice.def_lowering(lambda x: 3 * x)
    with pytest.raises(ExecutionError.BackendMismatch) as caught:
        sp.lower(deep(twice, depth=2), check=True)(X)
    assert [o.op.name for o in caught.value.reproducer.program.operations] == [
        "test.shrink.twice.v1"
    ]


def test_check_rule_tries_special_values_and_derivatives():
    def function(x):
        return (x - x) + snp.stop_gradient(x) * x + x * 2

    sp.testing.check_rule(sp.pattern(lambda x: x * 2, lambda x: x + x), function, sp.f32["n"])
    for rule, fn in [
        (sp.pattern(lambda x: x - x, snp.zeros_like), lambda x: x - x),
        (sp.pattern(snp.stop_gradient, lambda x: x), function),
    ]:
        with pytest.raises(Failed.ChangedResults):
            sp.testing.check_rule(rule, fn, sp.f32["n"])
    with pytest.raises(Failed.Rejected):
        sp.testing.check_rule(sp.pattern(snp.exp, snp.exp), function, sp.f32["n"])


@pytest.mark.skipif(sys.platform == "win32", reason="it needs grep")
def test_the_command(tmp_path):
    sp.save(deep(snp.cosh), source := tmp_path / "model.semprog")
    command = ["shrink", str(source), "-o", str(tmp_path / "bug.txt"), "--test"]
    assert CliRunner().invoke(main, [*command, "grep -q cosh"]).exit_code == 0
    assert len(sp.parse((tmp_path / "bug.txt").read_text()).operations) == 1
    ran = CliRunner().invoke(main, ["run", *(str(tmp_path / f"bug.{x}") for x in ("txt", "npz"))])
    refused = CliRunner().invoke(main, [*command, "grep -q sinh"])
    assert (ran.exit_code, refused.exit_code) == (0, 1) and "must exit with 0" in refused.output
