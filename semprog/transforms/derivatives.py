"""Transforms that differentiate, and the one that batches."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal

from semprog.autodiff.batchers import batched
from semprog.autodiff.batching import Batching
from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call, require_type
from semprog.frontends.lowered import rule_of_lowering
from semprog.ir import Program
from semprog.ir.internal import block_of, signature_of, table_of
from semprog.ir.views import weight_flags
from semprog.transforms.context import Context, Transform, ledger_of
from semprog.transforms.differentiation import differentiate
from semprog.transforms.functions import checked_transform
from semprog.transforms.outputs import Nested
from semprog.types import ExtentLike
from semprog.types.dims import as_extent

Mode = Literal["grad", "vjp", "jvp"]


def _names(given: str | Iterable[str], argument: str) -> list[str]:
    listed = [given] if isinstance(given, str) else require_type(given, Iterable, argument)
    names = [require_type(name, str, f"each name in {argument}") for name in listed]
    # The order of the added inputs must not depend on hashing.
    return sorted(names) if isinstance(given, set | frozenset) else names


def _transform(
    mode: Mode, wrt: str | Iterable[str] | None, with_outputs: bool, has_aux: bool = False
) -> Transform:
    options = (
        require_type(with_outputs, bool, "with_outputs"),
        require_type(has_aux, bool, "has_aux"),
    )
    names = None if wrt is None else _names(wrt, "wrt")

    def transform(ctx: Context, program: Program) -> Nested:
        return differentiate(ctx, program, mode, names, *options)

    transform.__name__ = mode
    return checked_transform(transform, f"transforms.{mode}(...)")


@checked_call
def grad(
    wrt: str | Iterable[str] | None = None, *, with_outputs: bool = False, has_aux: bool = False
) -> Transform:
    """A transform that gives the gradients of a program's one real scalar output, as a dict.

    `wrt` names inputs, bound or not, or nested arguments; by default, each unbound float or
    complex input. With `with_outputs`, the result is `(outputs, derivatives)`. With `has_aux`, the
    program gives `(scalar, aux)`, and without `with_outputs` the result is `(derivatives, aux)`.
    """
    return _transform("grad", wrt, with_outputs, has_aux)


@checked_call
def vjp(wrt: str | Iterable[str] | None = None, *, with_outputs: bool = False) -> Transform:
    """Like `grad`, for any outputs. Each float or complex output `i` adds `cotangent.i`."""
    return _transform("vjp", wrt, with_outputs)


@checked_call
def jvp(wrt: str | Iterable[str] | None = None, *, with_outputs: bool = False) -> Transform:
    """A transform that gives the outputs' tangents. Each input `x` in `wrt` adds `tangent.x`."""
    return _transform("jvp", wrt, with_outputs)


@checked_call
def vmap(inputs: str | Iterable[str], *, dim: ExtentLike = "batch") -> Transform:
    """A transform that adds a leading axis of extent `dim` to these inputs and to every output."""
    names, size = _names(inputs, "inputs"), as_extent(dim)
    if not names:
        raise ArgumentError.InvalidValue("inputs", "at least one name", repr(inputs))

    def vmap(ctx: Context, program: Program) -> Nested:
        builder, block, signature = ctx.builder, block_of(program), signature_of(program)
        chosen = {program.input(x).name for name in names for x in signature.selected(name)}
        table_of(builder).scope.declare(block.dimensions(), table_of(builder).here())
        batch, items = table_of(builder).scope.resolve(size), []
        for x in program.inputs:
            name = x.name or ""
            own = builder.input(name, x.dtype[batch, *x.shape] if name in chosen else x.type)
            items.append((own, name in chosen))
            if name in chosen:
                ctx.release(x)  # Its binding has no batch.
            elif name in program.bindings:
                builder.bind(
                    own, program.bindings[name], weight=weight_flags(program.bindings)[name]
                )
        # A batching rule stands in for its op, effects included.
        ledger_of(ctx).release_effects(block.all_nodes())
        results = Batching(rule_of_lowering, batch).outputs(block, items)
        return Nested([batched(y, batch) for y in results], signature.nest)

    return checked_transform(vmap, "transforms.vmap(...)")
