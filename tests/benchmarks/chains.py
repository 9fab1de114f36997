"""One chain of add, mul, tanh, matmul and transpose over f32[8, 8], in each library."""

import numpy as np

import semprog as sp
import semprog.numpy as snp

STEP = 5
"""The ops in one link of the chain."""


def with_semprog(length, width=8):
    b = sp.Builder()
    x, w = b.input("x", sp.f32[width, width]), b.input("w", sp.f32[width, width])
    for _ in range(length // STEP):
        x = snp.transpose(snp.tanh((x + w) * w) @ w)
    return b.freeze(x)


def with_jaxpr(length, width=8):
    import jax
    from jax import lax

    def chain(x, w):
        for _ in range(length // STEP):
            x = lax.transpose(lax.dot(lax.tanh(lax.mul(lax.add(x, w), w)), w), (1, 0))
        return x

    return jax.make_jaxpr(chain)(*[np.zeros((width, width), np.float32)] * 2)


def with_mlir(length):
    from jax.interpreters import mlir
    from jaxlib.mlir import ir
    from jaxlib.mlir.dialects import func, stablehlo

    with mlir.make_ir_context(), ir.Location.unknown():
        type, module = ir.RankedTensorType.get((8, 8), ir.F32Type.get()), ir.Module.create()
        with ir.InsertionPoint(module.body):
            block = func.FuncOp("main", ([type, type], [type])).add_entry_block()
        swap = ir.DenseI64ArrayAttr.get([1, 0])
        with ir.InsertionPoint(block):
            x, w = block.arguments
            for _ in range(length // STEP):
                x = stablehlo.tanh(stablehlo.multiply(stablehlo.add(x, w), w))
                x = stablehlo.transpose(stablehlo.dot(type, x, w), swap)
            func.ReturnOp([x])
        return module


def _link(emit, x, w):
    return emit("Transpose", emit("MatMul", emit("Tanh", emit("Mul", emit("Add", x, w), w)), w))


def onnx_model(fill):
    """The model of `fill(emit, x, w)`, where `emit(op_type, *operands)` adds a node."""
    import onnx_ir as ir

    x, w = (ir.val(name, ir.DataType.FLOAT, (8, 8)) for name in "xw")
    graph = ir.Graph([x, w], [], nodes=[], opset_imports={"": 20}, name="main")

    def emit(op_type, *operands):
        graph.append(node := ir.Node("", op_type, operands))
        return node.outputs[0]

    graph.outputs.append(fill(emit, x, w))
    return ir.Model(graph, ir_version=10)


def with_onnx_ir(length):
    def fill(emit, x, w):
        for _ in range(length // STEP):
            x = _link(emit, x, w)
        return x

    return onnx_model(fill)


def with_xdsl(length):
    from xdsl.dialects import builtin, test
    from xdsl.ir import Block

    type = builtin.TensorType(builtin.f32, (8, 8))
    block = Block(arg_types=[type, type])

    def emit(op_type, *operands):
        block.add_op(op := test.TestOp(operands, [type]))
        return op.results[0]

    x, w = block.args
    for _ in range(length // STEP):
        x = _link(emit, x, w)
    return block


def with_torch_fx(length):
    import torch

    def chain(x, w):
        for _ in range(length // STEP):
            x = torch.t(torch.tanh((x + w) * w) @ w)
        return x

    return torch.fx.Tracer().trace(chain)
