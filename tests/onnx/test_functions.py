"""A model's own functions: their attributes, and the limits on their expansion."""

import numpy as np
import pytest
from onnx import helper, inliner, numpy_helper

import semprog as sp
from semprog.errors import OnnxError
from tests.onnx.test_importer import parse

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
    monkeypatch.delattr(inliner, "inline_local_functions")
    with pytest.raises(OnnxError.UnsupportedFeature, match=words):
        sp.from_onnx(make())


def test_recursion_is_invalid():
    with pytest.raises(OnnxError.InvalidModel, match="calls itself"):
        sp.from_onnx(tower(2, base="b = local.F2(a)"))
