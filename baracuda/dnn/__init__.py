"""Neural-network operations and their gradients, with the names and arguments of ``torch.nn.functional``."""

from baracuda.dnn._options import Options, get_options, options, set_options

__all__ = [
    "Options",
    "get_options",
    "options",
    "set_options",
]
