"""Builds DistilGPT-2 as a program, and continues a prompt with it.

    pip install ".[examples]"
    python docs/examples/gpt2.py "The capital of France is"

The first run downloads the model, about 350 MB. Its weights are bindings and its sequence length is
symbolic, so one frozen program serves every prompt.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import CompiledTokenizer, Tokenizer

import semprog as sp
import semprog.numpy as snp

REPOSITORY = "distilbert/distilgpt2"
REVISION = "2290a62682d06624634c1f46a6ad5be0f47f38aa"

Cache = list[tuple[sp.Value, sp.Value]]
"""Each layer's keys and values, as `[heads, positions, head width]`."""


@dataclass(frozen=True)
class Checkpoint:
    """What the model's files hold."""

    config: dict
    weights: dict[str, np.ndarray]
    tokenizer: CompiledTokenizer

    @classmethod
    def download(cls) -> "Checkpoint":
        fetch = partial(hf_hub_download, REPOSITORY, revision=REVISION)
        weights = {
            name.removeprefix("transformer."): array
            for name, array in load_file(fetch("model.safetensors")).items()
            if not name.endswith(".attn.bias")  # A stored causal mask; the program makes its own.
        }
        config = json.loads(Path(fetch("config.json")).read_text())
        return cls(config, weights, Tokenizer.from_file(fetch("tokenizer.json")).compile())


class GPT2:
    """The model's layers, over weights that it adds to a builder as bound inputs."""

    def __init__(self, builder: sp.Builder, checkpoint: Checkpoint) -> None:
        self.config = checkpoint.config
        self.weights = {}
        for name, array in checkpoint.weights.items():
            self.weights[name] = builder.input(name, sp.TensorType(array.dtype, array.shape))
            builder.bind(self.weights[name], array)

    def transform(
        self, tokens: sp.Value, start: sp.Value | int = 0, cache: Cache | None = None
    ) -> tuple[sp.Value, Cache]:
        """The features of tokens that stand at positions from `start`, and what they attended to.

        A cache holds the positions before `start`, and has room for these.
        """
        positions = start + snp.arange(tokens.shape[0])
        x = self.weights["wte.weight"][tokens] + self.weights["wpe.weight"][positions]
        attended = []
        for layer in range(self.config["n_layer"]):
            block = f"h.{layer}"
            projected = self.linear(f"{block}.attn.c_attn", self.norm(f"{block}.ln_1", x))
            queries, keys, values = map(self.split_heads, snp.split(projected, 3, axis=1))
            if cache is not None:
                keys = snp.dynamic_update_slice(cache[layer][0], keys, (0, start, 0))
                values = snp.dynamic_update_slice(cache[layer][1], values, (0, start, 0))
            attended.append((keys, values))
            mixed = attention(queries, keys, values, positions)
            x += self.linear(f"{block}.attn.c_proj", snp.reshape(mixed, x.shape))
            hidden = gelu(self.linear(f"{block}.mlp.c_fc", self.norm(f"{block}.ln_2", x)))
            x += self.linear(f"{block}.mlp.c_proj", hidden)
        return self.norm("ln_f", x), attended

    def logits(self, features: sp.Value) -> sp.Value:
        """A score for each token that could come next."""
        return snp.inner(features, self.weights["wte.weight"])

    def linear(self, name: str, x: sp.Value) -> sp.Value:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, name: str, x: sp.Value) -> sp.Value:
        variance = snp.var(x, axis=-1, keepdims=True) + self.config["layer_norm_epsilon"]
        standard = (x - snp.mean(x, axis=-1, keepdims=True)) * snp.rsqrt(variance)
        return standard * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def split_heads(self, x: sp.Value) -> sp.Value:
        (length, width), heads = x.shape, self.config["n_head"]
        return snp.swapaxes(snp.reshape(x, (length, heads, width // heads)), 0, 1)


def attention(queries: sp.Value, keys: sp.Value, values: sp.Value, positions: sp.Value) -> sp.Value:
    """For each query, a mean of the values that are not after its position."""
    scores = snp.einsum("hqd,hkd->hqk", queries, keys) / math.sqrt(keys.shape[-1])
    visible = snp.arange(keys.shape[1]) <= positions[:, None]
    shares = snp.special.softmax(snp.where(visible, scores, -snp.inf), axis=-1)
    return snp.einsum("hqk,hkd->qhd", shares, values)


def gelu(x: sp.Value) -> sp.Value:
    return 0.5 * x * (1 + snp.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def build(checkpoint: Checkpoint) -> sp.Program:
    """A program from `n` tokens to the logits of the token after each."""
    with sp.Builder("gpt2") as b:
        tokens = b.input("tokens", sp.i32[sp.dim("n", max=checkpoint.config["n_positions"])])
        model = GPT2(b, checkpoint)
        features, _ = model.transform(tokens)
        return b.freeze(model.logits(features))


def generate(logits: Callable, prompt: list[int], count: int) -> list[int]:
    """The `count` tokens after a prompt, each the likeliest."""
    # No position sees a later one, so the text can have its full length from the start. Every call
    # then has the same shape, and the program compiles once.
    tokens = np.array(prompt + [0] * count, np.int32)
    for position in range(len(prompt), len(tokens)):
        tokens[position] = np.asarray(logits(tokens))[position - 1].argmax()
    return tokens[len(prompt) :].tolist()


def command(continuation: Callable[[Checkpoint, list[int], int], list[int]]) -> click.Command:
    """A command line for a function from a checkpoint, a prompt and a count to tokens."""

    @click.command()
    @click.argument("prompt")
    @click.option("--tokens", "count", type=click.IntRange(min=1), default=16, show_default=True)
    def main(prompt: str, count: int) -> None:
        """Prints PROMPT and DistilGPT-2's greedy continuation of it."""
        checkpoint = Checkpoint.download()
        ids, room = checkpoint.tokenizer.encode(prompt).ids, checkpoint.config["n_positions"]
        if not ids or len(ids) + count > room:
            raise click.UsageError(f"give a prompt that fits in {room} tokens with {count} more")
        print(checkpoint.tokenizer.decode(ids + continuation(checkpoint, ids, count)))

    return main


@command
def main(checkpoint: Checkpoint, prompt: list[int], count: int) -> list[int]:
    return generate(sp.lower(build(checkpoint)), prompt, count)


if __name__ == "__main__":
    main()
