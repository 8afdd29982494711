"""Packing bits into bytes."""

__all__: list[str] = []
