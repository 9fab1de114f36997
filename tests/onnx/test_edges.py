"""Values that a float, a narrower type or a function body would get wrong, on both backends."""

import math

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import semprog as sp
from semprog.errors import OnnxError, ProgramBindingError
from tests.onnx.test_importer import agrees, floats, parse
from tests.onnx.test_neural import case, f32, i64

NAN, INF = math.nan, math.inf


def i32(*items):
    return np.array(items, np.int32)


def results(op, opset, *arrays, stored=(), **attributes):
    """Each backend's outputs, with the arrays as inputs."""
    inputs = [(x.dtype.type, x.shape) for x in arrays]
    program = sp.from_onnx(case(op, opset, *inputs, *stored, **attributes).model())
    for outputs in (sp.evaluate(program, *arrays), sp.lower(program)(*arrays)):
        yield [np.asarray(y) for y in outputs.values()]


def gives(expected, op, opset, *arrays, **options):
    for (y,) in results(op, opset, *arrays, **options):
        assert (y.dtype, y.tolist()) == (arrays[0].dtype, expected)


@pytest.mark.parametrize(
    ("x", "largest", "order"),
    [
        (f32(-0.0, 0.0), 1, [0, 1]),
        (f32(0.0, -0.0), 0, [0, 1]),
        (np.float16([-1, -0.0, 0.0, -0.0]), 1, [1, 2, 3, 0]),
        (f32(1, -NAN, NAN, INF), 1, [1, 2, 3, 0]),
        (f32(1, NAN, -NAN, INF), 0, [0, 3, 1, 2]),
        (i32(0, -(2**31), 0), 0, [1, 0, 2]),
    ],
)
def test_top_k_takes_the_first_of_equals(x, largest, order):
    options = {"stored": [i64(len(x))], "outputs": 2, "largest": largest}
    for values, indices in results("TopK", 11, x, **options):
        assert indices.tolist() == order
        assert values.tobytes() == x[order].tobytes()


@pytest.mark.parametrize("x", [f32(-0.0, 0.0), f32(0.0, -0.0)])
def test_the_first_zero_is_the_extreme(x):
    for op, expected in [("ArgMax", [0]), ("ArgMin", [0]), ("Hardmax", [1, 0])]:
        assert [y.tolist() for (y,) in results(op, 13, x)] == [expected] * 2
    for _, places in results("MaxPool", 12, x[None, None], kernel_shape=[2], outputs=2):
        assert places.tolist() == [[[0]]]


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        ("ReduceL2", i64(123456789), 123456789),
        ("ReduceL2", i64(0, 0), 0),
        ("ReduceL2", i64(-(2**60)), 2**60),
        ("ReduceL2", i32(-(2**31) + 1), 2**31 - 1),
        ("ReduceL2", np.uint32([2**32 - 1]), 2**32 - 1),
        ("ReduceL2", i64(2**41, 2**21), 2**41),  # The sum is one less than a square.
        ("ReduceLogSumExp", i32(123456789), 123456789),
        ("ReduceLogSum", i64(3584912846), 21),  # The sum is just less than exp(22).
        ("ReduceMean", i32(2**31 - 1, 2**31 - 1), 2**31 - 1),
        ("ReduceMean", i64(2**62 + 1, 2**62 + 2), 2**62 + 1),
        ("ReduceMean", np.uint32([2**32 - 1, 2**32 - 3]), 2**32 - 2),
        ("ReduceMean", i32(-7, 0), -3),
        ("ReduceMean", i32(-4, 1), -1),
        ("ReduceMean", i32(4, -1), 1),
    ],
)
def test_reductions_of_integers(op, x, expected):
    gives([expected], op, 18, x)


def test_norms_of_random_integers():
    rng = np.random.default_rng(0)
    x = rng.integers(-(2**51), 2**51, (200, 3)) >> rng.integers(0, 51, (200, 1))
    expected = [math.isqrt(sum(item**2 for item in row)) for row in x.tolist()]
    gives(expected, "ReduceL2", 13, x, axes=[1], keepdims=0)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (f32(-1), i64(2**24 + 1, 2**24, -(2**24) - 1, 2**63 - 1, 3), [-1, 1, -1, -1, -1]),
        (f32(-2, 2, -INF), i32(2**24 + 1), [-INF, INF, -INF]),
        (f32(-0.0), i32(-(2**24) - 1), [-INF]),
        (np.float64([-1]), np.uint64([2**53 + 1, 2**64 - 2]), [-1, 1]),
        (np.float16([-1]), i32(2049, 2**24 + 1), [-1, -1]),
        (i32(0, -1, 3), i64(2**32, 2**32 + 1, 2), [0, -1, 9]),
        (i32(3, -1), np.uint32([2**31 + 2, 2**31 + 1]), [9, -1]),
        (i64(-3), np.uint8([39]), [-(3**39)]),
    ],
)
def test_powers_keep_every_bit_of_an_integer_exponent(x, y, expected):
    gives(expected, "Pow", 15, x, y)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.float16, np.float32])
@pytest.mark.parametrize(
    ("bias", "lambd"), [(1.5, 1.5), (-2.5, 0.5), (2.0, 3.0), (0.25, -1.5), (1.0, 1e3), (1.0, INF)]
)
def test_shrink_rounds_only_its_result(dtype, bias, lambd):
    x = np.arange(0 if dtype is np.uint8 else -4, 5)
    exact = np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0))
    expected = (exact if np.dtype(dtype).kind == "f" else exact.astype(int)).astype(dtype)
    gives(expected.tolist(), "Shrink", 9, x.astype(dtype), bias=bias, lambd=lambd)


def test_thresholds_are_not_rounded():
    gives([-1, 1], "Shrink", 9, i32(-3, 3), bias=1.5, lambd=1.5)
    gives([2**62 - 1], "Shrink", 9, i64(2**62 + 1), bias=1.5)
    half = np.float16([0.3])  # It is a little more than 0.3.
    gives(half.tolist(), "Shrink", 9, half, lambd=0.3)
    gives(half.tolist(), "ThresholdedRelu", 22, half, alpha=0.3)
    model = parse("""g (int32[2] x) => (int32[2] y) {
        y = ai.onnx.ml.Binarizer<threshold = 16777216.0>(x) }""")
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    assert sp.evaluate(sp.from_onnx(model), [2**24, 2**24 + 1])["y"].tolist() == [0, 1]


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("extents", [(3, 4), (1, 2), (2, 1), (2, 1, 3)])
@pytest.mark.parametrize("batch", [1, 2])
def test_affine_grid(batch, extents, aligned):
    theta, size = floats(batch, len(extents), len(extents) + 1), i64(batch, 5, *extents)
    model = case("AffineGrid", 20, theta.shape, size, align_corners=aligned).model()
    with np.errstate(divide="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, {"x0": theta})
    for (y,) in results("AffineGrid", 20, theta, stored=[size], align_corners=aligned):
        np.testing.assert_allclose(y, expected, atol=1e-6, strict=True)


@pytest.mark.parametrize("aligned", [0, 1])
def test_affine_grid_of_symbolic_extents(aligned):
    graph = f"""g (float[n, 2, 3] theta, float[m, 1, h, w] x) => (float[n, h, w, 2] y) {{
        size = Shape(x)
        y = AffineGrid<align_corners = {aligned}>(theta, size)
    }}"""
    feeds = [{"theta": floats(n, 2, 3), "x": floats(n, 1, n + 1, 3)} for n in (1, 3)]
    program = agrees(parse(graph, 20), *feeds)
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, floats(1, 2, 3), floats(2, 1, 2, 2))


def test_affine_grid_refuses_a_matrix_of_another_rank():
    with pytest.raises(OnnxError.InvalidNode):
        sp.from_onnx(case("AffineGrid", 20, (1, 3, 4), i64(1, 1, 2, 2)).model())


def test_a_transposed_convolution_that_cuts_more_than_its_kernel():
    x, w = np.ones((1, 8, 2, 3), np.float32), np.ones((8, 8, 1, 2), np.float32)
    gives([[[[16, 8]] * 2] * 8], "ConvTranspose", 11, x, w, pads=[0, 2, 0, 0])


@pytest.mark.parametrize(
    ("stored", "node"), [("<float d = {41}>", ""), ("", "d = Constant<value_float = 41.0>()")]
)
def test_the_floor_of_a_whole_quotient(stored, node):
    graph = f"g (float[2] x) => (float[2] y) {stored} {{ {node} q = Div(x, d) y = Floor(q) }}"
    assert sp.lower(sp.from_onnx(parse(graph)))([41, 82])["y"].tolist() == [1, 2]
