"""A transformed program is called as its source was."""

import itertools

import numpy as np
import pytest

import semprog as sp

SCALAR = sp.f32[()]
FLAT = sp.trace(lambda x, y, z: 100 * x + 10 * y + z, SCALAR, SCALAR, SCALAR)
NESTED = sp.trace(
    lambda x, p: 100 * x + 10 * p["a"] + p["b"][0], SCALAR, {"a": SCALAR, "b": [SCALAR]}
)


def adding(*names):
    """A transform that adds these inputs by hand, and gives the source those that it has."""

    def transform(ctx, program):
        own = {name: ctx.builder.input(name, SCALAR) for name in names}
        known = {value.name for value in program.inputs}
        return ctx.import_program(program, inputs={n: x * 1 for n, x in own.items() if n in known})

    return transform


def input_names(program):
    return [value.name for value in program.inputs]


@pytest.mark.parametrize(
    ("source", "args"), [(FLAT, (1, 2, 3)), (NESTED, (1, {"a": 2, "b": [3]}))], ids=["flat", "nest"]
)
@pytest.mark.parametrize("count", [1, 2, 3])
def test_inputs_that_keep_their_names_keep_their_order(source, args, count):
    for names in itertools.permutations(input_names(source), count):
        result = sp.apply(source, adding(*names), check=True)
        assert input_names(result) == input_names(source)
        assert sp.evaluate(result, *args) == 123


def test_the_order_holds_on_jax_and_in_files(tmp_path):
    result = sp.apply(NESTED, adding("p.b.0", "x"))
    sp.save(result, tmp_path / "result.semprog")
    loaded = sp.load(tmp_path / "result.semprog")
    assert loaded.fingerprint == result.fingerprint == sp.parse(str(result)).fingerprint
    for program in (result, loaded, sp.optimize(result)):
        assert sp.lower(program)(1, {"a": 2, "b": [3]}) == 123


def test_a_new_input_leaves_a_nest_whole():
    nest = {"a": 2, "b": [3]}
    assert sp.evaluate(sp.apply(NESTED, adding("new")), 9, 1, nest) == 123
    assert sp.evaluate(sp.apply(NESTED, adding("x", "p.a", "new")), 1, nest, 9) == 123
    assert sp.evaluate(sp.apply(NESTED, adding("new", "p.a")), 1, nest, 9) == 123
    assert sp.evaluate(sp.apply(NESTED, adding("new")), new=9, x=1, p=nest) == 123


def test_bound_inputs_take_no_place_in_a_call():
    result = sp.apply(FLAT.with_bindings({"y": np.float32(2)}), adding("z"))
    assert (sp.evaluate(result, 1, 3), sp.evaluate(result, 1, 3, y=5)) == (123, 153)
