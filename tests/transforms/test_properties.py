"""On random programs, every pass keeps results, effects, guards and inputs, and settles at once."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import semprog as sp
from semprog import transforms
from semprog.ir.nests import flatten
from semprog.testing import strategies

PASSES = {
    **{
        name: lambda program, name=name: sp.apply(program, getattr(transforms, name))
        for name in ("dce", "cse", "fold_constants", "simplify", "decompose")
    },
    "optimize": sp.optimize,
    "rewrite": lambda program: sp.apply(program, sp.rewrite(lambda site: site.copy())),
}


def observe(program, args, effects):
    effects.clear()
    outputs = flatten(sp.evaluate(program, *args))[0]
    return outputs, [repr(effect) for effect in effects]


def assert_same(before, after, args, effects):
    (want, want_effects), (have, have_effects) = (
        observe(p, args, effects) for p in (before, after)
    )
    assert have_effects == want_effects
    for x, y in zip(want, have, strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        assert (
            np.ravel(x).astype(object).astype(str).tolist()
            == np.ravel(y).astype(object).astype(str).tolist()
        )


@pytest.mark.parametrize("run", PASSES.values(), ids=PASSES)
@given(data=st.data())
def test_pass(run, data):
    effects = []
    program = data.draw(strategies.programs(effects=effects))
    result = run(program)
    assert_same(program, result, data.draw(strategies.arguments(program)), effects)
    assert set(result.guards) == set(program.guards)
    assert [repr(x) for x in result.inputs] == [repr(x) for x in program.inputs]
    assert run(result).fingerprint == result.fingerprint
