"""Ops of the special family."""

__all__: list[str] = []
