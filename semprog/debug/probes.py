"""Printing and checking, at once for an array and as an op for a value.

The ops have no results, so they stand outside the flow of data. Their effect keeps them in the
program, and in order.
"""

from __future__ import annotations

import builtins
from dataclasses import dataclass
from typing import TypeVar

from numpy.typing import ArrayLike

from semprog.debug.summary import inspect
from semprog.errors import CheckError
from semprog.errors.argument import checked_call, require_type
from semprog.errors.escaping import printable_lines
from semprog.ir import Alias, Effect, ExtensionOp, Resource, Value
from semprog.ir.arrays import Array
from semprog.ir.builder import builder_for
from semprog.types import TensorType

_T = TypeVar("_T", bound=Value | ArrayLike)


class _Probe(ExtensionOp):
    arity, result_count = 1, 0

    def effects(self) -> list[Effect]:
        """A write to the console, which orders all probes."""
        return [Effect.write(Resource("semprog.debug.console.v1"))]

    def aliases(self) -> list[Alias]:
        """None, since there is no result."""
        return []

    def infer(self, x: TensorType) -> list[TensorType]:
        """No result, for an operand of any type."""
        return []


@dataclass(frozen=True)
class Print(_Probe):
    """The op that `debug.print` adds."""

    family = "semprog.debug.print.v1"
    label: str
    """What the line starts with."""

    def evaluate(self, x: Array) -> list[Array]:
        """Prints the label and the operand's statistics."""
        print(self.label, x)
        return []


@dataclass(frozen=True)
class CheckFinite(_Probe):
    """The op that `debug.check_finite` adds."""

    family = "semprog.debug.check_finite.v1"
    context: str
    """What the error calls the operand."""

    def evaluate(self, x: Array) -> list[Array]:
        """Raises `CheckError.NonFinite` unless the operand is finite."""
        check_finite(x, self.context)
        return []


@checked_call
def print(label: str, x: _T, /) -> _T:
    """Prints `label` and `inspect(x)` on standard output, and gives `x`.

    For a value, it also adds an op that prints the array's statistics each time that it runs.
    """
    require_type(label, str, "label")
    if isinstance(x, Value):
        builder_for([x], "debug.print").add_op(Print(label), x)
    builtins.print(f"{printable_lines(label)}: {inspect(x)}", flush=True)
    return x


@checked_call
def check_finite(x: _T, /, context: str = "check_finite") -> _T:
    """Gives `x`, or raises `CheckError.NonFinite` if it holds a NaN or an infinity.

    For a value, it adds an op that makes the check each time that it runs. `context` starts the
    error's message.
    """
    require_type(context, str, "context")
    if isinstance(x, Value):
        builder_for([x], "debug.check_finite").add_op(CheckFinite(context), x)
        return x
    found = inspect(x)
    if found.nan_count or found.inf_count:
        raise CheckError.NonFinite(context, found.nan_count, found.inf_count, found.total)
    return x
