"""Three edits that work on any model: fused QKV, bf16 products and LoRA. Then it tunes MiniLM.

python docs/examples/surgery.py
"""

from functools import partial

import jax
import numpy as np
import optax
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import semprog as sp
import semprog.numpy as snp
from semprog import ops, transforms


def fused_qkv() -> transforms.Rule:
    def separate(x: sp.Value, q: sp.Value, k: sp.Value, v: sp.Value) -> object:
        return x @ q, x @ k, x @ v

    def together(x: sp.Value, q: sp.Value, k: sp.Value, v: sp.Value) -> object:
        y, i, j = x @ snp.concatenate([q, k, v], axis=-1), q.shape[-1], q.shape[-1] + k.shape[-1]
        return y[..., :i], y[..., i:j], y[..., j:]

    return sp.pattern(separate, together)


def bf16_products(site: transforms.Site) -> tuple[sp.Value, ...] | None:
    op = site.op
    if not isinstance(op, ops.DotGeneral) or site.operands[0].dtype != sp.f32:
        return None
    narrow = ops.DotGeneral(**{**op.attributes, "dtype": sp.f32})
    return site.builder.add_op(narrow, *(x.astype(sp.bf16) for x in site.operands))


def lora(model: sp.Program, site: transforms.Site) -> tuple[sp.Value, ...] | None:
    def adapted(w: sp.Value, rank: int = 4) -> sp.Value:
        if (whole := model.weights.get(name := site.binding(w) or "")) is None:
            return w
        steps = whole.shape[:1] * (whole.ndim > w.ndim and whole[0].size == w.size)  # Of a scan.
        rows, random = w.shape[0], np.random.default_rng(0)
        a = random.standard_normal((*steps, rows, rank), "f4") / rows**0.5
        b = np.zeros((*steps, rank, w.size // rows), "f4")
        down = site.add_binding(f"lora.{name}.{rows}.a", a, like=w)
        return w + (down @ site.add_binding(f"lora.{name}.{rows}.b", b, like=w)).reshape(w.shape)

    return site.copy(*map(adapted, site.operands)) if site.op.name == "dot_general" else None


REPOSITORY = "Xenova/all-MiniLM-L6-v2"
JARGON = {
    "the build is red": "some tests fail",
    "ship it": "the change is approved",
    "bump the pin": "use a newer library",
    "cut a tag": "publish a release",
}


def encoded(sentences: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Twelve tokens for each sentence, and which of them are not padding."""
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    tokens = np.int32([(tokenizer.encode(text).ids + [0] * 12)[:12] for text in sentences])
    return tokens, np.int32(tokens != 0)


def main(steps: int = 12) -> list[float]:
    model = sp.from_onnx(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
    rules = sp.rewrite(partial(lora, model)), sp.rewrite(fused_qkv(), expect=6)
    fn = sp.lower(sp.apply(model, transforms.narrow, *rules))
    adapters = {name: x for name, x in fn.weights.items() if name.startswith("lora.")}
    frozen = {name: x for name, x in fn.weights.items() if name not in adapters}
    tokens, mask = encoded([*JARGON, *JARGON.values()])

    def loss(adapters: dict, frozen: dict) -> jax.Array:
        (features,) = fn(tokens, mask, 0 * tokens, **adapters, **frozen).values()
        pooled = (features * mask[..., None]).sum(1)
        said, meant = (pooled / jax.numpy.linalg.norm(pooled, axis=1, keepdims=True)).reshape(
            2, len(JARGON), -1
        )
        return optax.softmax_cross_entropy(20 * said @ meant.T, np.eye(len(JARGON))).mean()

    optimizer, losses = optax.adam(1e-3), []
    state, slope, update = (
        optimizer.init(adapters),
        jax.jit(jax.value_and_grad(loss)),
        sp.jit(optimizer.update),
    )
    for step in range(steps):
        value, gradient = slope(adapters, frozen)
        updates, state = update(gradient, state)
        adapters = optax.apply_updates(adapters, updates)
        losses.append(float(value))
        print(f"step {step}: loss {value:.4f}")
    return losses


if __name__ == "__main__":
    main()
