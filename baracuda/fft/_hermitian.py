"""Launchers for ``kernels/fft_hermitian.cuh``. Each returns ``run(target, source)``."""

import ctypes
import struct
from collections.abc import Callable

from baracuda._backends.cuda.gpu import Gpu
from baracuda._compiler.layout import Layout
from baracuda._rounding import ceil_div
from baracuda.dtypes import COMPLEX64

_THREADS = 256
_ITEMS_PER_BLOCK = 4 * _THREADS

Run = Callable[[int, int], None]


def source_of(function: str, spectrum: Layout) -> str:
    pair = "float2" if spectrum.dtype == COMPLEX64 else "double2"
    index = "unsigned" if spectrum.size < 1 << 31 else "unsigned long long"
    return (
        '#include "fft_hermitian.cuh"\n'
        f'extern "C" __global__ void run(fft::Job job) {{ fft::{function}<{pair}, {index}>(job); }}\n'
    )


def stager(gpu: Gpu, signal: Layout, spectrum: Layout, scale: float, conjugated: bool) -> Run:
    """Make the copy of ``TO_REAL``'s input that cuFFT is given."""
    return _launcher(gpu, source_of("stage", spectrum), signal, spectrum.size, scale, -scale if conjugated else scale)


def completer(gpu: Gpu, spectrum: Layout) -> Run:
    """Fill in the half of a whole spectrum that cuFFT leaves out."""
    n = spectrum.shape[-2]
    return _launcher(gpu, source_of("complete", spectrum), spectrum, spectrum.size // n * ((n - 1) // 2), 1, 1)


def _launcher(gpu: Gpu, source: str, signal: Layout, count: int, *scales: float) -> Run:
    lengths = (1, 1, *signal.shape[1:])[-4:]
    arguments = (ctypes.c_uint64 * 9).from_buffer_copy(struct.pack("=7Q2d", 0, 0, *lengths, count, *scales))
    launch = gpu.launcher(gpu.build([source])[0], ceil_div(count, _ITEMS_PER_BLOCK), _THREADS, arguments)

    def run(target: int, source: int) -> None:
        arguments[0], arguments[1] = target, source
        launch()

    return run
