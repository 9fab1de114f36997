"""The example that speaks with Piper, against onnxruntime."""

import wave
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

import semprog as sp
from semprog.errors import ExecutionError
from tests.onnx.conformance.test_models import downloaded
from tests.support import ROOT

speak = SimpleNamespace(**run_path(str(ROOT / "docs/examples/speak.py")))


@pytest.fixture(scope="module")
def files():
    return downloaded(speak.download)


def test_without_noise_it_matches_onnxruntime(files):
    path, settings = files
    program, session = speak.voice(path, 80), onnxruntime.InferenceSession(path)
    assert program.inputs[-1].name == "seed"
    fn = sp.lower(program)
    for run, phonemes in [(fn, speak.SENTENCE), (lambda **xs: sp.evaluate(program, **xs), "hai")]:
        feeds = speak.arguments(phonemes, settings, noise=0)
        (expected,) = session.run(None, feeds)
        assert np.abs(expected).max() > 0.1
        np.testing.assert_allclose(run(**feeds)["output"], expected, 0, 1e-3, strict=True)
    slowly = speak.arguments(speak.SENTENCE, settings) | {"scales": np.float32([0, 9, 0])}
    with pytest.raises(ExecutionError.OpFailed, match="bounds are 0 and 480"):
        fn(**slowly)


def test_the_script_writes_a_sentence(files, tmp_path):
    pytest.importorskip("piper")
    text = "A program that exists is valid."
    assert speak.to_phonemes(text, files[1]) == speak.SENTENCE
    speak.main([text, "-o", str(tmp_path / "speech.wav"), "--seed", "1"])
    with wave.open(str(tmp_path / "speech.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        assert 1.5 < samples.size / file.getframerate() < 4
    assert samples.std() > 500
