"""Taking and putting elements by index or by mask."""

__all__: list[str] = []
