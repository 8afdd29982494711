"""The table by which DeviceArray's methods reach modules that themselves need DeviceArray.

``late.reductions`` is that module, imported at first use. This is the one exception to the order of the layers.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from baracuda._array import core as core
    from baracuda._array import elementwise as elementwise
    from baracuda._array import indexing as indexing
    from baracuda._array import primitives as primitives
    from baracuda._array import printing as printing
    from baracuda._array import transfer as transfer
    from baracuda._routines import conversion as conversion
    from baracuda._routines import manipulation as manipulation
    from baracuda._routines import mathematical as mathematical
    from baracuda._routines import matrices as matrices
    from baracuda._routines import memory as memory
    from baracuda._routines import products as products
    from baracuda._routines import reductions as reductions
    from baracuda._routines import searching as searching
    from baracuda._routines import sorting as sorting
    from baracuda._routines import statistics as statistics
    from baracuda._routines import ufuncs as ufuncs

_MODULES = {
    "core": "baracuda._array.core",
    "elementwise": "baracuda._array.elementwise",
    "primitives": "baracuda._array.primitives",
    "transfer": "baracuda._array.transfer",
    "indexing": "baracuda._array.indexing",
    "printing": "baracuda._array.printing",
    "conversion": "baracuda._routines.conversion",
    "manipulation": "baracuda._routines.manipulation",
    "mathematical": "baracuda._routines.mathematical",
    "matrices": "baracuda._routines.matrices",
    "memory": "baracuda._routines.memory",
    "products": "baracuda._routines.products",
    "reductions": "baracuda._routines.reductions",
    "searching": "baracuda._routines.searching",
    "sorting": "baracuda._routines.sorting",
    "statistics": "baracuda._routines.statistics",
    "ufuncs": "baracuda._routines.ufuncs",
}


def __getattr__(name: str) -> ModuleType:
    if name not in _MODULES:
        raise AttributeError(name)
    module = globals()[name] = importlib.import_module(_MODULES[name])
    return module
