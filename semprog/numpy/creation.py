"""Functions of the creation family."""

__all__: list[str] = []
