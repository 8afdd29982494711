"""Convolutions and their gradients. ``functions`` has the public ones."""
