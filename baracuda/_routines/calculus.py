"""Differences, integrals and interpolation."""

__all__: list[str] = []
