"""NumPy on the GPU, with operations fused and no decorator: ``import baracuda as bc``."""
