"""The compiler options that a program needs, and the warning for a trace that cannot have them.

The faults are in the library to which XLA hands large float reductions on the CPU, together with
the products that feed them. Options serve at every size. The warning is only for the sizes at which
a fault has been seen, with the axes that a caller's `vmap` adds.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from semprog import ops
from semprog.backends.jax import reports
from semprog.backends.jax.workarounds.table import PRESENT
from semprog.ir import ExtensionOp, Program
from semprog.ir.nodes import Node
from semprog.types import Extent
from semprog.types.cuts import ceiling
from semprog.types.dims import cuts, dimensions, from_poly, measure, product, to_poly
from semprog.types.dtypes import INEXACT

WATCHING = "semprog_watching"
_FAULTS = [fault for fault in PRESENT if fault.options]

_SAFE_RANK = 6
_SAFE_ROW_BYTES = 2**17
_SPARE_AXES = 2
"""How many axes a caller's `vmap`s are taken to add, when the options are chosen."""


class Exposure(NamedTuple):
    """What in a program decides whether it meets the faults."""

    rank: int
    """The highest rank of a float value."""
    rows: tuple[Extent, ...]
    """The bytes along each side of each product of floats."""
    opaque: bool
    """Whether it has an op that lowers itself, and so may hide either."""
    calls: bool

    @classmethod
    def of(cls, nodes: Sequence[Node]) -> Exposure:
        types = (t for node in nodes for t in (*node.operand_types, *node.result_types))
        rank = max((t.ndim for t in types if t.dtype.kind in INEXACT), default=0)
        rows = dict.fromkeys(_bounded(side) for node in nodes for side in _sides(node))
        opaque = any(isinstance(node.op, ExtensionOp) for node in nodes)
        return cls(rank, tuple(rows), opaque, any(node.is_call for node in nodes))

    def options(self) -> dict[str, str]:
        """The options to compile with."""
        exposed = self.rows or self.opaque or self.rank + _SPARE_AXES > _SAFE_RANK
        return {k: v for fault in _FAULTS if exposed for k, v in (fault.options or {}).items()}

    def watch(self, program: Program, sizes: Mapping[str, Any], arrays: Sequence[Any]) -> None:
        """Warns if a caller's trace at these sizes may meet a fault, now or once it is batched."""
        # A function's dimensions are its own, and each is taken to be as large as any.
        largest = max((size for size in sizes.values() if isinstance(size, int)), default=0)
        own = {d.name or "": largest for d in dimensions(self.rows) if self.calls}
        rows = [measure(extent, {**sizes, **own}, jax.core.max_dim) for extent in self.rows]
        longest = max((row for row in rows if isinstance(row, int)), default=0)
        _watch(arrays, program.name, self.rank, longest)


def _sides(node: Node) -> list[Extent]:
    op = node.op
    if not isinstance(op, ops.DotGeneral) or node.result_types[0].dtype.kind not in INEXACT:
        return []
    lhs, rhs = (type.shape for type in node.operand_types)
    sides = (
        [e for axis, e in enumerate(lhs) if axis not in op.lhs_batch + op.lhs_contracting],
        [e for axis, e in enumerate(rhs) if axis not in op.rhs_batch + op.rhs_contracting],
        [lhs[axis] for axis in op.lhs_contracting],  # Which the gradient has as rows.
    )
    return [product(side) * max(node.result_types[0].dtype.itemsize, 4) for side in sides]


def _bounded(extent: Extent) -> Extent:
    """An extent with each cut at its bound, which is the size of the array that holds it."""
    return (
        from_poly(ceiling(to_poly(extent)) or to_poly(_SAFE_ROW_BYTES + 1))
        if cuts([extent])
        else extent
    )


def _watch(arrays: Sequence[Any], program: str, rank: int, row: int) -> None:
    if rank > _SAFE_RANK or row > _SAFE_ROW_BYTES:
        reports.needs_options(program, "; ".join(fault.symptom for fault in _FAULTS))
    else:
        with jax.named_scope(WATCHING):
            _watcher.bind(*lax.stop_gradient(arrays), program=program, rank=rank, row=row)


def _watch_batch(
    arrays: Sequence[Any], axes: Sequence[int | None], *, program: str, rank: int, row: int
) -> tuple[list[Any], list[Any]]:
    size = next(x.shape[axis] for x, axis in zip(arrays, axes, strict=True) if axis is not None)
    _watch(arrays, program, rank + 1, row * size if isinstance(size, int) else row)
    return [], []


# Computes nothing. It is there for its batching rule, which learns the size of each added axis.
_watcher = Primitive("semprog_watch")
_watcher.multiple_results = True
_watcher.def_impl(lambda *arrays, **_: [])
_watcher.def_abstract_eval(lambda *types, **_: [])
mlir.register_lowering(_watcher, lambda context, *arrays, **_: [])
batching.primitive_batchers[_watcher] = _watch_batch
