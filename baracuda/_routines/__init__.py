"""NumPy's functions, composed from the primitives. Files follow the chapters of NumPy's reference."""
