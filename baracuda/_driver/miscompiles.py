"""Recognizing code that CUDA's assembler is known to get wrong, for compute capability 9.0 and later.

- CUDA 12.6 to 13.3 turn ``max(min(x, n), 0) == n`` on 32-bit integers into one VIMNMX.RELU that also sets a predicate.
  On an H200 that predicate is wrong.
- CUDA 12.6 and 13.0, though not 13.5, turn ``min(min(-x, y), z)`` on signed 16-bit or 32-bit integers into one VIMNMX3
  that has lost the negation. ``op::negative`` avoids that, but the compiler also makes negations of its own.

Only an assembler that does not optimize leaves these alone, so such a kernel is made again that way: slow, but right.
"""

import re

import numpy as np

from baracuda._driver import images

# An instruction is two 64-bit words. These are fields of the first, and of the second.
_OPERATION, _VIMNMX, _VIMNMX3 = 0x1FF, 0x48, 0x0F
_RELU, _PREDICATES = 1 << 12, 0x3F << 17  # all of the latter are set if it writes none
_FROM_CAPABILITY = 90
_NEGATIONS_KEPT_FROM = (13, 5)
# In the disk cache's keys, so that a check which is added here sees every kernel.
CHECKS = "VIMNMX.RELU VIMNMX3"

_NEGATION = re.compile(rb"\bneg\.s(?:16|32)\s+(%\w+)")
_EXTREME = re.compile(rb"\b((?:min|max)\.s(?:16|32))\s+(%\w+),\s*([^,]+),\s*([^;]+);")
_MOVE = re.compile(rb"\bmov\.[bsu](?:16|32)\s+(%\w+),\s*(%\w+);")


def _instructions(image: bytes, capability: int, operation: int) -> np.ndarray:
    """Return the second word of each instruction of one kind."""
    found = [np.empty(0, "<u8")]
    if capability >= _FROM_CAPABILITY and images.kind_of(image) == "cubin":
        for code in images.machine_code(image):
            first, second = np.frombuffer(code, "<u8", len(code) // 16 * 2).reshape(-1, 2).T
            found.append(second[first & _OPERATION == operation])
    return np.concatenate(found)


def is_miscompiled(image: bytes, capability: int) -> bool:
    details = _instructions(image, capability, _VIMNMX)
    return bool(np.any((details & _RELU != 0) & (details & _PREDICATES != _PREDICATES)))


def loses_negation(image: bytes, ptx: bytes, capability: int, version: tuple[int, int]) -> bool:
    """Whether a negated integer enters one of two minima, or two maxima, that may have been made one."""
    if version >= _NEGATIONS_KEPT_FROM or not _instructions(image, capability, _VIMNMX3).size:
        return False
    moves = _MOVE.findall(ptx)

    def copies(registers: list[bytes]) -> set[bytes]:
        """A loop carries its values round by moves."""
        found = set(registers)
        while more := {target for target, source in moves if source in found} - found:
            found |= more
        return found

    suspects, extremes = copies(_NEGATION.findall(ptx)), _EXTREME.findall(ptx)
    for name, result, *operands in extremes:
        if suspects.intersection(operands):
            alike = [each for each in extremes if each[0] == name]
            feeds = copies([result]).intersection(operand for each in alike for operand in each[2:])
            if feeds or copies([each[1] for each in alike]).intersection(operands):
                return True
    return False
