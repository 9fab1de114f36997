"""An import's work follows the size of the model, and not the sizes that the model names."""

import sys
import tracemalloc

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import semprog as sp
from semprog.errors import OnnxError
from tests.onnx.test_importer import parse
from tests.onnx.test_neural import case, f32, i64

BIG = 2**24
"""Enough that a table shows, and too few for one to exhaust the machine."""


def peak_memory(model):
    tracemalloc.start()
    try:
        sp.from_onnx(model)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def calls(model):
    count = 0

    def note(*_):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        sp.from_onnx(model)
    finally:
        sys.setprofile(None)
    return count


def chain(length, op="Add", stored="float[1] w{} = {{1}}"):
    weights = ", ".join(stored.format(i) for i in range(length))
    nodes = " ".join(f"x{i + 1} = {op}(x{i}, w{i})" for i in range(length))
    return parse(f"g (float[1] x0) => (float[1] x{length}) <{weights}> {{ {nodes} }}")


@pytest.mark.parametrize("measure", [peak_memory, calls])
@pytest.mark.parametrize("form", [(), ("Reshape", "int64[1] w{} = {{1}}")])
def test_many_initializers_cost_linear_work(measure, form):
    sp.from_onnx(chain(2, *form))
    assert measure(chain(1000, *form)) < 13 * measure(chain(100, *form))


def nested_loops(depth):
    nodes = "w = Add(v, v)"
    for _ in range(depth):
        nodes = f"""w = Loop(two, yes, v) <body = b (int64 i, bool go, float v)
            => (bool again, float w) {{ {nodes} again = Less(w, v) }}>"""
    return parse(f"g (float v) => (float w) {{ {TWO_AND_YES} {nodes} }}")


TWO_AND_YES = "two = Constant<value_int = 2>() yes = Constant<value = bool {1}>()"


def test_nested_loops_that_may_stop_early_do_not_double_the_work():
    assert sp.evaluate(sp.from_onnx(nested_loops(3)), -1)["w"] == -256
    assert calls(nested_loops(10)) < 5 * calls(nested_loops(5))


ONE, PIXEL = f32(1), np.ones((1, 1, 1, 1), np.float32)


def mel(bands, length):
    return case("MelWeightMatrix", 17, *map(np.array, [bands, length, 8000, *f32(0, 4000)]))


@pytest.mark.parametrize(
    "node",
    [
        *(case("Resize", 19, (4,), None, None, i64(BIG), mode=m) for m in ("nearest", "cubic")),
        case("Resize", 19, ONE, None, f32(BIG)),
        case("Resize", 19, PIXEL[0, 0].repeat(4096, 1), None, None, i64(4096, 1)),
        case("Upsample", 9, (4,), f32(BIG)),
        mel(4, BIG),
        case("MaxPool", 12, PIXEL, kernel_shape=[1, BIG], pads=[0, BIG - 1, 0, 0]),
        case("Conv", 11, PIXEL, PIXEL, pads=[0, BIG, 0, 0], strides=[1, BIG]),
        case("RoiAlign", 16, PIXEL, f32(0, 0, 1, 1)[None], i64(0), sampling_ratio=2**11),
        case("OneHot", 11, i64(), i64(BIG), f32(0, 1)),
    ],
    ids=str,
)
def test_no_table_is_made_at_import(node):
    assert peak_memory(node.model()) < BIG // 4


def test_arithmetic_on_extents_is_not_folded_to_a_large_table():
    def table(side):
        return parse(f"""g (float[n] x) => (int64[a, b] y)
            <int64[2] wide = {{1, {side}}}, int64[2] tall = {{{side}, 1}}> {{
            n = Shape(x) row = Expand(n, wide) column = Expand(n, tall) y = Add(row, column)
        }}""")

    assert calls(table(512)) < 5 * calls(table(128))


def test_resize_to_a_billion_rows():
    model = case("Resize", 19, (4, 1), None, None, i64(2**30, 1)).model()
    assert sp.from_onnx(model).outputs[0].type == sp.f32[2**30, 1]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(("old", "new"), [(3, 20_001), (60_000, 50_001)])
def test_a_long_axis_is_resized_exactly(old, new, mode):
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model = case("Resize", 19, (old,), None, None, i64(new), mode=mode, **options).model()
    program, x = sp.from_onnx(model), np.arange(old, dtype=np.float32)
    places = np.arange(new) * old
    expected = places // new if mode == "nearest" else np.minimum(places / new, old - 1)
    for result in (sp.evaluate(program, x), sp.lower(program)(x)):
        np.testing.assert_allclose(result["y0"], expected, 1e-6, 2**-24)  # A weight's last bit.


def test_resize_reads_beyond_the_range_of_32_bits():
    model = case("Resize", 19, (np.uint8, (2**33,)), None, None, i64(2)).model()
    steps = [operation.op for operation in sp.from_onnx(model).operations]
    tables = [op.value.tolist() for op in steps if isinstance(op, sp.ops.Constant)]
    assert [2**31 - 1, 3 * 2**31 - 1] in tables


def test_a_mel_matrix_that_is_too_large_to_fold():
    model = mel(40, 512).model()
    (expected,) = ReferenceEvaluator(model).run(None, {})
    np.testing.assert_allclose(sp.lower(sp.from_onnx(model))()["y0"], expected, 1e-6, strict=True)


@pytest.mark.parametrize(
    ("node", "error", "words"),
    [
        (mel(BIG, 16), OnnxError.UnsupportedFeature, "65,536"),
        (
            case("Resize", 19, (2**40 + 1,), None, None, i64(BIG)),
            OnnxError.UnsupportedFeature,
            "1,048,576",
        ),
        (case("GatherND", 13, (2,), (np.int64, (1, 2**12))), OnnxError.InvalidNode, "components"),
        (case("GridSample", 20, (1, 1, 2, 2), (1, 1, 1, 2**12)), OnnxError.InvalidNode, "point"),
        (case("RoiAlign", 16, PIXEL, (1, 2**12), i64(0)), OnnxError.InvalidNode, "4 coordinates"),
    ],
)
def test_sizes_that_are_refused(node, error, words):
    with pytest.raises(error, match=words):
        sp.from_onnx(node.model())
