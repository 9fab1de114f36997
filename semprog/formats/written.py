"""Keeps a program's fingerprint as it was when its file was written.

The fingerprint hashes extents and guards, and today's simplifier and prover may give others than
those of the release that wrote the file. A program is built from today's. Where they differ, its
block gets a twin with the written ones, which is what is hashed, printed and saved.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any

from semprog.errors import DimensionError
from semprog.formats.description import BlockDescription, OpDescription
from semprog.ir.attributes import leaves
from semprog.ir.block import Block
from semprog.ir.nodes import Node
from semprog.ir.op import text_of, with_attributes
from semprog.ir.table import Table
from semprog.types import Dim, Extent, TensorType
from semprog.types import polynomials as P
from semprog.types.dims import (
    cuts,
    dimensions,
    from_poly,
    measure,
    normal_form,
    proves,
    tidied,
    to_poly,
)
from semprog.types.normal import NORMAL
from semprog.types.tensor import map_shape

_TRIALS = 64


def agree(written: TensorType, inferred: TensorType) -> bool:
    """Whether a declared type is the inferred one: by proof, or at many sizes."""
    if (written.dtype, written.ndim) != (inferred.dtype, inferred.ndim):
        return False
    pairs = zip(written.shape, inferred.shape, strict=True)
    return all(proves(a, "==", b) or _equal_in_trials(a, b) for a, b in pairs)


def _equal_in_trials(a: Extent, b: Extent) -> bool:
    random, dims = Random(0), dimensions([a, b])
    for trial in range(_TRIALS):
        limits = {d.name or "": d.max if isinstance(d.max, int) else 2**62 for d in dims}
        sizes = {n: random.randint(0, min(most, 2**trial)) for n, most in limits.items()}
        with suppress(DimensionError.InvalidDivisor):
            if cuts([a, b]) or measure(a, sizes) != measure(b, sizes):
                return False
    return True


def as_written(node: Node, described: OpDescription) -> Node:
    """The node with the description's extents and guards; itself if they are its own."""
    symbolic = {
        name: _with_extents(value, node.op.attributes[name])
        for name, value in described.attributes.items()
        if name in node.op.attributes and any(isinstance(leaf, Dim) for leaf in leaves(value))
    }
    op = with_attributes(node.op, symbolic) if symbolic else node.op
    types = node.result_types if described.types is None else tuple(described.types)
    forms = {guard: normal_form(guard) for guard in described.guards}
    guards = [
        tidied(g)
        for g, (p, equal) in forms.items()
        if p and (equal or not NORMAL.never_negative(p))
    ]
    listed, own = set(map(str, guards)), set(map(str, node.guards))
    same = (op is node.op or text_of(op) == text_of(node.op)) and str(types) == str(
        node.result_types
    )
    if same and listed <= own:
        return node
    return replace(node, op=op, result_types=types, guards=tuple(guards))


def _with_extents(written: Any, own: Any) -> Any:
    """An attribute with the extents that are written. The rest has been looked up in `own`."""
    if isinstance(written, tuple):
        return tuple(map(_with_extents, written, own))
    return written if isinstance(written, Dim) else own


def twin(block: Block, described: BlockDescription, nodes: Sequence[Node]) -> Block | None:
    """A block like `block` with these nodes and the written input types, if any is different."""

    def with_bounds(extent: Extent) -> Extent:  # Text declares those after the inputs.
        poly = to_poly(extent)
        return from_poly(
            NORMAL.substitute(
                poly,
                lambda a: (
                    P.of_atom(a) if a.name not in block.dims else to_poly(block.dims[a.name][0])
                ),
            )
        )

    types = [map_shape(input.type, with_bounds) for input in described.inputs]
    if list(nodes) == block.nodes and str(types) == str(block.types[: len(types)]):
        return None
    table = Table(block.table.name)
    table.inputs, table.input_names = block.inputs, block.table.input_names
    table.scope.dims, table.types = block.dims, types
    types = [type for node in nodes for type in node.result_types]
    table.extend(nodes, block.operands, block.firsts, types, block.locs)
    table.close()
    return Block(table, block.outputs)
