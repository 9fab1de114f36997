"""Ops of the window family."""

__all__: list[str] = []
