"""Tells a rule that is defined again, as when a notebook cell is run twice, from another rule."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any


def same_rule(first: Callable[..., Any], second: Callable[..., Any]) -> bool:
    """Whether two rules have the same instructions, and hold the same numbers and strings."""
    return _code(first) == _code(second)


def _code(rule: Callable[..., Any]) -> object:
    if isinstance(rule, partial):
        return _code(rule.func), _plain([*rule.args, *rule.keywords.values()])
    if inspect.ismethod(rule):
        return _code(rule.__func__)
    if not inspect.isfunction(rule):
        return rule
    given = [*(rule.__defaults__ or ()), *(rule.__kwdefaults__ or {}).values()]
    for cell in rule.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            given.append(cell.cell_contents)
    return _instructions(rule.__code__), _plain(given)


def _plain(given: Iterable[object]) -> list[str]:
    """The numbers and strings that a rule holds. Other objects are its state."""
    return [repr(item) for item in given if isinstance(item, int | float | complex | str)]


def _instructions(code: CodeType) -> object:
    constants = [_instructions(c) if inspect.iscode(c) else repr(c) for c in code.co_consts]
    return code.co_code, code.co_names, constants
