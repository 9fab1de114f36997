"""Makes a module answer a name that it lacks with the nearest that it has."""

import sys
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial
from types import ModuleType
from typing import NoReturn


def suggest_names(package: str, alias: str) -> None:
    """Gives suggestions to a package that users call `alias`, and to its public modules."""
    modules = dict(_modules(sys.modules[package], alias))
    for path, module in modules.items():
        vars(module).setdefault("__getattr__", partial(_missing, modules, path))


def _modules(module: ModuleType, path: str) -> Iterator[tuple[str, ModuleType]]:
    yield path, module
    for name in module.__all__:
        if isinstance(inner := getattr(module, name), ModuleType):
            yield from _modules(inner, f"{path}.{name}")


def _missing(modules: dict[str, ModuleType], path: str, name: str) -> NoReturn:
    message = f"module {modules[path].__name__!r} has no attribute {name!r}"
    if not name.startswith("_"):
        own_last = sorted(modules, key=path.__eq__)
        known = {each.lower(): f"{p}.{each}" for p in own_last for each in modules[p].__all__}
        for near in get_close_matches(name[:100].lower(), known, n=1, cutoff=0.75):
            message += f"; did you mean {known[near]}?"
    raise AttributeError(message, name=name)  # Without `obj`, Python adds no second suggestion.
