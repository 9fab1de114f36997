"""The SmolLM2 example gives PyTorch's greedy tokens."""

import torch
from click.testing import CliRunner

QUESTIONS = "What is the capital of France?", "Please count to twenty. " * 15


def test_a_chat_has_pytorchs_tokens(monkeypatch):
    import smollm2_chat as chat

    model, tokenizer = chat.load(), chat.AutoTokenizer.from_pretrained(chat.MODEL)
    history = []
    for question in QUESTIONS:
        history.append({"role": "user", "content": question.strip()})
        prompt = tokenizer.apply_chat_template(history, add_generation_prompt=True)["input_ids"]
        text = model.generate(torch.tensor([prompt]), max_new_tokens=12, do_sample=False)[0]
        answer = tokenizer.decode(text[len(prompt) :], skip_special_tokens=True)
        history.append({"role": "assistant", "content": answer})
    assert len(text) > 2 * chat.CHUNK  # So the prompt is read in parts, and the cache grows.

    monkeypatch.setattr(chat, "load", lambda: model)
    result = CliRunner().invoke(chat.main, [*QUESTIONS, "--tokens", "12"], catch_exceptions=False)
    assert result.stdout == "".join(f"{turn['content']}\n" for turn in history[1::2])
    assert "Paris" in result.stdout
