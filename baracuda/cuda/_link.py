"""Linking separately compiled device code."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from baracuda import _counters, _disk_cache
from baracuda._driver import linker, nvrtc
from baracuda.cuda import _includes
from baracuda.cuda._compile import texts
from baracuda.cuda._device import Device
from baracuda.cuda._image import Image, ImageLike, as_images, joint_names, restore
from baracuda.errors import ArgumentError, UnavailableError

_DEVICE_RUNTIME_CALL = b"__cudaCDP2"
_DEVICE_RUNTIME_PLACES = ("lib/libcudadevrt.a", "lib64/libcudadevrt.a", "lib/x64/cudadevrt.lib")


def link(images: Sequence[ImageLike], *, arch: str | None = None, options: Sequence[str] = ()) -> Image:
    """Link device code with nvJitLink, or raise LinkError with its log. Needs no GPU if ``arch`` is given.

    Each of ``images`` is bytes or a ``pathlib.Path``: a cubin compiled with ``-rdc=true``, PTX, LTO-IR, a fatbin, or an
    object file or static library of nvcc's. LTO-IR is optimized as one program. The result is a cubin for an ``arch``
    such as ``"sm_90"``, by default the current device's; or from LTO-IR alone, PTX for one such as ``"compute_90"``.
    ``options`` are nvJitLink's.
    """
    parts = as_images(images)
    options = texts(options, "options", "['-maxrregcount=64']")
    arch = Device().arch if arch is None else str(arch)
    nvrtc.capability_of(arch)
    if any(option.lstrip("-").startswith("arch") for option in options):
        raise ArgumentError("give the architecture as arch=, not among the options")
    flags = [f"-arch={arch.replace('compute_', 'sm_')}", *options]
    if any(part.kind == "ltoir" for part in parts):
        flags.append("-lto")
    if arch.startswith("compute"):
        if "-lto" not in flags:
            raise ArgumentError(f"only LTO-IR links to PTX; give an arch such as {arch.replace('compute_', 'sm_')!r}")
        flags.append("-ptx")
    flags = list(dict.fromkeys(flags))

    labels = [
        os.path.basename(each) if isinstance(each, os.PathLike) else f"image {number}"
        for number, each in enumerate(images, 1)
    ]
    inputs = [(label, part.kind, bytes(part)) for label, part in zip(labels, parts, strict=True)]
    if any(_DEVICE_RUNTIME_CALL in part for part in parts) and not any(part.kind == "archive" for part in parts):
        inputs.append(("the device runtime", "archive", _device_runtime().read_bytes()))
    digests = [f"{label} {hashlib.sha256(data).hexdigest()}" for label, _, data in inputs]
    key = _disk_cache.key("link", linker.identity(), repr(joint_names(parts)), *flags, *digests)
    if (stored := _disk_cache.load(key)) is not None:
        return restore(stored)
    with _counters.timed("compile", "link"):
        data, log = linker.link(inputs, flags)
    image = Image(data, arch=None if "-ptx" in flags else arch, names=joint_names(parts), log=log)
    _disk_cache.store(key, image._stored())
    return image


def _device_runtime() -> Path:
    """Find the library through which kernels launch kernels."""
    roots = [Path(folder).parent for folder in _includes.toolkit_folders()]
    for path in (root / place for root in roots for place in _DEVICE_RUNTIME_PLACES):
        if path.is_file():
            return path
    raise UnavailableError(
        "a kernel that launches kernels needs libcudadevrt.a, which was not found; install a CUDA toolkit or the "
        "cuda13 extra, or give its path to link"
    )
