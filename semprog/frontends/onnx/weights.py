"""Which initializers training should change. ONNX does not say, so their uses decide."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.slots import Slot, Sources
from semprog.frontends.onnx.tensors import Array
from semprog.types import Extent

_CONVOLUTIONS = frozenset({"Conv", "ConvTranspose", "FusedConv"})
_PRODUCTS = frozenset({"FusedGemm", "FusedMatMul", "Gemm", "MatMul", "MatMulNBits"})
_BIASED = frozenset(
    {*_CONVOLUTIONS, "FusedGemm", "Gemm", "LayerNormalization"}
    | {"BatchNormalization", "GroupNormalization", "InstanceNormalization"}
)
"""The layers whose third input is a bias."""

_COPIES = frozenset({"Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"})


class Weights:
    """Watches the nodes of a walk. A node's results are known by their `Sources`."""

    def __init__(self, initializers: Mapping[str, Array]) -> None:
        self._initializers = initializers
        self._fixed = {name for name, array in initializers.items() if array.size == 1}
        self._biases: set[str | None] = set()
        self._originals: dict[Sources | None, str | None] = {}
        self._single: set[Sources | None] = set()
        """The results of layers that have one feature, and no bias yet."""

    def is_fixed(self, name: str) -> bool:
        """Whether it is a running statistic, or has one element and is no layer's bias."""
        return name in self._fixed and name not in self._biases

    def note(self, node: OnnxNode, slots: Sequence[Slot | None], results: Sequence[Slot]) -> None:
        if not results or not (own := results[0].sources) or results[0].tensor is None:
            return
        op, sources = node.op_type, [slot.sources if slot else None for slot in slots]
        names = [self._originals.get(each, each.name) if each else None for each in sources]
        if op in _COPIES:
            self._originals[own] = names[0]
            self._single.update([own] if sources[0] in self._single else [])
        elif op == "Add" and not self._single.isdisjoint(sources):
            self._biases.update(n for n, x in zip(names, slots, strict=True) if _rank(x))
        elif op in _BIASED and any(slots[2:3]):
            self._biases.add(names[2])
        elif _features(op, slots, results[0].tensor.shape) == 1:
            self._single.add(own)
        self._fixed.update(filter(None, names[3:]) if op == "BatchNormalization" else ())


def _rank(slot: Slot | None) -> int:
    return 0 if slot is None or slot.tensor is None else len(slot.tensor.shape)


def _features(op: str, slots: Sequence[Slot | None], shape: Sequence[Extent]) -> Extent | None:
    """How many features a layer gives. A product is a layer if one of its factors is stored."""
    stored = [bool(slot and slot.sources and slot.sources.are_stored) for slot in slots[:2]]
    if op in _CONVOLUTIONS:
        return shape[1]
    if op not in _PRODUCTS or not any(stored):
        return None
    if _rank(slots[stored[1]]) == 1:
        return 1
    return shape[-1 if stored[1] or _rank(slots[1]) == 1 else -2]
