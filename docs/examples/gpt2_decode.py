"""DistilGPT-2's whole greedy decoding as one program, with a loop and a key-value cache.

    python docs/examples/gpt2_decode.py "The capital of France is"

`gpt2.py` runs the model on the whole text for each token. Here it reads the prompt once, and then
takes one token a step, without a return to Python.
"""

from gpt2 import GPT2, Cache, Checkpoint, command

import semprog as sp
import semprog.numpy as snp


def build(checkpoint: Checkpoint, count: int) -> sp.Program:
    """A program from a prompt of `n` tokens to the `count` tokens after it."""
    n = sp.dim("n", max=checkpoint.config["n_positions"] - count)
    with sp.Builder("gpt2_decode") as b:
        prompt = b.input("prompt", sp.i32[n])
        model = GPT2(b, checkpoint)

        def likeliest(features: sp.Value) -> sp.Value:
            return snp.argmax(model.logits(features[-1]))  # For the prompt, this guards n >= 1.

        def step(state: tuple[sp.Value, Cache], position: sp.Value) -> tuple[tuple, sp.Value]:
            token, cache = state
            features, cache = model.transform(token[None], position, cache)
            return (likeliest(features), cache), token

        features, attended = model.transform(prompt)
        room = ((0, 0), (0, count - 1), (0, 0))
        cache = [(snp.pad(keys, room), snp.pad(values, room)) for keys, values in attended]
        positions = snp.arange(n, n + count - 1)
        (last, _), tokens = sp.scan(step, (likeliest(features), cache), positions)
        return b.freeze(snp.concatenate([tokens, last[None]]))


@command
def main(checkpoint: Checkpoint, prompt: list[int], count: int) -> list[int]:
    return sp.lower(build(checkpoint, count))(prompt).tolist()


if __name__ == "__main__":
    main()
