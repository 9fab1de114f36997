"""Runs extension ops on the host from within compiled code.

An exception cannot cross XLA and keep its class. In a direct call it is therefore caught and filed
under a ticket, which travels through the program as its *status*. Later callbacks see the status
and do nothing, loops stop, and the caller raises the exception when the program ends.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

from semprog.backends.host import Expected, run_on_host
from semprog.backends.jax.refusals import without_derivative
from semprog.errors import SemprogError
from semprog.ir.extension import ExtensionOp
from semprog.ir.program import Program


@dataclass(frozen=True)
class Failure:
    """What a callback raised, and the operation that it ran."""

    error: BaseException
    holder: Program
    index: int


FAILURES: dict[int, Failure] = {}
_TICKETS = itertools.count()


def _is_wide(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize >= 8 and dtype != np.complex64


def _word_shape(dtype: np.dtype[Any], shape: tuple[int, ...]) -> tuple[int, ...]:
    return (*shape, 2, 2) if dtype == np.complex128 else (*shape, 2)


# A callback's thread ignores a scoped x64 flag, so 64-bit arrays cross as 32-bit words.
def _to_words(x: jax.Array) -> jax.Array:
    if not _is_wide(x.dtype):
        return x
    parts = jnp.stack([x.real, x.imag], axis=-1) if x.dtype == np.complex128 else x
    return lax.bitcast_convert_type(parts, np.uint32)


def _from_words(x: jax.Array, dtype: np.dtype[Any]) -> jax.Array:
    if dtype != np.complex128:
        return lax.bitcast_convert_type(x, dtype) if _is_wide(dtype) else x
    parts = lax.bitcast_convert_type(x, np.float64)
    return lax.complex(parts[..., 0], parts[..., 1])


def _view(x: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    return np.array(x, order="C").reshape(-1).view(dtype).reshape(shape)


def call_host(
    holder: Program,
    index: int,
    op: ExtensionOp,
    operands: Sequence[jax.Array],
    expected: Expected,
    status: jax.Array | None,
) -> tuple[jax.Array | None, list[jax.Array]]:
    """Adds the callback that runs an operation, and gives the new status and the results."""
    node = holder._table.nodes[index]
    given = [(x.dtype, x.shape) for x in operands]
    wire = [
        (np.dtype(np.uint32), _word_shape(dtype, shape)) if _is_wide(dtype) else (dtype, shape)
        for dtype, shape in expected
    ]

    def run(words: Sequence[Any]) -> list[Any]:
        arrays = [_view(x, *type) for x, type in zip(words, given, strict=True)]
        results = run_on_host(op, node.aliases, arrays, expected, lambda position: True)
        return [_view(x, *type) for x, type in zip(results, wire, strict=True)]

    def callback(status: Any, *words: Any) -> tuple[Any, list[Any]]:
        if status is None or not np.asarray(status):
            try:
                return status, run(words)
            except BaseException as error:
                if isinstance(error, SemprogError):
                    error._at(holder._table.sites[index])
                if status is None:
                    raise
                status = np.int32(next(_TICKETS) % (2**31 - 1) + 1)
                FAILURES[int(status)] = Failure(error, holder, index)
        return status, [np.zeros(shape, dtype) for dtype, shape in wire]

    types = (
        None if status is None else jax.ShapeDtypeStruct((), np.int32),
        [jax.ShapeDtypeStruct(shape, dtype) for dtype, shape in wire],
    )
    call: Any
    if node.effects:
        call = partial(io_callback, callback, types, ordered=True)
    else:
        call = partial(jax.pure_callback, callback, types, vmap_method="sequential")

    def through_words(status: Any, operands: Sequence[jax.Array]) -> Any:
        status, words = call(status, *map(_to_words, operands))
        return status, [_from_words(x, d) for x, (d, _) in zip(words, expected, strict=True)]

    reason = "it runs on the host; give it a lower or decompose rule"
    return without_derivative(through_words, op.name, reason)(status, operands)  # type: ignore[no-any-return]
