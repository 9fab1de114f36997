"""Times all-MiniLM-L6-v2, imported once from ONNX, beside onnxruntime.

python -m tests.benchmarks.minilm
"""

import time
from timeit import repeat

import jax
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

import semprog as sp

HEADER = ("batch x length", "onnxruntime ms", "semprog ms", "speed-up", "first call s", "error")
SIZES = ((1, 16), (1, 128), (8, 64))
OUTPUT = "last_hidden_state"


def download():
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def tokens(batch, length):
    """Random sentences, of which each is one token shorter than the one before."""
    random = np.random.default_rng(length)
    return {
        "input_ids": random.integers(0, 30522, (batch, length)),
        "attention_mask": (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int64),
        "token_type_ids": random.integers(0, 2, (batch, length)),
    }


def compare(session, function, feeds):
    """The cells of one row, after its name."""
    calls = (
        lambda: session.run([OUTPUT], feeds)[0],
        lambda: np.asarray(function(**feeds)[OUTPUT]),
    )
    start = time.perf_counter()
    actual = calls[1]()
    first = time.perf_counter() - start
    error = np.max(np.abs(actual - calls[0]()))
    theirs, ours = (min(repeat(call, number=1, repeat=10)) for call in calls)
    times = f"{theirs * 1e3:.1f}", f"{ours * 1e3:.1f}"
    return *times, f"{theirs / ours:.2f}", f"{first:.1f}", f"{error:.0e}"


def measure() -> list[tuple[str, ...]]:
    """A row under `HEADER` for each size."""
    path = download()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    with jax.enable_x64():
        function = sp.lower(sp.optimize(sp.from_onnx(path)))
        return [(f"{b} x {n}", *compare(session, function, tokens(b, n))) for b, n in SIZES]


if __name__ == "__main__":
    for row in [HEADER, *measure()]:
        print(*(f"{cell:>15}" for cell in row))
