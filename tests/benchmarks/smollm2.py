"""SmolLM2 as the chat example imports it, against PyTorch's eager mode. It needs PyTorch."""

import runpy
import time
from functools import partial
from itertools import islice

from tests.benchmarks.timing import interleaved
from tests.support import ROOT

HEADER = ("SmolLM2-135M", "PyTorch (ms)", "semprog (ms)", "ratio")
QUESTION = {"role": "user", "content": "Tell me a long story about a lighthouse."}
WARM_TOKENS = 41


def eagerly(model, prompt):
    import torch
    from transformers import DynamicCache

    cache, tokens = DynamicCache(), torch.tensor([prompt])
    while True:
        with torch.inference_mode():
            tokens = model(tokens, cache=cache, logits_to_keep=1).logits.argmax(-1)
        yield int(tokens)


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def measure():
    chat = runpy.run_path(f"{ROOT}/docs/examples/smollm2_chat.py", run_name="chat")
    model, tokenizer = chat["load"](), chat["AutoTokenizer"].from_pretrained(chat["MODEL"])
    prompt = tokenizer.apply_chat_template([QUESTION], add_generation_prompt=True)["input_ids"]
    program, importing = timed(chat["build"], model)

    def imported():
        yield from chat["Decoder"](program, model.config).generate(prompt, 1000)

    sides = eagerly(model, prompt), imported()
    times = {
        name: [timed(next, side)[1] for side in sides] for name in ("first token", "second token")
    }
    steps = (partial(next, side) for side in sides)
    times["a warm token"] = interleaved(*steps, rounds=WARM_TOKENS, collect=False)
    assert list(islice(sides[0], 8)) == list(islice(sides[1], 8))
    rows = [(k, f"{a * 1e3:.1f}", f"{b * 1e3:.1f}", f"{b / a:.2f}") for k, (a, b) in times.items()]
    return [("import", "", f"{importing * 1e3:.0f}", ""), *rows]
