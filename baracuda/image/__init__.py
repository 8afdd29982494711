"""Decoding, encoding and transforming images, one at a time or in batches."""

from baracuda.image import npp
from baracuda.image._adjustments import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    autocontrast,
    brightness_contrast,
    invert,
    posterize,
    solarize,
)
from baracuda.image._bilateral import bilateral_filter, joint_bilateral_filter
from baracuda.image._canny import canny
from baracuda.image._codecs.decoding import decode, info, read
from baracuda.image._codecs.encoding import encode, write
from baracuda.image._codecs.pictures import ImageInfo
from baracuda.image._colors import color_twist, convert_color
from baracuda.image._compositing import add_weighted, alpha_composite, blend, composite, erase
from baracuda.image._filters import (
    adjust_sharpness,
    box_blur,
    filter2d,
    gaussian_blur,
    laplacian,
    median_blur,
    motion_blur,
    scharr,
    sep_filter2d,
    sobel,
)
from baracuda.image._framing import center_crop, copy_make_border, crop, flip, pad, pad_and_stack
from baracuda.image._histograms import clahe, equalize_hist, histogram
from baracuda.image._lookup import lut
from baracuda.image._matrices import (
    get_affine_transform,
    get_perspective_transform,
    get_rotation_matrix_2d,
    invert_affine_transform,
)
from baracuda.image._morphology import dilate, erode, morphology, structuring_element
from baracuda.image._normalizing import convert_dtype, normalize
from baracuda.image._resizing import crop_and_resize, resize
from baracuda.image._thresholds import adaptive_threshold, threshold, threshold_otsu, threshold_triangle
from baracuda.image._warping import remap, rotate, warp_affine, warp_perspective

__all__ = [
    "ImageInfo",
    "adaptive_threshold",
    "add_weighted",
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "alpha_composite",
    "autocontrast",
    "bilateral_filter",
    "blend",
    "box_blur",
    "brightness_contrast",
    "canny",
    "center_crop",
    "clahe",
    "color_twist",
    "composite",
    "convert_color",
    "convert_dtype",
    "copy_make_border",
    "crop",
    "crop_and_resize",
    "decode",
    "dilate",
    "encode",
    "equalize_hist",
    "erase",
    "erode",
    "filter2d",
    "flip",
    "gaussian_blur",
    "get_affine_transform",
    "get_perspective_transform",
    "get_rotation_matrix_2d",
    "histogram",
    "info",
    "invert",
    "invert_affine_transform",
    "joint_bilateral_filter",
    "laplacian",
    "lut",
    "median_blur",
    "morphology",
    "motion_blur",
    "normalize",
    "npp",
    "pad",
    "pad_and_stack",
    "posterize",
    "read",
    "remap",
    "resize",
    "rotate",
    "scharr",
    "sep_filter2d",
    "sobel",
    "solarize",
    "structuring_element",
    "threshold",
    "threshold_otsu",
    "threshold_triangle",
    "warp_affine",
    "warp_perspective",
    "write",
]
