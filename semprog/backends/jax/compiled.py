"""Compiled code, which programs that do the same share through a bounded cache."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import jax
import numpy as np

from semprog.backends.jax.callbacks import FAILURES
from semprog.backends.jax.placement import Placement
from semprog.backends.jax.refusals import untransformed
from semprog.backends.jax.tracer import Tracer, lowers_itself
from semprog.errors import SemprogError
from semprog.ir.extension import ExtensionOp
from semprog.ir.program import Bindings, Program
from semprog.types import Dim
from semprog.types.dtypes import WIDE

CACHE_SIZE = 64
"""How many programs keep their compiled code after the last function that uses it is gone."""


class Compiled:
    """A program as jitted functions of all of its inputs, flat."""

    def __init__(self, program: Program, placement: Placement, donated: tuple[int, ...]) -> None:
        self._program = program._with(_bindings=Bindings({}))
        self._placement, self._donated = placement, donated
        nodes = program._distinct_nodes
        if any(node.op.bodies for node in nodes):
            nodes = tuple(node for *_, node in program._all_operations())
        types = {t for node in nodes for t in node.result_types} | {x.type for x in program.inputs}
        self.wide = next((t.dtype for t in types if t.dtype.storage in WIDE), None)
        """A 64-bit dtype, if the program has one."""
        hosted = [n for n in nodes if isinstance(n.op, ExtensionOp) and not lowers_itself(n)]
        self.uses_host = bool(hosted)
        self._effectful = next((node.op.name for node in hosted if node.effects), None)
        self.seen: set[Hashable] = set()
        """The sizes that it has been called at."""
        self.nested = self._jit(self._outputs)
        """Gives the outputs. Within a caller's trace, a callback's exception is JAX's to raise."""
        self._direct = self._jit(self._status_and_outputs)

    def _jit(self, function: Callable[..., Any]) -> Any:
        named = partial(function)
        named.__name__ = "program"  # type: ignore[attr-defined]
        return jax.jit(named, donate_argnums=self._donated, **self._placement.jit_options())

    def _trace(self, status: Any, arrays: tuple[jax.Array, ...]) -> tuple[Any, list[jax.Array]]:
        pairs = zip(self._program.inputs, arrays, strict=True)
        sizes = {
            extent.name: size
            for value, array in pairs
            for extent, size in zip(value.shape, array.shape, strict=True)
            if isinstance(extent, Dim) and extent.name
        }
        strong = [jax.lax.convert_element_type(x, x.dtype) for x in arrays]
        if self._effectful:
            strong = untransformed(strong, self._effectful)
        tracer = Tracer(sizes, status)
        outputs = tracer.call(self._program, strong)
        return tracer.status, [jax.lax.convert_element_type(x, x.dtype) for x in outputs]

    def _outputs(self, *arrays: jax.Array) -> list[jax.Array]:
        return self._trace(None, arrays)[1]

    def _status_and_outputs(self, *arrays: jax.Array) -> tuple[Any, list[jax.Array]]:
        return self._trace(jax.numpy.zeros((), np.int32), arrays)

    def call_directly(self, caller: Program, arrays: list[Any]) -> list[jax.Array]:
        """Runs to the end, and raises what a callback raised, at the line that `caller` has."""
        status, outputs = self._direct(*arrays)
        if ticket := int(status):
            failure = FAILURES.pop(ticket)
            pairs = zip(self._program._all_operations(), caller._all_operations(), strict=True)
            for (holder, index, _), (own, _, _) in pairs:
                found = holder._table is failure.holder._table and index == failure.index
                if found and isinstance(failure.error, SemprogError):
                    failure.error._at(own._table.sites[index])
            raise failure.error
        return outputs  # type: ignore[no-any-return]


_CACHE: OrderedDict[Hashable, Compiled] = OrderedDict()
_LOCK = threading.Lock()


def compile_program(program: Program, placement: Placement, donated: tuple[int, ...]) -> Compiled:
    """The compiled form of a program. The cache's entry keeps the objects in its key alive."""
    key = (program.fingerprint, tuple(map(id, program._python_objects)), placement, donated)
    with _LOCK:
        compiled = _CACHE[key] = _CACHE.pop(key, None) or Compiled(program, placement, donated)
        if len(_CACHE) > CACHE_SIZE:
            _CACHE.popitem(last=False)
    return compiled
