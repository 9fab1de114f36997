"""JAX's own primitive harnesses run only when this folder is named: `pytest tests/harnesses`."""

from pathlib import Path

HERE = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--all-harnesses", action="store_true", help="run every case, not a sample")
    parser.addoption("--harness-seed", type=int, default=0, help="the seed of the sample")


def pytest_ignore_collect(collection_path, config):
    named = (config.invocation_params.dir / arg.partition("::")[0] for arg in config.args)
    return None if any(path.resolve().is_relative_to(HERE.resolve()) for path in named) else True
