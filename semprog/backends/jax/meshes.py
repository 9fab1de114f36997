"""Runs a program where JAX's types say how arrays are spread over devices.

A program's types do not. Under a mesh with explicit axes it is traced with automatic ones, and its
outputs get the shardings that follow from its ops' axes. Inside `jax.shard_map`, what a loop or a
branch gives is marked as varying over the devices wherever it may come to do so.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, repeat, zip_longest
from math import prod
from typing import Any, TypeAlias

import jax
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from semprog import ops
from semprog.ir.block import Block
from semprog.ir.dataflow import Dataflow
from semprog.ir.facts import axes_of
from semprog.ir.foreign import held
from semprog.ir.nodes import Node
from semprog.ir.traits import Labels
from semprog.types import TensorType
from semprog.types.dims import product

_Spec: TypeAlias = tuple[Any, ...]
"""The mesh axes of each of a tensor's first axes."""
Varying: TypeAlias = frozenset[str]


class _Shardings(Dataflow[_Spec]):
    def join(self, a: _Spec, b: _Spec) -> _Spec:
        return tuple(x or y for x, y in zip_longest(a, b))

    def row(self, fact: _Spec) -> _Spec:
        return fact[1:]

    def stack(self, fact: _Spec) -> _Spec:
        return None, *fact

    def transfer(self, node: Node, operands: Sequence[_Spec]) -> list[_Spec]:
        if isinstance(node.op, ops.Hint) and (sharding := held(node.op.sharding)):
            return [tuple(x if isinstance(x, str | tuple) else None for x in sharding.spec)]
        types, axes = (*node.operand_types, *node.result_types), axes_of(node)
        labels = [*axes.operands, *axes.results] if axes else [[None] * t.ndim for t in types]
        keys = list(map(_keys, labels, types, repeat(isinstance(node.op, ops.Reshape))))
        pairs = chain.from_iterable(map(zip, keys, operands))
        known = dict(reversed([pair for pair in pairs if pair[1]]))
        return [tuple(map(known.get, own)) for own in keys[len(operands) :]]


def _keys(labels: Labels, type: TensorType, reshapes: bool) -> list[object]:
    """What an axis has in common with one that shares its sharding.

    Without a label, that is its place and extent; in a reshape, the elements before it.
    """
    if reshapes:
        return [(product(type.shape[:i]), extent == 1) for i, extent in enumerate(type.shape)]
    pairs = zip(labels, enumerate(type.shape), strict=True)
    return [place if label is None else label for label, place in pairs]


def with_automatic_axes(
    block: Block, arrays: list[jax.Array], run: Callable[[list[jax.Array]], list[jax.Array]]
) -> list[jax.Array]:
    """`run(arrays)`, whose first arrays and results are the inputs and outputs of `block`."""
    shardings = [jax.typeof(x).sharding for x in arrays]
    meshes = (jax.sharding.get_abstract_mesh(), *(sharding.mesh for sharding in shardings))
    if (mesh := next((mesh for mesh in meshes if mesh.explicit_axes), None)) is None:
        return run(arrays)
    automatic = mesh.update_axis_types(dict.fromkeys(mesh.explicit_axes, AxisType.Auto))
    with jax.sharding.use_abstract_mesh(automatic):
        outputs = run([jax.sharding.reshard(x, PartitionSpec()) for x in arrays])
    given = [tuple(sharding.spec) for sharding in shardings[: len(block.inputs)]]
    pairs = zip_longest(outputs, _Shardings(()).outputs(block, given))
    return [jax.sharding.reshard(y, _possible(spec or (), y.shape, mesh)) for y, spec in pairs]


def _possible(spec: _Spec, shape: Sequence[Any], mesh: Any) -> NamedSharding:
    """A sharding that uses each explicit axis of the mesh at most once, and divides evenly."""
    free, kept = set(mesh.explicit_axes), []
    for entry, size in zip(spec, shape, strict=False):
        names = {entry} if isinstance(entry, str) else set(entry or ())
        fits = names <= free and size % prod(mesh.shape[name] for name in names) == 0
        kept.append(entry if fits else None)
        free -= names if fits else set()
    return NamedSharding(mesh, PartitionSpec(*kept))


def varying_axes(x: jax.Array) -> Varying:
    """The axes of `jax.shard_map`'s mesh along which an array may differ."""
    return frozenset(jax.typeof(x).manual_axis_type.varying)


def varied(arrays: Sequence[jax.Array], axes: Sequence[Varying]) -> list[jax.Array]:
    """The arrays, with the first ones marked as varying along these axes."""
    marked = list(arrays)
    for position, (x, own) in enumerate(zip(arrays, axes, strict=False)):
        if missing := own - varying_axes(x):
            marked[position] = lax.pcast(x, tuple(sorted(missing)), to="varying")
    return marked


def varying_results(node: Node, operands: Sequence[jax.Array]) -> list[Varying]:
    """The axes along which each result of a loop or a branch may differ; nothing if none does."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return []
    return Dataflow[Varying](frozenset()).results(node, list(map(varying_axes, operands)))
