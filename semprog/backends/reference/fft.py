"""The NumPy rule for the Fourier transform."""

from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array, type_of
from semprog.ir.nodes import make_node


def _fft(op: Any, x: Array) -> Any:
    if 0 in op.lengths:  # NumPy refuses these. Any element of the result is an empty sum.
        result = make_node(op, (type_of(x),)).result_types[0]
        return np.zeros(result.shape, result.dtype)
    transform = getattr(np.fft, f"{op.kind}n")
    return transform(x, op.lengths, range(-len(op.lengths), 0))


RULES: Rules = {ops.Fft: _fft}
