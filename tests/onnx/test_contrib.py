"""`sp.register_onnx_op`, and onnxruntime's own ops beside onnxruntime."""

import numpy as np
import pytest

import semprog as sp
import semprog.numpy as snp
from semprog.errors import ArgumentError, OnnxError
from semprog.frontends.onnx import families, table  # noqa: F401
from tests.onnx.test_importer import floats, parse
from tests.onnx.test_neural import Case, assert_matches, case, evaluator, f32, i64


@pytest.fixture
def register():
    before = dict(table.REGISTERED)
    yield sp.register_onnx_op
    table.REGISTERED.clear()
    table.REGISTERED.update(before)


def run(nodes, x=(1, -2), **options):
    model = parse(f"g (float[n] x) => (float[] y) <int64 two = {{2}}> {{ {nodes} }}")
    return sp.evaluate(sp.from_onnx(model, **options), list(x))["y"].tolist()


def test_a_registered_op_reads_attributes_constants_and_onnxs_own_ops(register):
    def translation(node, x, absent, times):
        assert (node.op_type, node.version, absent, node.wants(1)) == ("Repeat", 1, None, False)
        (leaked,) = node.apply("LeakyRelu", x, alpha=node.attr("slope", 0.25))
        return *node.apply("Tile", leaked, snp.asarray(node.constant(2)[None])), None

    with pytest.raises(OnnxError.UnsupportedOps):
        run("y = local.Repeat(x, , two)")
    register("Repeat", translation, domain="local")
    assert run("y = local.Repeat(x, , two)") == [1, -0.5] * 2
    assert run("y = local.Repeat<slope = 2.0>(x, , two)") == [1, -4] * 2
    with pytest.raises(OnnxError.InputsNotFixed):
        run("y = local.Repeat(x, , x)")
    with pytest.raises(OnnxError.UnsupportedFeature, match="'other'"):
        run("y = local.Repeat<other = 1>(x, , two)")


@pytest.mark.parametrize("calls", [False, True])
def test_a_registered_op_replaces_a_standard_one(register, calls):
    register("Softmax", lambda node, x: x * node.attr("axis"), domain="ai.onnx")
    assert run("y = Softmax(x)", calls=calls) == [-1, 2]


def test_a_replacement_can_apply_the_op_that_it_replaces(register):
    register("Relu", lambda node, x: node.apply("Relu", x)[0] + 1)
    assert run("y = Relu(x)") == [2, 1]


@pytest.mark.parametrize(
    "translation",
    [lambda node: 0, lambda node, x: 1.5, lambda node, x: [x, "y"], lambda node, x: x[0, 0]],
)
def test_a_faulty_translation_is_blamed_on_its_node(register, translation):
    register("Faulty", translation, domain="local")
    with pytest.raises(OnnxError.InvalidNode, match="culprit"):
        run("[culprit] y = local.Faulty(x)")


def test_what_is_registered_is_checked(register):
    for name, translation, domain in [(1, abs, ""), ("Op", 1, ""), ("Op", abs, None)]:
        with pytest.raises(ArgumentError.WrongType):
            register(name, translation, domain=domain)


class Contributed(Case):
    def model(self, sizes=None):
        model = super().model(sizes)
        model.graph.node[0].domain = model.opset_import.add(
            domain="com.microsoft", version=1
        ).domain
        return model


def own(op, *inputs, outputs=1, **attributes):
    return Contributed(op, 17, inputs, outputs, attributes)


def integers(high, *shape, dtype=np.int32):
    return np.random.default_rng(1).integers(0, high, shape).astype(dtype)


def packed(*shape):
    return integers(256, *shape, dtype=np.uint8)


TOKENS, WIDTH, IDS = ("n", "w", 8), (8,), (np.int32, ("n", "w"))
PROJECTED = TOKENS, floats(8, 24) / 3, (24,)
MASK = np.int32([[1, 1, 0, 1, 0], [0, 0, 1, 1, 1]])
IMAGE = ("n", 2, "w", 4), (3, 2, 2, 2)
SCALES = floats(3, 3) / 50
TOP, CACHE = {"pads": [1, 0, 0, 0]}, ("n", 2, 3, 4)
CAUSAL = {"num_heads": 2, "unidirectional": 1}
BLOCKS = {"K": 40, "N": 3, "block_size": 16}
TABLES, ANGLES = ((100, 8), (9, 8)), ((9, 2), (9, 2))
CASES = [
    own("Gelu", TOKENS),
    own("BiasGelu", TOKENS, WIDTH),
    own("FastGelu", TOKENS, WIDTH),
    own("QuickGelu", TOKENS),
    own("FusedMatMul", TOKENS, ("n", 3, 8), transB=1, alpha=0.5),
    own("FusedMatMul", (3, "n", "w"), (3, "n", 4), transA=1, transBatchA=1, transBatchB=1),
    own("FusedGemm", ("n", 8), (3, 8), transB=1, activation="LeakyRelu", activation_alpha=0.3),
    own("FusedConv", *IMAGE, (3,), **TOP, activation="Clip", activation_params=[0.0, 1.0]),
    own(
        "FusedConv", *IMAGE, (3,), ("n", 3, "w", 3), **TOP,
        activation="HardSigmoid", activation_params=[0.1, 0.4],
    ),
    case("SimplifiedLayerNormalization", 14, TOKENS, WIDTH, epsilon=0.1),
    own("SkipLayerNormalization", TOKENS, ("w", 8), WIDTH, WIDTH, WIDTH),
    own("SkipSimplifiedLayerNormalization", TOKENS, TOKENS, WIDTH, WIDTH, epsilon=0.1),
    own("EmbedLayerNormalization", IDS, IDS, *TABLES, (100, 8), WIDTH, WIDTH, MASK, outputs=3),
    own(
        "EmbedLayerNormalization", IDS, None, *TABLES, None, WIDTH, WIDTH, None, integers(9, 1, 5),
        outputs=2,
    ),
    own("Attention", *PROJECTED, num_heads=2),
    own("Attention", *PROJECTED, MASK, **CAUSAL),
    own("Attention", *PROJECTED, np.int32([3, 5]), None, (1, 2, "w", "w"), num_heads=2, scale=0.1),
    own("Attention", *PROJECTED, np.int32([3, 5, 1, 2]), num_heads=4, mask_filter_value=-2.0),
    own("Attention", *PROJECTED, integers(2, 2, 5, 5), num_heads=1, mask_filter_value=-2.0),
    own("Attention", *PROJECTED, num_heads=2, qkv_hidden_sizes=[6, 6, 12]),
    own("Attention", *PROJECTED, None, (2, *CACHE), **CAUSAL, outputs=2),
    own("MultiHeadAttention", TOKENS, ("n", 5, 8), ("n", 5, 4), (20,), MASK, num_heads=2),
    own("MultiHeadAttention", TOKENS, CACHE, CACHE, (24,), np.int32([2, 3]), num_heads=2),
    own("MultiHeadAttention", *[TOKENS] * 3, None, None, None, CACHE, CACHE, **CAUSAL, outputs=3),
    own(
        "QAttention", (np.uint8, TOKENS), packed(8, 24), (24,), f32(0.01), f32(0.01), MASK,
        packed(1), packed(1), num_heads=2,
    ),
    own("RotaryEmbedding", TOKENS, np.int64([2]), *ANGLES),
    own(
        "RotaryEmbedding", ("n", 2, "w", 8), np.int64(integers(9, 2, 5)), *ANGLES,
        interleaved=1, rotary_embedding_dim=4, num_heads=2,
    ),
    own(
        "MatMulIntegerToFloat", (np.uint8, TOKENS), packed(8, 3), f32(0.1), (3,), packed(1),
        packed(3), (3,),
    ),
    own("DynamicQuantizeMatMul", TOKENS, packed(8, 3), f32(0.01), packed(1), (3,)),
    *(
        own("MatMulNBits", ("w", 40), packed(3, 3, 2 * bits), SCALES, *rest, **BLOCKS, bits=bits)
        for bits, *rest in [
            (4,), (8,), (2,), (4, packed(3, 2), None, (3,)), (4, floats(3, 3)), (4, packed(6)),
        ]
    ),
    own("GatherBlockQuantized", packed(3, 24), np.int64([[2, -3]]), SCALES, block_size=16),
    own("GatherBlockQuantized", packed(3, 24), i64(1, 7), SCALES, packed(3, 2), block_size=16),
]  # fmt: skip


@pytest.mark.parametrize("case", CASES, ids=str)
@pytest.mark.parametrize("calls", [False, True])
def test_matches_onnxruntime(case, calls):
    assert_matches(evaluator(sp.from_onnx(case.model(), calls=calls)), case, {"n": 2, "w": 5})


@pytest.mark.parametrize(
    "case",
    [
        own("Attention", *PROJECTED, num_heads=2, do_rotary=1),
        own("Attention", *PROJECTED, integers(2, 2, 1, 5, 5), num_heads=2),
        own("MultiHeadAttention", ("n", "w", 2, 3, 4), num_heads=2),
        own("SkipLayerNormalization", TOKENS, TOKENS, WIDTH, outputs=2),
        own("MatMulNBits", (2, 16), packed(3, 1, 6), (3,), K=16, N=3, bits=3, block_size=16),
    ],
    ids=str,
)
def test_refuses_what_it_does_not_follow(case):
    with pytest.raises(OnnxError.UnsupportedFeature, match=case.op):
        sp.from_onnx(case.model())
