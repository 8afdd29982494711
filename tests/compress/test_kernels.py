"""NVRTC accepts the kernels. The other files run them."""

import pytest

from baracuda._driver import nvrtc
from baracuda.errors import UnavailableError

FUNCTIONS = {
    "bytes": ("copy", "patch"),
    "checksums": ("adler_sums", "xxhash<Xxh32>", "xxhash<Xxh64>"),
    "frames": ("list_parts<Lz4Frames>", "list_parts<ZstdFrames>", "list_parts<SnappyFrames>"),
    "lz4": ("walk_lz4",),
    "snappy": ("walk_snappy", "guess_snappy_tile", "follow_snappy_tiles", "seek_snappy"),
    "deflate": ("walk_deflate", "find_starts"),
    "zstd": ("walk_zstd",),
    "zstd_decode": ("decode_zstd",),
    "zstd_detach": ("detach_zstd",),
}


def test_nvrtc_compiles_every_kernel():
    try:
        oldest = nvrtc.architectures()[0]
    except UnavailableError:
        pytest.skip("NVRTC is not installed")
    lines = [*(f'#include "compress/{file}.cuh"' for file in FUNCTIONS), "using namespace compress;"]
    functions = [each for names in FUNCTIONS.values() for each in names]
    lines += [f'extern "C" __global__ void run{i}(Items job) {{ {each}(job); }}' for i, each in enumerate(functions)]
    assert nvrtc.compile_cubin("\n".join(lines), f"sm_{oldest}").startswith(b"\x7fELF")
