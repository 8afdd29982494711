"""NVIDIA's NPP on DeviceArrays: saturating arithmetic, statistics, geometry and filters.

On a GPU each function is a call of NPP, and on the CPU NumPy computes what its docstring states. ``bc.image`` has
the operators to use first: they take more dtypes and options, fuse, and do a batch in one launch.
"""

from baracuda.image.npp._arithmetic import (
    absdiff,
    absolute,
    add,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    divide,
    left_shift,
    multiply,
    right_shift,
    sqrt,
    square,
    subtract,
)
from baracuda.image.npp._filters import (
    box_blur,
    filter2d,
    gaussian_blur,
    laplacian,
    max_filter,
    median_blur,
    min_filter,
    sobel,
)
from baracuda.image.npp._geometry import flip, remap, resize, rotate, transpose, warp_affine, warp_perspective
from baracuda.image.npp._statistics import argmax, argmin, dot, max, mean, min, norm, std, sum

__all__ = [
    "absdiff",
    "absolute",
    "add",
    "argmax",
    "argmin",
    "bitwise_and",
    "bitwise_not",
    "bitwise_or",
    "bitwise_xor",
    "box_blur",
    "divide",
    "dot",
    "filter2d",
    "flip",
    "gaussian_blur",
    "laplacian",
    "left_shift",
    "max",
    "max_filter",
    "mean",
    "median_blur",
    "min",
    "min_filter",
    "multiply",
    "norm",
    "remap",
    "resize",
    "right_shift",
    "rotate",
    "sobel",
    "sqrt",
    "square",
    "std",
    "subtract",
    "sum",
    "transpose",
    "warp_affine",
    "warp_perspective",
]
