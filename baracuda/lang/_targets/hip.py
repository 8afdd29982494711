"""Python kernels on AMD's GPUs: the CUDA source, compiled by hiprtc, with a log in device memory."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._backends.hip import compiler
from baracuda._backends.hip.card import MOST_THREADS_ALONG_AN_AXIS, AmdCard, Function
from baracuda._backends.protocol import Block
from baracuda._compiler.render import render_kernel
from baracuda._engine.engine import Engine
from baracuda.errors import ArgumentError
from baracuda.lang import _log
from baracuda.lang._targets.limits import check_shape
from baracuda.lang._targets.packing import Arguments
from baracuda.lang._targets.protocol import Dialect, Shape, Translation
from baracuda.lang._targets.waiting import giving_up


class HipCompiler:
    # A wavefront of 64 has just under 128 KiB of private memory for each lane, which spilled registers need too.
    dialect = Dialect("HIP", frozenset({"warps", "pointers"}), local_bytes=64 << 10)

    def __init__(self, arch: str) -> None:
        self.arch = arch

    def source(self, translation: Translation) -> str:
        return render_kernel(giving_up(translation.function), "lang/cuda.cuh")

    def compile(self, translation: Translation, source: str) -> bytes:
        return compiler.compile_many([source], self.arch)[0]


class _Log:
    """It is not in host memory, where an atomic would need a bus that supports it."""

    def __init__(self, card: AmdCard) -> None:
        self.block: Block = card.allocate(4 * _log.WORDS)
        self.in_use = False  # whether a kernel that logs has been launched since it was read
        self._card = card
        card.clear(self.block.ptr, self.block.nbytes)

    def deliver(self) -> None:
        if not self.in_use:
            return
        words = np.empty(_log.WORDS, np.uint32)
        self._card.download(words[: _log.HEADER], self.block.ptr)
        self.in_use = False
        if words[0] or words[1]:
            self._card.download(words, self.block.ptr)
            self._card.clear(self.block.ptr, self.block.nbytes)
            _log.deliver(words)


class HipTarget(HipCompiler):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._card: AmdCard = cast(Any, engine.backend).gpu
        self._log: _Log | None = None
        super().__init__(self._card.arch)

    def load(self, translation: Translation, image: bytes) -> "HipProgram":
        if translation.logs and self._log is None:
            self._log = _Log(self._card)
            self._engine.after_wait = self._log.deliver
        return HipProgram(self._card, self._card.load(image), translation, self._log if translation.logs else None)


class HipProgram:
    def __init__(self, card: AmdCard, function: Function, translation: Translation, log: _Log | None) -> None:
        self._card, self._function, self._log = card, function, log
        self._name = translation.name
        self._arguments = Arguments(translation, 0 if log is None else log.block.ptr)
        self._shared_bytes = card.shared_bytes - function.shared_bytes()

    def launch(self, shape: Shape, arrays: Sequence[DeviceArray], scalars: Sequence[Any]) -> None:
        check_shape(shape, "HIP", self._name, self._shared_bytes)
        if (count := shape.grid[0] * shape.block[0]) > MOST_THREADS_ALONG_AN_AXIS:
            raise ArgumentError(f"a grid on HIP has fewer than 2**32 threads along x, not {count:,}")
        self._arguments.fill(arrays, scalars)
        if self._log is not None:
            self._log.in_use = True
        self._card.launch(self._function, shape.grid, shape.block, self._arguments.parameters, shape.shared_memory)


def open_target(engine: Engine) -> HipTarget:
    return HipTarget(engine)


def compiler_for(arch: str) -> HipCompiler:
    compiler.check_architecture(arch)
    return HipCompiler(arch)
