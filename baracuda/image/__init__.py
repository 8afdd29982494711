"""Decoding, encoding and transforming images, one at a time or in batches."""
