"""NumPy on the GPU, with operations fused and no decorator: ``import baracuda as bc``."""

# A file of ``_routines`` that defines public names lists them in its ``__all__``, and nothing else lists them.

import importlib as _importlib
import typing as _typing

from baracuda import _absent, _dask_hooks, _einops
from baracuda import dtypes as dtypes
from baracuda import errors as errors
from baracuda._array.core import DeviceArray
from baracuda._array.explain import explain as explain
from baracuda._array.foreign import borrow as borrow
from baracuda._array.foreign import from_dlpack as from_dlpack
from baracuda._engine.devices import synchronize as synchronize
from baracuda._engine.memory_use import memory_use as memory_use
from baracuda._engine.memory_use import release_memory as release_memory
from baracuda._engine.memory_use import set_memory_limit as set_memory_limit
from baracuda._inspection import offer_magics as _offer_magics
from baracuda._inspection import profile as profile
from baracuda._inspection import timeit as timeit
from baracuda._polynomials import *
from baracuda._routines.array_api import *
from baracuda._routines.bits import *
from baracuda._routines.calculus import *
from baracuda._routines.contraction import *
from baracuda._routines.conversion import *
from baracuda._routines.creation import *
from baracuda._routines.data_types import *
from baracuda._routines.editing import *
from baracuda._routines.files import *
from baracuda._routines.floating_errors import *
from baracuda._routines.functional import *
from baracuda._routines.grids import *
from baracuda._routines.histograms import *
from baracuda._routines.interpolation import *
from baracuda._routines.iteration import *
from baracuda._routines.joining import *
from baracuda._routines.logic import *
from baracuda._routines.manipulation import *
from baracuda._routines.mathematical import *
from baracuda._routines.matrices import *
from baracuda._routines.memory import *
from baracuda._routines.nan_functions import *
from baracuda._routines.nditer import *
from baracuda._routines.padding import *
from baracuda._routines.pickling import unpickle as _unpickle  # noqa: F401
from baracuda._routines.product_ufuncs import *
from baracuda._routines.products import *
from baracuda._routines.quantiles import *
from baracuda._routines.ranges import *
from baracuda._routines.raveling import *
from baracuda._routines.reductions import *
from baracuda._routines.scalar_types import *
from baracuda._routines.searching import *
from baracuda._routines.sets import *
from baracuda._routines.signal import *
from baracuda._routines.sorting import *
from baracuda._routines.statistics import *
from baracuda._routines.taking import *
from baracuda._routines.text import *
from baracuda._routines.text_files import *
from baracuda._routines.ufuncs import *
from baracuda._routines.vectorizing import *
from baracuda.errors import Error as Error

if _typing.TYPE_CHECKING:
    from baracuda import bindings as bindings
    from baracuda import cuda as cuda
    from baracuda import lang as lang
    from baracuda.lang import kernel as kernel

__version__ = "0.1.0"

ndarray = DeviceArray
_offer_magics()
_einops.watch()

# These are imported at first use, so that ``import baracuda`` stays quick and needs no CUDA.
_LAZY_MODULES = (
    *("bindings", "blas", "cuda", "dnn", "emath", "fft", "image", "infer", "io", "lang", "lib", "linalg", "ndimage"),
    *("polynomial", "rand", "random", "solver", "sparse", "special", "tensor", "testing", "comm", "dask"),
)


def load_ipython_extension(shell: _typing.Any) -> None:
    """``%load_ext baracuda``: run the large array work of later cells, written for NumPy, on the device."""
    _importlib.import_module("baracuda._standin.notebook").load(shell)


def unload_ipython_extension(shell: _typing.Any) -> None:
    """``%unload_ext baracuda``: leave all work to NumPy again."""
    _importlib.import_module("baracuda._standin.notebook").unload(shell)


if not _typing.TYPE_CHECKING:  # a type checker would take these to mean that every name exists, or none

    def __getattr__(name: str) -> object:
        if name in _LAZY_MODULES:
            return _importlib.import_module(f"baracuda.{name}")
        if name == "kernel":
            return _importlib.import_module("baracuda.lang").kernel
        return _absent.refuse(__name__, name)

    __all__ = [name for name in dir() if not name.startswith("_") and not name.endswith(("config", "_extension"))]

    def __dir__() -> list[str]:
        return [*__all__, *_LAZY_MODULES, "kernel", "__version__"]


_dask_hooks.watch()  # last, since what it imports uses the names above
