"""Decoding, encoding and transforming images, one at a time or in batches."""

from baracuda.image._normalizing import convert_dtype, normalize

__all__ = [
    "convert_dtype",
    "normalize",
]
