"""Ops of the convolution family."""

__all__: list[str] = []
