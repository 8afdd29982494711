"""What the Array API standard adds to NumPy's names."""

__all__: list[str] = []
