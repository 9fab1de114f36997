"""Chats with SmolLM2 on JAX, imported straight from `transformers`.

    python docs/examples/smollm2_chat.py "What is the capital of France?" "And of Italy?"

Without arguments it reads a message from each line of its input. One program reads any number of
tokens into a cache of any size, and its thirty layers are compiled once.
"""

import sys
from collections.abc import Iterator

import click
import jax
import numpy as np
import torch
from torch.export import Dim
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import semprog as sp

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHUNK = 64
"""The most tokens that one call reads."""


class Slots(DynamicCache):
    """A cache whose keys and values go into tensors of a fixed size, at the tokens' positions."""

    def __init__(self, tensors: list, positions: torch.Tensor) -> None:
        super().__init__()
        self.tensors, self.positions = list(tensors), positions

    def update(self, keys: torch.Tensor, values: torch.Tensor, layer: int, *_, **__) -> list:
        pairs = zip(self.tensors[layer], (keys, values), strict=True)
        self.tensors[layer] = [old.index_copy(2, self.positions, new) for old, new in pairs]
        return self.tensors[layer]


class Step(torch.nn.Module):
    """Reads tokens from position `start` on, and gives the likeliest next one and the cache."""

    def __init__(self, language_model: torch.nn.Module) -> None:
        super().__init__()
        self.model, self.lm_head = language_model.model, language_model.lm_head

    def forward(self, tokens: torch.Tensor, start: torch.Tensor, cache: list) -> tuple:
        positions = start + torch.arange(tokens.shape[0])
        visible = torch.arange(cache[0][0].shape[2]) <= positions[:, None]
        slots = Slots(cache, positions)
        features = self.model(tokens[None], visible[None, None], positions[None], cache=slots)[0]
        return self.lm_head(features[0, -1]).argmax(), slots.tensors


def empty_cache(config, room: int) -> list:
    shape = (1, config.num_key_value_heads, room, config.head_dim)
    return [[np.zeros(shape, np.float32) for _ in "kv"] for _ in range(config.num_hidden_layers)]


def load() -> torch.nn.Module:
    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()


def build(language_model: torch.nn.Module) -> sp.Program:
    cache = [list(map(torch.from_numpy, pair)) for pair in empty_cache(language_model.config, 8)]
    example = torch.arange(3), torch.tensor(0), cache
    sizes = {0: Dim("n", max=CHUNK)}, None, [[{2: Dim("room")}] * 2] * len(cache)
    return sp.from_torch(Step(language_model), example, dynamic_shapes=sizes)


class Decoder:
    """Greedy decoding, which remembers what it has read."""

    def __init__(self, program: sp.Program, config) -> None:
        self.step = sp.lower(program, regions=True, pad={"n": [1]}, donate=["cache"])
        self.cache, self.read = jax.device_put(empty_cache(config, 2 * CHUNK)), []

    def after(self, text: list[int]) -> int:
        """The likeliest token after a text. The cache serves for as much of it as was read."""
        known = 0
        while known < min(len(text) - 1, len(self.read)) and text[known] == self.read[known]:
            known += 1
        while (room := self.cache[0][0].shape[2]) < len(text):
            more = ((0, 0), (0, 0), (0, room), (0, 0))
            self.cache = jax.device_put([[np.pad(x, more) for x in pair] for pair in self.cache])
        for start in range(known, len(text), CHUNK):
            tokens = np.array(text[start : start + CHUNK])
            token, self.cache = self.step(tokens, np.array(start), self.cache)
        self.read = list(text)
        return int(token)

    def generate(self, prompt: list[int], count: int, end: int | None = None) -> Iterator[int]:
        text = list(prompt)
        while len(text) < len(prompt) + count and (token := self.after(text)) != end:
            text.append(token)
            yield token


@click.command()
@click.argument("messages", nargs=-1)
@click.option("--tokens", "count", type=click.IntRange(min=1), default=128, show_default=True)
def main(messages: tuple[str, ...], count: int) -> None:
    """Prints SmolLM2's answer to each of MESSAGES, or to each line of the input."""
    tokenizer, language_model = AutoTokenizer.from_pretrained(MODEL), load()
    decoder, history = Decoder(build(language_model), language_model.config), []
    for message in messages or sys.stdin:
        history.append({"role": "user", "content": message.strip()})
        prompt = tokenizer.apply_chat_template(history, add_generation_prompt=True)["input_ids"]
        answer = tokenizer.decode(list(decoder.generate(prompt, count, tokenizer.eos_token_id)))
        history.append({"role": "assistant", "content": answer})
        click.echo(answer)


if __name__ == "__main__":
    main()
