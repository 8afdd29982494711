"""Making index arrays and grids."""

__all__: list[str] = []
