import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import semprog as sp

RNG = np.random.default_rng(0)
WEIGHT = (RNG.normal(size=(256, 128)) / 16).astype(np.float32)
X = RNG.normal(size=(3, 256)).astype(np.float32)


def test_the_script_writes_a_quarter_of_the_bytes(tmp_path):
    import quantize

    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        g (float[n, 256] x) => (float[n, 128] y) { y = MatMul(x, w) }""")
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "w"))
    source, target = tmp_path / "m.onnx", tmp_path / "m.semprog"
    onnx.save(model, source)
    with pytest.raises(sp.errors.SemanticTransformError.ChangedResults):
        quantize.main([str(source), "-o", str(target), "--atol", "1e-4"])
    assert not target.exists()

    quantize.main([str(source), "-o", str(target), "--atol", "0.05"])
    assert source.stat().st_size > 3.7 * target.stat().st_size
    loaded = sp.load(target)
    assert sorted(loaded.bindings) == ["w.int8", "w.scales"]
    np.testing.assert_allclose(sp.lower(loaded)(X)["y"], X @ WEIGHT, atol=0.03)


def test_what_int8_cannot_hold_stays():
    import quantize

    weight, bias = WEIGHT.copy(), np.ones((1, 128), np.float32)
    weight[:, 0], mask = 0, np.where(np.eye(3, 128), -np.inf, 0).astype(np.float32)
    program = sp.from_jax(lambda x: x @ weight + bias + mask, X)
    small = sp.apply(program, quantize.quantize, check=(X,), atol=0.03)
    assert sorted(x.dtype.name for x in small.bindings.values()) == ["float32"] * 3 + ["int8"]


@pytest.mark.parametrize("axis", [0, 1])
def test_the_scales_follow_the_channels(axis):
    import quantize

    gains = np.expand_dims(np.geomspace(1e-3, 1, WEIGHT.shape[axis], dtype=np.float32), 1 - axis)
    assert quantize.by_channel(WEIGHT * gains)[1].shape == gains.shape
