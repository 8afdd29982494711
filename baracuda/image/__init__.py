"""Decoding, encoding and transforming images, one at a time or in batches."""

from baracuda.image._codecs.decoding import decode, info, read
from baracuda.image._codecs.encoding import encode, write
from baracuda.image._codecs.pictures import ImageInfo
from baracuda.image._normalizing import convert_dtype, normalize

__all__ = [
    "ImageInfo",
    "convert_dtype",
    "decode",
    "encode",
    "info",
    "normalize",
    "read",
    "write",
]
