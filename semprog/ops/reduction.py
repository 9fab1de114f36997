"""Ops of the reduction family."""

__all__: list[str] = []
