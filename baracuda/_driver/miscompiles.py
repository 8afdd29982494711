"""Recognizing machine code that CUDA's assembler is known to get wrong.

For compute capability 9.0 and later, the assemblers of CUDA 12.6 to 13.3 turn ``max(min(x, n), 0) == n`` on 32-bit
integers into one VIMNMX.RELU that also sets a predicate. On an H200 that predicate is wrong. Only an assembler that
does not optimize leaves the comparison alone, so such a kernel is made again that way: slow, but right.
"""

import numpy as np

from baracuda._driver import images

# An instruction is two 64-bit words. These are fields of the first, and of the second.
_OPERATION, _VIMNMX = 0x1FF, 0x48
_RELU, _PREDICATES = 1 << 12, 0x3F << 17  # all of the latter are set if it writes none
_FROM_CAPABILITY = 90
CHECKS = "VIMNMX.RELU"  # in the disk cache's keys, so that a check which is added here sees every kernel


def is_miscompiled(image: bytes, capability: int) -> bool:
    if capability < _FROM_CAPABILITY or images.kind_of(image) != "cubin":
        return False
    for code in images.machine_code(image):
        first, second = np.frombuffer(code, "<u8", len(code) // 16 * 2).reshape(-1, 2).T
        details = second[first & _OPERATION == _VIMNMX]
        if np.any((details & _RELU != 0) & (details & _PREDICATES != _PREDICATES)):
            return True
    return False
