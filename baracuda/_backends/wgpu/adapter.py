"""Opening WebGPU's device, and what is known of it."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from baracuda._backends.wgpu.library import Library
from baracuda.errors import UnavailableError

_INT64, _FLOAT64, _ATOMICS64 = "shader-int64", "shader-f64", "shader-int64-atomic-all-ops"
_MAX_BUFFER_BYTES = 1 << 31  # shaders count bytes in 32 bits
# Mesa's software driver silently ignores the branches and loops nested deeper than 80. The library's take a few.
_LLVMPIPE_NESTING = 64
# It compiles an index into a thread's own array to a branch for each element, which past this takes minutes or hours.
_LLVMPIPE_LOCAL_LENGTH = 1024
_DRIVER_ADVICE = (
    "install your GPU's driver for Vulkan, Metal or Direct3D 12. On Debian and Ubuntu, `sudo apt-get install "
    "mesa-vulkan-drivers libvulkan1` gives one that also runs with no GPU"
)


@contextlib.contextmanager
def _runtime_folder() -> Iterator[None]:
    """Mesa looks for a Wayland display, and prints errors if this variable is unset, as it is on a server."""
    if "XDG_RUNTIME_DIR" in os.environ:
        yield
        return
    with tempfile.TemporaryDirectory() as os.environ["XDG_RUNTIME_DIR"]:
        try:
            yield
        finally:
            del os.environ["XDG_RUNTIME_DIR"]


@functools.cache
def _request() -> Any:
    try:
        import wgpu
    except ImportError as error:
        raise UnavailableError(f"the wgpu device needs the wgpu package ({error}); pip install wgpu") from None
    try:
        with _runtime_folder():
            adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
    except (RuntimeError, ValueError, OSError) as error:
        raise UnavailableError(f"WebGPU found no adapter ({' '.join(str(error).split())}); {_DRIVER_ADVICE}") from None
    if adapter.info["backend_type"].startswith("OpenGL"):
        raise UnavailableError(f"WebGPU found only OpenGL, which has no 64-bit types there; {_DRIVER_ADVICE}")
    return adapter


class Adapter:
    """``without`` and ``limits`` ask for a lesser device than the adapter could give, as other machines have."""

    def __init__(self, without: Collection[str] = (), limits: Mapping[str, int] | None = None) -> None:
        adapter = _request()
        import wgpu

        self.failures: tuple[type[Exception], ...] = (wgpu.GPUError, wgpu.GPUPipelineError, RuntimeError)
        features = {_INT64, _FLOAT64, _ATOMICS64}.intersection(adapter.features).difference(without)
        try:
            self.device = adapter.request_device_sync(
                required_features=sorted(features), required_limits=dict(adapter.limits) | dict(limits or {})
            )
        except self.failures as error:
            raise UnavailableError(f"WebGPU could not open {adapter.summary}: {error}") from None
        self.name: str = adapter.info["device"]
        self.interface: str = adapter.info["backend_type"]
        self.limits: dict[str, int] = self.device.limits
        self.library = Library(_INT64 in features, _FLOAT64 in features)
        self.has_atomics64 = {_INT64, _ATOMICS64} <= features
        self.caps_loops = "llvmpipe" in self.name
        self.nesting = _LLVMPIPE_NESTING if self.caps_loops else None
        self.local_length = _LLVMPIPE_LOCAL_LENGTH if self.caps_loops else None
        self.largest_buffer = min(self.limits["max-buffer-size"], _MAX_BUFFER_BYTES) & -16
        self.page_bytes = 1 << min(self.limits["max-storage-buffer-binding-size"], _MAX_BUFFER_BYTES).bit_length() - 1
        self.bindings = self.limits["max-storage-buffers-per-shader-stage"] - 1  # the log takes one


def unusable_reason() -> str | None:
    """Say why there is no WebGPU device, if there is none."""
    try:
        _request()
    except UnavailableError as error:
        return str(error)
    return None
