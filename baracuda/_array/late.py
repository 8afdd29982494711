"""The table by which DeviceArray's methods reach modules that themselves need DeviceArray.

``late.reductions`` is that module, imported at first use. This is the one exception to the order of the layers.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

_OWN = ("core", "elementwise", "indexing", "operands", "primitives", "printing", "transfer")

if TYPE_CHECKING:
    from baracuda._array import core as core
    from baracuda._array import elementwise as elementwise
    from baracuda._array import indexing as indexing
    from baracuda._array import operands as operands
    from baracuda._array import primitives as primitives
    from baracuda._array import printing as printing
    from baracuda._array import transfer as transfer
    from baracuda._routines import arguments as arguments
    from baracuda._routines import array_api as array_api
    from baracuda._routines import bits as bits
    from baracuda._routines import calculus as calculus
    from baracuda._routines import contraction as contraction
    from baracuda._routines import conversion as conversion
    from baracuda._routines import creation as creation
    from baracuda._routines import data_types as data_types
    from baracuda._routines import editing as editing
    from baracuda._routines import files as files
    from baracuda._routines import functional as functional
    from baracuda._routines import grids as grids
    from baracuda._routines import histograms as histograms
    from baracuda._routines import iteration as iteration
    from baracuda._routines import joining as joining
    from baracuda._routines import logic as logic
    from baracuda._routines import manipulation as manipulation
    from baracuda._routines import mathematical as mathematical
    from baracuda._routines import matrices as matrices
    from baracuda._routines import memory as memory
    from baracuda._routines import nan_functions as nan_functions
    from baracuda._routines import padding as padding
    from baracuda._routines import pickling as pickling
    from baracuda._routines import products as products
    from baracuda._routines import quantiles as quantiles
    from baracuda._routines import reductions as reductions
    from baracuda._routines import searching as searching
    from baracuda._routines import sets as sets
    from baracuda._routines import signal as signal
    from baracuda._routines import sorting as sorting
    from baracuda._routines import statistics as statistics
    from baracuda._routines import taking as taking
    from baracuda._routines import text as text
    from baracuda._routines import ufuncs as ufuncs


def __getattr__(name: str) -> ModuleType:
    if name.startswith("_"):
        raise AttributeError(name)
    module = globals()[name] = importlib.import_module(f"baracuda.{'_array' if name in _OWN else '_routines'}.{name}")
    return module
