"""The scalar operations: what each is called, which types it takes, and what NumPy calls it."""
