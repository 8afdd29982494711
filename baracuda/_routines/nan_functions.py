"""Reductions that skip NaNs."""

__all__: list[str] = []
