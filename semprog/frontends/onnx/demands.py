"""Finds the elements that a node needs at import, or else the graph inputs that would give them."""

from __future__ import annotations

from collections.abc import Mapping

from semprog.errors import ArgumentError
from semprog.frontends.onnx import folding
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.sizes import Sizes
from semprog.frontends.onnx.slots import Slot, Sources
from semprog.frontends.onnx.table import Translation
from semprog.frontends.onnx.tensors import Array, Known
from semprog.ir import Value


class Demands:
    """What one walk has asked to know."""

    def __init__(self, sizes: Sizes, initializers: Mapping[str, Array], *, may_cut: bool) -> None:
        self.sizes = sizes
        self._counts = {k for k, x in initializers.items() if x.dtype.kind == "i" and x.size <= 8}
        self.may_cut, self.has_cut = may_cut, False
        """Whether a slice or a branch may make a cut where it could ask for inputs, and has."""
        self.needed: set[str] = set()
        """The graph inputs whose elements must be known at import."""
        self.unbounded: dict[str, None] = {}
        """The tensors for which a bound would do as well."""
        self._searched: set[Sources] = set()

    def known(self, slot: Slot | None) -> Known | None:
        """A tensor's elements, if they follow from sizes and constants."""
        if slot is None or not isinstance(slot.tensor, Value):
            return slot and slot.tensor  # type: ignore[return-value]
        known = self.sizes.known(slot.tensor)
        return known if known or slot.sources else folding.constant(slot.tensor)

    def bounded(self, slot: Slot, name: str, bound: int) -> Slot:
        """A tensor whose elements are extents from here on, so that no input need be fixed."""
        value = slot.tensor
        if isinstance(value, Value) and self._waits_for_counts(value):
            return Slot(None)
        if isinstance(value, Value) and not self.sizes.bound(value, name, bound):
            expected = "a dimension, or a few 32-bit or 64-bit signed integers"
            raise ArgumentError.InvalidValue(f"{name!r} in bounds", expected, str(value.type))
        return Slot(value)

    def operand(self, node: OnnxNode, position: int, slot: Slot, how: Translation) -> Known | None:
        """An input in the form that a translation asks for, or None if the node is blocked."""
        known, value, is_static = self.known(slot), slot.tensor, position in how.static
        if known and not (known.symbolic and is_static):
            return known
        is_stored = slot.sources and slot.sources.are_stored
        if position in how.found and self.may_cut and not is_stored:
            if not isinstance(value, Value) or self._waits_for_counts(value):
                return None
            if found := self.sizes.found(value):
                self.has_cut = True
                return found
        assert node.schema is not None, "only ONNX's own ops declare what they need"
        formal, name = node.schema.inputs[position].name, node.proto.input[position]
        reason = f"its input {formal!r} is not known until the model runs"
        is_integer = isinstance(value, Value) and value.dtype.kind == "signed"
        if is_integer and not (is_static or is_stored) and node.site.scope.bounds is not None:
            self.unbounded[name] = None
            reason += f"; if it is an extent, give {name!r} a maximum with bounds="
        self.need(node, slot, reason)
        return None

    def _waits_for_counts(self, value: Value) -> bool:
        """Asks for the small integer initializers behind a value, as the 2 in `k + 2` may be."""
        self.needed |= (counts := self.sizes.trace(value).inputs & self._counts)
        return bool(counts)

    def need(self, node: OnnxNode, slot: Slot | None, reason: str) -> None:
        """Notes the inputs that would make a tensor known, or refuses if there are none."""
        if slot is None or (not slot.sources and slot.tensor is not None):
            node.refuse(reason)
        pending = [slot.sources] if slot.sources else []
        while pending:
            if (sources := pending.pop()) not in self._searched:
                self._searched.add(sources)
                pending += sources.parents
                if sources.name is not None:
                    self.needed.add(sources.name)
