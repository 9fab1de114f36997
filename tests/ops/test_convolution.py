import itertools

import jax
import numpy as np
import pytest
from jax import lax

import semprog as sp
from semprog import ops
from semprog.backends.jax.convolution import RULES
from semprog.backends.reference import convolution as reference
from semprog.errors import InferenceError, ProgramBindingError
from semprog.types.dtypes import BY_NAME
from tests.support import (
    assert_close,
    assert_refused,
    build_op,
    run_both,
    specified_constraints,
    type_of,
)

Conv = ops.Convolution
n = sp.dim("n")
X, K = sp.f32[2, 4, 5], sp.f32[6, 4, 3]

REFUSALS = [
    (Conv(), [X, sp.f16[6, 4, 3]], "C1", InferenceError.DTypeMismatch),
    (Conv(dtype=sp.f16), [X, K], "C2", InferenceError.UnsupportedDType),
    (Conv(), [sp.f32[3], sp.f32[3]], "C3", InferenceError.RankMismatch),
    (Conv(), [X, sp.f32[6, 4]], "C3", InferenceError.RankMismatch),
    (Conv(strides=()), [X, K], "C4", InferenceError.InvalidAttribute),
    (Conv(result_layout=(0, 1)), [X, K], "C4", InferenceError.InvalidAttribute),
    (Conv(rhs_layout=(0, 1, 1)), [X, K], "C5", InferenceError.RepeatedAxis),
    (Conv(lhs_layout=(0, 1, -1)), [X, K], "C5", InferenceError.AxisOutOfRange),
    (Conv(strides=(0,)), [X, K], "C6", InferenceError.InvalidAttribute),
    (Conv(rhs_dilation=(-1,)), [X, K], "C6", InferenceError.InvalidAttribute),
    (Conv(feature_groups=0), [X, K], "C7", InferenceError.InvalidAttribute),
    (Conv(feature_groups=2, batch_groups=2), [X, K], "C7", InferenceError.InvalidAttribute),
    (Conv(feature_groups=2), [X, K], "C8", InferenceError.ExtentMismatch),
    (Conv(feature_groups=4), [X, sp.f32[6, 1, 3]], "C9", InferenceError.ExtentMismatch),
    (Conv(batch_groups=3), [X, K], "C9", InferenceError.ExtentMismatch),
    (Conv(padding=((-3, -3),)), [X, K], "C10", InferenceError.ExtentMismatch),
]


@pytest.mark.parametrize("case", REFUSALS, ids=lambda case: case[2])
def test_refusal(case):
    assert_refused(*case)


def test_every_specified_constraint_has_a_refusal():
    assert {(op.name, id) for op, _, id, _ in REFUSALS} == specified_constraints("convolution")


def random_case(rng, dtype=np.float32, least=1):
    """A convolution that uses every attribute, and small whole operands for it."""
    spatial = int(rng.integers(0, 4))
    sizes, window = rng.integers(least, 6, spatial), rng.integers(least, 4, spatial)
    strides, lhs_dilation, rhs_dilation = rng.choice([1, 1, 2, 3], (3, spatial))
    padding = rng.integers(-2, 5, (spatial, 2))
    padding[np.maximum((sizes - 1) * lhs_dilation + 1, 0) + padding.sum(1) < 0] = 0
    feature_groups, batch_groups = [(1, 1), (2, 1), (3, 1), (1, 2)][rng.integers(4)]
    batch, inputs, outputs = rng.integers(least, 3, 3)
    layouts = [rng.permutation(spatial + 2) for _ in range(3)]
    shapes = (
        (batch * batch_groups, inputs * feature_groups, *sizes),
        (outputs * feature_groups * batch_groups, inputs, *window),
    )
    arrays = [
        rng.integers(-3, 4, shape).astype(dtype).transpose(np.argsort(layout))
        for shape, layout in zip(shapes, layouts, strict=False)
    ]
    geometry = strides, padding.tolist(), lhs_dilation, rhs_dilation, *layouts
    return Conv(*geometry, feature_groups, batch_groups), *arrays


def run_together(cases, symbolic=False):
    """Runs many convolutions on both backends, as one program. Their sums must be exact."""
    b, results, arrays = sp.Builder(), [], []
    for i, (op, lhs, rhs) in enumerate(cases):
        x, k = b.input(f"x{i}", type_of(lhs, symbolic)), b.input(f"k{i}", type_of(rhs, symbolic))
        results += b.add_op(op, x, k)
        arrays += [lhs, rhs]
    return run_both(b.freeze(results), *arrays, tolerance=0)


@pytest.mark.parametrize(("least", "symbolic"), [(1, False), (1, True), (0, True)])
def test_backends_agree_on_every_attribute(least, symbolic):
    rng = np.random.default_rng([least, symbolic])
    results = run_together([random_case(rng, least=least) for _ in range(16)], symbolic)
    assert any(result.any() for result in results)


def test_every_dtype_and_wider_results():
    rng = np.random.default_rng(0)
    x, k = rng.integers(-90, 90, (2, 2, 5)), rng.integers(-90, 90, (3, 2, 2))
    pairs = [(dtype, dtype) for dtype in BY_NAME.values()]
    pairs += [(sp.i8, sp.i32), (sp.u8, sp.u64), (sp.bf16, sp.f32), (sp.c64, sp.c128)]
    cases = [(Conv(dtype=wide), x.astype(narrow), k.astype(narrow)) for narrow, wide in pairs]
    for (op, lhs, rhs), result in zip(cases, run_together(cases), strict=True):
        exact = np.complex128 if op.dtype.kind == "complex" else np.int64
        windows = np.lib.stride_tricks.sliding_window_view(lhs.astype(exact), 2, axis=2)
        expected = np.einsum("bipw,oiw->bop", windows, rhs.astype(exact))
        assert_close(result, expected.astype(op.dtype), 0)


def test_a_nan_in_the_input_reaches_only_the_windows_that_hold_it():
    x = np.ones((2, 2, 5), np.float32)
    x[0, 0, 1] = np.nan
    dilated, by_feature, by_batch = run_together(
        [
            (Conv(rhs_dilation=(2,)), x, np.ones((1, 2, 2), np.float32)),
            (Conv(feature_groups=2), x, np.ones((4, 1, 5), np.float32)),
            (Conv(batch_groups=2), x, np.ones((4, 2, 5), np.float32)),
        ]
    )
    assert_close(dilated[:, 0], np.float32([[4, np.nan, 4], [4, 4, 4]]))
    assert_close(by_feature[..., 0], np.float32([[np.nan, np.nan, 5, 5], [5, 5, 5, 5]]))
    assert_close(by_batch[..., 0], np.float32([[np.nan, np.nan, 10, 10]]))


def test_symbolic_extents_stay_simple():
    def extent(op, window):
        return build_op(op, sp.f32["b", 1, n], sp.f32[1, 1, window]).outputs[0].shape[2]

    assert extent(Conv(padding=((1, 1),)), 3) == n
    assert extent(Conv(strides=(2,), padding=((3, 3),)), 7) == (n + 1) // 2
    assert extent(Conv(), 3) == sp.types.dims.max_dim(n - 2, 0)


def test_symbolic_padding_and_groups_are_guarded():
    program = build_op(Conv(padding=((n, -4),), batch_groups=2), sp.i32["b", 1, n], sp.i32[2, 1, 1])
    kernel = np.ones((2, 1, 1), np.int32)
    (result,) = run_both(program, np.int32([[[1, 2, 3, 4, 5]], [[6, 7, 8, 9, 0]]]), kernel)
    assert result.tolist() == [[[0, 0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 6]]]
    for shape in [(2, 1, 1), (3, 1, 5)]:
        with pytest.raises(ProgramBindingError.GuardViolated):
            sp.evaluate(program, np.ones(shape, np.int32), kernel)


def test_symbolic_padding_is_exported():
    op = Conv(padding=((n, -1),), lhs_dilation=(2,), lhs_layout=(2, 1, 0))
    program = build_op(op, sp.f32[n, 1, 2], sp.f32[1, 1, 2])
    x, kernel = np.arange(6, dtype="f").reshape(3, 1, 2), np.float32([[[10, 1]]])

    def traced(x):
        return RULES[Conv](sp.ir.op.map_extents(op, lambda _: x.shape[0]), x, kernel)

    any_length = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 1, 2"), x.dtype)
    exported = jax.export.export(jax.jit(traced))(any_length)
    assert_close(exported.call(x), sp.evaluate(program, x, kernel)[0])


def test_blocks_do_not_change_the_result(monkeypatch):
    rng = np.random.default_rng(1)
    cases = [random_case(rng) for _ in range(10)]
    calls = [(build_op(op, type_of(x), type_of(k)), x, k) for op, x, k in cases]
    whole = list(itertools.starmap(sp.evaluate, calls))
    monkeypatch.setattr(reference, "_BLOCK", 7)
    for call, expected in zip(calls, whole, strict=True):
        assert_close(sp.evaluate(*call), expected, 0)


def test_gradients_and_batching_are_those_of_lax():
    rng = np.random.default_rng(2)
    xs, k = rng.normal(size=(2, 2, 4, 6)).astype("f"), rng.normal(size=(2, 2, 3)).astype("f")
    op = Conv((2,), ((1, -1),), rhs_dilation=(2,), feature_groups=2)
    fn = sp.lower(build_op(op, type_of(xs[0]), type_of(k)))

    def gradients(convolve):
        gradient = jax.grad(lambda x, k: (convolve(x, k) ** 2).sum(), (0, 1))
        return jax.jit(jax.vmap(gradient, (0, None)))(xs, k)

    ours = gradients(lambda x, k: fn(x, k)[0])
    theirs = gradients(
        lambda x, k: lax.conv_general_dilated(x, k, [2], [(1, -1)], [1], [2], None, 2)
    )
    for actual, expected in zip(ours, theirs, strict=True):
        assert_close(actual, expected)


def test_the_gradient_of_an_empty_result_is_zero():
    x, k = np.ones((1, 1, 2), np.float32), np.ones((1, 1, 3), np.float32)
    fn = sp.lower(build_op(Conv(), type_of(x), type_of(k)))
    assert_close(jax.grad(lambda k: fn(x, k)[0].sum())(k), 0 * k)


@pytest.mark.parametrize(("op", "mark"), [(Conv(), "HIGHEST"), (Conv(precision="high"), "HIGH")])
def test_precision_reaches_xla(op, mark):
    fn = jax.jit(sp.lower(build_op(op, X, K)))
    assert f"precision {mark}>" in fn.lower(np.ones(X.shape, "f"), np.ones(K.shape, "f")).as_text()


def test_integers_export_where_a_small_size_would_leave_no_window():
    op = Conv(strides=(2,), padding=((-1, 0),), rhs_dilation=(2,), dtype=sp.i32)
    exported = sp.lower(build_op(op, sp.i8[1, 1, n], sp.i8[1, 1, 2])).export()
    x, kernel = np.arange(7, dtype=np.int8).reshape(1, 1, 7), np.array([[[100, 1]]], np.int8)
    assert exported.call(x, kernel)[0].tolist() == [[[103, 305]]]
