"""Each op of PyTorch's `op_db` with f32 samples agrees with PyTorch, or is listed as refused."""

import random
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest
import torch

from semprog.errors import FrontendError
from tests.torch.samples_support import OPS, TOLERANCES, check, chosen

LINES = (Path(__file__).parent / "refused.txt").read_text().splitlines()
REFUSED = {line for line in LINES if line and not line.startswith("#")}
PASSING = [name for name in OPS if name not in REFUSED]
REFUSALS = FrontendError.Untranslatable, FrontendError.ExportFailed
OTHER_DTYPES = torch.int64, torch.bool, torch.bfloat16, torch.complex64


@pytest.fixture
def samples(request):
    count, seed = (request.config.getoption(f"--torch-{name}") for name in ("samples", "seed"))
    return lambda name, dtype=torch.float32: chosen(name, count, seed, dtype)


def test_most_ops_pass():
    assert set(OPS) >= REFUSED and len(PASSING) >= 550


@pytest.mark.parametrize("name", PASSING)
def test_op(name, samples, request):
    is_usual = [request.config.getoption(f"--torch-{x}") for x in ("samples", "seed")] == [3, 0]
    with nullcontext() if is_usual else suppress(*REFUSALS):  # The list is for the usual samples.
        check(name, samples(name))


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_refused_op(name):
    with pytest.raises(REFUSALS):
        check(name, chosen(name, 3, 0))


@pytest.mark.parametrize("name", random.Random(0).sample(PASSING, 40))
def test_op_on_jax(name):
    check(name, chosen(name, 3, 0), on_jax=True)


ARITHMETIC = "add div.floor_rounding eq mul pow sum where"


@pytest.mark.parametrize("dtype", OTHER_DTYPES, ids=str)
def test_other_dtypes(dtype, samples):
    for name in ARITHMETIC.split():
        if dtype in OPS[name].supported_dtypes("cpu"):
            check(name, samples(name, dtype), tolerance=TOLERANCES.get(dtype, 2e-4))
