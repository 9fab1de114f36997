"""Matrix products, Einstein sums and determinants."""

from __future__ import annotations

import semprog.numpy as snp
from semprog.frontends.onnx.layers import widened
from semprog.frontends.onnx.node import OnnxNode
from semprog.frontends.onnx.table import translates
from semprog.ir import Value


@translates("MatMul")
def matmul(node: OnnxNode, a: Value, b: Value) -> Value:
    return a @ b


@translates("Gemm", until=13)
def gemm(node: OnnxNode, a: Value, b: Value, c: Value | None = None) -> Value:
    node.check(a.ndim == b.ndim == 2, "the factors must be matrices")
    product = (a.T if node.attr("transA") else a) @ (b.T if node.attr("transB") else b)
    y = _scaled(node, product, node.attr("alpha"))
    beta, broadcasts = node.attr("beta"), node.attr("broadcast", 1)
    if c is None or beta == 0:
        return y
    node.check(broadcasts or c.ndim == 2, "without broadcast=1, C must be a matrix")
    return y + snp.broadcast_to(_scaled(node, c, beta), y.shape)


def _scaled(node: OnnxNode, x: Value, factor: float) -> Value:
    if factor == 1:
        return x
    if x.dtype.kind == "float":
        return x * factor
    if not factor.is_integer():
        node.refuse(f"ONNX does not say how integers that are scaled by {factor} are rounded")
    return x * int(factor)


@translates("Einsum")
def einsum(node: OnnxNode, *operands: Value) -> Value:
    equation = node.attr("equation").replace(" ", "")
    return snp.einsum(equation, *operands).astype(operands[0].dtype)


@translates("Det")
def determinant(node: OnnxNode, x: Value) -> Value:
    return snp.linalg.det(widened(x)).astype(x.dtype)
