"""The discrete Fourier transform."""

from typing import Literal, TypeAlias

from semprog.errors import InferenceError
from semprog.ir.constraints import Constraints
from semprog.ir.op import CoreOp, Inferred
from semprog.ir.traits import LINEAR, Axes
from semprog.types import Extent, TensorType
from semprog.types.dtypes import c64, c128, complex_of, f32, f64, real_part

__all__ = ["Fft"]

FftKind: TypeAlias = Literal["fft", "ifft", "rfft", "irfft"]

MAX_AXES = 3
"""The most axes that XLA transforms at once."""


class Fft(CoreOp):
    """A Fourier transform over the last axes. `lengths` are the signal's extents along them."""

    kind: FftKind
    lengths: tuple[Extent, ...]
    _traits = LINEAR

    def _infer(self, c: Constraints, x: TensorType) -> Inferred:
        single, double = (f32, f64) if self.kind == "rfft" else (c64, c128)
        if x.dtype not in (single, double):
            c.fail("C1", InferenceError.UnsupportedDType(f"{single} or {double}", x.dtype))
        count = len(self.lengths)
        c.attribute("C2", 1 <= count <= MAX_AXES, f"there must be 1 to {MAX_AXES} lengths")
        c.extents("C3", self.lengths)
        if x.ndim < count:
            c.fail("C4", InferenceError.RankMismatch("the operand", f"at least {count}", x.ndim))
        signal = (*x.shape[:-count], *self.lengths)
        half = (*signal[:-1], signal[-1] // 2 + 1)
        c.shape("C4", "the operand", x.shape, half if self.kind == "irfft" else signal)
        if self.kind == "irfft":
            return real_part(x.dtype)[signal]
        return complex_of(x.dtype)[half if self.kind == "rfft" else signal]

    def _axes(self, x: TensorType) -> Axes:
        return Axes.batched(x.ndim - len(self.lengths), [x.ndim], [x.ndim])
