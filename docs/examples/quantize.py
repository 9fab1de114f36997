"""Stores an ONNX model's weights as int8, with a scale for each channel, in a quarter of the space.

python docs/examples/quantize.py [model.onnx] [-o model.semprog] [--atol 0.1]

Without a model, it downloads all-MiniLM-L6-v2. Each call widens the weights again, so the model
gets smaller, but not faster.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import semprog as sp
from semprog import transforms

Floats = NDArray[np.float32]


def to_int8(weight: Floats, axis: int) -> tuple[NDArray[np.int8], Floats]:
    """Integers, and a scale for each index of `axis`, whose product is nearly `weight`."""
    others = tuple(a for a in range(weight.ndim) if a != axis)
    scales = np.abs(weight).max(others, keepdims=True, initial=0) / np.float32(127)
    scales = np.maximum(scales, np.finfo(np.float32).tiny)
    return np.rint(weight / scales).astype(np.int8), scales.astype(np.float32)


def by_channel(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """The channels are the first axis in some layouts and the last in others; take the better."""
    choices = (to_int8(weight, axis) for axis in (0, weight.ndim - 1))
    return min(choices, key=lambda pair: float(np.abs(pair[0] * pair[1] - weight).sum()))


def quantize(ctx: transforms.Context, program: sp.Program) -> tuple[sp.Value, ...]:
    """Replaces each bound float32 matrix or kernel `w` by the bindings `w.int8` and `w.scales`."""

    def bound(name: str, array: NDArray[np.generic]) -> sp.Value:
        value = ctx.builder.input(name, sp.TensorType(array.dtype, array.shape))
        ctx.builder.bind(value, array)
        return value

    replaced = {}
    for name, weight in program.bindings.items():
        is_matrix = sum(size > 1 for size in weight.shape) > 1
        if weight.dtype == sp.f32 and is_matrix and np.isfinite(weight).all():
            integers, scales = by_channel(weight)
            replaced[name] = bound(f"{name}.int8", integers) * bound(f"{name}.scales", scales)
            ctx.release(program.input(name))  # Without this, `apply` refuses to lose the array.
    return ctx.import_program(program, inputs=replaced)


def default_model() -> str:
    from huggingface_hub import hf_hub_download  # noqa: PLC0415

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Stores an ONNX model's weights as int8.")
    parser.add_argument("model", nargs="?")
    parser.add_argument("-o", "--output", type=Path, default="quantized.semprog")
    parser.add_argument("--atol", type=float, help="refuse if an output moves further than this")
    options = parser.parse_args(argv)

    model = Path(options.model or default_model())
    check = options.atol is not None  # On generated inputs; a tuple of your own says more.
    small = sp.apply(sp.from_onnx(model), quantize, check=check, atol=options.atol)
    sp.save(small, options.output)
    for path in (model, options.output):
        print(f"{path.name}: {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
