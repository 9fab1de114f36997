"""Arithmetic on a symbolic extent gives what it gives on a literal one, in the value's dtype."""

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import DimensionError
from tests.support import run_both

FORMULAS = [
    "u * (1 / n)",
    "(1 / n) * u",
    "u / n**0.5 + n**-1",
    "u * (0.1 * n - 1 / (n + 4)) - abs(-(n / 7))",
    "u ** (1 / n) + 0.9**n",
    "u * (n / (2 * n + 1)) ** 2",
    "u * (1j / n)",
    "xp.where(u > 1, u, 1 / n)",
    "xp.maximum(u, 5 / n)",
    "xp.full_like(u, 1 / n)",
    "xp.asarray([1 / n, 2 / n], u.dtype)",
    "xp.linspace(0, 1 / n, 4, dtype=u.dtype)",
]


def function(formula, xp):
    return lambda u: eval(formula, {"u": u, "n": u.shape[0], "xp": xp})


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula_has_the_precision_of_the_value_that_it_meets(formula):
    u = np.array([0.3, 1.7, 2.9])
    actual = sp.evaluate(sp.trace(function(formula, snp), sp.f64["n"]), u)
    np.testing.assert_allclose(actual, function(formula, np)(u), rtol=1e-14, strict=True)


@pytest.mark.parametrize("dtype", [sp.i32, sp.bf16, sp.f16, sp.f32, sp.f64, sp.c64])
def test_a_formula_promotes_as_a_python_float_does(dtype):
    literal, symbolic = (sp.trace(function(FORMULAS[0], snp), dtype[n]) for n in (3, "n"))
    u = np.array([1, 2, 7], dtype)
    np.testing.assert_array_equal(sp.evaluate(symbolic, u), sp.evaluate(literal, u), strict=True)
    run_both(symbolic, u)


def test_a_formula_is_worked_out_in_a_dtype_that_holds_the_size():
    program = sp.trace(lambda u: u[0] * (1000 / u.shape[0]), sp.f16["n"])
    assert sp.evaluate(program, np.ones(100_000, np.float16)) == np.float16(0.01)


def test_a_formula_of_a_cut_uses_its_true_size():
    program = sp.trace(lambda u: u[u > 0].sum() * (1 / u[u > 0].shape[0]), sp.f32[4])
    assert sp.lower(program)(np.array([1, -1, 5, -1], np.float32)) == 3


def test_a_formula_is_no_integer():
    with pytest.raises(DimensionError.NotConcrete, match="// divides extents"):
        sp.trace(lambda u: snp.asarray(u.shape[0] / 2, sp.i32), sp.f32["n"])
