"""Transforms that differentiate. They import JAX only when they run."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from semprog.errors.argument import checked_call, require_type
from semprog.ir import Program
from semprog.transforms.context import Context, Transform
from semprog.transforms.functions import checked_transform
from semprog.transforms.outputs import Nested

Mode = Literal["grad", "vjp", "jvp"]


def _transform(mode: Mode, wrt: str | Iterable[str] | None, with_outputs: bool) -> Transform:
    require_type(with_outputs, bool, "with_outputs")
    listed = [wrt] if isinstance(wrt, str) else require_type(wrt, Iterable | None, "wrt")
    names = None if listed is None else [require_type(n, str, "each name in wrt") for n in listed]
    if names and isinstance(wrt, set | frozenset):
        names.sort()  # The order of the added inputs must not depend on hashing.

    def transform(ctx: Context, program: Program) -> Nested:
        from semprog.transforms.differentiation import differentiate  # noqa: PLC0415

        return differentiate(ctx, program, mode, names, with_outputs)

    transform.__name__ = mode
    return checked_transform(transform, f"transforms.{mode}(...)")


@checked_call
def grad(wrt: str | Iterable[str] | None = None, *, with_outputs: bool = False) -> Transform:
    """A transform that gives the gradients of a program's one real scalar output, as a dict.

    `wrt` names inputs, bound or not, or nested arguments; by default, each unbound float or
    complex input. With `with_outputs`, the result is `(outputs, derivatives)`.
    """
    return _transform("grad", wrt, with_outputs)


@checked_call
def vjp(wrt: str | Iterable[str] | None = None, *, with_outputs: bool = False) -> Transform:
    """Like `grad`, for any outputs. Each float or complex output `i` adds `cotangent.i`."""
    return _transform("vjp", wrt, with_outputs)


@checked_call
def jvp(wrt: str | Iterable[str] | None = None, *, with_outputs: bool = False) -> Transform:
    """A transform that gives the outputs' tangents. Each input `x` in `wrt` adds `tangent.x`."""
    return _transform("jvp", wrt, with_outputs)
