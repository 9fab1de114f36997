"""`sp.lower`, which imports JAX only when it is called."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from semprog.backends.tolerances import require_tolerances
from semprog.errors import ArgumentError
from semprog.errors.argument import checked_call, require_type
from semprog.ir.decomposition import expand
from semprog.ir.internal import block_of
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
    check: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
) -> LoweredFunction:
    """A compiled JAX function that computes what `sp.evaluate` does, and is called like it.

    It runs on `device`, or on `mesh` with the inputs named in `shardings` split and the others
    repeated. The buffers of the inputs named in `donate` may be reused for outputs.

    Each set of sizes compiles once. With `pad`, bounded dimensions are padded to a few sizes: 16,
    64, 256 and so on for True, or those listed, for all or by name. The bound is always among them.

    With `check`, the first direct call at each set of sizes also runs `sp.evaluate`, and raises
    `ExecutionError.BackendMismatch` if they differ by more than `rtol`, `atol` and rounding allow.
    """
    from semprog.backends.jax import donation, function, placement  # noqa: PLC0415
    from semprog.backends.jax.padding import function as padded  # noqa: PLC0415
    from semprog.backends.jax.padding import plan  # noqa: PLC0415

    require_tolerances(rtol, atol)
    if not require_type(check, bool, "check") and (rtol, atol) != (None, None):
        raise ArgumentError.Signature("sp.lower", "rtol and atol need check=True")
    tolerances = (rtol, atol) if check else None
    where = placement.Placement.of(as_program(program), device, mesh, shardings)
    program = expand(program, keep=["lower"])
    plan.require_maskable(program)
    buckets = plan.choose_buckets(program, pad)
    donated = donation.choose(program, donate, buckets)
    if buckets or block_of(program).cut_count:
        return padded.PaddedFunction(program, where, donated, tolerances, buckets)
    return function.LoweredFunction(program, where, donated, tolerances)
