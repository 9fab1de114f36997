"""Neural-network ops beside onnxruntime: old opsets, rare attributes and symbolic extents."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import semprog as sp
from semprog import from_onnx
from semprog.errors import OnnxError

SIZES = [{"n": 2, "h": 7, "w": 6}, {"n": 1, "h": 4, "w": 9}]
IMAGE = ("n", 4, "h", "w")


@dataclass
class Case:
    """One node. An input is a shape of random floats, a (dtype, shape), a stored array or None."""

    op: str
    opset: int
    inputs: tuple
    outputs: int
    attributes: dict

    def __str__(self):
        return "-".join(map(str, [self.op, self.opset, *self.attributes.values()]))

    def fed(self):
        for i, given in enumerate(self.inputs):
            if isinstance(given, tuple):
                typed = given and isinstance(given[0], type)
                yield (f"x{i}", *(given if typed else (np.float32, given)))

    def model(self, sizes=None):
        names = ["" if given is None else f"x{i}" for i, given in enumerate(self.inputs)]
        results = [f"y{i}" for i in range(self.outputs)]
        inputs = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), sized(shape, sizes or {})
            )
            for name, dtype, shape in self.fed()
        ]
        stored = [
            numpy_helper.from_array(given, name)
            for name, given in zip(names, self.inputs, strict=True)
            if isinstance(given, np.ndarray)
        ]
        node = helper.make_node(self.op, names, results, **self.attributes)
        outputs = [helper.make_empty_tensor_value_info(name) for name in results]
        graph = helper.make_graph([node], "case", inputs, outputs, stored)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def feeds(self, sizes):
        rng = np.random.default_rng(0)

        def draw(dtype, shape):
            floats = dtype is np.float32
            return rng.normal(size=shape) if floats else rng.integers(0, 100, shape)

        return {
            name: draw(dtype, sized(shape, sizes)).astype(dtype)
            for name, dtype, shape in self.fed()
        }


def case(op, opset, *inputs, outputs=1, **attributes):
    return Case(op, opset, inputs, outputs, attributes)


def sized(shape, sizes):
    return [sizes.get(extent, extent) for extent in shape]


def f32(*items):
    return np.array(items, np.float32)


def i64(*items):
    return np.array(items, np.int64)


def resize(scales=None, sizes=None, roi=None, how="half_pixel", **attributes):
    attributes["coordinate_transformation_mode"] = how
    return case("Resize", 19, IMAGE, roi, scales, sizes, axes=[2, 3], **attributes)


def recurrent(op, gates, *more, opset=14, direction="bidirectional", **attributes):
    count = 1 + (direction == "bidirectional")
    weights = (count, gates * 3, 4), (count, gates * 3, 3), (count, gates * 6)
    attributes |= {"hidden_size": 3, "direction": direction, "outputs": 2 + (op == "LSTM")}
    return case(op, opset, ("h", 2 if more else "n", 4), *weights, *more, **attributes)


BYTES, LENGTHS = (np.uint8, IMAGE), np.array([4, 2], np.int32)
SCALE, ZERO = np.array(0.13, np.float32), np.array(41, np.uint8)
VARIANCE, POOL = f32(1, 2, 0.5, 3), {"kernel_shape": [3, 2], "strides": [2, 3]}
TRANSFORMATIONS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]

CASES = [
    case("ReduceSum", 11, IMAGE, axes=[-1, 1], keepdims=0),
    case("ReduceMean", 13, (np.int32, IMAGE), axes=[2]),
    case("ReduceMax", 12, (np.int8, IMAGE)),
    *(
        case(f"Reduce{name}", 13, IMAGE, axes=[0, 2])
        for name in ("L1", "L2", "LogSumExp", "SumSquare", "Prod", "Min", "Mean")
    ),
    case("ReduceLogSum", 11, (np.int32, (2, 3)), axes=[1]),
    case("ArgMin", 12, (np.int32, IMAGE), axis=2, select_last_index=1),
    case("CumSum", 11, IMAGE, np.array(-2), exclusive=1, reverse=1),
    case("Gemm", 9, (4, "n"), (3, 4), (3,), transA=1, transB=1, alpha=0.5, beta=2.0),
    case("MatMul", 9, IMAGE, ("w", 3)),
    case("Einsum", 12, IMAGE, ("n", "h"), equation="nchw, nh -> wc"),
    *(case(op, 11, IMAGE, axis=2) for op in ("Softmax", "LogSoftmax", "Hardmax")),
    case("Softmax", 9, IMAGE),
    case("BatchNormalization", 9, IMAGE, (4,), (4,), (4,), VARIANCE),
    case("BatchNormalization", 7, ("n", 2, 2), *[(2, 2)] * 3, VARIANCE.reshape(2, 2), spatial=0),
    case("BatchNormalization", 15, IMAGE, (4,), (4,), (4,), VARIANCE, training_mode=1, outputs=3),
    case("InstanceNormalization", 6, IMAGE, (4,), (4,), epsilon=0.1),
    case("LayerNormalization", 17, IMAGE, ("h", "w"), ("h", "w"), axis=2, outputs=3),
    case("GroupNormalization", 21, IMAGE, (4,), (4,), num_groups=2),
    case("RMSNormalization", 23, IMAGE, ("w",)),
    case("MeanVarianceNormalization", 13, IMAGE),
    case("LRN", 9, IMAGE, size=3, alpha=0.4),
    case("LpNormalization", 9, IMAGE, axis=2, p=1),
    case("Conv", 9, IMAGE, (6, 2, 3, 2), (6,), group=2, dilations=[1, 2], pads=[0, 1, 2, 0]),
    *(
        each
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
        for each in (
            case("Conv", 11, IMAGE, (2, 4, 3, 2), auto_pad=mode, strides=[2, 3]),
            case("ConvTranspose", 11, IMAGE, (4, 2, 3, 4), auto_pad=mode, strides=[2, 3]),
            case("AveragePool", 11, IMAGE, auto_pad=mode, kernel_shape=[3, 2], strides=[2, 2]),
        )
    ),
    case(
        "ConvTranspose", 11, IMAGE, (4, 3, 3, 2), (6,),
        group=2, strides=[2, 3], dilations=[2, 1], pads=[1, 0, 2, 3], output_padding=[1, 2],
    ),
    case("ConvTranspose", 11, ("n", 2, 4), (2, 1, 3), strides=[2], output_shape=[6]),
    case("DeformConv", 19, ("n", 4, 4, 5), (6, 2, 2, 3), ("n", 24, 3, 3), group=2, offset_group=2),
    case("Col2Im", 18, ("n", 8, 12), i64(4, 5), i64(2, 2), strides=[1, 2], pads=[1, 0, 0, 1]),
    case("MaxPool", 12, IMAGE, **POOL, pads=[1, 1, 0, 1], ceil_mode=1, outputs=2),
    case("MaxPool", 12, BYTES, **POOL, dilations=[1, 2], storage_order=1, outputs=2),
    case("AveragePool", 19, IMAGE, **POOL, pads=[1, 1, 1, 0], ceil_mode=1),
    case("AveragePool", 19, IMAGE, **POOL, pads=[1, 1, 1, 0], count_include_pad=1),
    case("LpPool", 18, IMAGE, **POOL, p=3, ceil_mode=1),
    *(case(f"Global{name}Pool", 9, IMAGE) for name in ("Average", "Max", "Lp")),
    case("Upsample", 7, IMAGE, scales=[1.0, 1.0, 2.0, 3.0]),
    case("Upsample", 9, IMAGE, f32(1, 1, 1.5, 2), mode="linear"),
    case("Resize", 13, ("n", 1, 10, 10), None, f32(1, 1, 0.7, 0.3), mode="linear"),
    case("Resize", 10, IMAGE, f32(1, 1, 0.75, 2.5)),
    case(
        "Resize", 11, IMAGE, f32(), f32(1, 1, 0.5, 2),
        coordinate_transformation_mode="tf_half_pixel_for_nn", nearest_mode="floor",
    ),
    *(resize(f32(0.75, 1.5), how=how, mode="linear") for how in TRANSFORMATIONS),
    *(resize(sizes=i64(1, 5), how=how, mode="linear") for how in TRANSFORMATIONS),
    *(
        resize(f32(2, 0.5), how="asymmetric", nearest_mode=mode)
        for mode in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    ),
    resize(f32(2, 0.75), mode="cubic", exclude_outside=1, cubic_coeff_a=-0.5),
    resize(f32(0.5, 0.75), mode="linear", antialias=1, exclude_outside=1),
    resize(sizes=i64(3, 5), roi=f32(0.1, -0.2, 0.8, 1.3), how="tf_crop_and_resize", mode="linear"),
    *(
        case("GridSample", 16, IMAGE, ("n", 3, "w", 2), mode=m, padding_mode=p, align_corners=a)
        for m, p, a in [
            ("bilinear", "zeros", 0),
            ("bilinear", "border", 1),
            ("nearest", "reflection", 0),
            ("bicubic", "reflection", 1),
            ("bicubic", "border", 0),
        ]
    ),
    *(
        case(
            "RoiAlign", opset, IMAGE, f32([0, 1, 8, 5], [-4, 2, 3, 30]), i64(0, 0),
            mode=mode, sampling_ratio=2, output_height=3, output_width=2, spatial_scale=0.7,
        )
        for opset, mode in [(10, "avg"), (16, "avg"), (16, "max")]
    ),
    recurrent("RNN", 1, opset=7, direction="reverse"),
    recurrent("RNN", 1, LENGTHS, (2, 2, 3), activations=["Relu", "Softsign"]),
    recurrent("GRU", 3, clip=0.7),
    recurrent("GRU", 3, LENGTHS, (2, 2, 3), linear_before_reset=1),
    recurrent("LSTM", 4, clip=0.7),
    recurrent("LSTM", 4, input_forget=1),
    recurrent("LSTM", 4, LENGTHS, (2, 2, 3), (2, 2, 3), (2, 9)),
    recurrent(
        "LSTM", 4, direction="forward", activations=["HardSigmoid", "LeakyRelu", "ScaledTanh"],
        activation_alpha=[0.3, 0.1, 0.9], activation_beta=[0.4, 0.6],
    ),
    case("QuantizeLinear", 10, IMAGE, SCALE, ZERO),
    case("DequantizeLinear", 13, BYTES, (4,), (np.uint8, (4,)), axis=-3),
    case("DequantizeLinear", 21, (np.int8, ("n", 5)), ("n", 3), block_size=2),
    case("MatMulInteger", 10, BYTES, (np.uint8, ("w", 3)), ZERO, (np.uint8, (3,))),
    case("ConvInteger", 10, BYTES, (np.uint8, (2, 4, 2, 2)), ZERO, ZERO, pads=[1, 0, 1, 1]),
    case(
        "QLinearConv", 10, BYTES, SCALE, ZERO, (np.uint8, (2, 4, 2, 2)), f32(0.003, 0.007), ZERO,
        SCALE, ZERO, (np.int32, (2,)),
    ),
    case("DFT", 17, ("n", "h", 2), inverse=1),
    case("DFT", 20, ("n", "h", "w", 1), np.array(8), np.array(1), onesided=1),
    case("STFT", 17, ("n", "w", 1), np.array(2), (4,)),
    case("STFT", 17, ("n", "w"), np.array(3), (4,), onesided=0),
    case("LayerNormalization", 11, ("n", "h", 4), (4,), (4,), epsilon=0.5),
]  # fmt: skip


def assert_matches(run, case, sizes):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(case.model(sizes).SerializeToString(), options)
    feeds = case.feeds(sizes)
    results = run(**feeds)
    for i, expected in enumerate(session.run(None, feeds)):
        actual = np.asarray(results[f"y{i}"])
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5, strict=True)


def evaluator(program):
    return lambda **feeds: sp.evaluate(program, **feeds)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_matches_onnxruntime_with_symbolic_and_literal_extents(case):
    symbolic = evaluator(from_onnx(case.model()))
    for sizes in SIZES:
        assert_matches(symbolic, case, sizes)
    assert_matches(evaluator(from_onnx(case.model(SIZES[0]))), case, SIZES[0])


ON_JAX = {"ConvTranspose", "MaxPool", "Resize", "GridSample", "LSTM", "QLinearConv", "STFT"}


@pytest.mark.parametrize("case", {c.op: c for c in CASES if c.op in ON_JAX}.values(), ids=str)
def test_matches_onnxruntime_on_jax(case):
    import jax

    with jax.enable_x64():
        assert_matches(sp.lower(from_onnx(case.model())), case, SIZES[0])


@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 0, 1, 1]])
def test_an_average_that_counts_padding_does_not_count_what_is_past_it(pads):
    options = {"kernel_shape": [2, 3], "strides": [2, 2], "ceil_mode": 1, "count_include_pad": 1}
    pool = case("AveragePool", 19, IMAGE, **options, pads=pads)
    for sizes in SIZES:
        assert_matches(evaluator(from_onnx(pool.model())), pool, sizes)
        assert_matches(evaluator(from_onnx(pool.model(sizes))), pool, sizes)
    with pytest.raises(OnnxError.UnsupportedFeature, match="count_include_pad"):
        from_onnx(case("AveragePool", 19, IMAGE, **options, dilations=[2, 1]).model())


@pytest.mark.parametrize(
    "case",
    [
        case("RoiAlign", 16, IMAGE, (2, 4), i64(0, 0)),
        case("Gemm", 13, (np.int32, (2, 2)), (np.int32, (2, 2)), alpha=0.5),
        case("Resize", 19, BYTES, None, f32(1, 1, 2, 2), mode="linear"),
        case("BatchNormalization", 9, IMAGE, *[(4,)] * 4, outputs=5),
        resize(sizes=i64(3, 3), keep_aspect_ratio_policy="not_larger"),
        resize(sizes=i64(3, 3), mode="linear", antialias=1),
        recurrent("RNN", 1, activations=["Tanh", "Sine"]),
    ],
    ids=str,
)
def test_refuses_what_it_cannot_express(case):
    with pytest.raises(OnnxError.UnsupportedFeature, match=case.op):
        from_onnx(case.model())


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (case("Conv", 11, IMAGE, (2, 4, 3, 3), kernel_shape=[2, 2]), "kernel_shape"),
        (case("Conv", 11, IMAGE, (2, 4, 3, 3), auto_pad="VALID", pads=[1] * 4), "conflicts"),
        (case("ConvTranspose", 11, IMAGE, (4, 2, 3, 3), group=0), "group"),
        (case("MaxPool", 12, IMAGE, kernel_shape=[2, 2], strides=[0, 1]), "strides"),
        (case("ReduceSum", 11, IMAGE, axes=[4]), "axis 4"),
        (resize(f32(2, 2), i64(3, 3)), "exactly one"),
        (resize(f32(2, -1)), "positive"),
    ],
    ids=str,
)
def test_rejects_an_invalid_node(case, reason):
    with pytest.raises(OnnxError.InvalidNode, match=reason):
        from_onnx(case.model())
