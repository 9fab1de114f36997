"""Extents stay small along chains of ops, and files keep the forms that they were written in."""

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ProgramBindingError
from semprog.types.piecewise import as_piecewise

n = sp.dim("n")


def slide(xp, steps, x):
    for _ in range(steps):
        x = xp.concatenate([x, xp.ones(1, np.float32)])[-128:]
    return x


def smooth(xp, steps, x):
    for _ in range(steps):
        x = xp.convolve(x, xp.ones(3, np.float32) / 3, "valid")
    return x


def test_a_sliding_window():
    for steps in (10, 1000):
        program = sp.trace(lambda x, steps=steps: slide(snp, steps, x), sp.f32[n])
        assert program.outputs[0].shape == (sp.min_dim(n + steps, 128),)


@pytest.mark.parametrize(("steps", "sizes"), [(5, range(1, 14)), (200, [401, 410])])
def test_convolutions_in_a_row(steps, sizes):
    program = sp.trace(lambda x: smooth(snp, steps, x), sp.f32[n])
    for x in (np.arange(size, dtype=np.float32) for size in sizes):
        np.testing.assert_allclose(sp.evaluate(program, x), smooth(np, steps, x), 1e-3)


def test_a_long_chain_of_convolutions_refuses_an_input_that_it_outgrows():
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(sp.trace(lambda x: smooth(snp, 100, x), sp.f32[n]), np.ones(5, np.float32))


def test_piecewise_functions_are_exact():
    random = np.random.default_rng(0)
    for _ in range(300):
        extent, values = n, np.arange(200)
        for scale, shift, limit in random.integers(-3, 7, (4, 3)).tolist():
            extent = sp.max_dim((scale - 1) * extent + shift, limit) - (n if shift % 2 else 0)
            values = np.maximum((scale - 1) * values + shift, limit) - np.arange(200) * (shift % 2)
        if isinstance(extent, sp.Dim):
            function = as_piecewise(extent._poly)
            assert list(map(function.at, range(200))) == values.tolist()
            assert (extent >= int(values.min()) + 1).decide() is not True


OLD = """program @main(%x: f32[n]) {
  %1 = slice(%x) {starts = (0,), limits = (min(min(n + 1, 5) - 1, 3),), strides = (1,)} \
: f32[min(min(n + 1, 5) - 1, 3)] where n >= min(2*n, 1)
  return %1
}"""


def test_a_file_keeps_forms_and_guards_that_today_are_simplified_away(tmp_path):
    program = sp.parse(OLD)
    assert (program.outputs[0].shape, program.guards) == ((sp.min_dim(n, 3),), ())
    assert program.fingerprint != sp.trace(lambda x: x[:3], sp.f32[n]).fingerprint
    sp.save(program, tmp_path / "old")
    for copy in (sp.load(tmp_path / "old"), sp.parse(str(program))):
        assert copy.fingerprint == program.fingerprint


def test_text_that_is_typed_in_another_order_has_the_same_fingerprint():
    program = sp.trace(lambda x: x[:3], sp.f32[n])
    typed = str(program).replace("min(n, 3)", "min(1 + 2, max(0, n))")
    assert typed != str(program)
    assert sp.parse(typed).fingerprint == program.fingerprint
