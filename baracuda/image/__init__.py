"""Decoding, encoding and transforming images, one at a time or in batches."""

from baracuda.image import npp
from baracuda.image._codecs.decoding import decode, info, read
from baracuda.image._codecs.encoding import encode, write
from baracuda.image._codecs.pictures import ImageInfo
from baracuda.image._framing import center_crop, copy_make_border, crop, flip, pad, pad_and_stack
from baracuda.image._matrices import (
    get_affine_transform,
    get_perspective_transform,
    get_rotation_matrix_2d,
    invert_affine_transform,
)
from baracuda.image._normalizing import convert_dtype, normalize
from baracuda.image._resizing import crop_and_resize, resize
from baracuda.image._warping import remap, rotate, warp_affine, warp_perspective

__all__ = [
    "ImageInfo",
    "center_crop",
    "convert_dtype",
    "copy_make_border",
    "crop",
    "crop_and_resize",
    "decode",
    "encode",
    "flip",
    "get_affine_transform",
    "get_perspective_transform",
    "get_rotation_matrix_2d",
    "info",
    "invert_affine_transform",
    "normalize",
    "npp",
    "pad",
    "pad_and_stack",
    "read",
    "remap",
    "resize",
    "rotate",
    "warp_affine",
    "warp_perspective",
    "write",
]
