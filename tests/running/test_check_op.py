import itertools
from dataclasses import dataclass

import numpy as np
import pytest

import semprog as sp
from semprog.errors import ArgumentError, CheckError, ExecutionError, LoweringError
from semprog.testing.declarations import check_op
from tests.running.support import Note, X, line, unary
from tests.support import Unary


def double(x):
    return [x + x]


def overwrite(x):
    x += x
    return [x]


def with_attribute(value, **options):
    members = {"__annotations__": {"attribute": object}}
    bases = (Unary,)
    rules = {k: v for k, v in vars(type(unary(evaluate=double))).items() if "__" not in k}
    return dataclass(frozen=True, **options)(type("Holder", bases, members | rules))(value)


TICKS, BUFFER = itertools.count(), np.zeros(3, np.float32)

LIES = {
    "dtype": (unary(evaluate=lambda x: [x.astype(np.float64)]), "infer"),
    "shape": (unary(lower=lambda x: [x[1:]]), "infer"),
    "lower": (unary(evaluate=double, lower=lambda x: [x * x]), "lower"),
    "lower's type": (unary(evaluate=double, lower=lambda x: [x[1:]]), "lower"),
    "decompose": (unary(evaluate=double, decompose=lambda x: [x * x]), "decompose"),
    "no evaluate": (unary(decompose=double, lower=lambda x: [x * x]), "lower"),
    "view": (unary(evaluate=lambda x: [x[::-1]]), "aliases"),
    "buffer": (unary(evaluate=lambda x: [np.add(x, x, out=BUFFER)]), "aliases"),
    "write": (unary(evaluate=lambda x: [overwrite(x)[0].copy()]), "aliases"),
    "write to a view": (unary(evaluate=overwrite, alias=sp.Alias.view_of(0, 0)), "aliases"),
    "impure": (unary(evaluate=lambda x: [x + next(TICKS)]), "effects"),
    "list": (with_attribute([1]), "attributes"),
    "identity": (with_attribute(1, eq=False), "attributes"),
}


@pytest.mark.parametrize("lie", LIES)
def test_each_lie_is_named(lie):
    op, declaration = LIES[lie]
    x = X.copy()
    with pytest.raises(CheckError.BrokenDeclaration) as caught:
        check_op(op, x)
    assert caught.value.location.line == line() - 1
    assert (caught.value.op, caught.value.declaration) == ("test.unary.v1", declaration)
    assert x.tolist() == [1, 2, 3]


@pytest.mark.parametrize("dtype", [sp.f32, sp.bf16, sp.c128, sp.i64])
def test_honest_ops_pass(dtype):
    for op in (
        unary(evaluate=double, lower=double, decompose=double),
        unary(evaluate=overwrite, alias=sp.Alias.must_alias(0, 0)),
        unary(evaluate=lambda x: [x[::-1]], alias=sp.Alias.view_of(0, 0)),
        with_attribute((np.ones(2), float("nan"))),
        with_attribute(float("nan")),
    ):
        assert check_op(op, X.astype(dtype)) is None


def test_primitives_types_and_extreme_values():
    twice = sp.primitive("test.checked.v1", pure=True)(lambda x, by=2: x)
    twice.def_impl(lambda x, by=2: x * by)
    twice.def_lowering(lambda x, by=2: x * 2)
    check_op(twice, [np.nan, np.inf, 1], types=[sp.f32["n"]])
    check_op(twice.op(by=2.1), X, rtol=0.1)
    with pytest.raises(CheckError.BrokenDeclaration, match=r"2\.0, and not 3\.0"):
        check_op(twice.op(by=3), np.float32(1))


def test_an_effect_runs_once():
    check_op(Note("a", log := []), X)
    assert log == [("a", [1, 2, 3])]


def test_what_cannot_be_checked_is_refused():
    for op, error in [
        (sp.ops.Neg(), ArgumentError.WrongType),
        (unary(), LoweringError.MissingRule),
        (unary(evaluate=lambda x: x.missing), ExecutionError.OpFailed),
    ]:
        with pytest.raises(error):
            check_op(op, X)
