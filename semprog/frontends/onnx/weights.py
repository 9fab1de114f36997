"""Which initializers training should change. ONNX does not say, so their uses decide."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from onnx import NodeProto

from semprog.frontends.onnx.schemas import all_nodes
from semprog.frontends.onnx.tensors import Array

_BIASED = frozenset(
    {"Conv", "ConvTranspose", "Gemm", "LayerNormalization"}
    | {"BatchNormalization", "GroupNormalization", "InstanceNormalization"}
)
"""The layers whose third input is a bias."""


def fixed_in_training(nodes: Iterable[NodeProto], initializers: Mapping[str, Array]) -> set[str]:
    """The running statistics and the tensors of one element, except for a layer's bias."""
    fixed = {name for name, array in initializers.items() if array.size == 1}
    originals: dict[str, str] = {}
    products, biases = set[str](), set[str]()
    for node in all_nodes(nodes):
        inputs = [originals.get(name, name) for name in node.input]
        if node.op_type in ("Identity", "Cast"):
            originals.update(zip(node.output, inputs, strict=False))
        elif node.op_type == "MatMul" and not initializers.keys().isdisjoint(inputs):
            products.update(node.output)
        elif node.op_type == "Add" and not products.isdisjoint(inputs):
            biases.update(x for x in inputs if x in initializers and initializers[x].ndim)
        biases.update(inputs[2:3] if node.op_type in _BIASED else ())
        fixed.update(inputs[3:] if node.op_type == "BatchNormalization" else ())
    return fixed - biases
