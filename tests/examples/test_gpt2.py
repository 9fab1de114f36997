"""Both GPT-2 examples, against figures from PyTorch (transformers, float32, on a CPU)."""

from typing import NamedTuple

import numpy as np
import pytest
from click.testing import CliRunner
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

import semprog as sp
from semprog.errors import ProgramBindingError
from semprog.testing import raises


class Case(NamedTuple):
    prompt: str
    tokens: list[int]
    best_logits: dict[int, float]
    continuation: list[int]


FRANCE = Case(
    "The capital of France is",
    [464, 3139, 286, 4881, 318],
    {262: -57.3821, 1363: -57.7406, 783: -58.2412, 257: -58.252, 852: -58.5779},
    [262, 3139, 286, 262, 4141, 2066, 13, 383],
)
COMPILER = Case(
    "A compiler turns source code into",
    [32, 17050, 4962, 2723, 2438, 656],
    {257: -50.0023, 2438: -50.8656, 2723: -51.475, 28883: -51.6127, 281: -51.7623},
    [257, 17050, 13, 198, 198, 198, 198, 198],
)


@pytest.fixture(scope="module")
def checkpoint():
    import gpt2

    try:
        return gpt2.Checkpoint.download()
    except (LocalEntryNotFoundError, HfHubHTTPError) as error:
        pytest.skip(f"{gpt2.REPOSITORY} cannot be downloaded: {error}")


def test_the_model_gives_pytorchs_logits_and_tokens(checkpoint):
    import gpt2

    program = gpt2.build(checkpoint)
    assert isinstance(program.input("tokens").shape[0], sp.Dim)
    assert program.bindings.keys() == checkpoint.weights.keys()
    lowered = sp.lower(program)
    for case in (FRANCE, COMPILER):
        assert checkpoint.tokenizer.encode(case.prompt).ids == case.tokens
        for logits in (np.asarray(lowered(case.tokens)), sp.evaluate(program, case.tokens)):
            best = np.argsort(-logits[-1])[:5]
            assert best.tolist() == list(case.best_logits)
            np.testing.assert_allclose(logits[-1, best], [*case.best_logits.values()], 0, 1e-3)
    assert gpt2.generate(lowered, COMPILER.tokens, 8) == COMPILER.continuation


def test_decoding_in_one_program_gives_the_same_tokens(checkpoint):
    import gpt2_decode

    program = gpt2_decode.build(checkpoint, 8)
    assert [operation.op.name for operation in program.operations].count("scan") == 1
    decode = sp.lower(program)
    for case in (FRANCE, COMPILER):
        assert decode(case.tokens).tolist() == case.continuation
    with raises(ProgramBindingError.GuardViolated):
        decode(np.zeros(0, np.int32))
    with raises(ProgramBindingError.UpperBoundExceeded, bound=1016):
        decode(np.zeros(1017, np.int32))


def test_the_command_prints_sixteen_more_tokens(checkpoint):
    import gpt2

    text = CliRunner().invoke(gpt2.main, [FRANCE.prompt], catch_exceptions=False).output
    assert text.startswith("The capital of France is the capital of the French Republic. The")
    assert len(checkpoint.tokenizer.encode(text.removesuffix("\n")).ids) == len(FRANCE.tokens) + 16


@pytest.mark.parametrize("arguments", [[""], ["Hello", "--tokens", "1024"]])
def test_the_command_refuses_a_text_that_does_not_fit(checkpoint, arguments):
    import gpt2_decode

    result = CliRunner().invoke(gpt2_decode.main, arguments)
    assert result.exit_code == 2
    assert "fits in 1024 tokens" in result.output
