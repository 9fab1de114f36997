"""Whole models against PyTorch, at other sizes than those that they were exported at."""

import jax
import numpy as np
import pytest
import torch
import transformers as hf
from torch.export import Dim

import semprog as sp
from tests.torch.support import Function, arrays, assert_agrees, assert_close

ANY = Dim.AUTO
ROWS = {0: ANY, 1: ANY}


def tokens(*shape):
    return torch.randint(1, 90, shape)


def text(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, length // 2 + 1 :] = 0
    return {"input_ids": tokens(batch, length), "attention_mask": mask}


def check(model, make, example, others, shapes, **options):
    """`make` gives the model's keywords for some sizes."""
    kwargs = make(*example)
    shapes = {name: shapes if torch.is_tensor(x) else None for name, x in kwargs.items()}
    program = sp.from_torch(model.eval(), (), kwargs, dynamic_shapes=shapes, **options)
    assert list(program.weights) == [name for name, _ in model.named_parameters()]
    for sizes in others:
        assert_agrees(program, model, **make(*sizes), tolerance=3e-4)
    return program


def images(batch, height, width):
    return {"pixel_values": torch.randn(batch, 3, height, width)}


def test_resnet():
    model = hf.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    check(model, images, (2, 96, 128), [(1, 75, 110)], {0: ANY, 2: ANY, 3: ANY})


def test_distilbert():
    model = hf.AutoModel.from_pretrained("distilbert/distilbert-base-uncased")
    check(model, text, (2, 8), [(1, 5), (3, 17)], ROWS)


@pytest.fixture(scope="module")
def whisper():
    return hf.WhisperModel.from_pretrained("openai/whisper-tiny")


def test_whisper_encoder(whisper):
    encoder = whisper.encoder.eval()
    program = sp.from_torch(encoder, (torch.randn(2, 80, 3000),), dynamic_shapes=[{0: ANY}])
    sound = torch.randn(1, 80, 3000) / 4
    with torch.no_grad():
        assert_close(sp.lower(program)(sound.numpy()), encoder(sound), 5e-3)


def test_whisper_decoder(whisper):
    def heard(batch, length, frames):
        states = torch.randn(batch, frames, 384)
        given = {"input_ids": tokens(batch, length), "encoder_hidden_states": states}
        return given | {"use_cache": False}

    check(whisper.decoder, heard, (2, 4, 12), [(3, 7, 20)], ROWS)


def test_t5():
    def pair(batch, length, answer):
        return text(batch, length) | {
            "decoder_input_ids": tokens(batch, answer),
            "use_cache": False,
        }

    model = hf.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")
    check(model, pair, (2, 8, 4), [(3, 21, 6)], ROWS)


SMALL = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 4}
LANGUAGE = SMALL | {"vocab_size": 100, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
GROUPED = LANGUAGE | {"num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
LANGUAGE_MODELS = {
    "bert": LANGUAGE,
    "deberta-v2": LANGUAGE | {"relative_attention": True, "position_buckets": 8},
    "gemma2": GROUPED | {"sliding_window": 4},
    "gpt2": LANGUAGE | {"use_cache": False},
    "llama": GROUPED,
    "mixtral": GROUPED | {"num_local_experts": 4},
}
VISION_MODELS = {
    "convnext": {"hidden_sizes": [8, 16], "depths": [1, 1], "num_stages": 2},
    "swin": {"embed_dim": 8, "depths": [2], "num_heads": [2], "window_size": 4, "image_size": 32},
    "vit": SMALL | {"image_size": 32, "patch_size": 8},
}


def small(kind):
    settings = (LANGUAGE_MODELS | VISION_MODELS)[kind]
    return hf.AutoModel.from_config(hf.AutoConfig.for_model(kind, **settings)).eval()


@pytest.mark.parametrize("kind", LANGUAGE_MODELS)
def test_other_language_models(kind):
    check(small(kind), text, (2, 8), [(3, 11)], ROWS)


@pytest.mark.parametrize("kind", VISION_MODELS)
def test_other_vision_models(kind):
    check(small(kind), images, (2, 32, 32), [(3, 32, 32)], {0: ANY})


def test_layers_share_a_body():
    program = check(small("llama"), text, (2, 8), [(3, 11)], ROWS, calls=True)
    calls = [x.op for x in program.operations if isinstance(x.op, sp.ops.Call)]
    first, second = (op for op in calls if op.label == "LlamaDecoderLayer")
    assert first.bodies[0] is second.bodies[0]


def test_a_cache_that_grows():
    model = small("llama")

    def step(ids, past):
        cache = hf.DynamicCache(past)
        return model(ids, cache=cache)[0], [(layer.keys, layer.values) for layer in cache.layers]

    def given(length, seen):
        return tokens(1, length), [tuple(torch.randn(1, 2, seen, 8) for _ in "kv") for _ in "ab"]

    module, shapes = Function(step, model=model), [({1: ANY}, [({2: ANY},) * 2] * 2)]
    program = sp.from_torch(module, given(3, 5), dynamic_shapes=shapes)
    for sizes in [(1, 9), (6, 2)]:
        assert_agrees(program, module, *given(*sizes))


def test_gradients_by_the_weights():
    config = hf.DistilBertConfig(vocab_size=100, dim=32, n_layers=2, n_heads=4, hidden_dim=48)
    model = hf.DistilBertForMaskedLM(config).eval()  # It ties weights, and has a padding token.

    def labelled(*shape):
        given = text(*shape)
        given["input_ids"][0, 0] = config.pad_token_id
        return given | {"labels": tokens(*shape)}

    fn = sp.lower(check(model, labelled, (2, 8), [], ROWS))
    batch = labelled(3, 6)
    model(**batch).loss.backward()
    with jax.enable_x64():
        gradients = jax.grad(lambda weights: fn(**arrays(batch), **weights)["loss"])(fn.weights)
    for name, parameter in model.named_parameters():
        np.testing.assert_allclose(gradients[name], parameter.grad, atol=2e-6, rtol=1e-3)
