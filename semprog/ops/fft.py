"""Ops of the fft family."""

__all__: list[str] = []
