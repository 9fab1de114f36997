"""The standard's extension for Fourier transforms."""

from __future__ import annotations

import semprog.numpy as snp
from semprog.ir.value import Value
from semprog.numpy._array_api._forwarding import Signatures, forwarded
from semprog.numpy._options import as_choice
from semprog.numpy._recording import recorded
from semprog.numpy.fft import Norm

_SIGNATURES: Signatures = {
    "fft ifft irfft rfft": lambda x, /, *, n=None, axis=-1, norm="backward": ...,
    "fftfreq rfftfreq": lambda n, /, *, d=1.0, dtype=None, device=None: ...,
    "fftn ifftn irfftn rfftn": lambda x, /, *, s=None, axes=None, norm="backward": ...,
    "fftshift ifftshift": lambda x, /, *, axes=None: ...,
}
_FORWARDED = forwarded(snp.fft, _SIGNATURES)
_OPPOSITE: dict[Norm, Norm] = {
    None: "forward",
    "backward": "forward",
    "ortho": "ortho",
    "forward": "backward",
}

globals().update(_FORWARDED)
__all__ = ["hfft", "ihfft", *_FORWARDED]  # noqa: PLE0604


@recorded
def hfft(x: Value, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Value:
    """The real transform of a Hermitian signal, from its first half."""
    return snp.fft.irfft(snp.conj(x), n, axis, _OPPOSITE[as_choice(norm, "norm", _OPPOSITE)])


@recorded
def ihfft(x: Value, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Value:
    """The inverse of `hfft`."""
    return snp.conj(snp.fft.rfft(x, n, axis, _OPPOSITE[as_choice(norm, "norm", _OPPOSITE)]))
