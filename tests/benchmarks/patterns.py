"""Rewriting with patterns, and shrinking a wrong rule."""

from functools import partial

import numpy as np
import onnx_ir
from onnxscript import rewriter

import semprog as sp
import semprog.numpy as snp
from tests.benchmarks import models
from tests.benchmarks.timing import interleaved, seconds

HEADER = ("Work", "Seconds", "Against", "Ratio")
_OUTER = [snp.exp, snp.tanh, snp.rsqrt, lambda x: x.sum(-1), lambda x: x * 3]
_INNER = [lambda x: x - 1, lambda x: x + 7, lambda x: x / 5, snp.cos]
DOWN = sp.pattern(lambda x, a, b, w: x + (a * b) @ w, lambda x, a, b, w: x - (-a * b) @ w)


def _absent():
    """Twenty patterns whose root ops all occur."""
    return [sp.pattern(lambda x, f=f, g=g: f(g(x)), lambda x: x) for f in _OUTER for g in _INNER]


def _model(depth):
    layers, x = models.weights(depth)
    return sp.from_jax(models.transformer, layers, x).with_bindings({"layers": layers})


def _as_onnx(program):
    """A graph of the same shape, for onnxscript to match in."""
    names = {"add": "Add", "dot_general": "MatMul", "mul": "Mul"}
    values = {x: onnx_ir.Value(name=x.name) for x in program.inputs}
    inputs, nodes = list(values.values()), []
    for operation in program.operations:
        kind = names.get(operation.op.name, operation.op.name)
        operands = list(map(values.get, operation.operands))
        nodes.append(onnx_ir.Node("", kind, operands, num_outputs=len(operation.results)))
        values.update(zip(operation.results, nodes[-1].outputs, strict=True))
    outputs = list(map(values.get, program.outputs))
    graph = onnx_ir.Graph(inputs, outputs, nodes=nodes, opset_imports={"": 20})
    return onnx_ir.Model(graph, ir_version=10)


def _blame(program):
    right = [DOWN, *_absent()[:4]]
    wrong = sp.pattern(snp.rsqrt, snp.sqrt)
    try:
        sp.apply(program, sp.rewrite(*right, wrong), check=True)
    except sp.errors.SemanticTransformError.ChangedResults as error:
        return len(error.reproducer.program.operations)


def measure():
    deep, half, rounds = _model(48), _model(24), 5
    graphs = [_as_onnx(deep) for _ in range(rounds + 1)]
    rule = rewriter.pattern.RewriteRule(
        lambda op, x, a, b, w: op.Add(x, op.MatMul(op.Mul(a, b), w)),
        lambda op, x, a, b, w: op.Sub(x, op.MatMul(op.Mul(op.Neg(a), b), w)),
    )
    counts, theirs = [], rewriter.pattern.RewriteRuleSet([rule])
    one, twenty, shallow, rival = interleaved(
        partial(sp.apply, deep, sp.rewrite(DOWN, expect=48)),
        partial(sp.apply, deep, sp.rewrite(DOWN, *_absent()[1:], expect=48)),
        partial(sp.apply, half, sp.rewrite(DOWN, expect=24)),
        lambda: counts.append(theirs.apply_to_model(graphs.pop())),
        rounds=rounds,
    )
    np.testing.assert_array_equal(counts, 48)
    for name, time, other, base in [
        (f"one pattern, 48 rewrites in {len(deep.operations)} ops", one, "onnxscript", rival),
        ("20 patterns in one rewrite", twenty, "one", one),
        ("48 layers", one, "24", shallow),
    ]:
        yield name, f"{time:.3f}", other, f"{time / base:.2f}"
    program, sizes = _model(32), []
    time = seconds(lambda: sizes.append(_blame(program)))
    yield (
        f"one wrong rule of six: {len(program.operations)} ops shrunk to {sizes[0]}",
        f"{time:.1f}",
        "",
        "",
    )
