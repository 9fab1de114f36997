"""Exports a program as StableHLO that JAX can run without semprog."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import jax

from semprog.backends.jax.compiled import Compiled, compile_program
from semprog.backends.jax.placement import Placement
from semprog.backends.jax.symbolic import SymbolicSizes
from semprog.errors import ArgumentError, LoweringError, SemprogError
from semprog.ir import Program
from semprog.ir.internal import block_of, signature_of
from semprog.ir.nests import Tree
from semprog.ir.verifier import verify_tensors
from semprog.types import Guard
from semprog.types.dims import (
    dim,
    dimensions,
    from_poly,
    map_guard,
    normal_form,
    proves,
    substitute,
    tidied,
)

_PLATFORMS = ["cpu", "cuda", "rocm", "tpu"]
_INCONCLUSIVE = re.compile(r"comparison '(.+?)' ([<>]=?) '(.+?)' is inconclusive")


def export(
    program: Program,
    placement: Placement,
    platforms: Sequence[str] | None,
) -> jax.export.Exported:
    """A function of the unbound inputs, flat. Bounds and guards become JAX's own shape checks."""
    # One device is no part of an artifact, but the way that a mesh splits it is.
    placement = placement if placement.outputs is None else Placement()
    compiled = compile_program(Compiled, program, placement, (), False)
    shardings = dict(zip(block_of(program).inputs, placement.inputs or (), strict=False))
    if block_of(program).cut_count:
        raise LoweringError.NotExportable(program.name, "it has extents that depend on data")
    if compiled.uses_host:
        raise LoweringError.NotExportable(program.name, "it has ops that run on the host")
    if platforms is not None and not _are_platforms(platforms):
        expected = f"a list of names among {_PLATFORMS}"
        raise ArgumentError.InvalidValue("platforms", expected, repr(platforms))
    fixed = verify_tensors(block_of(program), program.bindings)
    dims = [d for d in block_of(program).dimensions() if d.name not in fixed]
    guards: list[Guard] = [map_guard(g, lambda e: substitute(e, fixed)) for g in program.guards]
    unbound = [x for x in program.inputs if x.name not in program.bindings]

    def function(*arrays: jax.Array) -> Any:
        given = {
            **program.bindings,
            **{x.name or "": a for x, a in zip(unbound, arrays, strict=True)},
        }
        outputs = compiled.nested(*(given[x.name or ""] for x in program.inputs))
        return (
            program.unflatten(outputs) if _is_plain(signature_of(program).nest) else tuple(outputs)
        )

    def attempt(sizes: SymbolicSizes) -> jax.export.Exported:
        described = [
            jax.ShapeDtypeStruct(
                [sizes.size(substitute(extent, fixed)) for extent in x.shape],
                x.dtype.storage,
                sharding=shardings.get(x.name or ""),
            )
            for x in unbound
        ]
        return jax.export.export(jax.jit(function), platforms=platforms)(*described)

    with compiled.scope():
        facts, sizes = list(map(_within_range, guards)), SymbolicSizes(dims)
        while True:  # JAX is told each relation that it stops at, if that can be proved here.
            try:
                return attempt(sizes := SymbolicSizes(dims, facts))
            except SemprogError:
                raise
            except Exception as error:  # JAX has no one class for what it cannot export.
                fact = _answer(str(error), sizes, guards)
                if fact is None or fact in facts:
                    said = sizes.renamed(str(error).partition("\nThis error")[0])
                    raise LoweringError.NotExportable(program.name, f"JAX says: {said}") from error
                facts.append(fact)


def _within_range(guard: Guard) -> Guard:
    """A guard that implies this one, and whose limit fits the 32 bits that JAX's sizes may have."""
    poly, equality = normal_form(guard)
    excess = dict(poly).get((), 0) - (2**31 - 1)
    return guard if equality or excess <= 0 else tidied(Guard(from_poly(poly), ">=", excess))


def _answer(message: str, sizes: SymbolicSizes, guards: Sequence[Guard]) -> Guard | None:
    """What is proved about the comparison that JAX's message calls inconclusive."""
    if (asked := _INCONCLUSIVE.search(message)) is None:
        return None
    lhs, rhs = sizes.parse(asked[1]), sizes.parse(asked[3])
    low, high = (lhs, rhs) if asked[2] in ("<=", ">") else (rhs, lhs)
    known = [map_guard(guard, lambda e: substitute(e, sizes.solved)) for guard in guards]
    answers = Guard(low, "<=", high), Guard(low, ">=", high + 1)
    return next((fact for fact in answers if _follows(fact, known)), None)


def _follows(fact: Guard, guards: Sequence[Guard]) -> bool:
    """Whether an inequality holds, by itself or by one of the guards, if no size is zero."""
    margin = from_poly(normal_form(fact)[0])
    slacks = [0, *(from_poly(normal_form(guard)[0]) for guard in guards)]
    dims = dimensions([margin, *slacks])
    least = {d: max([1, *(d - s for s in slacks if isinstance(d - s, int))]) for d in dims}
    shifted = {d.name or "": dim(d.name or "") + low for d, low in least.items()}
    differences = [margin - slack for slack in slacks]
    return any(proves(e, ">=", 0) or proves(substitute(e, shifted), ">=", 0) for e in differences)


def _are_platforms(names: object) -> bool:
    return isinstance(names, Sequence) and bool(names) and all(n in _PLATFORMS for n in names)


def _is_plain(nest: object) -> bool:
    """Whether a nest has only containers that JAX can serialise in any process."""
    return isinstance(nest, Tree) and nest.named is None and all(map(_is_plain, nest.children))
