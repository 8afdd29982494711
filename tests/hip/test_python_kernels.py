"""Python kernels compile for AMD's GPUs, and our side of a launch is right. None of them is run."""

import asyncio
import ctypes
import math
import struct

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda.errors import ArgumentError, IndexingError, KernelCompileError, UnavailableError, UnsupportedError
from baracuda.lang import _log
from baracuda.lang._targets import _targets, hip
from tests.hip.stand_in import DECLARED_SHARED_BYTES
from tests.hip.support import ARCHITECTURES, SWEEP, assert_is_for, descriptor, instructions
from tests.lang.test_gallery import ARGUMENTS as GALLERY


@bc.kernel
def saxpy(a, x, y):
    i = lang.global_index()
    if i < x.size:
        y[i] += a * x[i]


@bc.kernel(max_threads=256)
def hardware(x, counts, halves):
    tile = lang.shared_array(256, x.dtype)
    spare = lang.dynamic_shared_array(np.int32)
    i = lang.thread_index()
    tile[i] = math.sin(x[lang.global_index()])
    lang.atomic_max(spare, 0, i)
    total = lang.warp_sum(tile[255 - i] * lang.barrier_count(i % 3 == 0))
    total += lang.shuffle_up(total, 1) + lang.shuffle(np.float64(total), 5)
    if lang.warp_any(total > 0) and lang.lane_index() == 0:
        lang.atomic_add(x, 0, x.dtype.type(total))
        lang.atomic_min(x, 1, tile[i])
        lang.atomic_add(halves, 0, halves[1])
        lang.atomic_cas(counts, 0, 0, lang.atomic_exchange(counts, 1, spare[0]))
        lang.fence()
    assert total == total
    print("thread", i, total)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_arithmetic_is_not_contracted(rocm, tmp_path, arch):
    x = np.ones(9, np.float32)
    image = saxpy.compile(2.0, x, x, arch=arch).image
    assert_is_for(image, arch)
    floats = {each.split("_")[1] for each in instructions(image, tmp_path) if "_f32" in each.split()[0]}
    assert floats - {"cvt"} == {"mul", "add"}


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_shared_memory_warps_and_atomics_compile(rocm, tmp_path, arch):
    arguments = [np.ones(9, dtype) for dtype in (np.float32, np.int64, np.float16)]
    image = hardware.compile(*arguments, arch=arch).image
    assert_is_for(image, arch)
    names = " ".join({each.split()[0] for each in instructions(image, tmp_path)})
    for instruction in ("s_barrier", "ds_bpermute_b32", "ds_max_i32", "atomic_cmpswap_x2", "atomic_swap_x2"):
        assert instruction in names
    assert 1024 <= int.from_bytes(descriptor(image, tmp_path)[:4], "little") <= 1024 + 128  # the shared memory


@pytest.mark.parametrize("arch", ARCHITECTURES if SWEEP else ARCHITECTURES[:1])
def test_the_gallery_compiles(rocm, arch):
    for kernel, arguments in GALLERY.items():
        assert_is_for(kernel.compile(*arguments, arch=arch).image, arch)


def test_what_hip_lacks_is_named(rocm):
    @bc.kernel
    def large(x):
        x[0] = lang.local_array(1 << 15, np.float32)[0]

    with pytest.raises(KernelCompileError, match="HIP allows 65,536"):
        large.compile(np.ones(1), arch="gfx90a")
    with pytest.raises(UnavailableError, match="gfx999"):
        large.compile(np.ones(1), arch="gfx999")


@pytest.fixture
def runtime(stand_in, monkeypatch):
    monkeypatch.setattr(hip, "compiler", stand_in)
    yield stand_in
    saxpy._variants = ()
    _targets.pop(bc.zeros(1)._layout.engine, None)


def test_a_launch_follows_pending_work_with_its_shape_and_addresses(runtime):
    seen = []
    runtime.on_launch = lambda arguments: seen.append(struct.unpack_from("2Q", arguments))
    x = bc.asarray(np.ones(1000))
    y = x + 1
    saxpy[(4, 2), (32, 4, 2), 0, 512](2.0, x[10:], y)
    assert [each[0] == saxpy.source for each in runtime.launches] == [False, True]
    assert runtime.launches[1][1:] == ((4, 2, 1), (32, 4, 2), 512)
    assert seen[1] == (x._address() + 80, y._address())


def test_a_logged_error_is_raised_by_the_next_wait_and_only_once(runtime):
    x = bc.asarray(np.ones(10))
    saxpy[1, 32](2.0, x, x[:5])
    (variant,) = saxpy._variants
    words = np.ctypeslib.as_array((ctypes.c_uint32 * _log.WORDS).from_address(variant.program._log.block.ptr))
    assert not words.any()
    words[[0, 5, 8, 10]] = variant._sites.first, 7, 7, 5  # as the failing thread would
    with pytest.raises(IndexingError, match=r"(?s)index 7 .*thread \(7, 0, 0\).*y\[i\] \+= a \* x\[i\]"):
        x.get()
    assert not words.any()
    copies = runtime.calls.count("hipMemcpyDtoH")
    x.get()
    assert runtime.calls.count("hipMemcpyDtoH") == copies + 1

    async def wait():
        await saxpy[1, 32](2.0, x, x[:5])

    words[0] = variant._sites.first
    with pytest.raises(IndexingError):
        asyncio.run(wait())


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"block": (64, 32)}, ArgumentError, "2048 threads"),
        ({"grid": (1, 70_000)}, ArgumentError, "beyond the limit"),
        ({"grid": 1 << 27}, ArgumentError, r"fewer than 2\*\*32"),
        ({"shared_memory": 64 << 10}, ArgumentError, f"can have {(64 << 10) - DECLARED_SHARED_BYTES} bytes"),
        ({"cooperative": True}, UnsupportedError, "HIP lacks"),
        ({"cluster": 1}, UnsupportedError, "HIP lacks clusters"),
    ],
)
def test_a_shape_beyond_the_device_is_never_launched(runtime, options, error, message):
    x = bc.asarray(np.ones(10))
    with pytest.raises(error, match=message):
        saxpy.configure(**{"grid": 1, "block": 32} | options)(2.0, x, x)
    assert not runtime.launches
