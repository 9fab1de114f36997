import jax
import numpy as np
import onnx.parser
import pytest

import semprog as sp
from tests.support import assert_trees_close


def layered():
    b = sp.Builder()
    x, params = (
        b.input("x", sp.f32[2]),
        b.inputs("net", {"w": [sp.f32[2], sp.f32[2]], "k": sp.i32[()]}),
    )
    b.bind(params["w"][0], [1, 2])
    b.bind(params["w"][1], [3, 4], weight=False)
    b.bind(params["k"], 2)
    return b.freeze(x * params["w"][0] + params["w"][1] * params["k"])


def test_weights_are_floats_unless_said_and_travel_with_bindings():
    program = layered()
    assert list(program.weights) == list(sp.lower(program).weights) == ["net.w.0"]
    assert list(sp.optimize(program.with_bindings({"net.w.1": [0, 0]})).weights) == ["net.w.0"]
    both = program.with_bindings({}, weights=["net.w"])
    assert (list(both.weights), both.fingerprint) == (["net.w.0", "net.w.1"], program.fingerprint)
    with pytest.raises(sp.errors.ProgramQueryError.NotBound):
        program.with_bindings({}, weights=["x"])


def test_a_name_selects_the_inputs_under_it():
    ones = np.ones(2, np.float32)
    assert_trees_close(sp.evaluate(layered(), ones, **{"net.w": [ones, ones]}), ones * 3)
    assert not layered().with_bindings({"net": None}).bindings
    grad = sp.apply(
        sp.trace(lambda x: layered()(x).sum(), sp.f32[2]), sp.transforms.grad("main.net.w")
    )
    assert_trees_close(jax.tree.leaves(sp.evaluate(grad, ones)), [ones, ones * 2])


MODEL = """
<ir_version: 10, opset_import: ["" : 20, "own" : 1]>
net (float[N, 2] x) => (float[N, 1] y)
<float two = {2}, float[1] eps = {0.01}, float[2, 1] w = {1, 2}, float[1] b = {0},
 int32[2] order = {1, 0},
 float[2] gain = {1, 1}, float[2] shift = {0, 0}, float[2] mean = {0, 0}, float[2] var = {1, 1}>
{
  h = BatchNormalization(x, gain, shift, mean, var)
  g = Gather<axis = 1>(h, order)
  p = own.Square(g, two)
  q = own.Square(p, two)
  e = Add(q, eps)
  s = Softmax(e)
  m = MatMul(s, w)
  y = Add(m, b)
}
<domain: "own", opset_import: ["" : 20]>
Square (a, n) => (c) { c = Pow(a, n) }
"""


@pytest.mark.parametrize("calls", [False, True])
def test_an_onnx_model_trains_by_its_weights(calls):
    fn = sp.lower(sp.from_onnx(onnx.parser.parse_model(MODEL), calls=calls))
    weights, x = fn.weights, np.float32([[-1, 0.5], [0.2, -0.7]])
    assert set(weights) == {"w", "b", "gain", "shift"}
    step = jax.jit(jax.value_and_grad(lambda weights: (fn(x, **weights)["y"] ** 2).mean()))
    before, slopes = step(weights)
    assert step(jax.tree.map(lambda w, g: w - 0.05 * g, weights, slopes))[0] < before


def test_onnx_functions_and_layers_stay_calls_and_names_give_scopes():
    model = onnx.parser.parse_model(MODEL)
    model.graph.node[5].name = "/encoder/layer.0/Softmax"
    kept, flat, x = sp.from_onnx(model, calls=True), sp.from_onnx(model), np.float32([[1, 0.5]])
    first, second, softmax = (o for o in kept.operations if o.op.name == "call")
    assert (first.op.label, first.op.bodies) == ("Square", second.op.bodies)
    assert (softmax.scope, dict(softmax.op.options)) == ("encoder/layer.0/softmax_0", {"axis": -1})
    assert {o.scope for o in flat.operations} == {"", "Square_0", "Square_1", "encoder/layer.0"}
    assert_trees_close(sp.evaluate(kept, x), sp.evaluate(flat, x))
