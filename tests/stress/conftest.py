"""The stress tests are quick by default. `pytest tests/stress --full` runs them at full size."""

import gc
import sys
from functools import lru_cache
from types import SimpleNamespace

import pytest

from semprog._cache import Cache

SIZES = {  # Quick, and full.
    "thread_rounds": (6, 30),
    "thread_compilations": (1, 8),
    "cycles": (240, 10_000),
    "lowerings": (15, 500),
    "chain": (2_000, 1_000_000),
    "parsed_chain": (1_200, 20_000),
    "jax_chain": (300, 3_000),
    "width": (20, 100),
    "depth": (14, 50),
    "interrupts": (20, 300),
}

BOUNDS = {"semprog.backends.jax.function.CHECKED_CALLS": 2}


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the stress tests at full size")


@pytest.fixture(scope="session")
def size(request):
    full = request.config.getoption("--full", default=False)
    return SimpleNamespace(**{name: sizes[full] for name, sizes in SIZES.items()})


@pytest.fixture
def small_caches(monkeypatch):
    """Shrinks each bounded cache, so that it is always full. An unbounded one stays as it is."""
    for name, bound in BOUNDS.items():
        monkeypatch.setattr(name, bound)
    for cache in [item for item in gc.get_objects() if type(item) is Cache]:
        cache.clear()
        monkeypatch.setattr(cache, "capacity", 2)
    modules = [module for name, module in sys.modules.items() if name.startswith("semprog.")]
    for module in modules:
        for name, item in list(vars(module).items()):
            if hasattr(type(item), "cache_info") and item.cache_info().maxsize:
                monkeypatch.setattr(module, name, lru_cache(4)(item.__wrapped__))
