"""Takes a snapshot of all that a Python function can see, to tell whether a trace of it is stale.

That is its closure, its defaults and the globals that it names, and whatever those hold in turn.
Installed libraries are taken not to change, except for clocks, generators and the like. Those, and
anything that cannot be looked into, are a doubt.
"""

from __future__ import annotations

import dis
import hashlib
import re
import sys
import sysconfig
from enum import Enum
from functools import cache, lru_cache, partial
from logging import Logger
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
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
_DESCRIPTORS = (GetSetDescriptorType, MemberDescriptorType, type(vars(dis.Positions)["lineno"]))
_BY_IDENTITY = (TensorType, Program, Op, np.ufunc, Logger, type, ModuleType, *_DESCRIPTORS)
_VOLATILE = {"datetime", "numpy.random", "os", "posix", "random", "secrets", "time", "uuid"}
"""Libraries whose answers change."""
_REFLECTION = {"eval", "exec", "globals", "__import__", "import_module"}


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
    if isinstance(thing, tuple | list | set | frozenset | dict):
        items = [*thing, *thing.values()] if isinstance(thing, dict) else list(thing)
        if type(thing).__module__ == "builtins":
            return None, items
        own = (getattr(thing, name, None) for name in ("__dict__", "default_factory", "__class__"))
        return None, [*items, *own]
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
    if isinstance(thing, ModuleType) and thing.__name__ in _VOLATILE:
        raise Doubt
    if isinstance(thing, ModuleType) and not _is_library(thing.__name__):
        return id(thing), _members(thing)
    if isinstance(thing, type) and not _is_library(thing.__module__):
        return id(thing), [*_members(thing), *thing.__bases__]
    home = type(thing).__module__
    if isinstance(thing, _BY_IDENTITY) or home.startswith("jaxlib"):
        return id(thing), []
    if _is_library(home) and not home.startswith(("types", "argparse")):
        raise Doubt
    if not hasattr(thing, "__dict__") or any("__slots__" in vars(c) for c in type(thing).__mro__):
        raise Doubt
    return None, [vars(thing), type(thing)]


def _members(owner: object) -> list[Any]:
    """What a class or a module defines, without Python's own records."""
    items = vars(owner).items()
    return [x for k, x in items if not k.startswith(("__", "_abc")) or isinstance(x, FunctionType)]


def _function_parts(function: FunctionType) -> tuple[object, list[Any]]:
    code, home = function.__code__, str(function.__globals__.get("__name__"))
    if hasattr(function, "__wrapped__") and _is_library(home):
        return id(function), [vars(function)]
    if home.startswith("semprog.") or code.co_qualname.startswith("__create_fn__"):
        return id(function), []  # The second kind is what `dataclass` writes.
    names, imports, strings = _mentioned(code)
    cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
    try:
        closure = {name: cell.cell_contents for name, cell in cells if name in names}
    except ValueError:  # A variable that is not assigned yet.
        raise Doubt from None
    scope = {} if _is_library(home) else function.__globals__
    read = [(name, each[name]) for each in (closure, scope) for name in names if name in each]
    seen = [x for name, x in read if not (names[name] == "append" and type(x) is list)]
    if not _is_library(home):
        if not _REFLECTION.isdisjoint(names) or any(name not in sys.modules for name in imports):
            raise Doubt
        seen += map(sys.modules.get, imports)
        seen += [np.random] if "random" in names and any(x is np for x in seen) else []
    defaults = function.__defaults__, function.__kwdefaults__
    return code, [*seen, *defaults, vars(function), *strings]


@lru_cache(maxsize=1024)
def _mentioned(code: CodeType) -> tuple[dict[str, str], list[str], list[str]]:
    """How some code uses each name, what it imports, and its strings, with the code within it."""
    names, imports, strings, pending = dict[str, str](), [], [], list[object]([code])
    for constant in pending:
        if isinstance(constant, CodeType):
            steps = list(dis.get_instructions(constant))
            for at, step in enumerate(steps):
                if step.opname == "IMPORT_NAME":
                    imports.append(step.argval)
                elif step.opname in _READS and (use := _use(steps[at + 1 : at + 3])) != "count":
                    names[step.argval] = use if names.get(step.argval, use) == use else "read"
            pending += constant.co_consts
        elif isinstance(constant, tuple):
            pending += constant
        elif isinstance(constant, str):
            strings.append(constant)
    return names, imports, strings


def _use(following: list[dis.Instruction]) -> str:
    """Why a variable was loaded. No trace shows a count, or what is appended to a list."""
    found = _UPDATE.match(" ".join(f"{step.opname}:{step.argrepr}" for step in following))
    return "read" if found is None else "append" if found[1] else "count"


@cache
def _is_library(module: str | None) -> bool:
    name = module or ""
    if name.partition(".")[0] in ("semprog", *sys.stdlib_module_names):
        return True
    return str(getattr(sys.modules.get(name), "__file__", "")).startswith(_LIBRARIES)
