"""Speaks a sentence to a WAV file with a Piper voice, imported from its ONNX file as published.

python docs/examples/speak.py ["Some text."] [-o speech.wav] [--seed 1]

Turning text into phonemes needs Piper's own front end: pip install piper-tts. Without text, it
speaks a sentence whose phonemes are written below.
"""

import argparse
import json
import wave
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import semprog as sp

VOICE = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
SENTENCE = "ɐ pɹˈəʊɡɹam ðat ɛɡzˈɪsts ɪz vˈalɪd."  # noqa: RUF001

FRAMES = "/ReduceMax_output_0"
"""The tensor in which the model works out how many frames, of 256 samples each, it will speak."""
FRAMES_PER_TOKEN = 6
"""Room for over twice the usual length. The decoder does the work of all the frames allowed."""


def download() -> tuple[str, dict[str, Any]]:
    """The model's path, and its settings."""
    repository, file = VOICE
    settings = Path(hf_hub_download(repository, f"{file}.json")).read_text(encoding="utf-8")
    return hf_hub_download(repository, file), json.loads(settings)


def to_phonemes(text: str, settings: dict[str, Any]) -> str:
    from piper.phonemize_espeak import EspeakPhonemizer  # noqa: PLC0415

    return " ".join(map("".join, EspeakPhonemizer().phonemize(settings["espeak"]["voice"], text)))


def arguments(phonemes: str, settings: dict[str, Any], noise: float = 1) -> dict[str, NDArray[Any]]:
    """The model's inputs. It takes a start, an end, and a blank after each other token."""
    ids, usual = settings["phoneme_id_map"], settings["inference"]
    symbols = "_".join(["^", *filter(ids.__contains__, phonemes), "$"])
    tokens = [token for symbol in symbols for token in ids[symbol]]
    scales = noise * usual["noise_scale"], usual["length_scale"], noise * usual["noise_w"]
    return {
        "input": np.array([tokens], np.int64),
        "input_lengths": np.array([len(tokens)], np.int64),
        "scales": np.array(scales, np.float32),
    }


def voice(path: str, tokens: int) -> sp.Program:
    """The program for one sentence at a time, of up to so many tokens."""
    return sp.from_onnx(path, dims={"batch_size": 1}, bounds={FRAMES: FRAMES_PER_TOKEN * tokens})


def write(path: Path, samples: NDArray[np.float32], rate: int) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(samples * 32767).astype(np.int16).tobytes())


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Speaks a sentence to a WAV file.")
    parser.add_argument("text", nargs="?")
    parser.add_argument("-o", "--output", type=Path, default="speech.wav")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(argv)

    path, settings = download()
    given = arguments(to_phonemes(options.text, settings) if options.text else SENTENCE, settings)
    speak = sp.lower(voice(path, given["input"].size))
    samples = np.asarray(speak(**given, seed=options.seed)["output"]).ravel()
    write(options.output, samples, rate := settings["audio"]["sample_rate"])
    print(f"{options.output}: {samples.size / rate:.1f} s")


if __name__ == "__main__":
    main()
