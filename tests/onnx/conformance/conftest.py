"""ONNX's node cases and whole models. They run only when named: `pytest tests/onnx/conformance`."""

from pathlib import Path

HERE = Path(__file__).parent


def pytest_addoption(parser):
    parser.addoption("--all-on-jax", action="store_true", help="run every case on JAX too")
    parser.addoption("--onnx-seed", type=int, default=0, help="the seed of the sample for JAX")


def pytest_ignore_collect(collection_path, config):
    named = (config.invocation_params.dir / arg.partition("::")[0] for arg in config.args)
    return None if any(path.resolve().is_relative_to(HERE.resolve()) for path in named) else True
