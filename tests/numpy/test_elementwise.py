import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from semprog.errors import ArgumentError, ProgramBuildError
from tests.elementwise_support import assert_same, edges, grid
from tests.support import assert_close, build, run_both, type_of

ANYTHING = "add multiply absolute equal not_equal logical_and logical_or logical_xor logical_not"
ANYTHING += " isnan isinf isfinite real imag isclose nan_to_num"
ORDERED = "less less_equal greater greater_equal maximum minimum fmax fmin clip isposinf isneginf"
ORDERED += " signbit"
NUMBERS = "subtract negative positive sign square conjugate round"
REALS = "floor_divide remainder fmod"
BITS = "bitwise_and bitwise_or bitwise_xor invert"
INTEGERS = f"{ANYTHING} {ORDERED} {NUMBERS} {REALS} {BITS} left_shift right_shift bitwise_count"
INEXACT = "exp exp2 expm1 log log2 log10 log1p sqrt sin cos tan sinh cosh tanh arcsin arccos arctan"
INEXACT += " arcsinh arccosh arctanh divide reciprocal rint angle sinc"
FLOATS = "power floor ceil trunc fabs cbrt hypot arctan2 logaddexp logaddexp2 copysign heaviside"
FLOATS += " deg2rad rad2deg nextafter"
FUNCTIONS = {
    sp.bool_: f"{ANYTHING} {ORDERED} {BITS}",
    sp.i8: INTEGERS,
    sp.u32: INTEGERS,
    sp.i64: INTEGERS,
    sp.f32: f"{ANYTHING} {ORDERED} {NUMBERS} {REALS} {INEXACT} {FLOATS}",
    sp.f64: f"{ANYTHING} {ORDERED} {NUMBERS} {REALS} {INEXACT} {FLOATS}",
    sp.c64: f"{ANYTHING} {NUMBERS} {INEXACT}",
}
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "clip"}  # NumPy's choice depends on the CPU.


def evaluate(function, *arrays, symbolic=False):
    return sp.evaluate(build(function, *(type_of(x, symbolic) for x in arrays)), *arrays)


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("dtype", FUNCTIONS, ids=str)
def test_functions_agree_with_numpy_on_edges(dtype, symbolic):
    for name in FUNCTIONS[dtype].split():
        theirs = getattr(np, name)
        arity = {"clip": 3, "isclose": 2}.get(name) or getattr(theirs, "nin", 1)
        xs = np.meshgrid(*[edges(dtype)] * arity, sparse=True)
        actual = evaluate(getattr(snp, name), *xs, symbolic=symbolic)
        if name in EITHER_ZERO:
            assert_close(actual, theirs(*xs))
        else:
            assert_same(actual, theirs(*xs), name)


@pytest.mark.parametrize("dtype", [sp.i32, sp.f32], ids=str)
def test_composite_functions_survive_compilation(dtype):
    names = ["floor_divide", "remainder", "fmod", "hypot", "logaddexp", "copysign", "isclose"]
    xs = grid(edges(dtype)[:-2], 2)
    program = build(lambda x, y: [getattr(snp, n)(x, y) for n in names], *map(type_of, xs))
    assert_close(run_both(program, *xs)[0], np.floor_divide(*xs))


@pytest.mark.parametrize("divisor", [3, -3, 1, 0, 0.1, 2.5])
def test_division_by_a_literal(divisor):
    x = np.arange(-7, 8, dtype=np.int32 if isinstance(divisor, int) else np.float32)
    actual = evaluate(lambda x: (*snp.divmod(x, divisor), snp.fmod(x, divisor)), x)
    for have, want in zip(actual, (*np.divmod(x, divisor), np.fmod(x, divisor)), strict=True):
        assert_same(have, want, divisor, tolerance=0)


CALLS = {
    "square of a negative": lambda m, x: x**2,
    "negative power": lambda m, x: x**-3,
    "power of a literal": lambda m, x: 2**x,
    "lower limit": lambda m, x: m.clip(x, 0, None),
    "upper limit": lambda m, x: m.clip(x, None, 0.5),
    "crossed limits": lambda m, x: m.clip(x, 2, 1),
    "decimals": lambda m, x: m.round(x, 1),
    "tens": lambda m, x: m.round(x * 10, -1),
    "integer tens": lambda m, x: m.round(
        m.astype(m.nan_to_num(x, posinf=3, neginf=0) * 10, "int32"), -1
    ),
    "replacements": lambda m, x: m.nan_to_num(x, nan=np.inf, posinf=1.0, neginf=-2.0),
    "equal NaNs": lambda m, x: m.isclose(x, x + 0.25, rtol=0.1, atol=0, equal_nan=True),
    "degrees": lambda m, x: m.angle(x + 1j, deg=True),
    "truth of a float": lambda m, x: m.where(x, 1, x),
}


@pytest.mark.parametrize("name", CALLS)
def test_options_and_literals(name):
    x = edges(sp.f32)[:-3]
    assert_close(evaluate(lambda x: CALLS[name](snp, x), x), CALLS[name](np, x))


@pytest.mark.parametrize(
    ("signed", "unsigned"), [(sp.i32, sp.u32), (sp.i64, sp.u64), (sp.i8, sp.u8)]
)
def test_comparison_of_mixed_signs_is_exact(signed, unsigned):
    x, y = edges(signed)[:, None], edges(unsigned)
    for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
        for pair in ((x, y), (y, x)):
            assert_close(evaluate(getattr(snp, name), *pair), getattr(np, name)(*pair))


@pytest.mark.parametrize(
    ("function", "dtype", "expected"),
    [
        (lambda x: x / 2, sp.i32, sp.f32),
        (lambda x: x / 2, sp.i64, sp.f64),
        (lambda x: x * 0.5, sp.bf16, sp.bf16),
        (lambda x: x // 0.5, sp.f16, sp.f16),
        (lambda x: x**2, sp.bool_, sp.i32),
        (lambda x: x << x, sp.bool_, sp.i32),
        (lambda x: snp.hypot(x, 1), sp.bf16, sp.bf16),
        (lambda x: snp.where(x, 1, 2.0), sp.bool_, sp.f32),
        (snp.floor, sp.i8, sp.i8),
        (snp.rsqrt, sp.u8, sp.f32),
        (snp.log2, sp.f16, sp.f16),
    ],
)
def test_result_dtype(function, dtype, expected):
    assert build(function, dtype["n"]).outputs[0].type == expected["n"]


def test_common_cases_are_one_op_or_none():
    def function(x):
        x = snp.astype(snp.real(snp.conj(+x)), sp.f32)
        return snp.clip(snp.where(snp.less(x, x), x**2, x / x), x, max=x)

    found = [operation.op for operation in build(function, sp.f32["n"]).operations]
    assert found == [ops.Compare("lt"), ops.IntegerPow(2), ops.Div(), ops.Select(), ops.Clamp()]


def test_astype_keeps_every_digit_of_a_literal():
    assert evaluate(lambda: (snp.astype(0.1, sp.f64), snp.astype(2**40, sp.i64))) == (0.1, 2**40)


def test_gradients_at_awkward_points():
    def function(x):
        return [x**2, (x - 3) ** 3, snp.logaddexp(x, 0), snp.sinc(x), snp.stop_gradient(x) + x // 2]

    gradients = jax.jacrev(sp.lower(build(function, sp.f32[()])))(np.float32(0))
    assert_close(np.array(gradients), np.float32([0, 27, 0.5, 0, 0]))


@pytest.mark.parametrize(
    ("function", "dtype", "error"),
    [
        (lambda x: x - x, sp.bool_, ProgramBuildError.Metadata),
        (lambda x: -x, sp.bool_, ProgramBuildError.Metadata),
        (lambda x: x & x, sp.f32, ProgramBuildError.Metadata),
        (lambda x: x >> 1, sp.f32, ProgramBuildError.Metadata),
        (lambda x: x**-1, sp.i32, ProgramBuildError.Metadata),
        (lambda x: x < 1, sp.c64, ProgramBuildError.Metadata),
        (lambda x: x // x, sp.c64, ProgramBuildError.Metadata),
        (snp.floor, sp.c64, ProgramBuildError.Metadata),
        (lambda x: x + np.zeros(3, np.float32), sp.f32, ProgramBuildError.Metadata),
        (lambda x: x + 300, sp.u8, ArgumentError.InvalidValue),
        (lambda x: x**True, sp.f32, ArgumentError.WrongType),
        (lambda x: snp.add(x, "one"), sp.f32, ArgumentError.WrongType),
        (lambda x: snp.astype(x, "text"), sp.f32, ArgumentError.WrongType),
        (lambda x: snp.round(x, 0.5), sp.f32, ArgumentError.WrongType),
        (lambda x: snp.round(x, 999), sp.f32, ArgumentError.InvalidValue),
        (lambda x: snp.isclose(x, x, equal_nan="no"), sp.f32, ArgumentError.WrongType),
        (lambda x: snp.clip(x, 0, min=1), sp.f32, ArgumentError.Signature),
        (lambda x: snp.exp(x, out=x), sp.f32, ArgumentError.Signature),
        (lambda x: snp.where(x, x), sp.bool_, ArgumentError.Signature),
    ],
)
def test_bad_input(function, dtype, error):
    with pytest.raises(error):
        build(function, dtype[2])
