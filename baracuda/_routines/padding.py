"""``pad``."""

__all__: list[str] = []
