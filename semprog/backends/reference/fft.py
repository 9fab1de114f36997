"""The NumPy rule for the Fourier transform."""

from typing import Any

import numpy as np

from semprog import ops
from semprog.backends.rules import Rules
from semprog.ir.arrays import Array, type_of
from semprog.ir.constraints import Constraints


def _fft(op: Any, x: Array) -> Any:
    if 0 in op.lengths:  # NumPy refuses these. Any element of the result is an empty sum.
        result = op._infer(Constraints(), type_of(x))
        return np.zeros(result.shape, result.dtype)
    transform = getattr(np.fft, f"{op.kind}n")
    return transform(x, op.lengths, range(-len(op.lengths), 0))


RULES: Rules = {ops.Fft: _fft}
