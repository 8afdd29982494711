"""Arrays as text."""

__all__: list[str] = []
