"""Fatbins: one image that holds code for several architectures."""

import ctypes
from collections.abc import Sequence

from baracuda.bindings import nvfatbin
from baracuda.cuda._image import Image, ImageLike, as_images, joint_names
from baracuda.errors import ArgumentError


def make_fatbin(images: Sequence[ImageLike]) -> Image:
    """Pack cubins, PTX and LTO-IR of the same code into one image, from which the driver takes what suits the device.

    Needs no GPU. LTO-IR that ``compile_source`` did not return must come as ``Image(data, arch=...)``.
    """
    parts = as_images(images)
    for part in parts:
        if part.kind not in ("cubin", "ptx", "ltoir") or part.arch is None:
            raise ArgumentError(f"a fatbin holds cubins, PTX and LTO-IR whose architectures are known, not {part!r}")
    library, check = nvfatbin.library(), nvfatbin.check
    handle, size = ctypes.c_void_p(), ctypes.c_size_t()
    check(library.nvFatbinCreate(ctypes.byref(handle), None, 0), "starting a fatbin")
    try:
        for index, part in enumerate(parts):
            common = (handle, part, len(part), str(part.arch).rpartition("_")[2].encode(), f"part{index}".encode())
            if part.kind == "cubin":
                status = library.nvFatbinAddCubin(*common)
            else:
                status = (library.nvFatbinAddPTX if part.kind == "ptx" else library.nvFatbinAddLTOIR)(*common, b"")
            check(status, f"adding {part!r} to a fatbin")
        check(library.nvFatbinSize(handle, ctypes.byref(size)), "sizing a fatbin")
        content = ctypes.create_string_buffer(size.value)
        check(library.nvFatbinGet(handle, content), "packing a fatbin")
    finally:
        library.nvFatbinDestroy(ctypes.byref(handle))
    log = "\n".join(dict.fromkeys(part.log for part in parts if part.log))
    return Image(content.raw, names=joint_names(parts), log=log)
