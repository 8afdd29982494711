"""The parts of ``numpy.lib`` that apply to device arrays."""

from numpy.lib import NumpyVersion

from baracuda.lib import array_utils, stride_tricks

__all__ = ["NumpyVersion", "array_utils", "stride_tricks"]
