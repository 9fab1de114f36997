"""Whole models, against onnxruntime."""

from pathlib import Path

import jax
import numpy as np
import onnx
import onnx.backend.test
import onnxruntime
import pytest
from onnx import numpy_helper

import semprog as sp
from semprog import from_onnx
from tests.benchmarks.minilm import OUTPUT, download, tokens

LIGHT = Path(onnx.backend.test.__file__).parent / "data" / "light"


def downloaded(fetch, *names):
    try:
        return fetch(*names)
    except OSError as error:
        pytest.skip(f"a model cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def path():
    return downloaded(download)


@pytest.fixture(scope="module")
def minilm(path):
    return from_onnx(path, bounds={"batch_size": 8, "sequence_length": 512})


@pytest.fixture(scope="module")
def agrees(path):
    session = onnxruntime.InferenceSession(path)

    def check(function, *sizes):
        for size in sizes:
            feeds = tokens(*size)
            with jax.enable_x64():
                actual = np.asarray(function(**feeds)[OUTPUT])
            np.testing.assert_allclose(actual, session.run([OUTPUT], feeds)[0], rtol=0, atol=1e-4)

    return check


def test_minilm_serves_every_size(path, agrees):
    program = from_onnx(path)
    assert program.outputs[0].type == sp.f32["batch_size", "sequence_length", 384]
    agrees(lambda **feeds: sp.evaluate(program, **feeds), (2, 5))
    agrees(sp.lower(program), (1, 1), (3, 17), (2, 64))


def test_minilm_after_optimize_save_and_load(minilm, agrees, tmp_path):
    sp.save(sp.optimize(minilm), tmp_path / "minilm.semprog")
    agrees(sp.lower(sp.load(tmp_path / "minilm.semprog")), (1, 7), (4, 20))


def test_minilm_padded(minilm, agrees):
    agrees(sp.lower(minilm, pad=True), (3, 9), (4, 13), (3, 16), (1, 40))


def test_minilm_gradient(minilm):
    name, feeds = "embeddings.LayerNorm.bias", tokens(2, 6)
    bias, function = minilm.bindings[name], sp.lower(minilm)

    def loss(bias):
        return function(**feeds, **{name: bias})[OUTPUT][..., 0].sum()

    with jax.enable_x64():
        gradient = np.asarray(jax.grad(loss)(bias))
        step = 0.01 * gradient / np.linalg.norm(gradient)
        difference = float(loss(bias + step) - loss(bias - step)) / 2
    assert difference == pytest.approx(gradient @ step, rel=0.02)
    assert difference > 0


def by_session(source, target):
    """Saves what onnxruntime makes of a model as it loads it."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


def by_optimizer(source, target):
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(source, "bert", 12, 384, opt_level=0).save_model_to_file(str(target))


def in_four_bits(source, target):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=False)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


@pytest.mark.parametrize(
    ("convert", "ops"),
    [
        (by_session, {"BiasGelu", "FusedMatMul", "LayerNormalization"}),
        (by_optimizer, {"Attention", "EmbedLayerNormalization", "SkipLayerNormalization"}),
        (in_four_bits, {"MatMulNBits"}),
    ],
)
def test_minilm_as_onnxruntime_rewrites_it(path, convert, ops, tmp_path):
    convert(path, target := tmp_path / "model.onnx")
    assert ops <= {node.op_type for node in onnx.load(target).graph.node}
    function, session = sp.lower(from_onnx(target)), onnxruntime.InferenceSession(target)
    for feeds in (tokens(1, 4), tokens(3, 17)):
        (expected,) = session.run([OUTPUT], feeds)
        np.testing.assert_allclose(function(**feeds)[OUTPUT], expected, rtol=0, atol=1e-4)


def with_random_weights(model):
    """The model with an initializer for each `ConstantOfShape`, and its logits as an output."""
    graph, random = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    norms = [node for node in graph.node if node.op_type == "BatchNormalization"]
    positive = {name for node in norms for name in (node.input[1], node.input[4])}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, name = shapes[node.input[0]], node.output[0]
        weights = random.normal(size=shape) / np.sqrt(np.prod(shape[1:]) if shape[1:].size else 100)
        weights = random.uniform(0.5, 1.5, shape) if name in positive else weights
        graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), name))
        graph.node.remove(node)
    assert graph.node[-1].op_type == "Softmax"
    logits = graph.node[-1].input[0]
    graph.output.append(onnx.helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, None))
    model.ir_version = 4
    return model


@pytest.mark.parametrize("name", ["resnet50", "shufflenet"])
def test_image_classifier(name):
    model = with_random_weights(onnx.load(LIGHT / f"light_{name}.onnx"))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    (image,) = session.get_inputs()
    feeds = {image.name: np.random.default_rng(1).normal(size=image.shape).astype(np.float32)}
    actual = sp.lower(from_onnx(model))(**feeds)
    for output, expected in zip(session.get_outputs(), session.run(None, feeds), strict=True):
        assert np.ptp(expected) > 0
        tolerance = 1e-4 * np.abs(expected).max()
        np.testing.assert_allclose(actual[output.name], expected, rtol=0, atol=tolerance)
