"""Takes a snapshot of all that a Python function can see, to tell whether a trace of it is stale.

That is its closure, its defaults and the globals that it names, and whatever those hold in turn.
Installed libraries are taken not to change. Anything that cannot be looked into is a doubt.
"""

from __future__ import annotations

import dis
import hashlib
import re
import sys
import sysconfig
from enum import Enum
from functools import cache, lru_cache, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from semprog.ir import Op, Program, Value
from semprog.ir.internal import index_of, table_of
from semprog.types import Dim, DType, TensorType

_MAX_ITEMS = 20_000
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_BY_VALUE = (type(None), bool, int, str, bytes, range, Enum, Dim, DType, np.dtype, type(...))
_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
_UPDATE = re.compile(
    r"LOAD_(METHOD|ATTR):(\S+ \+ )?append\b|COPY: LOAD_ATTR|LOAD_CONST:\S+ (COPY|BINARY_OP:\+=)"
)
"""What follows the load of `x` in `x.append(y)`, `x.n += 1`, `x[0] += 1` and `x += 1`."""
_BY_IDENTITY = (TensorType, Program, Op, np.ufunc)


class Doubt(Exception):
    """Something may have changed unseen."""


class Snapshot:
    """Equal `items` mean equal surroundings, for as long as this keeps their objects alive."""

    def __init__(self, thing: object) -> None:
        self.items: list[object] = []
        self.words: set[str] = set()
        """The strings in it and in its code, any of which may name a dimension."""
        self.has_extents = False
        self._seen: dict[int, tuple[int, object]] = {}
        pending = [thing]
        while pending:
            if len(self.items) > _MAX_ITEMS:
                raise Doubt
            pending += self._add(pending.pop())

    def _add(self, thing: Any) -> list[Any]:
        """Notes one thing, and gives its parts."""
        kind, note = type(thing), self.items.append
        self.has_extents |= isinstance(thing, Dim | TensorType | Value)
        if isinstance(thing, _BY_VALUE):
            self.words.update([thing] if isinstance(thing, str) else ())
            note((kind, thing))
        elif isinstance(thing, float | complex | np.generic):
            note((kind, np.asarray(thing).tobytes()))
        elif id(thing) in self._seen:
            note(self._seen[id(thing)][0])
        else:
            self._seen[id(thing)] = len(self._seen), thing
            label, parts = _parts(thing)
            note((kind, label, len(parts)))
            return parts
        return []


def _parts(thing: Any) -> tuple[object, list[Any]]:
    """What tells a thing from others of its class, and what it holds."""
    if isinstance(thing, Value):
        return (id(table_of(thing)), index_of(thing)), [thing.type]
    if isinstance(thing, np.ndarray) and not thing.dtype.hasobject:
        return (thing.dtype, thing.shape, hashlib.sha256(thing.tobytes()).digest()), []
    if isinstance(thing, tuple | list | set | frozenset):
        return None, list(thing)
    if isinstance(thing, dict):
        return None, [*thing.keys(), *thing.values()]
    if isinstance(thing, slice):
        return None, [thing.start, thing.stop, thing.step]
    if isinstance(thing, partial):
        return None, [thing.func, thing.args, thing.keywords]
    if isinstance(thing, MethodType):
        return None, [thing.__func__, thing.__self__]
    if isinstance(thing, BuiltinFunctionType):
        return thing.__name__, [thing.__self__]
    if isinstance(thing, staticmethod | classmethod | property):
        return None, [getattr(thing, "fget", None) or thing.__func__]  # type: ignore[union-attr]
    if isinstance(thing, FunctionType):
        return _function_parts(thing)
    if isinstance(thing, type) and not _is_library(thing.__module__):
        own = (
            x
            for name, x in vars(thing).items()
            if not name.startswith(("__", "_abc")) or name == "__call__"
        )
        return id(thing), [*own, *thing.__bases__]
    if isinstance(thing, (*_BY_IDENTITY, type, ModuleType)) or type(thing).__module__.startswith(
        "jaxlib"
    ):
        return id(thing), []
    if _is_library(type(thing).__module__) and not type(thing).__module__.startswith(
        ("types", "argparse")
    ):
        raise Doubt
    if not hasattr(thing, "__dict__") or any("__slots__" in vars(c) for c in type(thing).__mro__):
        raise Doubt
    return None, [vars(thing), type(thing)]


def _function_parts(function: FunctionType) -> tuple[object, list[Any]]:
    if hasattr(function, "__wrapped__") and _is_library(function.__globals__.get("__name__")):
        return id(function), [function.__wrapped__]
    if str(function.__globals__.get("__name__")).startswith("semprog."):
        return id(function), []
    names, strings = _mentioned(code := function.__code__)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    try:
        seen = [cell.cell_contents for name, cell in cells if name in names]
    except ValueError:  # A variable that is not assigned yet.
        raise Doubt from None
    scope = {} if _is_library(function.__globals__.get("__name__")) else function.__globals__
    seen += [scope[name] for name in names if name in scope]
    modules = (x for x in seen if isinstance(x, ModuleType) and not _is_library(x.__name__))
    members = [vars(module)[name] for module in modules for name in names if name in vars(module)]
    return code, [*seen, *members, function.__defaults__, function.__kwdefaults__, *strings]


@lru_cache(maxsize=1024)
def _mentioned(code: CodeType) -> tuple[dict[str, None], list[str]]:
    """The names that some code reads, and its string literals, with those of the code within it."""
    names, strings, pending = dict[str, None](), [], list[object]([code])
    for constant in pending:
        if isinstance(constant, CodeType):
            steps = list(dis.get_instructions(constant))
            for at, step in enumerate(steps):
                if step.opname in _READS and not _only_updates(steps[at + 1 : at + 3]):
                    names[step.argval] = None
            pending += constant.co_consts
        elif isinstance(constant, tuple):
            pending += constant
        elif isinstance(constant, str):
            strings.append(constant)
    return names, strings


def _only_updates(following: list[dis.Instruction]) -> bool:
    """Whether a variable was loaded only to append to it or count in it, which no trace shows."""
    words = " ".join(f"{step.opname}:{step.argrepr}" for step in following)
    return bool(_UPDATE.match(words))


@cache
def _is_library(module: str | None) -> bool:
    name = module or ""
    if name.partition(".")[0] in ("semprog", *sys.stdlib_module_names):
        return True
    return str(getattr(sys.modules.get(name), "__file__", "")).startswith(_LIBRARIES)
