"""Fourier, cosine and sine transforms, with the interfaces of ``numpy.fft`` and ``scipy.fft``. A GPU runs cuFFT.

The module is itself a back end for SciPy: ``with scipy.fft.set_backend(bc.fft):``.
"""

from baracuda import _absent
from baracuda.fft import _scipy_backend
from baracuda.fft._callbacks import Callback
from baracuda.fft._convolution import fftconvolve
from baracuda.fft._frequencies import fftfreq, fftshift, ifftshift, rfftfreq
from baracuda.fft._lengths import next_fast_len, prev_fast_len
from baracuda.fft._plan import Plan
from baracuda.fft._real_transforms import dct, dctn, dst, dstn, idct, idctn, idst, idstn
from baracuda.fft._transforms import (
    fft,
    fft2,
    fftn,
    hfft,
    hfft2,
    hfftn,
    ifft,
    ifft2,
    ifftn,
    ihfft,
    ihfft2,
    ihfftn,
    irfft,
    irfft2,
    irfftn,
    rfft,
    rfft2,
    rfftn,
)

__all__ = [
    "Callback",
    "Plan",
    "dct",
    "dctn",
    "dst",
    "dstn",
    "fft",
    "fft2",
    "fftconvolve",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfft2",
    "hfftn",
    "idct",
    "idctn",
    "idst",
    "idstn",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfft2",
    "ihfftn",
    "irfft",
    "irfft2",
    "irfftn",
    "next_fast_len",
    "prev_fast_len",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

__ua_domain__ = _scipy_backend.DOMAIN
__ua_function__ = _scipy_backend.answer

_absent.advise(__name__)
