"""Functions of the special family."""

__all__: list[str] = []
