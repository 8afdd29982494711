"""The table by which DeviceArray's methods reach modules that themselves need DeviceArray.

``late.reductions`` is that module, imported at first use. This is the one exception to the order of the layers.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from baracuda._array import elementwise as elementwise
    from baracuda._array import primitives as primitives
    from baracuda._array import transfer as transfer

_MODULES = {
    "elementwise": "baracuda._array.elementwise",
    "primitives": "baracuda._array.primitives",
    "transfer": "baracuda._array.transfer",
}


def __getattr__(name: str) -> ModuleType:
    if name not in _MODULES:
        raise AttributeError(name)
    module = globals()[name] = importlib.import_module(_MODULES[name])
    return module
