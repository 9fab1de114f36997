"""Primitives with no translation still run, and users can translate them."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, mlir

import semprog as sp
import semprog.numpy as snp
from semprog import remarks
from semprog.errors import ArgumentError, FileError, FrontendError
from semprog.frontends.jax.table import TRANSLATIONS
from tests.frontends.round_trip_support import assert_same_tree, imported, numbers, round_trip

X = numbers(4)

scale_p = Primitive("demo_scale")
scale_p.def_abstract_eval(lambda x, *, factor: x)
mlir.register_lowering(scale_p, mlir.lower_fun(lambda x, *, factor: x * factor, False))
ad.deflinear2(scale_p, lambda g, x, *, factor: [scale_p.bind(g, factor=factor)])


def triple(x):
    return scale_p.bind(x, factor=3)


@pytest.fixture(autouse=True)
def forget_translations():
    yield
    TRANSLATIONS.pop(scale_p.name, None)


@pytest.mark.parametrize("type", [sp.f32[4], sp.f32["n"]], ids=str)
def test_an_unknown_primitive_runs_and_differentiates(type):
    program = sp.from_jax(lambda x: lax.fori_loop(0, 2, lambda _, c: triple(c), x), type)
    for each in (program, sp.optimize(program)):
        assert_same_tree((sp.evaluate(each, X), sp.lower(each)(X)), (9 * X, 9 * X))
    assert jax.grad(lambda x: sp.lower(program)(x).sum())(X).tolist() == [9] * 4


def test_it_gives_a_remark_at_the_users_line():
    with remarks.collect() as engine:
        sp.from_jax(triple, X)
    (remark,) = engine.records
    assert (remark.name, remark.args["primitive"]) == (
        remarks.Reason.OPAQUE_PRIMITIVE,
        "demo_scale",
    )
    assert remark.location.line == triple.__code__.co_firstlineno + 1


def test_it_cannot_be_saved(tmp_path):
    program = sp.from_jax(triple, X)
    assert "demo_scale" in str(program)
    with pytest.raises(FileError.NotSavable):
        sp.save(program, tmp_path / "p")
    with pytest.raises(FileError.NotSavable):
        pickle.dumps(program)
    assert not list(tmp_path.iterdir())


def test_callbacks_that_print_alike_stay_apart():
    def function(x):
        return [jax.pure_callback(lambda x, k=k: np.asarray(x) * k, X, x) for k in (2, 3)]

    assert_same_tree(sp.lower(sp.optimize(sp.from_jax(function, X)))(X), [2 * X, 3 * X])


def test_effects_run_once_and_in_order_on_both_backends(capsys):
    def function(x):
        jax.debug.print("start {}", x, ordered=True)
        return lax.fori_loop(0, 2, lambda i, c: jax.debug.print("step {}", i, ordered=True) or c, x)

    program = sp.optimize(sp.from_jax(function, 1))
    assert capsys.readouterr().out == ""
    for run in (sp.lower(program), lambda x: sp.evaluate(program, x)):
        run(5)
        jax.effects_barrier()
        assert capsys.readouterr().out == "start 5\nstep 0\nstep 1\n"


def test_symbolic_sizes_in_its_parameters_are_refused():
    with pytest.raises(FrontendError.Untranslatable, match="exact sizes"):
        sp.from_jax(lambda x: scale_p.bind(x, factor=x.shape[0]), sp.f32["n"])


@pytest.mark.parametrize("primitive", [scale_p, scale_p.name], ids=["primitive", "name"])
def test_a_registered_translation_takes_its_place(primitive):
    sp.register_jax_primitive(primitive, lambda e, x: x * e.params["factor"])
    round_trip(triple, X)


def test_a_translation_may_decline_or_expand():
    def translate(e, x):
        if e.params["factor"] != 2:
            e.refuse("only doubling is known")
        return e.expand(lambda x: jnp.add(x, x), x)

    sp.register_jax_primitive(scale_p, translate)
    round_trip(lambda x: scale_p.bind(x, factor=2), X)
    assert imported(triple, X)[1] == {"demo_scale"}


@pytest.mark.parametrize(
    "translate", [lambda e, x: x[:2], lambda e, x: snp.astype(x, sp.i32), lambda e, x: None]
)
def test_a_wrong_translation_is_refused(translate):
    sp.register_jax_primitive(scale_p, translate)
    with pytest.raises(FrontendError.WrongTranslation):
        sp.from_jax(triple, X)


@pytest.mark.parametrize("args", [(triple, triple), ("demo_scale", 3)])
def test_registering_checks_its_arguments(args):
    with pytest.raises(ArgumentError.WrongType):
        sp.register_jax_primitive(*args)
