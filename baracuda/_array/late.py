"""The table by which DeviceArray's methods reach modules that themselves need DeviceArray.

``late.reductions`` is that module, imported at first use. This is the one exception to the order of the layers.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

_OWN = ("core", "elementwise", "indexing", "operands", "primitives", "printing", "selection_indexing", "transfer")
_PACKAGES = dict.fromkeys(_OWN, "baracuda._array") | dict.fromkeys(("fft", "lang", "linalg"), "baracuda")
_PACKAGES |= dict.fromkeys(("array_view", "graph_drawing"), "baracuda._inspection")
_PATHS = {"codec_calls": "baracuda.compress._calls"}

if TYPE_CHECKING:
    from baracuda import fft as fft
    from baracuda import lang as lang
    from baracuda import linalg as linalg
    from baracuda._array import core as core
    from baracuda._array import elementwise as elementwise
    from baracuda._array import indexing as indexing
    from baracuda._array import operands as operands
    from baracuda._array import primitives as primitives
    from baracuda._array import printing as printing
    from baracuda._array import selection_indexing as selection_indexing
    from baracuda._array import transfer as transfer
    from baracuda._inspection import array_view as array_view
    from baracuda._inspection import graph_drawing as graph_drawing
    from baracuda._routines import arguments as arguments
    from baracuda._routines import array_api as array_api
    from baracuda._routines import conversion as conversion
    from baracuda._routines import dispatch as dispatch
    from baracuda._routines import editing as editing
    from baracuda._routines import files as files
    from baracuda._routines import flags as flags
    from baracuda._routines import iteration as iteration
    from baracuda._routines import manipulation as manipulation
    from baracuda._routines import mathematical as mathematical
    from baracuda._routines import matrices as matrices
    from baracuda._routines import memory as memory
    from baracuda._routines import pickling as pickling
    from baracuda._routines import product_ufuncs as product_ufuncs
    from baracuda._routines import products as products
    from baracuda._routines import reductions as reductions
    from baracuda._routines import searching as searching
    from baracuda._routines import sorting as sorting
    from baracuda._routines import statistics as statistics
    from baracuda._routines import taking as taking
    from baracuda._routines import ufunc_at as ufunc_at
    from baracuda._routines import ufunc_methods as ufunc_methods
    from baracuda._routines import ufuncs as ufuncs
    from baracuda.compress import _calls as codec_calls  # noqa: F401


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    path = _PATHS.get(name) or f"{_PACKAGES.get(name, 'baracuda._routines')}.{name}"
    try:
        module = globals()[name] = importlib.import_module(path)
    except ModuleNotFoundError as error:
        if error.name != path:
            raise
        raise AttributeError(name) from None  # pickle asks every module for the name of a ufunc
    return module
