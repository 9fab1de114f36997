"""A model's own functions: their attributes, and the limits on their expansion."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import semprog as sp
from semprog.errors import OnnxError
from semprog.frontends.onnx.graph import Walk
from tests.onnx.test_importer import agrees, floats, parse

HEAD = '<domain: "local", opset_import: ["": 18, "local": 1]>'
FUNCTIONS = [
    "F <alpha: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }",
    "Bare <k> (a) => (b) { b = LeakyRelu<alpha: float = @k>(a) }",
    "Passes <k> (a) => (b) { b = local.F<alpha: float = @k>(a) }",
    "Own <k: float = 0.25> (a) => (b) { b = local.Passes<k: float = @k>(a) }",
    """Branches <k: float = 2.0> (a) => (b) {
        c = Constant<value = bool {1}>()
        b = If(c) <then_branch = t () => (p) { p = local.Passes<k: float = @k>(a) },
                   else_branch = e () => (q) { q = Neg(a) }>
    }""",
]


def calling(nodes, functions):
    definitions = " ".join(f"{HEAD} {function}" for function in functions)
    return parse(f"g (float[2] x) => (float[2] y) {{ {nodes} }} {definitions}")


@pytest.mark.parametrize(
    ("nodes", "slope"),
    [
        ("y = local.F(x)", 0.5),
        ("y = local.F<alpha = 3.0>(x)", 3),
        ("y = local.Bare(x)", np.float32(0.01)),
        ("y = local.Passes(x)", 0.5),
        ("y = local.Own(x)", 0.25),
        ("y = local.Branches(x)", 2),
        ("h = local.Passes<k = 3.0>(x) i = local.Passes(h) y = local.Passes<k = 5.0>(i)", 7.5),
    ],
)
def test_an_attribute_that_is_left_out_has_the_nearest_default(nodes, slope):
    model = calling(nodes, FUNCTIONS)
    before = model.SerializeToString()
    assert sp.evaluate(sp.from_onnx(model), [-2, 2])["y"].tolist() == [-2 * slope, 2]
    assert model.SerializeToString() == before


def test_overloads_are_different_functions():
    bodies = [f"F (a) => (b) {{ b = {op}(a) }}" for op in ("Abs", "Neg")]
    model = calling("h = local.F(x) y = local.F(h)", bodies)
    model.functions[1].overload = model.graph.node[1].overload = "second"
    assert sp.evaluate(sp.from_onnx(model), [-2, 3])["y"].tolist() == [-2, -3]


def tower(height, base="b = Add(a, a)", step="h = local.F{0}(a) b = local.F{0}(h)"):
    steps = [f"F{i + 1} (a) => (b) {{ {step.format(i)} }}" for i in range(height)]
    return calling(f"y = local.F{height}(x)", [f"F0 (a) => (b) {{ {base} }}", *steps])


def test_calls_that_multiply_within_the_limit():
    assert sp.evaluate(sp.from_onnx(tower(5)), [1, 0])["y"].tolist() == [2**32, 0]


BRANCHES = """b = If(a) <then_branch = t () => (p) {{ p = local.F{0}(a) }},
    else_branch = e () => (q) {{ q = local.F{0}(a) }}>"""


def with_a_large_constant():
    model = tower(12)
    value = numpy_helper.from_array(np.zeros(2**16, np.float32))
    model.functions[0].node.append(helper.make_node("Constant", [], ["c"], value=value))
    return model


def passing_graphs():
    """Each function calls the last only once, with a graph that holds its own graph twice."""
    twice = "r = If(a) <then_branch: graph = @g, else_branch: graph = @g>"
    steps = [
        f"F{i + 1} <g> (a) => (r) {{ r = local.F{i}<g = t () => (r) {{ {twice} }}>(a) }}"
        for i in range(30)
    ]
    call = "y = local.F30<g = t () => (r) { r = Neg(x) }>(x)"
    return calling(call, [f"F0 <g> (a) => (r) {{ {twice} }}", *steps])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: tower(30), "262,144 nodes"),
        (lambda: tower(30, step=BRANCHES), "262,144 nodes"),
        (passing_graphs, "262,144 nodes"),
        (with_a_large_constant, "268,435,456 bytes"),
        (lambda: tower(2000, step="b = local.F{0}(a)"), "100 deep"),
    ],
)
def test_expansion_is_refused_before_it_starts(make, words, monkeypatch):
    monkeypatch.delattr(Walk, "function")
    with pytest.raises(OnnxError.UnsupportedFeature, match=words):
        sp.from_onnx(make())


def test_recursion_is_invalid():
    with pytest.raises(OnnxError.InvalidModel, match="calls itself"):
        sp.from_onnx(tower(2, base="b = local.F2(a)"))


BOTH = pytest.mark.parametrize("calls", [False, True])


@BOTH
def test_a_function_has_its_own_opset(calls):
    model = parse("""g (float[2, 3, 4] x) => (float[] y) { y = local.Old(x) }
        <domain: "local", opset_import: ["": 11]>
        Old (a) => (b) { s = Softmax<axis = 1>(a) b = ReduceSum<axes = [2], keepdims = 0>(s) }""")
    sums = sp.evaluate(sp.from_onnx(model, calls=calls), floats(2, 3, 4))["y"]
    np.testing.assert_allclose(sums.sum(1), [1, 1], 1e-6)  # Opset 18's would sum to 4.


@BOTH
@pytest.mark.parametrize("arguments", ["x", "x, , half", "x, half"])
def test_an_input_that_a_call_leaves_out(arguments, calls):
    nodes = f"half = Constant<value_float = 0.5>() y = local.Outer({arguments})"
    inner = "Inner (a, low, high) => (b) { b = Clip(a, low, high) }"
    outer = "Outer (a, low, high) => (b) { b = local.Inner(a, low, high) }"
    agrees(calling(nodes, [inner, outer]), {"x": np.float32([0, 1])}, calls=calls)


@BOTH
def test_a_graph_that_is_passed_reads_its_callers_names(calls):
    function = """F <g> (a) => (r) { x = Abs(a) c = Constant<value = bool {1}>()
        r = If(c) <then_branch: graph = @g, else_branch: graph = @g> }"""
    model = calling("y = local.F<g = t () => (r) { r = Add(x, x) }>(x)", [function])
    assert sp.evaluate(sp.from_onnx(model, calls=calls), [-1, 2])["y"].tolist() == [-2, 4]


@BOTH
def test_functions_give_scopes(calls):
    program = sp.from_onnx(tower(1), calls=calls)
    scopes = [operation.scope for operation in sp.apply(program, sp.transforms.inline).operations]
    assert scopes == ["F1_0/F0_0", "F1_0/F0_1"]


@BOTH
@pytest.mark.parametrize(
    "measure",
    ["s = Shape(at)", "n = Shape(at) f = Cast<to = 1>(n) s = Cast<to = 7>(f)"],
)
def test_the_shape_of_a_cut_that_a_function_makes(measure, calls):
    model = parse(f"""g (float[4] x, float[4] z) => (float[] y, int64[] other) {{
        s = local.Count(x) other = NonZero(z) y = ConstantOfShape(s) }}
        {HEAD} Count (a) => (s) {{ at = NonZero(a) {measure} }}""")
    agrees(model, {"x": np.float32([1, 0, 1, 1]), "z": np.float32([0, 0, 1, 0])}, calls=calls)


def test_sizes_pass_through_calls_as_floats():
    model = parse(f"""g (float[n] x) => (float[] y) {{
        n = Shape(x) f = Cast<to = 1>(n) g = local.Twice(f)
        s = Cast<to = 7>(g) y = ConstantOfShape(s) }}
        {HEAD} Twice (a) => (b) {{ b = Add(a, a) }}""")
    assert agrees(model, {"x": floats(3)}, calls=True).outputs[0].shape == (2 * sp.dim("n"),)
