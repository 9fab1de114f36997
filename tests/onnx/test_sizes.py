"""Extents that a model works out, from sizes or from data, beside onnxruntime."""

import tomllib
from importlib.metadata import EntryPoint
from itertools import product

import numpy as np
import pytest

import semprog as sp
from semprog.errors import ExecutionError, OnnxError, ProgramBindingError
from tests.onnx.test_importer import agrees, floats, parse
from tests.support import ROOT

NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "nine": 9, "back": -1, "minus": -2}
FLOATS = {
    "f0": 0.0,
    "f1": 1.0,
    "f2": 2.0,
    "f3": 3.0,
    "half": 0.5,
    "tenth": 0.1,
    "p7": 0.7,
    "p3": 0.3,
}


def graph(inputs, nodes, outputs="float[] y", opset=18):
    """A model in which the named numbers are initializers of one element."""
    stored = [f"int64[1] {name} = {{{x}}}" for name, x in NUMBERS.items() if name in nodes]
    stored += [f"float[1] {name} = {{{x}}}" for name, x in FLOATS.items() if name in nodes]
    listing = f"<{', '.join(stored)}>" if stored else ""
    return parse(f"g ({inputs}) => ({outputs}) {listing} {{ {nodes} }}", opset)


def sized(nodes, opset=18):
    """The result has `9 + k` elements, for the `k` that the nodes make of `n`, `f` and `s`."""
    start = "s = Shape(x) n = Slice(s, zero, one) f = Cast<to = 1>(n)"
    return graph(
        "float[n, m] x", f"{start} {nodes} e = Add(k, nine) y = ConstantOfShape(e)", opset=opset
    )


@pytest.mark.parametrize(
    "nodes",
    [
        "d = Sub(n, three) k = Div(d, two)",
        "d = Sub(n, three) k = Div(d, minus)",
        "k = Mod(minus, n)",
        "d = Sub(n, three) k = Mod(d, minus)",
        "d = Sub(three, n) k = Mod<fmod = 1>(d, three)",
        *(
            f"k = Reduce{op}(s, zero)"
            for op in ("Prod", "Sum", "Max", "Min", "Mean", "L1", "SumSquare")
        ),
        "t = Unsqueeze(s, zero) k = ReduceProd<keepdims = 0>(t, back)",
        "k = Pow(n, two)",
        "d = Sub(n, three) k = Sign(d)",
        "c = Greater(n, three) k = Where(c, three, n)",
        "c = LessOrEqual(n, three) k = Where(c, nine, n)",
        "c = Equal(n, two) d = Not(c) k = Where(d, n, back)",
        "a = Less(n, nine) b = Less(two, n) c = And(a, b) k = Cast<to = 7>(c)",
        "a = Squeeze(two) b = Squeeze(three) k = Clip(n, a, b)",
        "k = Cast<to = 7>(f)",
        *(
            f"g = {step} h = {rounding}(g) k = Cast<to = 7>(h)"
            for step in ("Mul(f, f2)", "Mul(half, f)", "Div(f, f3)", "Mul(f, tenth)", "Mul(f, p7)")
            for rounding in ("Floor", "Ceil")
        ),
        "g = Sub(half, f) h = Div(g, f3) k = Cast<to = 7>(h)",
        "g = Div(f, f3) h = Add(g, f1) i = Min(h, f3) k = Cast<to = 7>(i)",
        "g = Div(f3, f) h = Ceil(g) k = Cast<to = 7>(h)",
        "g = Mul(f, half) c = Less(g, f2) h = Where(c, g, f1) i = Max(h, f1) k = Cast<to = 7>(i)",
        "d = Cast<to = 11>(f) g = Add(d, d) k = Cast<to = 7>(g)",
    ],
)
def test_arithmetic_on_sizes(nodes):
    program = agrees(sized(nodes), *({"x": floats(n, 4)} for n in (1, 2, 3, 4, 7, 10, 20)))
    assert "cut" not in str(program.outputs[0].type)


@pytest.mark.parametrize("opset", [11, 12])
def test_clip_before_it_had_a_body(opset):
    nodes = "a = Squeeze(three) k = Clip(n, , a)"
    model = sized(
        nodes if opset == 12 else "a = Squeeze(f3) g = Clip(f, , a) k = Cast<to = 7>(g)", opset
    )
    agrees(model, {"x": floats(2, 1)}, {"x": floats(5, 1)})


def test_a_choice_of_the_lesser_is_a_minimum():
    program = sp.from_onnx(sized("c = GreaterOrEqual(n, three) k = Where(c, three, n)"))
    assert program.outputs[0].shape == (sp.min_dim("n", 3) + 9,)


@pytest.mark.parametrize("factor", [0.1, 0.7, 1 / 3, 0.3, 0.6, 0.9, 1.1, 2 / 3, 1.5, 1e-3, 0.999])
@pytest.mark.parametrize("rounding", ["Floor", "Ceil"])
def test_a_size_through_floats_is_exact_or_refused(factor, rounding):
    model = sized(
        f"c = Constant<value_float = {factor}>() g = Mul(f, c) h = {rounding}(g)"
        f" k = Cast<to = 7>(h)"
    )
    sizes = np.arange(4000)
    exact = getattr(np, rounding.lower())(sizes.astype(np.float32) * np.float32(factor))
    try:
        (extent,) = sp.from_onnx(model).outputs[0].shape
    except OnnxError.UnsupportedFeature:
        assert factor not in (0.1, 0.7, 1 / 3, 1.5)
    else:
        np.testing.assert_array_equal(sp.types.dims.measure(extent, {"n": sizes}), exact + 9)


def test_a_size_that_a_float_would_round_is_refused_but_only_as_an_extent():
    x = np.zeros((2**24 + 1, 0), np.float32)
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(sp.from_onnx(sized("k = Cast<to = 7>(f)")), x)
    agrees(graph("float[n, m] x", "s = Shape(x) y = Cast<to = 1>(s)"), {"x": x})


@pytest.mark.parametrize("arguments", ["a, n, b", "b, n, c", "n, a, d"])
def test_a_range_of_floats(arguments):
    nodes = f"""s = Size(x) n = Cast<to = 1>(s) a = Squeeze(f0) b = Squeeze(half) c = Squeeze(f3)
        d = Neg(c) y = Range({arguments})"""
    agrees(graph("float[n] x", nodes), *({"x": floats(n)} for n in (0, 1, 7)))


def test_a_long_chain_of_steps_is_retraced():
    steps = " ".join(f"g{i + 1} = Neg(g{i})" for i in range(1200))
    program = sp.from_onnx(sized(f"g0 = Abs(f) {steps} k = Cast<to = 7>(g1200)"))
    assert program.outputs[0].shape == (sp.dim("n") + 9,)


def test_squeeze_of_a_named_axis():
    program = agrees(graph("float[b, n] x", "y = Squeeze(x, zero)"), {"x": floats(1, 3)})
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, floats(2, 0))


@pytest.mark.parametrize(("own", "asked"), [("3", "m"), ("n", "3"), ("n", "m")])
def test_expand_where_either_size_turns_out_to_be_one(own, asked):
    model = graph(f"float[{own}, 2] x, float[{asked}, 1] z", "s = Shape(z) y = Expand(x, s)")
    pairs = product(*([3] if extent == "3" else [1, 3] for extent in (own, asked)))
    feeds = [{"x": floats(a, 2), "z": floats(b, 1)} for a, b in pairs]
    program = agrees(model, *feeds, on_jax=own == "n")
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(
            program, *((floats(2, 2), floats(3, 1)) if own == "n" else (floats(3, 2), floats(2, 1)))
        )


PLACES = [-(2**63), -7, -5, -2, -1, 0, 1, 3, 5, 9, 2**62]


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Slice(x, zero, k)",
        "y = Slice(x, k, nine)",
        "e = Add(k, two) y = Slice(x, k, e)",
        "e = Add(k, three) y = Slice(x, k, e, zero, two)",
        "e = Sub(k, two) y = Slice(x, k, e)",
        "s = Squeeze(k, zero) e = Unsqueeze(s, zero) y = Slice(x, one, e)",
        "e = Sub(k, two) y = Slice(x, k, e, zero, back)",
        "a = Concat<axis = 0>(zero, one) b = Concat<axis = 0>(k, two) y = Slice(x, a, b)",
        "a = Add(k, two) b = Add(two, k) p = Slice(x, k, a) q = Slice(x, k, b) y = Mul(p, q)",
    ],
)
def test_slices_by_data(nodes):
    feeds = [{"x": floats(n, 2), "k": [k]} for n in (0, 1, 5) for k in PLACES[1:]]
    program = agrees(graph("float[n, 2] x, int64[1] k", nodes), *feeds)
    assert isinstance(program.outputs[0].shape[1], int)


@pytest.mark.parametrize("step", ["one", "three", "back", "minus"])
def test_slices_between_two_inputs(step):
    model = graph("float[5] x, int64[1] a, int64[1] b", f"y = Slice(x, a, b, zero, {step})")
    agrees(
        model,
        *({"x": floats(5), "a": [a], "b": [b]} for a, b in product(PLACES, PLACES)),
        on_jax=step == "minus",
    )


def test_a_window_is_bounded_by_its_length():
    model = graph("float[9] x, int64[1] k", "e = Add(k, two) y = Slice(x, k, e)")
    program = agrees(model, {"x": floats(9), "k": [8]}, on_jax=True)
    assert (program.outputs[0].shape[0].max, list(program.bindings)) == (2, [])


def test_a_model_that_cannot_take_a_cut_asks_for_its_inputs():
    model = graph("float[5] x, int64[1] k, float[3] z", "h = Slice(x, zero, k) y = Add(h, z)")
    with pytest.raises(OnnxError.InputsNotFixed) as caught:
        sp.from_onnx(model)
    assert caught.value.inputs == ("k",)


@pytest.mark.parametrize(("trips", "fits"), [("Div(n, two)", True), ("Identity(n)", False)])
def test_a_window_that_a_loop_moves(trips, fits):
    model = graph(
        "float[n] x, float[2] z",
        f"""n = Shape(x) t = {trips} yes = Constant<value = bool {{1}}>()
        y = Loop(t, yes, z) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {{
            d = Identity(c) a = Mul(i, two) e = Add(a, two) p = Slice(x, a, e) w = Add(v, p) }}>""",
    )
    if fits:
        agrees(model, *({"x": floats(n), "z": floats(2)} for n in (0, 1, 4, 7)))
    else:
        with pytest.raises(OnnxError.UnsupportedFeature, match="depends on data"):
            sp.from_onnx(model)


COUNT = """peak = ReduceMax<keepdims = 0>(x) length = Cast<to = 7>(peak)
    a = Squeeze(zero) b = Squeeze(one) more = Add(length, b) y = Range(a, more, b)"""


def test_a_range_up_to_a_computed_length():
    model = graph("float[n] x", COUNT, "int64[] y")
    with pytest.raises(OnnxError.InputsNotFixed, match="'more', with bounds") as caught:
        sp.from_onnx(model)
    assert (caught.value.inputs, caught.value.tensors) == (("x",), ("more",))
    feeds = [{"x": np.float32([-1, peak])} for peak in (0, 3.5, 7)]
    for bounds in ({"length": 7}, {"more": 8}):
        program = agrees(model, *feeds, bounds=bounds, on_jax=True)
        for run, peak in product(
            (sp.lower(program), lambda x, p=program: sp.evaluate(p, x)), (8, -3)
        ):
            with pytest.raises(ExecutionError.OpFailed, match="its bounds are 0 and"):
                run(np.float32([-9, peak]))


def test_initializers_around_a_bounded_tensor_become_constants():
    nodes = """peak = ReduceMax(x, zero) k = Cast<to = 7>(peak) s = Concat<axis = 0>(k, two)
        y = ConstantOfShape(s)"""
    program = agrees(graph("float[n] x", nodes), {"x": np.float32([1, 3])}, bounds={"s": 4})
    assert (program.outputs[0].shape[1], list(program.bindings)) == (2, [])


def test_expand_keeps_a_plain_guard_where_neither_size_can_be_the_only_one():
    nodes = "n = Shape(x) h = Slice(x, zero, nine) y = Expand(h, n)"
    assert sp.from_onnx(graph("float[n] x", nodes)).outputs[0].shape == (sp.dim("n"),)
    assert "select" not in str(sp.from_onnx(graph("float[n] x", nodes)))


def test_a_bounded_input_is_a_shape_and_survives_a_file(tmp_path):
    model = graph("int64[2] shape", "y = ConstantOfShape(shape)")
    sp.save(agrees(model, {"shape": [2, 3]}, bounds={"shape": 4}), tmp_path / "zeros.semprog")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    point = project["entry-points"]["semprog.extensions"]["semprog.onnx.within_bound.v1"]
    loaded = sp.load(tmp_path / "zeros.semprog", extensions=[EntryPoint("", point, "").load()])
    assert sp.evaluate(sp.optimize(loaded), [4, 1])["y"].shape == (4, 1)


@pytest.mark.parametrize("size", [4096, 4097, 2**21])
def test_a_length_from_a_fixed_input_of_any_size(size):
    model = graph(
        "float[n] x",
        COUNT.replace(
            "peak = ReduceMax<keepdims = 0>(x)", "h = Abs(x) peak = ReduceMax<keepdims = 0>(h)"
        ),
        "int64[] y",
    )
    program = sp.from_onnx(model, fixed={"x": np.linspace(0, -5, size, dtype=np.float32)})
    assert program.outputs[0].shape == (6,)


def either(then, otherwise, before="", after="y = Neg(h)"):
    branches = f"""then_branch = t () => (float[] p) {{ {then} }},
        else_branch = e () => (float[] q) {{ {otherwise} }}"""
    inputs = "float[n] x, float[m] z" + ("" if before else ", bool c")
    return graph(inputs, f"{before} h = If(c) <{branches}> {after}")


TWICE = "p = Concat<axis = 0>(x, x)"
POSITIVE = "k = Greater(x, f0) {} = Compress(x, k)"


@pytest.mark.parametrize(
    ("then", "otherwise"),
    [
        (TWICE, "q = Identity(x)"),
        ("p = Identity(x)", "q = Identity(z)"),
        ("p = ReduceSum(x)", "q = Concat<axis = 0>(x, f1)"),
        (POSITIVE.format("p"), POSITIVE.format("q").replace("Greater", "Less")),
    ],
)
def test_branches_that_differ_in_extent(then, otherwise):
    feeds = [{"x": floats(n), "z": floats(2), "c": c} for n in (0, 3) for c in (True, False)]
    agrees(either(then, otherwise), *feeds, on_jax=then == TWICE)


def test_branches_that_sizes_choose_between():
    model = either(TWICE, "q = Identity(z)", "n = Shape(x) c = Less(n, three)")
    program = agrees(model, *({"x": floats(n), "z": floats(5)} for n in (0, 2, 3, 9)))
    assert "cut" not in str(program.outputs[0].type)


def test_branches_whose_cut_the_model_cannot_take():
    with pytest.raises(OnnxError.InputsNotFixed):
        sp.from_onnx(either(TWICE, "q = Identity(x)", after="y = Add(h, z)"))
    named = either("p = Identity(x)", "q = Identity(z)", after="y = Add(h, z)")
    agrees(named, {"x": floats(2), "z": floats(2), "c": True})


def test_a_loop_whose_value_doubles_is_refused_at_import():
    nodes = """y = Loop(two, , x) <body = b (int64 i, bool c, float[] v) => (bool d, float[] w) {
        d = Identity(c) w = Concat<axis = 0>(v, v) }>"""
    with pytest.raises(OnnxError.UnsupportedFeature, match="changes from"):
        sp.from_onnx(graph("float[n] x", nodes))


@pytest.mark.parametrize(
    "attributes", ["", "<sorted = 0>", "<axis = 0>", "<axis = -1, sorted = 0>"]
)
def test_unique(attributes):
    outputs = "float[] y, int64[] a, int64[] b, int64[] c"
    model = graph("float[n, m] x", f"y, a, b, c = Unique{attributes}(x)", outputs)
    feeds = [{"x": np.float32(floats(*shape) > 0)} for shape in ((9, 2), (2, 9), (1, 1))]
    agrees(model, *feeds, {"x": np.float32([[0.0, 1], [-0.0, 1]])}, on_jax="-1" in attributes)


def test_unique_of_a_cut():
    model = graph("float[n] x", POSITIVE.format("h") + " y = Unique(h)")
    agrees(model, {"x": np.float32([2, -1, 1, 2])}, {"x": np.float32([-1])})


@pytest.mark.parametrize(("centres", "most"), [(0, "three"), (1, "k")])
def test_non_max_suppression(centres, most):
    inputs = "float[b, n, 4] boxes, float[b, c, n] scores, int64[1] k"
    nodes = f"y = NonMaxSuppression<center_point_box = {centres}>(boxes, scores, {most}, tenth, f0)"
    feeds = [
        {"boxes": abs(floats(2, n, 4)), "scores": floats(2, 3, n).round(), "k": [k]}
        for n, k in ((30, 2**63 - 1), (30, 2), (30, 0), (0, 1))
    ]
    agrees(graph(inputs, nodes, "int64[] y"), *feeds, on_jax=not centres)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
def test_counting_n_grams(mode):
    nodes = f"""y = TfIdfVectorizer<mode = "{mode}", min_gram_length = 1, max_gram_length = 3,
        max_skip_count = 2, ngram_counts = [0, 2, 2], pool_int64s = [0, 1, 1, 1, 0, 0, 1, 0],
        ngram_indexes = [0, 1, 2, 3], weights = [0.5, 1.5, 2.0, 3.0]>(x)"""
    agrees(graph("int64[b, n] x", nodes), *({"x": np.int64(floats(2, n) > 0)} for n in (1, 4, 15)))
