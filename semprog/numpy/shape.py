"""Functions of the shape family."""

__all__: list[str] = []
