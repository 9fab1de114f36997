"""Functions of the sorting family."""

__all__: list[str] = []
