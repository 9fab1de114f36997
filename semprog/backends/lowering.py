"""`sp.lower`, which imports JAX only when it is called."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from semprog.ir.program import Program, as_program

if TYPE_CHECKING:
    import jax

    from semprog.backends.jax.function import LoweredFunction


def lower(
    program: Program,
    *,
    device: jax.Device | None = None,
    mesh: jax.sharding.Mesh | None = None,
    shardings: Mapping[str, jax.sharding.PartitionSpec] | None = None,
    donate: str | Iterable[str] = (),
) -> LoweredFunction:
    """A compiled JAX function that computes what `sp.evaluate` does, and is called like it.

    It runs on `device`, or on `mesh` with the inputs named in `shardings` split and the others
    repeated. The buffers of the inputs named in `donate` may be reused for outputs.
    """
    from semprog.backends.jax.function import LoweredFunction  # noqa: PLC0415
    from semprog.backends.jax.placement import Placement  # noqa: PLC0415

    placement = Placement.of(as_program(program), device, mesh, shardings)
    return LoweredFunction(program, placement, donate)
