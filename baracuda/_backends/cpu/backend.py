"""The CPU back end: compiled loops for large work, NumPy for small."""

import numpy as np
from baracuda._backends.cpu import memory
from baracuda._backends.cpu.interpreter import interpret
from baracuda._compiler.target import Target
from baracuda.dtypes import kind


class CpuBackend:
    ordered_scatter = True

    def __init__(self, jit):
        self.total_memory = memory.total_memory()
        self.target = Target(None, lambda site: True, 1.0)
        self.allocate = memory.allocate
        self.direct = interpret

    def activate(self):
        return None

    def synchronize(self):
        pass

    def upload(self, block, host):
        block.array[: host.nbytes] = host.reshape(-1).view(np.uint8)

    def download(self, host, block, offset):
        host.reshape(-1).view(np.uint8)[:] = block.array[offset : offset + host.nbytes]

    def multiplies(self, dtype, m, n, k):
        return kind(dtype) in "fc" and dtype.itemsize > 2

    def takes_matrix(self, layout):
        return True
