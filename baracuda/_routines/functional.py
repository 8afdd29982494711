"""Applying Python functions over arrays."""

__all__: list[str] = []
