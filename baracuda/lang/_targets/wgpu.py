"""Python kernels on WebGPU."""

import math
from collections.abc import Sequence
from typing import Any, cast

from baracuda._array.core import DeviceArray
from baracuda._backends.wgpu import support
from baracuda._backends.wgpu.backend import WgpuBackend
from baracuda._backends.wgpu.render import ALARM, Body, render
from baracuda._backends.wgpu.shader import Shader, source_of
from baracuda._compiler import ir
from baracuda._engine.engine import Engine
from baracuda._rounding import round_up
from baracuda.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType
from baracuda.errors import ArgumentError, UnsupportedError
from baracuda.lang import _log
from baracuda.lang._targets.limits import MOST_BLOCKS
from baracuda.lang._targets.protocol import Dialect, Shape, Translation
from baracuda.lang._targets.waiting import giving_up

_WARP = 32
_VOTE_BYTES = 16
_LOCAL_BYTES = 8 << 10  # the least that WGSL promises a function
_SHOWN_BLOCK = (256, 1, 1)
_FENCES = ("lang::fence", "lang::fence_system")


class WgpuTarget:
    def __init__(self, backend: WgpuBackend) -> None:
        self._queue, self._adapter = backend.queue, backend.adapter
        self._queue.deliver = _log.deliver
        dtypes = self._adapter.library.dtypes
        self.dialect = Dialect(
            "wgpu",
            frozenset({"warps"}),
            dtypes,
            INT64 if INT64 in dtypes else INT32,
            FLOAT64 if FLOAT64 in dtypes else FLOAT32,
            self._adapter.limits["max-compute-workgroup-storage-size"],
            _LOCAL_BYTES,
            self._lacks,
        )

    def _lacks(self, function: str, dtypes: tuple[DType, ...]) -> str | None:
        space, _, name = function.rpartition("::")
        missing = None
        if function in _FENCES:
            missing = "fences wider than a block"
        elif name.startswith("atomic_"):
            missing = support.missing_atomics(self._adapter, dtypes[0])
        elif space == "op" or name == "fma":
            missing = support.missing_operation(self._adapter, name, dtypes)
        return missing and f"wgpu lacks {missing}"

    def source(self, translation: Translation) -> str:
        """The size of a block is part of a shader, so this shows one for a common size."""
        return source_of(self._adapter, self.compile(translation, ""), _SHOWN_BLOCK)

    def compile(self, translation: Translation, source: str) -> Body:
        function = giving_up(translation.function, ALARM)
        support.check_body(self._adapter, translation.name, function.body)
        return render(function, self._adapter.library)

    def load(self, translation: Translation, image: Body) -> "_Program":
        return _Program(translation, Shader(self._queue, image), self._adapter.limits)


class _Program:
    def __init__(self, translation: Translation, shader: Shader, limits: dict[str, int]) -> None:
        self._shader = shader
        self._limits = limits
        parameters = translation.function.parameters
        self._arrays = [each.name for each in parameters[: len(translation.written)]]
        self._scalars = [each.name for each in parameters if not isinstance(each.type, ir.Pointer)]
        self._shared_bytes = translation.shared_bytes + _VOTE_BYTES * shader.body.counts_votes
        self._uses_warps = any(name.startswith(("lang::shuffle", "lang::ballot")) for name in translation.calls)

    def launch(self, shape: Shape, arrays: Sequence[DeviceArray], scalars: Sequence[Any]) -> None:
        self._check(shape)
        values = dict(zip(self._scalars, scalars, strict=True))
        for name, array in zip(self._arrays, arrays, strict=True):
            values[name] = array._address() if array.size else array._buffer.block.ptr
        self._shader.launch(shape.grid, shape.block, values)

    def _check(self, shape: Shape) -> None:
        if shape.cooperative or shape.cluster is not None:
            raise UnsupportedError(f"wgpu lacks {'cooperative launches' if shape.cooperative else 'clusters'}")
        limits, threads = self._limits, math.prod(shape.block)
        sizes = tuple(limits[f"max-compute-workgroup-size-{axis}"] for axis in "xyz")
        most = limits["max-compute-invocations-per-workgroup"]
        if threads > most or any(n > size for n, size in zip(shape.block, sizes, strict=True)):
            raise ArgumentError(
                f"a block on wgpu has at most {most} threads, within {sizes}; this one is {shape.block}"
            )
        if max(shape.grid) > MOST_BLOCKS:
            raise ArgumentError(f"a grid on wgpu has at most {MOST_BLOCKS:,} blocks each way; this one is {shape.grid}")
        own = 4 * round_up(threads, _WARP) * self._uses_warps
        needed, room = max(self._shared_bytes + own, shape.shared_memory), limits["max-compute-workgroup-storage-size"]
        if needed > room:
            raise ArgumentError(
                f"a block on wgpu has {room:,} bytes of shared memory, and this one needs {needed:,}, counting what "
                "its barriers and warp operations take"
            )


def open_target(engine: Engine) -> WgpuTarget:
    return WgpuTarget(cast(WgpuBackend, engine.backend))
