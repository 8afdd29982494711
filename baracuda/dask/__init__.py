"""Dask over DeviceArrays: for data larger than a card, and for several cards."""

__all__: list[str] = []
