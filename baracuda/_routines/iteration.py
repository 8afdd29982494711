"""Iterating over arrays."""

__all__: list[str] = []
