"""The importer's interface, shapes, control flow and errors, on small models written as text."""

import os
import pickle
import random
from functools import partial
from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest
from click.testing import CliRunner
from onnx import numpy_helper

import semprog as sp
from semprog import from_onnx
from semprog.cli import main
from semprog.errors import ArgumentError, FileError, OnnxError, ProgramBindingError, SemprogError


def parse(graph, opset=18):
    header = f'<ir_version: 9, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    return onnx.parser.parse_model(f"{header} {graph}")


def floats(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def agrees(model, *all_feeds, on_jax=False, **settings):
    """One import gives what onnxruntime gives, for each set of inputs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    program = from_onnx(model, **settings)
    runs = [partial(sp.evaluate, program), *([sp.lower(program)] if on_jax else [])]
    for feeds, run in product(all_feeds, runs):
        feeds = {name: np.asarray(x) for name, x in feeds.items()}
        actual = run(**feeds)
        for output, expected in zip(model.graph.output, session.run(None, feeds), strict=True):
            np.testing.assert_allclose(actual[output.name], expected, 1e-5, 1e-6, strict=True)
    return program


LAYER = """layer (float[batch, 2] x) => (float[batch] y)
    <float[2, 1] w = {1, 2}, int64[1] flat = {-1}> {
    [project] h = MatMul(x, w)
    y = Reshape(h, flat)
}"""
RESHAPES = """g (float[6] x, int64[2] first, int64[1] axes, int64[1] half) => (float[1, 6] y) {
    a = Reshape(x, first)
    twice = Add(half, half)
    b = Reshape(a, twice)
    y = Unsqueeze(b, axes)
}"""


def test_weights_are_bindings_and_dimensions_are_named():
    program = from_onnx(parse(LAYER))
    assert program.name == "layer"
    assert [(x.name, x.type) for x in program.inputs] == [
        ("x", sp.f32["batch", 2]),
        ("w", sp.f32[2, 1]),
    ]
    assert list(program.bindings) == ["w"]
    assert sp.evaluate(program, [[3, 4]]) == {"y": [11]}
    assert sp.lower(program)([[3, 4]], w=[[0], [1]])["y"].tolist() == [4]


def test_ops_are_located_at_their_nodes():
    locations = {operation.location for operation in from_onnx(parse(LAYER)).operations}
    assert locations == {
        sp.Location("model.onnx#project", 1),
        sp.Location("model.onnx#Reshape_2", 2),
    }


def test_bounds():
    assert from_onnx(parse(LAYER), bounds={"batch": 4}).inputs[0].shape[0] == sp.dim("batch", max=4)
    with pytest.raises(ArgumentError.InvalidValue, match="'batch'"):
        from_onnx(parse(LAYER), bounds={"length": 4})


def test_all_inputs_that_need_fixing_are_named():
    with pytest.raises(OnnxError.InputsNotFixed) as caught:
        from_onnx(parse(RESHAPES))
    assert pickle.loads(pickle.dumps(caught.value)).inputs == ("first", "axes", "half")
    program = from_onnx(parse(RESHAPES), fixed={"first": [2, 3], "axes": [0], "half": [3]})
    assert [x.name for x in program.inputs] == ["x"]
    assert program.outputs[0].type == sp.f32[1, 6]


@pytest.mark.parametrize(
    ("fixed", "error"),
    [
        ({"other": [1]}, ArgumentError.InvalidValue),
        ({"first": np.array([2, 3], np.int32)}, ProgramBindingError.DTypeMismatch),
        ({"first": [6]}, ProgramBindingError.ExactExtentMismatch),
        ([("first", [2, 3])], ArgumentError.WrongType),
    ],
)
def test_fixed_arrays_are_checked(fixed, error):
    with pytest.raises(error):
        from_onnx(parse(RESHAPES), fixed=fixed)


def test_inputs_that_a_function_body_needs_are_named_with_the_others():
    model = parse("""g (float[6] x, int64[2] shape, int64[1] axes) => (float[] y) {
        folded = Reshape(x, shape)
        y = ReduceL1(folded, axes)
    }""")
    with pytest.raises(OnnxError.InputsNotFixed) as caught:
        from_onnx(model)
    assert caught.value.inputs == ("shape", "axes")


def test_a_fixed_input_fixes_its_dimensions():
    model = parse("g (float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }")
    assert from_onnx(model, fixed={"a": [1, 2]}).inputs[0].type == sp.f32[2]


def test_a_ragged_array_for_an_input_of_undeclared_rank_is_refused():
    with pytest.raises(ArgumentError.InvalidValue, match="rectangular"):
        from_onnx(parse("g (float[] x) => (float[] y) { y = Neg(x) }"), fixed={"x": [[1], [1, 2]]})


@pytest.mark.parametrize("start", ["Neg(n)", "Sub(back, n)", "Add(n, back)", "Identity(n)"])
def test_a_backward_slice_clamps_a_symbolic_start(start):
    model = parse(f"""g (float[n, m] x) => (float[] y)
        <int64[1] back = {{-1}}, int64[1] axes = {{1}}, int64[1] end = {{-100}}> {{
        n = Shape<end = 1>(x)
        start = {start}
        y = Slice(x, start, end, axes, back)
    }}""")
    agrees(model, *({"x": floats(*shape)} for shape in [(1, 3), (2, 5), (3, 3), (5, 2)]))


def test_log_sum_exp_does_not_overflow():
    model = parse("""g (float[n, 3] x) => (float[] y) <int64[1] axes = {1}> {
        y = ReduceLogSumExp(x, axes)
    }""")
    agrees(model, {"x": floats(2, 3) + 1000})


def test_shape_arithmetic_is_symbolic():
    model = parse("""g (float[b, n, 4] x)
        => (float[] heads, int64[] steps, float[] wide, int64 size)
        <int64 one = {1}, int64 zero = {0}, int64[1] axes = {0}, int64[1] two = {2},
         int64[3] keep = {-1, -1, -1}> {
        shape = Shape(x)
        n = Gather(shape, one)
        listed = Unsqueeze(n, axes)
        doubled = Mul(listed, two)
        batch = Shape<end = 1>(x)
        target = Concat<axis = 0>(batch, doubled, two)
        heads = Reshape(x, target)
        steps = Range(zero, n, one)
        unset = Equal(shape, keep)
        chosen = Where(unset, one, shape)
        row = Slice(x, axes, two, two)
        first = ReduceSum(row, two)
        wide = Expand(first, chosen)
        size = ReduceProd<keepdims = 0>(shape)
    }""")
    program = agrees(model, {"x": floats(2, 3, 4)}, {"x": floats(1, 5, 4)})
    assert program.unflatten(program.outputs)["heads"].type == sp.f32["b", 2 * sp.dim("n"), 2]


@pytest.mark.parametrize("step", [1, 2, -1, -2])
@pytest.mark.parametrize("start", [0, 2, -1, -3, 2**62, -(2**62)])
def test_slices_of_a_symbolic_axis(start, step):
    for end in (1, -2, 2**62, -(2**62)):
        model = parse(f"""g (float[n] x) => (float[m] y)
            <int64[1] s = {{{start}}}, int64[1] e = {{{end}}}, int64[1] a = {{0}},
             int64[1] k = {{{step}}}> {{ y = Slice(x, s, e, a, k) }}""")
        agrees(model, *({"x": floats(n)} for n in (0, 1, 2, 5)))


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (9, "y = Slice<starts = [1], ends = [9], axes = [1]>(x)"),
        (9, "y = Pad<pads = [0, 1, 1, -1], value = 2.0>(x)"),
        (9, "y, i = TopK<k = 2>(x)"),
        (9, "y = Clip<min = 0.0>(x)"),
        (9, "y = LeakyRelu<alpha = 0.5>(x)"),
        (9, "y = PRelu(x, x)"),
        (9, "y = Dropout<ratio = 0.3>(x)"),
        (11, "u = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [0]>(u)"),
        (11, "y, z = Split<axis = 1, split = [1, 3]>(x)"),
        (13, "y = Relu(x)"),
        (13, "c = Constant<value_float = 500.0>() s = Mul(x, c) y = Softplus(s)"),
        (13, "y = Selu(x)"),
        (13, "y = HardSigmoid(x)"),
    ],
)
def test_older_opsets(opset, nodes):
    agrees(parse(f"g (float[n, 4] x) => (float[] y) {{ {nodes} }}", opset), {"x": floats(3, 4)})


def test_if_is_a_branch():
    model = parse("""g (bool c, float[n] x) => (float[n] y) {
        y = If(c) <then_branch = t () => (float[n] a) { a = Neg(x) },
                   else_branch = e () => (float[n] b) { b = Exp(x) }>
    }""")
    agrees(model, *({"c": c, "x": floats(3)} for c in (True, False)))


def test_branches_of_different_shapes_need_a_fixed_condition():
    model = parse("""g (bool c, float[2] x) => (float[] y) {
        y = If(c) <then_branch = t () => (float[2] a) { a = Neg(x) },
                   else_branch = e () => (float[4] b) { b = Concat<axis = 0>(x, x) }>
    }""")
    with pytest.raises(OnnxError.InputsNotFixed):
        from_onnx(model)
    assert from_onnx(model, fixed={"c": False}).outputs[0].shape == (4,)


def test_loop_that_may_stop_early():
    model = parse("""g (int64 trips, bool c, float x) => (float y) <float limit = {100}> {
        y = Loop(trips, c, x) <body = b (int64 i, bool go, float v) => (bool again, float w) {
            w = Add(v, v)
            again = Less(w, limit)
        }>
    }""")
    starts = [(3, True), (50, True), (0, True), (3, False)]
    agrees(model, *({"trips": n, "c": c, "x": np.float32(1)} for n, c in starts))


def test_loop_over_a_symbolic_axis():
    model = parse("""g (float[n] x, float s) => (float y, float[n] sums) <bool c = {1}> {
        n = Size(x)
        y, sums = Loop(n, c, s)
        <body = b (int64 i, bool go, float v) => (bool on, float w, float o) {
            item = Gather(x, i)
            w = Add(v, item)
            o = Identity(w)
            on = Identity(go)
        }>
    }""")
    agrees(model, *({"x": floats(n), "s": np.float32(1)} for n in (1, 4)))


@pytest.mark.parametrize(("counter", "condition"), [("[1]", ""), ("", "[1]"), ("[1]", "[1]")])
def test_a_loops_counter_and_condition_have_their_declared_ranks(counter, condition):
    body = f"""body = b (int64{counter} i, bool{condition} go, int64[2] v)
        => (bool{condition} on, int64[2] w %s) {{
        on = Identity(go) a = Shape(i) b = Shape(go) c = Shape(a) d = Shape(b)
        w = Concat<axis = 0>(c, d) o = Identity(i)
    }}"""
    counted = f"""g (int64[2] x) => (int64[2] y, int64[] steps)
        <int64 n = {{3}}, bool{condition} t = {{1}}>
        {{ y, steps = Loop(n, t, x) <{body % f", int64{counter} o"}> }}"""
    conditional = f"""g (int64 n, bool{condition} t, int64[2] x) => (int64[2] y)
        {{ y = Loop(n, t, x) <{body % ""}> }}"""
    agrees(parse(counted), {"x": [7, 7]})
    agrees(parse(conditional), {"n": 2, "t": [True] if condition else True, "x": [7, 7]})


def test_scan_with_axes_and_directions():
    model = parse("""g (float[2] s, float[2, n] x) => (float[2] y, float[2, n] sums) {
        y, sums = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] v, float[2] item) => (float[2] w, float[2] o) {
                w = Add(v, item)
                o = Neg(w)
            }>(s, x)
    }""")
    agrees(model, {"s": floats(2), "x": floats(2, 5)})


def test_a_models_own_functions():
    model = parse("""g (float[n] x) => (float[n] y) { y = local.Leak<slope = 0.5>(x) }
        <domain: "local", opset_import: ["": 18]>
        Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""")
    agrees(model, {"x": floats(9)})


def test_unsupported_ops_are_reported_together():
    model = parse("""g (bool c, float[2] x) => (float[2] y) {
        a = local.Mystery(x)
        b = ImageDecoder(x)
        y = If(c) <then_branch = t () => (float[2] p) { p = SequenceLength(x) },
                   else_branch = e () => (float[2] q) { q = local.Own(x) }>
    }
    <domain: "local", opset_import: ["": 20]> Own (a) => (b) { b = StringConcat(a, a) }""")
    with pytest.raises(OnnxError.UnsupportedOps) as caught:
        from_onnx(model)
    assert caught.value.ops == ("ImageDecoder", "SequenceLength", "StringConcat", "local.Mystery")


@pytest.mark.parametrize(
    ("node", "error", "words"),
    [
        ("y = Add(x, z)", OnnxError.InvalidNode, "broadcast"),
        ("y = Add(x, i)", OnnxError.InvalidNode, "must be f32"),
        ("y = Add(x)", OnnxError.InvalidNode, "1 inputs"),
        ("y = Neg(nowhere)", OnnxError.InvalidNode, "'nowhere'"),
        ("y = Relu<slope = 1.0>(x)", OnnxError.InvalidNode, "'slope'"),
        ("y = Concat(x, x)", OnnxError.InvalidNode, "'axis'"),
        ("y = Concat<axis = 0.5>(x, x)", OnnxError.InvalidNode, "INT"),
        ("y = Mod<fmod = 2>(x, x)", OnnxError.UnsupportedFeature, "fmod=2"),
        ("y = Cast<to = 8>(x)", OnnxError.UnsupportedFeature, "STRING"),
    ],
)
def test_errors_name_the_node(node, error, words):
    model = parse(f"g (float[2] x, float[3] z, int64[2] i) => (float[] y) {{ [culprit] {node} }}")
    with pytest.raises(error, match=words) as caught:
        from_onnx(model)
    assert "'culprit'" in caught.value.message
    assert caught.value.location == sp.Location("model.onnx#culprit", 1)


def test_an_attribute_is_never_ignored():
    model = parse("g (float[2] x) => (float[2] y) { y = Neg<consumed_inputs = [1]>(x) }", 1)
    with pytest.raises(OnnxError.UnsupportedFeature, match="consumed_inputs"):
        from_onnx(model)


def test_external_data_stays_in_the_models_folder(tmp_path):
    model, path = parse(LAYER), tmp_path / "inner" / "model.onnx"
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(floats(2, 1), "w"))
    path.parent.mkdir()
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    np.testing.assert_array_equal(from_onnx(path).bindings["w"], floats(2, 1))

    model = onnx.load(path, load_external_data=False)
    with pytest.raises(OnnxError.UnsupportedFeature, match="by path"):
        from_onnx(model)
    outside = (path.parent / "w.bin").rename(tmp_path / "w.bin")
    (path.parent / "link.bin").symlink_to(outside)
    for location in ("w.bin", "../w.bin", str(outside), "link.bin"):
        model.graph.initializer[0].external_data[0].value = location
        path.write_bytes(model.SerializeToString())
        with pytest.raises(OnnxError.InvalidModel, match="external data"):
            from_onnx(path)


def test_damaged_files_are_typed_errors(tmp_path):
    data, path = parse(LAYER).SerializeToString(), tmp_path / "model.onnx"
    with pytest.raises(FileError.NotFound):
        from_onnx(path)
    for damaged in (b"", b"not a model", data[: len(data) // 2]):
        path.write_bytes(damaged)
        with pytest.raises(OnnxError.InvalidModel):
            from_onnx(path)
    chance, refused = random.Random(0), 0
    for position in range(len(data)):
        path.write_bytes(data[:position] + chance.randbytes(1) + data[position + 1 :])
        try:
            from_onnx(path)
        except SemprogError:
            refused += 1
    assert refused > len(data) // 2


def test_import_command(tmp_path):
    onnx.save(parse(LAYER), model := str(tmp_path / "layer.onnx"))
    saved = str(tmp_path / "layer.semprog")
    result = CliRunner().invoke(main, ["import", model, "--bound", "batch=4", "-o", saved])
    assert result.exit_code == 0, result.output
    assert sp.evaluate(sp.load(saved), [[3, 4]]) == {"y": [11]}

    onnx.save(parse(RESHAPES), model)
    result = CliRunner().invoke(main, ["import", model, "--fixed", "first=[2,3]"])
    assert result.exit_code == 1
    assert "'axes', 'half'" in result.output


def test_nonzero_and_compress_give_extents_that_depend_on_data():
    model = parse("""g (float[n, 3] x, bool[m] keep) =>
        (int64[2, a] places, float[b] picked, float[c, 3] rows, float[d] flat) {
        places = NonZero(x)
        pairs = Transpose(places)
        picked = GatherND(x, pairs)
        rows = Compress<axis = -2>(x, keep)
        flat = Compress(x, keep)
    }""")
    x = np.maximum(floats(4, 3), 0)
    program = agrees(model, {"x": x, "keep": [True, False, True]}, {"x": x * 0, "keep": [False]})
    assert sp.lower(program)(x, [False, True])["rows"].tolist() == x[1:2].tolist()
    with pytest.raises(ProgramBindingError.GuardViolated):
        sp.evaluate(program, x, [True] * 5)


def test_nonzero_of_a_scalar_and_of_a_constant():
    model = parse("""g (float x) => (int64[0, a] none, int64[1, 2] known) {
        none = NonZero(x)
        mask = Constant<value_ints = [3, 0, 1]>()
        known = NonZero(mask)
    }""")
    program = from_onnx(model)
    assert program.outputs[0].type == sp.i64[1, 2]
    assert sp.evaluate(program, 2)["none"].shape == (0, 1)


def test_a_relation_on_an_extent_that_depends_on_data_is_unsupported():
    graph = """g (float[3] x, bool[3] keep) => (float[3] y) {
        some = Compress(x, keep)
        y = Add(some, x)
    }"""
    with pytest.raises(OnnxError.UnsupportedFeature, match="depends on data"):
        from_onnx(parse(graph))


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        (
            """y = Loop(three, , x) <body = b (int64 i, bool c, float[1, n] v) =>
                (bool stop, float[1, n] w) { stop = Not(c) w = Add(v, v) }>""",
            [[8, 16]],
        ),
        ("y = Slice(x, back, far, back, back)", [[]]),
        ("y = Squeeze(x, none)", [[1, 2]]),
    ],
)
@pytest.mark.parametrize("extent", [2, "n"])
def test_the_specification_wins_over_onnxruntime(nodes, expected, extent):
    model = parse(f"""g (float[1, {extent}] x) => (float[1, m] y) <int64 three = {{3}},
        int64[1] back = {{-1}}, int64[1] far = {{{2**63 - 1}}}, int64[0] none = {{}}>
        {{ {nodes} }}""")
    assert sp.evaluate(from_onnx(model), [[1, 2]])["y"].tolist() == expected


def test_a_null_character_in_a_path():
    with pytest.raises(ArgumentError.InvalidValue, match="a name that a file can have"):
        from_onnx("model\0.onnx")


SUM = "g (float[a, b] x, float[c, b] y) => (float[] z) { z = Add(x, y) }"


def test_dims_give_sizes_and_names():
    program = from_onnx(parse(SUM), dims={"a": "rows", "c": "rows", "b": 3}, bounds={"rows": 8})
    assert [x.type for x in program.inputs] == [sp.f32[sp.dim("rows", max=8), 3]] * 2
    swapped = from_onnx(parse(SUM), dims={"a": "c", "c": "a"}, fixed={"x": floats(2, 5)})
    assert swapped.input("y").type == sp.f32["a", 5]
    assert from_onnx(parse(SUM), dims={"a": "c"}, fixed={"x": floats(2, 5)}).input("y").shape == (
        2,
        5,
    )


@pytest.mark.parametrize(
    "options",
    [
        {"dims": {"d": 1}},
        {"dims": {"a": -1}},
        {"dims": {"a": 1.5}},
        {"dims": {"a": ""}},
        {"dims": ["a"]},
        {"dims": {"a": 9}, "bounds": {"a": 8}},
        {"bounds": {"z": 8}},
        {"bounds": {"x": 8}},
    ],
    ids=str,
)
def test_dims_and_bounds_are_checked(options):
    with pytest.raises(ArgumentError):
        from_onnx(parse(SUM), **options)


@pytest.mark.parametrize("name", ["?", "-1", "None", ""])
def test_axes_without_a_name_are_not_tied(name):
    model = parse("g (float[a, a] x) => (float[] y) { y = Transpose(x) }")
    for axis in model.graph.input[0].type.tensor_type.shape.dim:
        axis.dim_param = name
    agrees(model, {"x": floats(2, 3)})
    program = from_onnx(model, dims={"x.0": 2}, bounds={name or "x.1": 4})
    assert program.input("x").shape == (2, sp.dim("x.1", max=4))


def test_nodes_in_any_order():
    model = parse("""g (bool c, float[n] x) => (float[n] y) {
        y = local.Twice(chosen)
        chosen = If(c) <then_branch = t () => (float[n] a) { a = Neg(h) h = Exp(late) },
                        else_branch = e () => (float[n] b) { b = Identity(x) }>
        late = Abs(x)
    }
    <domain: "local", opset_import: ["": 18]> Twice (p) => (r) { r = Add(q, q) q = Identity(p) }""")
    before, x = model.SerializeToString(), floats(3)
    np.testing.assert_allclose(
        sp.evaluate(from_onnx(model), True, x)["y"], -2 * np.exp(abs(x)), 1e-6
    )
    assert model.SerializeToString() == before
    with pytest.raises(OnnxError.InvalidNode, match="nothing before it"):
        from_onnx(parse("g (float x) => (float y) { y = Neg(h) h = Neg(y) }"))


def test_external_data_in_a_hugging_face_cache(tmp_path):
    repository = tmp_path / "models--some--model"
    folder, blobs = repository / "snapshots" / "1a2b" / "onnx", repository / "blobs"
    shared, other = tmp_path / "blobs" / "ab", tmp_path / "models--another" / "blobs"
    for each in (folder, blobs, shared, other):
        each.mkdir(parents=True)
    model, path, data = parse(LAYER), folder / "model.onnx", folder / "w.bin"
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(floats(2, 1), "w"))
    onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)

    def move(file, place):
        file.rename(place)
        file.symlink_to(os.path.relpath(place, file.parent))

    move(path, blobs / "aaaa")
    for file, place in [(data, blobs / "bbbb"), (blobs / "bbbb", shared / "abcd")]:
        move(file, place)
        np.testing.assert_array_equal(from_onnx(path).bindings["w"], floats(2, 1))
    for link, place in product((blobs / "bbbb", data), (tmp_path / "secret", other / "cccc")):
        place.write_bytes(floats(2, 1).tobytes())
        link.unlink()
        link.symlink_to(place)
        with pytest.raises(OnnxError.InvalidModel, match="external data"):
            from_onnx(path)


@pytest.mark.parametrize(
    ("nodes", "is_weight"),
    [
        ("t = Transpose(row) h = MatMul(x, t) y = Add(h, b)", True),
        ("h = Gemm<transB = 1>(x, row) y = Add(b, h)", True),
        ("t = Transpose(x) h = MatMul(row, t) y = Add(h, b)", True),
        ("t = Transpose(row) h = MatMul(x, t) y = local.Shift(h, b)", True),
        ("h = MatMul(x, square) y = Add(h, b)", False),
        ("h = Gemm<transB = 1>(x, row, zero) y = Add(h, b)", False),
        ("t = ReduceSum(x, one) s = Transpose(t) h = MatMul(s, t) y = Add(h, b)", False),
    ],
)
@pytest.mark.parametrize("calls", [False, True])
def test_one_element_is_a_weight_if_it_is_the_bias_of_one_feature(nodes, is_weight, calls):
    model = parse(f"""g (float[n, 2] x) => (float[] y) <float[1] b = {{1}}, float[1] zero = {{0}},
        float[1, 2] row = {{1, 2}}, float[2, 2] square = {{1, 2, 3, 4}}, int64[1] one = {{1}}>
        {{ {nodes} }}
        <domain: "local", opset_import: ["": 18]> Shift (p, q) => (r) {{ r = Add(p, q) }}""")
    assert ("b" in from_onnx(model, calls=calls).weights) == is_weight
