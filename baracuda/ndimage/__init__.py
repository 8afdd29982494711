"""SciPy's ``ndimage``: filters, interpolation and labelling in any number of dimensions."""
