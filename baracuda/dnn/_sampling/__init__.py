"""The spatial transformer: our own kernels on a GPU, and array code elsewhere."""
