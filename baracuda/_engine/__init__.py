"""Buffers, the tape of recorded operations, and the caches that run it."""
