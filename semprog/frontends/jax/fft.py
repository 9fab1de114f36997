"""The translation of the Fourier transform."""

from semprog import ops
from semprog.frontends.jax.equation import Equation, Translations
from semprog.ir import Value


def _fft(e: Equation, x: Value) -> Value:
    return e.emit(ops.Fft(e.params["fft_type"].name.lower(), e.shape(e.params["fft_lengths"])), x)


TRANSLATIONS: Translations = {"fft": _fft}
