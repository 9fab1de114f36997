"""The callable that `sp.lower` gives: checks a call, then hands it to compiled code."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from functools import partial
from operator import attrgetter, is_
from types import MappingProxyType
from typing import Any, Self

import jax
import numpy as np

from semprog._cache import Cache
from semprog.backends.comparison import Comparison, is_comparable
from semprog.backends.host import require_rules
from semprog.backends.jax import donation, reports
from semprog.backends.jax.compiled import CHECKED_CALLS, Compiled, compile_program, is_direct
from semprog.backends.jax.exporting import export
from semprog.backends.jax.placement import Placement
from semprog.backends.jax.tracer import lowers_itself
from semprog.backends.lowering import lower
from semprog.backends.tolerances import Tolerances
from semprog.errors import (
    ArgumentError,
    ExecutionError,
    LoweringError,
    ProgramQueryError,
    SemprogError,
)
from semprog.errors.argument import as_size, checked_call
from semprog.errors.reproducing import reproducible
from semprog.errors.tracebacks import hide_frames
from semprog.ir import Program
from semprog.ir.arrays import concrete, read_only
from semprog.ir.internal import block_of, signature_of
from semprog.ir.verifier import verify_tensors
from semprog.types.dims import measure

_argument_key = attrgetter("__class__", "shape", "dtype")
_Arrange = Callable[[tuple[Any, ...]], Sequence[Any]]


def _private(array: object) -> Any:
    """A copy. JAX shares NumPy's memory and reads it later, when the caller may have changed it."""
    return np.array(concrete(array))


class LoweredFunction:
    """A compiled program, as `sp.lower` gives it."""

    bindings: Mapping[str, jax.Array]
    """The bindings on the device. Under `jax.jit` or `jax.grad`, pass them as keywords."""

    weights: Mapping[str, jax.Array]
    """The bindings that training should change."""

    _buckets: Mapping[str, Sequence[int]] = MappingProxyType({})

    def __init__(
        self,
        program: Program,
        placement: Placement,
        donated: Sequence[str],
        tolerances: Tolerances | None = None,
        regions: bool = False,
    ) -> None:
        self._program, self._regions = program, regions
        require_rules(program, lowers_itself, "lower, decompose or evaluate")
        self.__name__ = program.name
        self._signature = signature_of(program)
        self._positions = {name: i for i, name in enumerate(block_of(program).inputs)}
        self._donated = donated
        self._variants: dict[Placement, Self] = {}
        self._move(placement, program.bindings)
        self._checked = Cache[object, bool](CHECKED_CALLS)
        self._fast_paths = Cache[object, _Arrange](CHECKED_CALLS)
        """For arguments like those of an earlier call: how they become the compiled code's."""
        self._build = signature_of(program).nest.build
        self._tolerances = tolerances if tolerances and is_comparable(program) else None
        """Those of the comparison with the reference backend, if there is to be one."""
        self._compared = Cache[object, bool](CHECKED_CALLS)
        reports.host_ops(program)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs on the unbound inputs, in order or by name. A keyword overrides a binding."""
        flat = (*args, *kwargs.values()) if kwargs else args
        try:
            call_key: object = (*map(_argument_key, flat), *kwargs)
            arrange = self._fast_paths.get(call_key)
        except (AttributeError, TypeError):  # Not all are arrays.
            call_key = arrange = None
        try:
            try:
                if arrange is None:
                    return self._build(self._check_and_call(args, kwargs, call_key))
                return self._build(self._compiled.anywhere(*arrange(flat)))
            except (RuntimeError, ValueError) as error:
                if not isinstance(error, SemprogError):
                    self._explain(error, self._signature.match(args, kwargs))
                raise
        except SemprogError as error:
            self._compiled.relocate(error, self._program)
            hide_frames(error)
            raise

    @property
    def compiler_options(self) -> dict[str, str]:
        """The options that keep XLA from miscompiling this program, for your own `jax.jit`."""
        return dict(self._compiled.options)

    @checked_call
    def stablehlo(self, /, **dims: int) -> str:
        """The StableHLO text at these sizes. Dimensions that a binding fixes may be left out."""
        block = block_of(self._program)
        sizes = verify_tensors(block, self._program.bindings)
        for name, size in dims.items():
            if name not in block.dims:
                raise ProgramQueryError.UnknownName("dimension", name, list(block.dims))
            sizes[name] = as_size(size, f"dimension {name!r}")
        if missing := [name for name in block.dims if name not in sizes]:
            raise ArgumentError.Signature(
                "LoweredFunction.stablehlo", f"give the sizes of {missing} as keywords"
            )
        described = {
            x.name or "": jax.ShapeDtypeStruct(
                [measure(e, sizes) for e in x.shape], x.dtype.storage
            )
            for x in self._program.inputs
        }
        self._placement.check(self._program, self._signature.check(described))
        try:
            with self._compiled.scope():
                return str(
                    self._compiled.donating.lower(*self._described([*described.values()])).as_text()
                )
        except SemprogError as error:
            self._compiled.relocate(error, self._program)
            raise

    @checked_call
    def export(self, *, platforms: Sequence[str] | None = None) -> jax.export.Exported:
        """An artifact that JAX runs without semprog, for platforms such as `"cpu"` and `"cuda"`.

        It takes one array for each unbound input, and holds the bindings. Dimensions stay symbolic,
        but must be at least 1.
        """
        return export(self._program, self._placement, platforms)

    def __repr__(self) -> str:
        return f"<lowered {self._program!r}>"

    def _check_and_call(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], call_key: object
    ) -> Any:
        if (placement := self._placement.in_context()) is not self._placement:
            return self._placed(placement)._check_and_call(args, kwargs, call_key)  # noqa: SLF001
        compiled, direct = self._compiled, is_direct()
        if compiled.wide and not direct and not jax.enable_x64.value:
            raise LoweringError.X64Required(str(compiled.wide))
        with compiled.scope():
            given = self._signature.match(args, kwargs)
            key = tuple([(name, array.shape, array.dtype) for name, array in given.items()])
            is_new = False
            if key not in self._checked:
                is_new = self._check(given)
                self._checked.put(key, True)
            to_compare = self._tolerances is not None and self._shapes(given) not in self._compared
            plain = compiled.plain and self._placement.inputs is None and not to_compare
            if call_key is not None and plain:
                self._add_fast_path(call_key, (*args, *kwargs.values()), given)
            if not direct:
                return self._run(self._arrays(given), compiled.traced)
            given |= donation.copies(self._program, self._donated, given, self.bindings.values())
            with reports.compiling(self._program, self._regions) if is_new else nullcontext():
                if to_compare:
                    return self._run_and_compare(given)
                return self._run(self._arrays(given), compiled.direct)

    def _placed(self, placement: Placement) -> Self:
        """The same function for a mesh whose axes have other types."""
        if placement not in self._variants:
            self._variants[placement] = other = copy(self)
            other._move(placement, self.bindings)  # noqa: SLF001
        return self._variants[placement]

    def _move(self, placement: Placement, bindings: Mapping[str, Any]) -> None:
        """Compiles for a placement, and puts the bindings there."""
        program, self._placement = self._program, placement
        self._compiled = compiled = self._compile(
            tuple(map(self._positions.__getitem__, self._donated))
        )
        if compiled.uses_host and placement.inputs and len(placement.inputs[0].device_set) > 1:
            raise LoweringError.InvalidPlacement("the program", "a host callback needs one device")
        with jax.core.eval_context(), compiled.scope():
            placement.check(program, verify_tensors(block_of(program), program.bindings))
            placed = {name: self._put(name, array) for name, array in bindings.items()}
        self.bindings = MappingProxyType(placed)
        self.weights = {name: placed[name] for name in program.weights}
        self._defaults = [placed.get(name) for name in self._positions]

    def _shapes(self, given: Mapping[str, Any]) -> object:
        return tuple([given[name].shape if name in given else None for name in self._positions])

    def _run_and_compare(self, given: Mapping[str, Any]) -> Any:
        assert self._tolerances is not None
        arrays, call = self._arrays(given), self._compiled.direct
        if not all(getattr(x, "is_fully_addressable", True) for x in arrays):
            raise LoweringError.InvalidPlacement("the program", "check= needs a single process")
        inputs = [read_only(_private(x)) for x in arrays]  # Donation may delete the originals.
        comparison = Comparison(self._program, inputs, self._signature.check(given))
        if self._compiled.uses_host:
            call = partial(call, effects=comparison.effects)
        outputs = self._run(arrays, call)
        try:
            comparison.require_same(list(map(np.asarray, outputs)), self._tolerances)
        except ExecutionError.BackendMismatch as error:
            named = dict(zip(self._positions, inputs, strict=True))
            raise reproducible(error, self._program, self._mismatches, named) from None
        self._compared.put(self._shapes(given), True)
        return outputs

    def _mismatches(self, program: Program, *arguments: Any) -> bool:
        """Whether the backends disagree on a program that is lowered much as this one is."""
        rtol, atol = self._tolerances or (None, None)
        pad = {n: sizes for n, sizes in self._buckets.items() if n in block_of(program).dims}
        try:
            lower(program, check=True, rtol=rtol, atol=atol, pad=pad, regions=self._regions)(
                *arguments
            )
        except ExecutionError.BackendMismatch:
            return True
        return False

    # A function that pads overrides the next four.

    def _compile(self, donated: tuple[int, ...]) -> Compiled:
        return compile_program(Compiled, self._program, self._placement, donated, self._regions)

    def _compiled_sizes(self, sizes: Mapping[str, int]) -> Mapping[str, int]:
        """The sizes at which a call with these is compiled."""
        return sizes

    def _described(self, arrays: list[Any]) -> list[Any]:
        """What the compiled code takes, for inputs of these shapes and dtypes."""
        return arrays

    def _run(self, arrays: list[Any], call: Callable[..., Any]) -> Any:
        return call(*arrays)

    def _add_fast_path(
        self, call_key: object, flat: tuple[Any, ...], given: Mapping[str, Any]
    ) -> None:
        """Lets later calls skip the checks, if each argument was one input just as it came."""
        if len(flat) != len(given) or not all(map(is_, flat, given.values())):
            return
        defaults, order = self._defaults, [self._positions[name] for name in given]
        foreign = [at for at, x in zip(order, flat, strict=True) if not isinstance(x, jax.Array)]

        def arrange(flat: tuple[Any, ...]) -> list[Any]:
            arrays = defaults.copy()
            for at, array in zip(order, flat):  # noqa: B905 (a keyword slows the call)
                arrays[at] = array
            for at in foreign:
                arrays[at] = _private(arrays[at])
            return arrays

        as_given = not foreign and order == list(range(len(defaults)))
        self._fast_paths.put(call_key, tuple if as_given else arrange)

    def _explain(self, failure: Exception, given: Mapping[str, Any]) -> None:
        """Raises a typed error for a failure that is due to these arguments, or is XLA's own."""
        arrays = {
            name: array
            for name, array in given.items()
            if isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer)
        }
        for name, array in arrays.items():
            if array.is_deleted():
                raise ArgumentError.InvalidValue(f"input {name!r}", "alive", "donated or deleted")
        places = {frozenset(array.devices()) for array in arrays.values() if array.committed}
        if len(places) > 1 and self._placement.inputs is None:
            reason = "they are on different devices; give sp.lower a device or a mesh"
            raise LoweringError.InvalidPlacement("the arguments", reason)
        if isinstance(failure, jax.errors.JaxRuntimeError):
            raise ExecutionError.BackendFailed(self._program.name, failure)

    def _put(self, name: str, array: Any) -> Any:
        return self._placement.put(self._positions[name], array)

    def _arrays(self, given: Mapping[str, Any]) -> list[Any]:
        arrays = self._defaults.copy()
        for name, array in given.items():
            if not isinstance(array, jax.Array):
                array = _private(array)
            if self._placement.inputs is not None:
                array = self._put(name, array)
            arrays[self._positions[name]] = array
        return arrays

    def _check(self, given: Mapping[str, Any]) -> bool:
        """Checks a call, and says whether it needs a compilation."""
        bounded = any(dim.max is not None for dim in block_of(self._program).dimensions())
        symbolic = (jax.export.is_symbolic_dim(size) for x in given.values() for size in x.shape)
        if (bounded or self._program.guards) and any(symbolic):
            reason = "its guards and bounds cannot be checked at a caller's symbolic sizes"
            raise LoweringError.NotExportable("the call", reason)
        sizes = self._signature.check(given)
        self._placement.check(self._program, sizes)
        sizes = dict(self._compiled_sizes(sizes))
        seen, at = self._compiled.seen, tuple(sorted((k, str(v)) for k, v in sizes.items()))
        if is_new := at not in seen:
            reports.compiled(self._program, sizes, again=bool(seen))
            seen.put(at, True)
        return is_new
