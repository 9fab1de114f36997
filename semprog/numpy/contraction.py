"""Functions of the contraction family."""

__all__: list[str] = []
