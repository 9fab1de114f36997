"""Runs extension ops on the host from within compiled code.

An exception cannot cross XLA and keep its class. In a direct call it is therefore caught and filed
under a ticket, which travels through the program as its *status*. Later callbacks see the status
and do nothing, loops stop, and the caller raises the exception when the program ends. A run
whose effects are recorded starts with a negative ticket, and any other with 0.

The status also orders the callbacks, so a direct call needs none of JAX's ordering tokens, which
one failure in a caller's `jax.jit` can spoil for the rest of the thread.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import io_callback

from semprog.backends.comparison import Occurrence
from semprog.backends.host import Expected, Path, run_on_host, running
from semprog.backends.jax.refusals import tripwire, without_derivative
from semprog.ir.extension import ExtensionOp

FAILURES: dict[int, BaseException] = {}
"""What callbacks have raised, by ticket."""
_RECORDS: dict[int, list[Occurrence]] = {}
_TICKETS = itertools.count()


def _ticket() -> int:
    return next(_TICKETS) % (2**31 - 1) + 1


@contextmanager
def recording(effects: list[Occurrence] | None) -> Iterator[np.int32]:
    """Gives the first status of a run that appends its effects to a list, if one is given."""
    ticket = 0 if effects is None else -_ticket()
    if effects is not None:
        _RECORDS[ticket] = effects
    try:
        yield np.int32(ticket)
    finally:
        _RECORDS.pop(ticket, None)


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
    path: Path,
    op: ExtensionOp,
    operands: Sequence[jax.Array],
    expected: Expected,
    status: jax.Array | None,
) -> tuple[jax.Array | None, list[jax.Array]]:
    """Adds the callback that runs an operation, and gives the new status and the results."""
    node = path[-1][0].nodes[path[-1][1]]
    direct = status is not None
    given = [(x.dtype, x.shape) for x in operands]
    wire = [
        (np.dtype(np.uint32), _word_shape(dtype, shape)) if _is_wide(dtype) else (dtype, shape)
        for dtype, shape in expected
    ]

    def views(words: Sequence[Any]) -> list[Any]:
        return [_view(x, *type) for x, type in zip(words, given, strict=True)]

    def run(words: Sequence[Any], record: list[Occurrence] | None) -> list[Any]:
        with running(path):
            results = run_on_host(op, node.aliases, views(words), expected, lambda position: True)
        if record is not None and node.effects:
            record.append(Occurrence(op.name, views(words), list(map(np.array, results))))
        return [_view(x, *type) for x, type in zip(results, wire, strict=True)]

    def callback(status: Any, *words: Any) -> tuple[Any, list[Any]]:
        if (status := np.int32(np.asarray(status))) <= 0:
            try:
                return status, run(words, _RECORDS.get(int(status)))
            except BaseException as error:
                if not direct:
                    raise
                status = np.int32(_ticket())
                FAILURES[int(status)] = error
        return status, [np.zeros(shape, dtype) for dtype, shape in wire]

    types = (
        jax.ShapeDtypeStruct((), np.int32),
        [jax.ShapeDtypeStruct(shape, dtype) for dtype, shape in wire],
    )
    call: Any
    if node.effects:
        call = partial(io_callback, callback, types, ordered=not direct)
    else:
        call = partial(jax.pure_callback, callback, types, vmap_method="sequential")

    def through_words(status: Any, operands: Sequence[jax.Array]) -> tuple[Any, list[jax.Array]]:
        status, words = call(status, *map(_to_words, operands))
        return status, [_from_words(x, d) for x, (d, _) in zip(words, expected, strict=True)]

    if direct:
        return through_words(status, operands)
    zero = tripwire(operands, op.name) if node.effects else np.int32(0)
    if not any(jnp.issubdtype(dtype, np.inexact) for dtype, _ in expected):
        return None, through_words(zero, lax.stop_gradient(operands))[1]
    why = "it has effects" if node.effects else "it has no lower or decompose rule"
    opaque = without_derivative(through_words, op.name, f"it runs on the host, since {why}")
    return None, opaque(zero, operands)[1]
