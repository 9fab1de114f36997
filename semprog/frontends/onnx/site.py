"""How a translation reaches beyond its own inputs: to subgraphs, and to ONNX's other ops."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from onnx import GraphProto, NodeProto

from semprog import ops
from semprog.errors import OnnxError
from semprog.frontends.onnx.folding import LARGEST
from semprog.frontends.onnx.slots import Scope, Slot, Slots, any_blocked, sources_of
from semprog.frontends.onnx.table import NEWEST_OPSET
from semprog.frontends.onnx.tensors import Known, Tensor, array_of, value_of
from semprog.ir import Value

if TYPE_CHECKING:
    from semprog.frontends.onnx.graph import Walk


class Blocked(Exception):
    """A subgraph has a blocked output."""


@dataclass
class Site:
    """Where a node is in a walk."""

    walk: Walk
    scope: Scope
    slots: Slots
    captured: list[Slot] = field(default_factory=list)
    """The outputs of its subgraphs."""

    def run(self, graph: GraphProto, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Adds a subgraph's nodes, given its inputs, and gives its outputs."""
        if len(inputs) != len(graph.input):
            raise OnnxError.InvalidModel(f"graph {graph.name!r} must take {len(inputs)} inputs")
        own: dict[str, Slot | None] = {
            tensor.name: Slot(Known.of(array_of(tensor, f"initializer {tensor.name!r}")))
            for tensor in graph.initializer
        }
        own |= {formal.name: Slot(x) for formal, x in zip(graph.input, inputs, strict=True)}
        slots = self.walk.outputs(graph, replace(self.scope, names=ChainMap(own, self.scope.names)))
        self.captured += slots
        return _unblocked(slots)

    def apply(self, proto: NodeProto, label: str, inputs: Sequence[Value | None]) -> list[Value]:
        """Adds a node of the standard domain, on values that a translation has or has made."""
        own = {id(slot.tensor): slot for slot in self.slots if slot}

        def slot_of(x: Value) -> Slot:
            if x.producer and isinstance(x.producer.op, ops.Constant) and x.size <= LARGEST:
                return Slot(Known.of(x.producer.op.value))
            return own.get(id(x), Slot(x, sources_of(self.slots)))

        slots = [None if x is None else slot_of(x) for x in inputs]
        results = self.walk.operator(proto, label, slots, Scope({}, {"": NEWEST_OPSET}, label))
        return list(map(value_of, _unblocked(results)))


def _unblocked(slots: Sequence[Slot]) -> list[Tensor]:
    if any_blocked(slots):
        raise Blocked
    return [slot.tensor for slot in slots if slot.tensor is not None]
