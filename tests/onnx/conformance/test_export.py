"""The way out: a rewritten program goes through jax2onnx to onnxruntime."""

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

import semprog as sp
import semprog.numpy as snp
from semprog import ops
from tests.benchmarks.minilm import download, tokens
from tests.onnx.conformance.test_models import LIGHT, downloaded, with_random_weights

jax2onnx = pytest.importorskip("jax2onnx")


def to_onnx(program, *examples):
    fn = sp.lower(program)
    types = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in examples]
    with jax.enable_x64():
        return jax2onnx.to_onnx(lambda *arrays: jax.tree.leaves(fn(*arrays)), types)


def assert_exports(program, *arrays, like=None):
    """In onnxruntime it gives what `like` gives here, which by default is itself."""
    results = jax.tree.leaves(jax.device_get(sp.lower(like or program)(*arrays)))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(to_onnx(program, *arrays).SerializeToString(), options)
    feeds = {formal.name: x for formal, x in zip(session.get_inputs(), arrays, strict=True)}
    for actual, expected in zip(session.run(None, feeds), results, strict=True):
        assert np.ptp(expected) > 0
        np.testing.assert_allclose(actual, expected, 0, 1e-4 * np.abs(expected).max(), strict=True)


def by_reciprocal(site):
    if isinstance(site.op, ops.Div) and site.operands[0].dtype == sp.f32:
        return site.operands[0] * site.operands[1] ** -1
    return None


def assert_exports_rewritten(program, *arrays):
    rewritten = sp.optimize(sp.apply(program, sp.rewrite(by_reciprocal)))
    assert "integer_pow" in str(rewritten) and rewritten != sp.optimize(program)
    assert_exports(rewritten, *arrays, like=program)


MAXIMA = {
    "reduction": lambda x: x.max(1),
    "softmax": snp.special.softmax,
    "scatter": lambda x: x.at[0].max(x[1]),
    "loop": lambda x: sp.while_loop(lambda y: y.max() < 90, lambda y: y * 2, x),
}


@pytest.mark.parametrize("name", MAXIMA)
def test_float_maxima(name):
    x = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    assert_exports(sp.trace(MAXIMA[name], sp.f32[2, 3, 4]), x)


def test_resnet():
    program = sp.from_onnx(with_random_weights(onnx.load(LIGHT / "light_resnet50.onnx")))
    image = np.random.default_rng(1).normal(size=(1, 3, 224, 224)).astype(np.float32)
    assert_exports_rewritten(program, image)


def test_minilm():
    assert_exports_rewritten(sp.from_onnx(downloaded(download)), *tokens(2, 6).values())


def distilbert(weights):
    """The published encoder, on token numbers and a mask."""
    with sp.Builder("distilbert") as b:

        def bound(name):
            array = weights[f"distilbert.{name}"]
            b.bind(value := b.input(name, sp.TensorType(array.dtype, array.shape)), array)
            return value

        def linear(x, name):
            return x @ bound(f"{name}.weight").T + bound(f"{name}.bias")

        def norm(x, name):
            return sp.nn.layer_norm(
                x, bound(f"{name}.weight"), bound(f"{name}.bias"), epsilon=1e-12
            )

        ids, mask = (b.input(name, sp.i64["batch", "length"]) for name in ("ids", "mask"))
        words, places = (bound(f"embeddings.{x}_embeddings.weight") for x in ("word", "position"))
        x = norm(words[ids] + places[: ids.shape[1]], "embeddings.LayerNorm")
        for layer in (f"transformer.layer.{number}" for number in range(6)):
            qkv = (
                linear(x, f"{layer}.attention.{p}_lin").reshape(*ids.shape, 12, 64) for p in "qkv"
            )
            mixed = sp.nn.dot_product_attention(*qkv, mask=mask[:, None, None] > 0).reshape(x.shape)
            x = norm(x + linear(mixed, f"{layer}.attention.out_lin"), f"{layer}.sa_layer_norm")
            hidden = sp.nn.gelu(linear(x, f"{layer}.ffn.lin1"), approximate=False)
            x = norm(x + linear(hidden, f"{layer}.ffn.lin2"), f"{layer}.output_layer_norm")
        return sp.apply(b.freeze(x), sp.transforms.inline)


def test_distilbert():
    path = downloaded(hf_hub_download, "distilbert/distilbert-base-uncased", "model.safetensors")
    ids, mask, _ = tokens(2, 6).values()
    assert_exports_rewritten(distilbert(load_file(path)), ids, mask)
