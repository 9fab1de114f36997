"""One operation on padded arrays, and the few moves that every padding rule is made of."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from semprog.ir.block import Block
from semprog.ir.nodes import Node
from semprog.ir.op import Op, extents_of, map_extents, with_attributes
from semprog.types import Dim, Extent, Shape
from semprog.types.dims import cuts, dimensions

if TYPE_CHECKING:
    from semprog.backends.jax.padding.tracer import PaddedTracer


class Varying:
    """One operation, seen before any array is: which of its extents vary."""

    def __init__(self, node: Node, names: Collection[str]) -> None:
        self.node, self._names = node, names
        self.op: Any = node.op
        self.shapes = [type.shape for type in node.operand_types]
        self.result_shapes = [type.shape for type in node.result_types]

    def varies(self, *extents: object) -> bool:
        """Whether any of these extents varies."""
        return bool(cuts(extents)) or any(d.name in self._names for d in dimensions(extents))

    def computed_extents(self) -> list[Extent]:
        """The extents that vary among the op's attributes and results."""
        shapes = (extents_of(self.op), *self.result_shapes)
        return [extent for shape in shapes for extent in shape if self.varies(extent)]

    def varying_dims(self) -> list[Dim]:
        """The dimensions that vary among the op's attributes, operands and results."""
        shapes = (*self.shapes, *self.result_shapes, extents_of(self.op))
        extents = [extent for shape in shapes for extent in shape]
        return [*cuts(extents), *filter(self.varies, dimensions(extents))]


class Padded(Varying):
    """One operation under a trace."""

    def __init__(self, block: Block, index: int, run: PaddedTracer) -> None:
        super().__init__(block.nodes[index], run.true_sizes)
        self.run, self.block, self.index = run, block, index
        self.size: Callable[[Extent], Any] = run.true_size
        self.capacity: Callable[[Extent], int] = run.size

    def capacities(self, shape: Iterable[Extent]) -> list[int]:
        return [self.capacity(extent) for extent in shape]

    def plain(self, *arrays: jax.Array, **attributes: Any) -> Any:
        """The op's ordinary rule, with each extent at its capacity."""
        op = with_attributes(map_extents(self.op, self.capacity), attributes)
        return self.run.apply(self.block, self.index, op, arrays)

    def mask(self, x: jax.Array, shape: Shape, fill: Any = 0) -> jax.Array:
        """`x`, which holds a tensor of this shape, with `fill` in its padding."""
        for axis, extent in enumerate(shape):
            if self.varies(extent) or x.shape[axis] > self.capacity(extent):
                x = keep(positions(x.shape, axis) < self.size(extent), x, fill)
        return x


def always(operation: Varying) -> bool:
    return True


def _never(operation: Varying) -> bool:
    return False


class Padding(NamedTuple):
    """How an op runs on padded arrays, and for which operations that is right."""

    rule: Callable[..., Any]
    """`rule(step, *arrays)`. Unless the op is local, the arrays have zeros in their padding."""
    applies: Callable[[Varying], bool] = always
    local: bool = False
    """Whether padding stays padding in the op and in its derivative, so that it needs no masks."""
    apart: Callable[[Varying], bool] = _never
    """Whether padding stays padding in the op, though perhaps not in its derivative."""


Paddings: TypeAlias = dict[type[Op], Padding]
"""Rules by op class. A class without one takes that of its nearest base, or follows its facts."""


def positions(shape: Sequence[int], axis: int) -> jax.Array:
    """Each element's index along an axis."""
    return lax.broadcasted_iota(np.int32, tuple(shape), axis)


def keep(wanted: jax.Array, x: jax.Array, fill: Any) -> jax.Array:
    """`x` where it is wanted, and the scalar `fill` elsewhere."""
    scalar = fill if isinstance(fill, jax.Array) else np.asarray(fill).astype(x.dtype)
    return lax.select(wanted, x, lax.broadcast(scalar, x.shape))


def fit(x: jax.Array, shape: Sequence[int]) -> jax.Array:
    """`x` cut, or padded with zeros, at the end of each axis."""
    if x.shape == tuple(shape):
        return x
    x = lax.slice(x, [0] * x.ndim, list(map(min, x.shape, shape)))
    edges = [(0, want - have, 0) for have, want in zip(x.shape, shape, strict=True)]
    return lax.pad(x, np.zeros((), x.dtype), edges)


def fit_axis(x: jax.Array, axis: int, size: int) -> jax.Array:
    return fit(x, [*x.shape[:axis], size, *x.shape[axis + 1 :]])


def take(x: jax.Array, rows: jax.Array, axis: int) -> jax.Array:
    """These rows of an axis. A row out of range is arbitrary, as padding is."""
    return jnp.take(fit_axis(x, axis, max(x.shape[axis], 1)), rows, axis, mode="clip")


def count(capacity: int) -> jax.Array:
    return lax.iota(np.int32, capacity)
