"""`sp.lower`, which imports JAX only when it is called."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, cast

from semprog._cache import Cache
from semprog.autodiff.wrapping import for_jax
from semprog.backends.tolerances import require_tolerances
from semprog.errors import ArgumentError, LoweringError
from semprog.errors.argument import checked_call, require_type
from semprog.ir.builder import copied
from semprog.ir.calls import alone
from semprog.ir.copying import Copy
from semprog.ir.internal import block_of, signature_of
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
    regions: bool = False,
) -> LoweredFunction:
    """A compiled JAX function that computes what `sp.evaluate` does, and is called like it.

    It runs on `device`, or on `mesh` with the inputs named in `shardings` split and the others
    repeated. The buffers of the inputs named in `donate` may be reused for outputs.

    Each set of sizes compiles once. With `pad`, bounded dimensions are padded to a few sizes: 16,
    64, 256 and so on for True, or those listed, for all or by name. The bound is always among them.

    With `check`, the first direct call at each set of sizes also runs `sp.evaluate`, and raises
    `ExecutionError.BackendMismatch` if they differ by more than `rtol`, `atol` and rounding allow.

    With `regions`, repeated blocks are found and each is compiled once, so that a deep program
    starts sooner. A direct call runs them in turn.
    """
    from semprog.backends.jax import donation, function, placement  # noqa: PLC0415
    from semprog.backends.jax.padding import function as padded  # noqa: PLC0415
    from semprog.backends.jax.padding import plan  # noqa: PLC0415

    require_tolerances(rtol, atol)
    require_type(regions, bool, "regions")
    if not require_type(check, bool, "check") and (rtol, atol) != (None, None):
        raise ArgumentError.Signature("sp.lower", "rtol and atol need check=True")
    tolerances = (rtol, atol) if check else None
    if signature_of(program := alone(as_program(program))).size_keywords:
        options: Any = {"device": device, "mesh": mesh, "shardings": shardings, "donate": donate}
        at_sizes = partial(
            lower, pad=pad, check=check, rtol=rtol, atol=atol, regions=regions, **options
        )
        return cast("LoweredFunction", _BySizes(program, at_sizes))
    where = placement.Placement.of(program, device, mesh, shardings)
    program = for_jax(where.without_other_meshes(program))
    plan.require_maskable(program)
    buckets = plan.choose_buckets(program, pad)
    donated = donation.choose(program, donate, buckets)
    if buckets or block_of(program).cut_count:
        return padded.PaddedFunction(program, where, donated, tolerances, regions, buckets)
    return function.LoweredFunction(program, where, donated, tolerances, regions)


class _BySizes:
    """A lowered body whose call names the sizes of some dimensions. Each set is lowered apart."""

    def __init__(self, program: Program, lower: Callable[[Program], LoweredFunction]) -> None:
        self._program, self._lower = program, lower
        self.bindings, self.weights = program.bindings, program.weights
        self._lowered = Cache[object, "LoweredFunction"](64)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        signature = signature_of(self._program)
        function = self._at(signature.check(signature.match(args, kwargs)))
        return function(*args, **self._others(kwargs))

    def stablehlo(self, /, **dims: int) -> str:
        signature_of(self._program).require_all(block_of(self._program).inputs, dims)
        return self._at(dims).stablehlo(**self._others(dims))

    def export(self, *, platforms: object = None) -> NoReturn:
        raise LoweringError.NotExportable(self._program.name, "a call must name some of its sizes")

    def _others(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        sizes = signature_of(self._program).size_keywords
        return {name: item for name, item in keywords.items() if name not in sizes}

    def _at(self, given: Mapping[str, int]) -> LoweredFunction:
        sizes = {name: given[name] for name in signature_of(self._program).size_keywords}
        if (function := self._lowered.get(key := tuple(sizes.values()))) is None:
            program = copied(self._program, partial(Copy, substitution=sizes))
            function = self._lowered.put(key, self._lower(program))
        return function
