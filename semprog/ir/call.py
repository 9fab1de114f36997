"""The op that calls a function, and what its body's dimensions stand for at a call."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

from semprog.errors import InferenceError
from semprog.ir.attributes import Attribute
from semprog.ir.bodies import MAX_NESTING, RegionOp, agree, output_types
from semprog.ir.constraints import Constraints
from semprog.ir.nodes import leaving_cuts
from semprog.ir.op import Inferred, with_attributes
from semprog.ir.program import Program
from semprog.ir.traits import Flow
from semprog.types import Dim, Extent, TensorType
from semprog.types.dims import cut, cuts, substitute, upper_bounds
from semprog.types.tensor import map_shape


class Call(RegionOp):
    """Runs its body, which other calls may share, with the caller's extents for its dimensions."""

    label: str
    """The function's name."""
    keywords: tuple[tuple[str, Attribute], ...] = ()
    sizes: tuple[tuple[str, Extent], ...] = ()
    """The extent for each dimension of the body that no operand gives."""
    number: int | None = None
    """Which cut is the first that leaves the body. The builder chooses it."""
    checkpoint: Literal["nothing", "dots", "everything"] | None = None
    """For a checkpoint, the intermediates that a backward pass need not compute again."""
    prevent_cse: bool = True
    """Whether a compiler is kept from merging what a checkpoint computes again."""
    policy: object = dataclasses.field(default=None, compare=False)
    """One of JAX's policies, in place of `checkpoint`'s. Files do not keep it."""

    @property
    def options(self) -> Mapping[str, Any]:
        """The static keywords of the call that can be attributes."""
        return MappingProxyType(dict(self.keywords))

    @property
    def _flow(self) -> Flow:
        return super()._flow._replace(closed=True)

    def _infer(self, c: Constraints, *types: TensorType) -> Inferred:
        c.attribute("C1", len(self.bodies) == 1, "it needs one body")
        body, block = self.bodies[0], self.bodies[0]._block
        c.attribute("C2", not body.bindings, "a body cannot have bindings")
        c.attribute("C2", block.depth < MAX_NESTING, f"bodies nest at most {MAX_NESTING} deep")
        c.attribute("C2", all(block.cuts.values()), "the body must make its own cuts")
        c.attribute("C3", (self.number or 0) >= 0, "its number cannot be negative")
        extents, inputs = extents_at_call(self, types), [x.type for x in body.inputs]
        if [(x.dtype, x.ndim) for x in inputs] != [(x.dtype, x.ndim) for x in types]:
            agree(c, "C4", "the operands and the body's inputs", types, inputs)
        for dim in block.dimensions():
            c.attribute("C3", dim.name in extents, f"no operand or size gives {dim}")
            c.extents("C5", [extent := extents[dim.name or ""]])
            if dim.max is not None:
                c.relation(
                    "C5", extent, "<=", dim.max, f"{dim} of {self.label} is at most {dim.max}"
                )

        def here(extent: Extent) -> Extent:
            return substitute(extent, extents)

        for position, (type, own) in enumerate(zip(types, inputs, strict=True)):
            c.type("C4", f"operand {position}", type, map_shape(own, here))
        for guard in block.guards:
            requirement = f"{self.label} needs {guard}"
            c.relation("C5", here(guard.lhs), guard.relation, here(guard.rhs), requirement)
        for number, leaving in enumerate(leaving_cuts(self), self.number or 0):
            assert leaving.max is not None
            if cuts([bound := list(upper_bounds(leaving.max))[-1]]):
                c.fail("C3", InferenceError.InvalidAttribute(f"no bound is known for {leaving}"))
            extents[leaving.name or ""] = cut(number, here(bound))
        return [map_shape(type, here) for type in output_types(body)]


def with_body(op: Call, types: Sequence[TensorType], body: Program) -> Call:
    """A call of a body that is derived from that of `op`, which has operands of these types."""
    extents = extents_at_call(op, types)
    sizes = tuple(sorted((name, extents[name]) for name in body._signature.size_keywords))
    return with_attributes(op, {"bodies": (body,), "sizes": sizes})


def extents_at_call(op: Call, types: Sequence[TensorType]) -> dict[str, Extent]:
    """The caller's extent for each dimension of the body, on operands of these types."""
    block, extents = op.bodies[0]._block, dict(op.sizes)
    for value, type in zip(block.inputs.values(), types, strict=False):
        for own, extent in zip(block.types[value].shape, type.shape, strict=False):
            if isinstance(own, Dim) and own.name:
                extents.setdefault(own.name, extent)
    return extents
