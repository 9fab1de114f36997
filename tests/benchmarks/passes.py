"""How fast programs are optimised, printed, saved and loaded."""

import tempfile
from functools import partial
from importlib.util import find_spec
from operator import add, mul
from pathlib import Path

import semprog as sp
import semprog.numpy as snp
from semprog import transforms
from tests.benchmarks import chains
from tests.benchmarks.timing import interleaved

HEADER = ("passes and files", "µs an op", "ratio")
LENGTH, ROUNDS = 10_000, 7


def redundant(length, emit, x, w):
    """Of each ten ops, three are dead and two repeat an earlier one."""
    for _ in range(length // 10):
        first, second = (emit("Tanh", emit("Add", x, w)) for _ in range(2))
        emit("Tanh", emit("Add", emit("Mul", x, x), x))
        x = emit("Tanh", emit("Add", emit("Mul", first, second), w))
    return x


def our_program(length):
    functions = {"Add": add, "Mul": mul, "Tanh": snp.tanh}

    def fill(x, w):
        return redundant(length, lambda name, *operands: functions[name](*operands), x, w)

    return sp.trace(fill, sp.f32[8, 8], sp.f32[8, 8])


def clean(program):
    assert len(sp.apply(program, transforms.cse, transforms.dce).operations) * 2 == len(
        program.operations
    )


def against_onnx_ir(path):
    import onnx_ir
    from onnx_ir.passes import common

    models = [chains.onnx_model(partial(redundant, LENGTH)) for _ in range(ROUNDS + 2)]

    def theirs():
        common.CommonSubexpressionEliminationPass()(model := models.pop())
        common.RemoveUnusedNodesPass()(model)
        assert len(model.graph) * 2 == LENGTH

    program = our_program(LENGTH)
    yield "cse and dce", partial(clean, program), theirs
    yield (
        "save",
        partial(sp.save, program, path / "p"),
        partial(onnx_ir.save, models[0], path / "m.onnx"),
    )
    yield "load", partial(sp.load, path / "p"), partial(onnx_ir.load, path / "m.onnx")


def measure():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, *sides in against_onnx_ir(Path(folder)) if find_spec("onnx_ir") else ():
            ours, theirs = interleaved(*sides, rounds=ROUNDS)
            rows.append((name, f"{ours / LENGTH * 1e6:.2f}", "1.0"))
            rows.append(
                (f"{name}, onnx-ir", f"{theirs / LENGTH * 1e6:.2f}", f"{theirs / ours:.1f}")
            )
    lengths = (LENGTH, 1_000_000)
    times = interleaved(*(partial(clean, our_program(n)) for n in lengths), rounds=3)
    short, long = (t / n for t, n in zip(times, lengths, strict=True))
    return [*rows, ("cse and dce, 1,000,000 ops", f"{long * 1e6:.2f}", f"{long / short:.1f}")]
