"""Programs that some release of XLA miscompiles, called directly and under a caller's `jax.jit`."""

import sys
import warnings

import jax
import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from semprog.remarks import RemarkWarning
from tests.support import assert_close, build, type_of

HUGE = sys.maxsize
HAS_OLD_FUSIONS = jax.__version_info__ < (0, 11, 2)


def i8(*numbers):
    return np.array(numbers, np.int8)


def i32(*numbers):
    return np.array(numbers, np.int32)


def f32(*numbers):
    return np.array(numbers, np.float32)


def ones(*shape):
    return np.ones(shape, np.float32)


def apply(op, *operands):
    return operands[0].builder.add_op(op, *operands)[0]


def of(op):
    return lambda *operands: apply(op, *operands)


def update(x, y, *starts):
    return apply(ops.DynamicUpdateSlice(), x, y, *starts)


def count(start, bound, step):
    def loop(c):
        state = snp.asarray(start), c
        return sp.while_loop(lambda s: s[0] < bound, lambda s: (s[0] + step, s[1] + 1), state)[1]

    return loop


def atan2_of_zeros(x, negated=False):
    z = (snp.not_equal(x, 0) ^ snp.not_equal(x, 0)).astype(sp.f32)
    return snp.arctan2(-z, -z) if negated else snp.arctan2(z, z)


def general_windows(x):
    add = build(lambda a, b: [a + b], sp.f32[()], sp.f32[()])
    op = ops.ReduceWindow((add,), window=(2,), padding=((-1, 0),), base_dilation=(2,))
    return apply(op, x, snp.asarray(0.0))


STEPS, ZERO, ONE, NINE = i32(0, 1, 2, 3), np.int32(0), np.int32(1), np.int32(9)
DILATED_SUM = ops.ReduceWindowSum((2, 1), (2, 1), base_dilation=(1, 2))
STRIPES = np.resize(f32(2, 0), 255) * ones(32, 1)

CASES = {
    "shifted set": (lambda x: (y := x + 1).at[1:].set(y[:-1])[None], [STEPS], [[1, 1, 2, 3]]),
    "shifted add": (lambda x: (y := x + 1).at[1:].add(y[:-1])[None], [STEPS], [[1, 3, 5, 7]]),
    "shifted update": (
        lambda x, i: update(y := x + 1, y[:-1], i)[None],
        [STEPS, ONE],
        [[1, 1, 2, 3]],
    ),
    "update of reshaped": (
        lambda x, i: update((y := x + 1)[None], y[:-1][None], i - 1, i),
        [STEPS, ONE],
        [[1, 1, 2, 3]],
    ),
    "one long step": (count(0, 1, 2), [np.int32(100)], 101),
    "several long steps": (count(3, 20, 5), [np.int32(100)], 104),
    "counter that wraps": (
        lambda c: sp.while_loop(
            lambda s: s[0] >= 119, lambda s: (s[0] + 2, s[1] + 1), (snp.asarray(120, sp.i8), c)
        )[1],
        [np.int32(100)],
        104,
    ),
    "nested slices": (
        lambda x, i, j: apply(ops.DynamicSlice((1,)), apply(ops.DynamicSlice((4,)), x, i), j),
        [np.arange(10, dtype=np.int32), NINE, ZERO],
        [6],
    ),
    "element of a slice": (
        lambda x, i, j: apply(ops.DynamicSlice((4,)), x, i)[j],
        [np.arange(10, dtype=np.int32), NINE, ZERO],
        6,
    ),
    "wrapped square": (lambda x: abs(x * x), [i8(12)], [112]),
    "wrapped power": (lambda x: abs(x**2), [i8(12)], [112]),
    "wrapped square compared": (lambda x: x * x >= 0, [i32(50000, 3)], [False, True]),
    "wrapped magnitude": (lambda x: abs(x) < 0, [i8(-128, -1)], [True, False]),
    "wrapped dot": (lambda x: abs(x @ x), [i8(12)], 112),
    "cropped convolution": (
        of(ops.Convolution(padding=((0, 0), (-1, 1)))),
        [ones(1, 8, 2, 3), ones(8, 8, 1, 2)],
        np.broadcast_to([16, 8], (1, 8, 2, 2)),
    ),
    "convolution of a crop": (
        lambda x, k: apply(
            ops.Convolution(),
            apply(ops.Pad((0, 0, 0, -1), (0, 0, 0, 1), (0,) * 4), x, snp.asarray(0.0)),
            k,
        ),
        [ones(1, 8, 2, 3), ones(8, 8, 1, 2)],
        np.broadcast_to([16, 8], (1, 8, 2, 2)),
    ),
    "atan2 of zeros": (atan2_of_zeros, [STEPS], [0] * 4),
    "atan2 of signed zeros": (lambda x: atan2_of_zeros(x, True), [STEPS], [-np.pi] * 4),
    "dilated windows": (of(DILATED_SUM), [ones(64, 128)], STRIPES),
    "windows of a dilation": (
        lambda x: apply(
            ops.ReduceWindowSum((2, 1), (2, 1)),
            apply(ops.Pad((0, 0), (0, 0), (0, 1)), x, snp.asarray(0.0)),
        ),
        [ones(64, 128)],
        STRIPES,
    ),
    "dilated maxima": (
        of(ops.ReduceWindowMax((2, 1), (2, 1), base_dilation=(1, 2))),
        [ones(64, 128)],
        np.where(STRIPES, 1, -np.inf),
    ),
    "cropped sums": (of(ops.ReduceWindowSum((1,), padding=((-1, 0),))), [f32(1, 2, 3)], [2, 3]),
    "cropped minima": (of(ops.ReduceWindowMin((1,), padding=((0, -1),))), [i32(1, 2, 3)], [1, 2]),
    "cropped general windows": (general_windows, [f32(1, 2, 3)], [2, 2, 3]),
    "scattering to no window": (
        of(ops.SelectAndScatterAdd((2, 1), padding=((-2, 0), (0, 0)))),
        [ones(0, 500), ones(3, 500)],
        0 * ones(3, 500),
    ),
    "widening product": (
        lambda x, y: apply(
            ops.DotGeneral((0,), (0,), dtype=sp.f32),
            apply(ops.DotGeneral((), ()), x.min(2), snp.asarray(2, sp.bf16)),
            y,
        ),
        [ones(6, 9, 17).astype(sp.bf16.storage), ones(6, 5, 65).astype(sp.bf16.storage)],
        12 * ones(9, 5, 65),
    ),
    "scatter into a slice": (
        lambda x, i, j: apply(ops.DynamicSlice((4,)), x, i).at[j].add(100),
        [np.arange(5, dtype=np.int32), NINE, ONE],
        [1, 102, 3, 4],
    ),
    "bitcast of a bitcast": (
        lambda x: apply(ops.Bitcast(sp.i8), apply(ops.Bitcast(sp.u16), x)),
        [i32(1, 256)],
        [[[1, 0], [0, 0]], [[0, 1], [0, 0]]],
    ),
    "mask of a narrowed integer": (
        lambda y, x: x & y.astype(sp.i8),
        [np.full(200, 259, np.int32), np.full(200, 6, np.int8)],
        [2] * 200,
    ),
    "long stride": (lambda x: x[::HUGE], [i32(7, 1, 2, 3, 4)], [7]),
    "long stride of three": (lambda x: x[::HUGE], [i32(7, 1, 2)], [7]),
    "long stride backward": (lambda x: x[::-HUGE], [i32(7, 1, 2)], [2]),
    "long window stride": (of(ops.ReduceWindowSum((2,), (HUGE,))), [f32(1, 2, 3)], [3]),
    "long window dilation": (
        of(ops.ReduceWindowMax((1,), window_dilation=(HUGE,))),
        [f32(1, 2)],
        [1, 2],
    ),
    "long convolution stride": (
        of(ops.Convolution(strides=(HUGE,), rhs_dilation=(HUGE,))),
        [3 * ones(1, 1, 4), 2 * ones(1, 1, 1)],
        [[[6]]],
    ),
    "long interior": (
        lambda x: apply(ops.Pad((1,), (0,), (HUGE,)), x, snp.asarray(0.0)),
        [f32(5)],
        [0, 5],
    ),
    "quotient by a constant": (lambda x: (x / 41.0).astype(sp.i32), [f32(41, 82)], [1, 2]),
    "quotient by a scalar": (lambda x, d: snp.floor(x / d), [f32(41, 82), np.float32(41)], [1, 2]),
    "quotient by a column": (
        lambda x, d: snp.floor(x / d),
        [f32([41, 82], [47, 94]), f32([41], [47])],
        [[1, 2], [1, 2]],
    ),
    "quotient by a root": (
        lambda x, d: snp.floor(x / snp.sqrt(d)),
        [f32(41, 47), f32(41**2, 47**2)],
        [1, 1],
    ),
    "mean": (lambda x: x.mean(1).astype(sp.i32), [ones(2, 41)], [1, 1]),
}


def program_of(function, arguments):
    return build(function, *map(type_of, arguments))


@pytest.mark.parametrize("name", CASES)
def test_a_rewrite_holds_wherever_the_program_is_called(name):
    function, arguments, expected = CASES[name]
    program = program_of(function, arguments)
    expected = np.asarray(expected).astype(program.outputs[0].dtype.storage)
    fn = sp.lower(program)
    batched = jax.jit(jax.vmap(fn, [0] + [None] * (len(arguments) - 1)))
    twice = batched(np.stack([arguments[0]] * 2), *arguments[1:])
    for result in (sp.evaluate(program, *arguments), fn(*arguments), jax.jit(fn)(*arguments)):
        np.testing.assert_array_equal(result, expected, strict=True)
    np.testing.assert_array_equal(twice, [expected] * 2, strict=True)


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        (ops.Convolution(padding=((0, 0), (2, 0))), [(1, 8, 2, 3), (8, 8, 1, 2)]),
        (ops.Convolution(padding=((0, 0), (-1, 1))), [(1, 8, 2, 3), (8, 8, 1, 2)]),
        (DILATED_SUM, [(64, 128)]),
        (ops.ReduceWindowSum((2, 1), (1, 2)), [(64, 255)]),
        (ops.ReduceWindowSum((2, 2), (2, 2)), [(128, 256)]),
        (ops.ReduceWindowSum((1,), padding=((2, 0),)), [(3,)]),
    ],
)
def test_gradients_of_windows_are_their_transposes(op, shapes):
    rng = np.random.default_rng(0)
    x, dx, *rest = (rng.integers(-3, 4, s).astype(np.float32) for s in (shapes[0], *shapes))
    program = program_of(of(op), [x, *rest])
    dy = sp.evaluate(program, dx, *rest)
    seed = rng.integers(-3, 4, dy.shape).astype(np.float32)
    fn = sp.lower(program)
    pulled = jax.jit(lambda x, seed: jax.vjp(lambda x: fn(x, *rest), x)[1](seed)[0])(x, seed)
    ours = sp.lower(sp.apply(program, sp.transforms.vjp(["x0"])))(x, *rest, seed)
    for gradient in (pulled, *jax.tree.leaves(ours)[-1:]):
        assert (np.asarray(gradient) * dx).sum() == (seed * dy).sum()


def squared_norms(m, x):
    return ((m @ x.T) ** 2).sum(0)


def log_of_sums(a, b):
    return snp.log(snp.maximum((a * b).sum(2), 1e-9))


ROWS = np.arange(120_000, dtype=np.float32).reshape(-1, 3) % 7
NEEDING_OPTIONS = [
    (squared_norms, [np.eye(3, dtype=np.float32), ROWS], (ROWS**2).sum(1)),
    (
        log_of_sums,
        [ones(4, 3, 6, 1, 1, 1, 1, 1), ones(4, 3, 6, 5, 5, 5, 5, 5)],
        np.log(6 * ones(4, 3, 5, 5, 5, 5, 5)),
    ),
]


def warnings_of(function, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*arguments)
    return result, [str(w.message) for w in caught if w.category is RemarkWarning]


@pytest.mark.parametrize(("function", "arguments", "expected"), NEEDING_OPTIONS)
def test_options_serve_direct_calls_and_are_offered_to_callers(function, arguments, expected):
    fn = sp.lower(program_of(function, arguments))
    for _ in range(2):
        result, warned = warnings_of(fn, *map(jax.numpy.asarray, arguments))
        assert_close(result, expected)
        assert not warned
    result, warned = warnings_of(jax.jit(fn, compiler_options=fn.compiler_options), *arguments)
    assert_close(result, expected)
    assert bool(fn.compiler_options) == HAS_OLD_FUSIONS
    assert ["fn.compiler_options" in message for message in warned] == [True] * HAS_OLD_FUSIONS


def test_the_warning_goes_by_the_sizes_that_xla_will_see():
    fn = sp.lower(sp.trace(lambda m, row: ((m @ row) ** 2).sum(), sp.f32[3, 3], sp.f32[3]))
    traced = jax.make_jaxpr(jax.vmap(jax.grad(fn), (None, 0)))
    assert not warnings_of(traced, ones(3, 3), ROWS[:100])[1]
    assert len(warnings_of(traced, ones(3, 3), ROWS)[1]) == HAS_OLD_FUSIONS


def test_a_program_that_no_fault_touches_gets_no_options_and_no_barriers():
    fn = sp.lower(sp.trace(lambda x: snp.tanh(x * x).sum(), sp.f32[4]))
    assert fn.compiler_options == {}
    assert "barrier" not in fn.stablehlo()


def test_a_cured_linear_program_can_still_be_transposed():
    def linear(x):
        return (y := x / 4.0).at[1:].set(y[:-1])[snp.asarray([0, 2])]

    (pulled,) = jax.linear_transpose(sp.lower(sp.trace(linear, sp.f32[3])), ones(3))(f32(4, 8))
    assert pulled.tolist() == [1, 2, 0]
