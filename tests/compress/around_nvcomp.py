"""Runs the GPU's path on the emulated device, where there is no nvCOMP."""

import ctypes
import zlib

import numpy as np

from baracuda._engine import devices
from baracuda.compress import _calls, _gpu
from baracuda.compress._nvcomp import CRC32
from baracuda.compress._work import Work
from tests.compress import peers
from tests.conftest import open_device

_CHUNK_CODECS = {"LZ4": "lz4_block", "Snappy": "snappy", "Zstd": "zstd"}


class ChunksOnTheCpu(Work):
    """Has the CPU's libraries do nvCOMP's part on the emulated device, and so tests only what is around it.

    It fails the test if it is given a piece that they refuse, which nvCOMP might have faulted on.
    """

    version = 6000

    def _bytes(self, spans):
        return [ctypes.string_at(int(address), int(length)) for address, length in zip(*spans, strict=True)]

    def _fill(self, spans, values):
        for address, value in zip(spans.addresses.tolist(), values, strict=True):
            self.gpu.upload(address, np.frombuffer(value, np.uint8))

    def compress(self, method, chunks):
        assert chunks.lengths.all() and chunks.lengths.max() <= 1 << 16
        made = [peers.WRITERS[_CHUNK_CODECS.get(method.codec, "deflate")](each) for each in self._bytes(chunks)]
        room = self.reserve(np.array([len(each) for each in made]))
        self._fill(room, made)
        return room

    def decompress(self, method, pieces, targets):
        read, sizes = peers.READERS[_CHUNK_CODECS.get(method.codec, "deflate")], targets.lengths.tolist()
        made = [read(piece, size) for piece, size in zip(self._bytes(pieces), sizes, strict=True)]
        assert [len(each) for each in made] == sizes and all(sizes)
        self._fill(targets, made)
        return np.zeros(len(made), bool)

    def queue_crc(self, spans, polynomial=CRC32, value=0):
        crcs = [zlib.crc32(each, value) if polynomial == CRC32 else peers.crc32c(each) for each in self._bytes(spans)]
        return self.send(np.array(crcs, np.uint32))


def use_kernels(monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device("emulated"))
    monkeypatch.setattr(_gpu, "Nvcomp", ChunksOnTheCpu)
    monkeypatch.setattr(_calls, "_gpu_side", lambda engine: _gpu if engine.name == "emulated" else None)
