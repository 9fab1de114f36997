"""How fast programs are built, and how much memory they hold."""

import gc
import tracemalloc
from functools import partial
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np

import semprog as sp
import semprog.numpy as snp
from tests.benchmarks import chains
from tests.benchmarks.timing import interleaved

HEADER = ("building", "µs an op", "times semprog's", "Python bytes an op")
LENGTH = 10_000
BUILDERS = {
    "semprog": ("semprog", chains.with_semprog),
    "jax.make_jaxpr": ("jax", chains.with_jaxpr),
    "MLIR bindings": ("jaxlib", chains.with_mlir),
    "onnx-ir": ("onnx_ir", chains.with_onnx_ir),
    "xDSL": ("xdsl", chains.with_xdsl),
    "torch.fx": ("torch", chains.with_torch_fx),
}


def bytes_held(build):
    gc.collect()
    tracemalloc.start()
    kept = build()
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del kept
    return held


def blocks(xp, x, w, scale):
    """Forty transformer blocks, in `snp` or `jnp`."""

    def norm(x):
        centred = x - xp.mean(x, axis=-1, keepdims=True)
        return centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5) * scale

    length = x.shape[0]
    for _ in range(40):
        q, k, v = (xp.swapaxes(xp.reshape(norm(x) @ w, (length, 4, 8)), 0, 1) for _ in range(3))
        scores = q @ xp.swapaxes(k, 1, 2) * 0.35
        shares = xp.exp(scores - xp.max(scores, axis=-1, keepdims=True))
        mixed = shares / xp.sum(shares, axis=-1, keepdims=True) @ v
        x = x + xp.reshape(xp.swapaxes(mixed, 0, 1), (length, 32)) @ w
        hidden = norm(x) @ w + scale
        x = x + 0.5 * hidden * (1 + xp.tanh(0.8 * hidden)) @ w
    return x


def measure():
    found = {
        k: partial(build, LENGTH) for k, (module, build) in BUILDERS.items() if find_spec(module)
    }
    times = interleaved(*found.values())
    rows = [
        (
            name,
            f"{t / LENGTH * 1e6:.2f}",
            f"{t / times[0]:.1f}",
            f"{bytes_held(build) / LENGTH:.0f}",
        )
        for (name, build), t in zip(found.items(), times, strict=True)
    ]
    lengths = (100_000, 1_000_000)
    long = interleaved(*(partial(chains.with_semprog, n) for n in lengths), rounds=3)
    for length, t in zip(lengths, long, strict=True):
        ratio = t / length / (times[0] / LENGTH)
        rows.append((f"semprog, {length:,} ops", f"{t / length * 1e6:.2f}", f"{ratio:.1f}", ""))

    def ours(length):
        return sp.trace(partial(blocks, snp), sp.f32[length, 32], sp.f32[32, 32], sp.f32[32])

    arrays = [np.zeros(shape, np.float32) for shape in [(16, 32), (32, 32), (32,)]]
    sides = {
        "semprog": partial(ours, 16),
        "semprog with a symbolic length": partial(ours, "n"),
        "jax.make_jaxpr": lambda: jax.make_jaxpr(partial(blocks, jnp))(*arrays),
    }
    times, count = interleaved(*sides.values()), len(ours(16).operations)
    for name, t in zip(sides, times, strict=True):
        rows.append((f"{name}, transformer", f"{t / count * 1e6:.2f}", f"{t / times[0]:.1f}", ""))
    return rows
