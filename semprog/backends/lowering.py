"""`sp.lower`, which imports JAX only when it is called."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from semprog.errors.argument import checked_call
from semprog.ir.decomposition import expand
from semprog.ir.program import Program, as_program

if TYPE_CHECKING:
    import jax

    from semprog.backends.jax.function import LoweredFunction


@checked_call
def lower(
    program: Program,
    *,
    device: jax.Device | None = None,
    mesh: jax.sharding.Mesh | None = None,
    shardings: Mapping[str, jax.sharding.PartitionSpec] | None = None,
    donate: str | Iterable[str] = (),
    pad: bool | Iterable[int] | Mapping[str, Iterable[int]] = False,
) -> LoweredFunction:
    """A compiled JAX function that computes what `sp.evaluate` does, and is called like it.

    It runs on `device`, or on `mesh` with the inputs named in `shardings` split and the others
    repeated. The buffers of the inputs named in `donate` may be reused for outputs.

    Each set of sizes compiles once. With `pad`, bounded dimensions are padded to a few sizes: 16,
    64, 256 and so on for True, or those listed, for all or by name. The bound is always among them.
    """
    from semprog.backends.jax import donation, function, placement  # noqa: PLC0415
    from semprog.backends.jax.padding import function as padded  # noqa: PLC0415
    from semprog.backends.jax.padding import plan  # noqa: PLC0415

    where = placement.Placement.of(as_program(program), device, mesh, shardings)
    program = expand(program, keep=["lower"])
    plan.require_maskable(program)
    buckets = plan.choose_buckets(program, pad)
    donated = donation.choose(program, donate, buckets)
    if buckets or program._cuts:
        return padded.PaddedFunction(program, where, donated, buckets)
    return function.LoweredFunction(program, where, donated)
