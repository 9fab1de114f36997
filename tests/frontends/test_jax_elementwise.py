import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import semprog as sp
from tests.elementwise_support import assert_translated, edges
from tests.support import assert_close


def unary(names):
    return {n: lambda x, y, n=n: getattr(lax, n)(x) for n in names.split() if hasattr(lax, n)}


def binary(names):
    return {name: getattr(lax, name) for name in names.split() if hasattr(lax, name)}


def crossed(dtype):
    """A column and a row, which `lax` stretches to every pair."""
    return np.meshgrid(edges(dtype), edges(dtype), sparse=True)


def test_floats():
    functions = unary(
        "abs acos acosh asin asinh atan atanh cbrt ceil cos cosh exp exp2 expm1 floor is_finite "
        "log log1p logistic neg round rsqrt sign sin sinh sqrt square stop_gradient tan tanh conj"
    )
    functions |= binary("add sub mul div rem pow atan2 max min complex eq ne lt le gt ge")
    functions |= {p.name: p.bind for p in (lax.eq_to_p, lax.le_to_p, lax.lt_to_p)}
    functions |= {
        "nextafter": lambda x, y: lax.nextafter(x + 10, y).view(jnp.int32) * (x + y < np.inf),
        "even": lambda x, y: lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN),
        "integer_pow": lambda x, y: x**-3,
        "integer exponent": lambda x, y: lax.pow(x, y.astype(jnp.int8)),
        "reduce_precision": lambda x, y: lax.reduce_precision(x, 4, 3),
        "clamp": lambda x, y: lax.clamp(-1.0, x, 2.0),
        "bitcast": lambda x, y: lax.bitcast_convert_type(x, jnp.uint8),
        "copy": lambda x, y: jnp.copy(x),
    }
    assert_translated(functions, *crossed(sp.f32))


@pytest.mark.skipif(not hasattr(lax, "sinpi"), reason="this JAX lacks these primitives")
def test_floats_in_newer_primitives():
    functions = unary("sinpi cospi tanpi asinpi acospi atanpi exp2m1 log2 log2p1 one_minus_square")
    functions |= binary("atan2pi")
    functions["fmuladd"] = lambda x, y: lax.fmuladd(x, y, y)
    functions["polynomial"] = lambda x, y: lax.polynomial(x, [1.0, y, 3.0])
    assert_translated(functions, *crossed(sp.f32))


@pytest.mark.parametrize("dtype", [sp.i32, sp.u8], ids=str)
def test_integers(dtype):
    functions = unary("bitwise_not clz population_count sign") | binary(
        "div rem mulhi bitwise_and bitwise_or bitwise_xor shift_left shift_right_logical "
        "shift_right_arithmetic"
    )
    functions |= {
        "select_n": lambda x, y: lax.select_n(x, x + 1, x * 2, x * 3, x * 4),
        "scalar predicate": lambda x, y: lax.select(y[0, 0] > 0, x, x + 1),
        "out_dtype": lambda x, y: lax.mul(x, y, out_dtype=jnp.float32),
        "narrow out_dtype": lambda x, y: lax.mul(x, y, out_dtype=jnp.int8),
    }
    assert_translated(functions, *crossed(dtype))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_complex_numbers():
    functions = unary("abs real imag") | binary("max min eq")
    functions["conj"] = lambda x, y: lax.conj(x)
    functions["truth"] = lambda x, y: lax.convert_element_type(x * 1j, bool)
    assert_translated(functions, *crossed(sp.c64))


def test_gradients_import_as_core_ops():
    def function(x):
        return (jnp.tanh(x) * jnp.arcsin(x) + jnp.maximum(x, 0.25) ** 3 + abs(x) ** x).sum()

    assert_translated({"gradient": jax.grad(function)}, np.float32([-0.5, 0.25, 0.75]))


def test_an_integer_exponent_of_zero_has_no_slope_at_zero():
    x, y = np.float32([0, 0, 2]), np.int32([0, 1, 3])
    function = sp.lower(sp.from_jax(lax.pow, x, y))
    assert_close(jax.grad(lambda x: function(x, y).sum())(x), np.float32([0, 1, 12]))


def test_symbolic_extents_broadcast():
    program = sp.from_jax(lambda x, y: x * y + 1, sp.f32["n", 1], sp.f32[1, "m"])
    x, y = np.float32([[1], [2]]), np.float32([[3, 4, 5]])
    assert_close(sp.evaluate(program, x, y), x * y + 1)


@pytest.mark.parametrize(
    "function",
    [lambda x: lax.exp(x, accuracy=lax.AccuracyMode.HIGHEST), lambda x: lax.atan2(x * 1j, x * 1j)],
    ids=["accuracy", "complex atan2"],
)
def test_what_no_op_means_is_carried_as_it_is(function):
    assert isinstance(sp.from_jax(function, sp.f32[2]).outputs[0].producer.op, sp.ExtensionOp)
