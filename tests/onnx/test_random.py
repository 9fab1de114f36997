"""Ops that draw random numbers, and the input that seeds them."""

import numpy as np
import pytest

import semprog as sp
from tests.onnx.test_importer import floats, parse


def draw(nodes, x, outputs="float[] y", functions="", **options):
    shape = ", ".join("abc"[: x.ndim])
    model = parse(f"g (float[{shape}] x) => ({outputs}) {{ {nodes} }} {functions}")
    return sp.evaluate(sp.from_onnx(model, **options), x)


def test_the_seed_is_a_last_input_that_is_bound_to_zero():
    model = parse(
        "g (float[n] x) => (float[n] y) <float w = {2}> { r = RandomUniformLike(x) y = Mul(r, w) }"
    )
    program, x = sp.from_onnx(model), floats(5)
    assert [(x.name, x.dtype) for x in program.inputs] == [
        ("x", sp.f32),
        ("w", sp.f32),
        ("seed", sp.i32),
    ]
    assert (program.bindings["seed"], list(program.weights)) == (0, [])
    first, again, other = (sp.evaluate(program, x, seed=seed)["y"] for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).all()
    np.testing.assert_array_equal(sp.lower(program)(x, seed=1)["y"], other)


def test_only_a_model_that_draws_has_a_seed_and_its_own_input_keeps_its_name():
    assert len(sp.from_onnx(parse("g (float[2] x) => (float[2] y) { y = Dropout(x) }")).inputs) == 1
    program = sp.from_onnx(parse("g (float[2] seed) => (float[2] y) { y = Bernoulli(seed) }"))
    assert [x.name for x in program.inputs] == ["seed", "seed_1"]


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormal<shape = [20000], mean = 3.0, scale = 2.0>()", 3, 2),
        ("RandomNormalLike(x)", 0, 1),
        ("RandomUniform<shape = [20000], low = -1.0, high = 5.0>()", 2, 3**0.5),
        ("RandomUniformLike(x)", 0.5, 12**-0.5),
        ("Bernoulli(x)", 0.2, 0.4),
    ],
)
def test_moments(node, mean, deviation):
    y = draw(f"y = {node}", np.full(20000, 0.2, np.float32))["y"]
    np.testing.assert_allclose([y.mean(), y.std()], [mean, deviation], atol=0.03 * deviation)


def test_multinomial():
    chances = np.float32([[0.1, 0.2, 0.7], [0.5, 0.5, 1e-30]])
    y = draw("y = Multinomial<sample_size = 9000, dtype = 7>(x)", np.log(chances), "int64[] y")["y"]
    np.testing.assert_allclose(
        [np.bincount(row, minlength=3) / 9000 for row in y], chances, atol=0.02
    )


def test_dropout_in_training():
    nodes = """r = Constant<value_float = 0.75>() t = Constant<value = bool {1}>()
        y, kept = Dropout(x, r, t)"""
    results = draw(nodes, x := floats(9000), "float[] y, bool[] kept")
    np.testing.assert_array_equal(results["y"], 4 * x * results["kept"])
    assert results["kept"].mean() == pytest.approx(0.25, abs=0.02)


NOISE = '<domain: "local", opset_import: ["": 18]> Noise (a) => (b) { b = RandomNormalLike(a) }'


@pytest.mark.parametrize(
    "nodes",
    [
        "a = RandomNormalLike(x) b = RandomNormalLike(x) y = Concat<axis = 0>(a, b)",
        "a = local.Noise(x) b = local.Noise(x) y = Concat<axis = 0>(a, b)",
        """n = Size(x) y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, float[] r) {
            d = Identity(c) r = RandomNormal<shape = [2], seed = 1.0>() }>""",
        """y = Scan<num_scan_inputs = 1,
            body = b (float[] row) => (float[] r) { r = local.Noise(row) }>(x)""",
    ],
)
def test_each_node_call_and_trip_draws_afresh(nodes):
    x = np.zeros((3, 2), np.float32)
    flat, kept = (draw(nodes, x, functions=NOISE, calls=calls)["y"] for calls in (False, True))
    assert len(np.unique(flat)) == flat.size >= 6
    np.testing.assert_array_equal(flat, kept)


def test_nodes_that_state_one_seed_draw_alike():
    nodes = " ".join(
        f"{y} = RandomNormalLike<seed = {s}>(x)"
        for y, s in zip("abc", (1.0, 1.0, 2.0), strict=True)
    )
    a, b, c = draw(nodes, floats(4), "float[] a, float[] b, float[] c").values()
    assert (a == b).all() and (a != c).all()
