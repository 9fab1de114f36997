"""DistilGPT-2 as a program, against the same model written in JAX."""

import math
import runpy
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import semprog as sp
from tests.benchmarks.timing import interleaved, seconds
from tests.support import ROOT

HEADER = ("DistilGPT-2", "jax.jit (ms)", "semprog (ms)", "ratio")
LENGTHS = range(2, 65, 2)


def by_hand(config, weights, tokens):
    def linear(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(name, x):
        scale = jax.lax.rsqrt(x.var(-1, keepdims=True) + config["layer_norm_epsilon"])
        standard = (x - x.mean(-1, keepdims=True)) * scale
        return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    n = len(tokens)
    x = weights["wte.weight"][tokens] + weights["wpe.weight"][:n]
    for block in (f"h.{layer}" for layer in range(config["n_layer"])):
        projected = jnp.split(linear(f"{block}.attn.c_attn", norm(f"{block}.ln_1", x)), 3, 1)
        q, k, v = (y.reshape(n, config["n_head"], -1).swapaxes(0, 1) for y in projected)
        scores = jnp.einsum("hqd,hkd->hqk", q, k) / math.sqrt(k.shape[-1])
        shares = jax.nn.softmax(jnp.where(jnp.tri(n, dtype=bool), scores, -jnp.inf))
        x += linear(f"{block}.attn.c_proj", jnp.einsum("hqk,hkd->qhd", shares, v).reshape(x.shape))
        hidden = jax.nn.gelu(linear(f"{block}.mlp.c_fc", norm(f"{block}.ln_2", x)))
        x += linear(f"{block}.mlp.c_proj", hidden)
    return jnp.inner(norm("ln_f", x), weights["wte.weight"])


def at_lengths(function, lengths):
    for n in lengths:
        result = function(np.arange(n, dtype=np.int32)).block_until_ready()
    return result


def measure(checkpoint=None):
    example = runpy.run_path(ROOT / "docs/examples/gpt2.py", run_name="gpt2")
    checkpoint = checkpoint or example["Checkpoint"].download()
    program = example["build"](checkpoint)
    jitted = partial(
        jax.jit(partial(by_hand, checkpoint.config)), jax.device_put(checkpoint.weights)
    )
    exact, padded = sp.lower(program), sp.lower(program, pad=True)

    with jax.default_matmul_precision("highest"):
        cold = [seconds(partial(at_lengths, side, LENGTHS)) for side in (jitted, padded)]
        times = {"32 lengths up to 64, cold, pad=True": cold}
        split = sp.lower(program, pad=True, regions=True)
        times["the same with regions=True"] = cold[0], seconds(partial(at_lengths, split, LENGTHS))
        for name, side, n in [
            ("64 tokens, warm", exact, 64),
            ("64 tokens, warm, pad=True", padded, 64),
            ("18 tokens, warm, padded to 64", padded, 18),
        ]:
            runs = [partial(at_lengths, function, [n]) for function in (jitted, side)]
            np.testing.assert_allclose(runs[1](), runs[0](), atol=2e-3)
            times[name] = interleaved(*runs, rounds=21, collect=False)
    return [
        (name, f"{a * 1e3:.2f}", f"{b * 1e3:.2f}", f"{b / a:.2f}") for name, (a, b) in times.items()
    ]
