"""Exports a program as StableHLO that JAX can run without semprog."""

from __future__ import annotations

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
from semprog.types.dims import map_guard, substitute

_PLATFORMS = ["cpu", "cuda", "rocm", "tpu"]


def export(
    program: Program,
    placement: Placement,
    platforms: Sequence[str] | None,
) -> jax.export.Exported:
    """A function of the unbound inputs, flat. Bounds and guards become JAX's own shape checks."""
    # One device is no part of an artifact, but the way that a mesh splits it is.
    placement = placement if placement.outputs is None else Placement()
    compiled = compile_program(Compiled, program, placement, ())
    shardings = dict(zip(block_of(program).inputs, placement.inputs or (), strict=False))
    if block_of(program).cut_count:
        raise LoweringError.NotExportable(program.name, "it has extents that depend on data")
    if compiled.uses_host:
        raise LoweringError.NotExportable(program.name, "it has ops that run on the host")
    if platforms is not None and not _are_platforms(platforms):
        expected = f"a list of names among {_PLATFORMS}"
        raise ArgumentError.InvalidValue("platforms", expected, repr(platforms))
    fixed = verify_tensors(block_of(program), program.bindings)
    dims = [dim for dim in block_of(program).dimensions() if dim.name not in fixed]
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

    try:
        sizes = SymbolicSizes(dims, guards)
        described = [
            jax.ShapeDtypeStruct(
                [sizes.size(substitute(extent, fixed)) for extent in x.shape],
                x.dtype.storage,
                sharding=shardings.get(x.name or ""),
            )
            for x in unbound
        ]
        with compiled.scope():
            return jax.export.export(jax.jit(function), platforms=platforms)(*described)
    except SemprogError:
        raise
    except Exception as error:  # JAX has no one class for what it cannot export.
        raise LoweringError.NotExportable(program.name, f"JAX says: {error}") from error


def _are_platforms(names: object) -> bool:
    return isinstance(names, Sequence) and bool(names) and all(n in _PLATFORMS for n in names)


def _is_plain(nest: object) -> bool:
    """Whether a nest has only containers that JAX can serialise in any process."""
    return isinstance(nest, Tree) and nest.named is None and all(map(_is_plain, nest.children))
