"""Where a node came from: its line in the model's source, and the modules that were running."""

from __future__ import annotations

import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from semprog.errors import Location

_FRAME = re.compile(r'File "([^"<][^"]*)", line (\d+)')
_TORCH = Path(torch.__file__).parent


class Module(NamedTuple):
    """One call of a submodule."""

    call: str
    path: str
    label: str


def modules_of(node: Any) -> list[Module]:
    """The outermost first. The model itself is not one."""
    stack = node.meta.get("nn_module_stack") or {}
    found = [Module(key, path, _class_name(cls)) for key, (path, cls) in stack.items()]
    return [module for module in found if module.path and not module.call.startswith("_empty")]


def _class_name(cls: Any) -> str:
    return str(getattr(cls, "__name__", cls)).rpartition(".")[2]


def relative_scope(path: str, outer: str) -> str:
    """A module's path as a scope, within that of an outer module."""
    return "" if path == outer else path.removeprefix(f"{outer}.").replace(".", "/")


def location_of(node: Any) -> Location | None:
    return _innermost(node.meta.get("stack_trace") or "")


@lru_cache(maxsize=1024)
def _innermost(trace: str) -> Location | None:
    """The last frame outside PyTorch."""
    frames = [Location(file, int(line)) for file, line in _FRAME.findall(trace)]
    return next((x for x in reversed(frames) if not Path(x.file).is_relative_to(_TORCH)), None)
