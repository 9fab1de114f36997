"""These tests need PyTorch, and run only when named: `pytest tests/torch`."""

from pathlib import Path

import pytest

from tests.support import ROOT

HERE = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--torch-samples", type=int, default=3, help="how many samples of each op")
    parser.addoption("--torch-seed", type=int, default=0, help="the seed that chooses them")


def pytest_ignore_collect(collection_path, config):
    named = (config.invocation_params.dir / arg.partition("::")[0] for arg in config.args)
    return None if any(path.resolve().is_relative_to(HERE.resolve()) for path in named) else True


@pytest.fixture(autouse=True)
def seeded_on_one_thread(monkeypatch):
    import torch

    torch.set_num_threads(1)
    torch.manual_seed(0)
    monkeypatch.syspath_prepend(ROOT / "docs/examples")
