"""The ufunc and the kernel, written in Python, that programs call."""

import baracuda as bc
from baracuda import lang
from baracuda._engine import devices
from baracuda.lang import _targets


@bc.ufunc
def reduce_by(x, y):
    for _ in range(2):
        if x > y:
            x = x - y
    return x


@bc.kernel
def _add_twice(source, target):
    i = lang.global_index()
    if i < target.size:
        target[i] += 2 * source[i]


def add_twice(source, target):
    if target.device.startswith(("planned", "emulated")):  # their memory is the host's, so the CPU's kernels serve
        _targets._targets[devices.get_engine(target.device)] = _targets.target_of(devices.get_engine("cpu"))
    _add_twice.launch(target.size)(source, target)
