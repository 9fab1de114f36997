"""Lets an error carry a small program that shows it, which is made only if someone asks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from semprog.debug import Reproducer
    from semprog.ir import Program


class Reproducible:
    @property
    def reproducer(self) -> Reproducer | None:
        """The smallest program that `debug.shrink` finds with this fault. A pickle has none."""
        own = vars(self)
        if "reproducer" not in own and "_shrink" in own:
            own["reproducer"] = import_module("semprog.debug.shrinking").smallest(*own["_shrink"])
        return own.get("reproducer")


_Error = TypeVar("_Error", bound=Reproducible)


def reproducible(
    error: _Error, program: Program, fails: Callable[..., object], given: Mapping[str, Any]
) -> _Error:
    """The error, whose reproducer is what `program` shrinks to, from these inputs by name."""
    vars(error)["_shrink"] = program, fails, given
    return error
