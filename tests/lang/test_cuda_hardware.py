"""Clusters, TMA, tensor cores, inline PTX and LTO-IR."""

import subprocess
import sys

import numpy as np
import pytest

import baracuda as bc
from baracuda import errors, lang
from baracuda._driver import nvrtc
from baracuda.lang._targets.cpu import CpuTarget
from baracuda.lang._targets.cuda import _FEATURES
from baracuda.lang._targets.cuda_building import source_of
from baracuda.lang._targets.protocol import Dialect
from tests.cuda.kernel_support import needs_nvjitlink
from tests.lang import cuda_programs as programs
from tests.lang.cuda_programs import example
from tests.lang.support import EVERYTHING, assert_refused, translate

PORTABLE = ["tile_dtypes", "tile_layouts", "asynchronous_copies", "matmul_by_warps"]
CAPABILITIES = {
    **dict.fromkeys(["inline_ptx", "linking"], range(999)),
    **dict.fromkeys(PORTABLE, range(80, 999)),
    **dict.fromkeys(["clusters", "bulk_copies", "tensor_maps", "im2col"], range(90, 999)),
    **dict.fromkeys(["warpgroups", "matmul_by_warpgroups"], range(90, 91)),
}
FLOATS, INTEGERS, HALVES = np.zeros(1, np.float32), np.zeros(1, np.int32), np.zeros((64, 64), np.float16)
DOUBLES = np.zeros((1, 1))
BOX, PANEL = lang.TensorMapType(np.float32, (16, 32)), lang.TensorMapType(bc.bfloat16, (64, 64), swizzle=128)
UNFOLDING = lang.TensorMapType(np.float32, (1, 1, 12, 4))
UNFOLDING._form = (12, 4), None, True


def cuda(capability=90):
    return Dialect("CUDA", _FEATURES, capability=capability)


@pytest.fixture
def compiler():
    try:
        nvrtc.version()
    except errors.UnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.gpu
@pytest.mark.parametrize("name", CAPABILITIES)
def test_on_a_gpu(name):
    if nvrtc.capability_of(arch := bc.cuda.Device().arch) not in CAPABILITIES[name]:
        pytest.skip(f"{arch} lacks this")
    command = [sys.executable, "-m", programs.__name__, name]
    done = subprocess.run(command, cwd=programs.EXAMPLES.parents[1], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", PORTABLE)
def test_on_the_cpu(name, on_cpu):
    getattr(programs, name)()


def matmul(name):
    return bc.kernel(boundscheck=False, max_threads=384)(example("tensor_cores")[name])


@pytest.mark.parametrize(
    ("make", "arguments", "instructions"),
    [
        (lambda: example("clusters")["histogram"], (INTEGERS, INTEGERS), ["mapa", "barrier.cluster.wait"]),
        (lambda: example("tma")["transpose"], (BOX, BOX), ["tensor.2d.shared", "tensor.2d.global"]),
        (lambda: example("inline_ptx")["dots"], (INTEGERS[None], INTEGERS[None], INTEGERS), ["dp4a"]),
        (lambda: matmul("by_warps"), (HALVES, HALVES, HALVES, 2, 2, 2), ["x4.trans", "mma.sync", "cp.async.cg"]),
        (lambda: matmul("by_warpgroups"), (PANEL, PANEL, HALVES, 2, 1, 2), ["m64n64k16.f32.bf16.bf16"]),
        (lambda: programs.products, (programs.factors(programs.DTYPES), DOUBLES[None]), ["e5m2", "tf32", "m8n8k4"]),
        (lambda: programs.layouts, (HALVES[:24, :32], DOUBLES[None], DOUBLES), ["movmatrix", "x1.shared"]),
        (lambda: programs.relay, (INTEGERS, INTEGERS[None]), ["multicast", "getctarank", "bulk_group"]),
        (lambda: programs.fetch, (INTEGERS, 0), ["globaltimer"]),
        (lambda: programs.fill_box, (BOX, (0, 0)), ["fence.proxy.async;"]),
        (lambda: programs.load_box, (UNFOLDING, (0, 0, 0, 0), DOUBLES, (0, 0)), ["4d.shared::cluster.global.im2col"]),
        (lambda: programs.transposed_products, (HALVES, HALVES[:24], DOUBLES[None]), ["m64n24k16", "1, 1, 1, 1, 0;"]),
        (lambda: programs.neighbours, (INTEGERS[None], 1, 1), ["nclusterid.x"]),
        (lambda: programs.instructions, (DOUBLES[0], DOUBLES), ['// "); \\ ??/', " %laneid"]),
    ],
)
def test_compiles_to_the_instructions(make, arguments, instructions, compiler):
    source = make().compile(*arguments, arch="sm_90").source
    text = nvrtc.compile_cubin(source, "compute_90a").decode()
    assert [each for each in instructions if each not in text] == []
    assert "__local_depot" not in text


@needs_nvjitlink
def test_linked_functions_are_inlined(compiler):
    image = example("lto_ir")["polyval"].compile(FLOATS, FLOATS, FLOATS, arch="sm_75").image
    assert image.startswith(b"\x7fELF")
    assert b"horner" not in image
    assert b"cube" not in programs.call.compile(programs.cube_for("sm_90"), DOUBLES, arch="sm_90").image


def test_arrays_behind_maps_pointers_and_ptx_are_operands():
    def written(kernel, *arguments):
        return translate(kernel.__wrapped__, *arguments, dialect=cuda()).written

    assert written(example("tma")["transpose"], BOX, BOX) == (False, True)
    assert written(programs.relay, INTEGERS, INTEGERS[None]) == (False, True)
    assert written(bc.kernel(lambda x, y: programs.scale(x, programs.first_byte(y), 0, 1)), DOUBLES, INTEGERS) == (
        True,
        False,
    )
    both = bc.kernel(lambda x, y: lang.ptx("", None, x) or lang.ptx("", None, y, readonly=True))
    assert written(both, FLOATS, FLOATS) == (True, False)


USES = {
    "cluster_barrier needs CUDA's clusters": lambda: lang.cluster_barrier(),
    "mbarrier needs CUDA's TMA and mbarriers": lambda: lang.mbarrier(),
    "warpgroup_mma needs CUDA's warpgroups": lambda: lang.warpgroup_mma(0, 0),
    "ptx needs CUDA's inline PTX": lambda: lang.ptx("exit;"),
    "scale needs CUDA's linker of LTO-IR": lambda: programs.scale(),
}


def test_what_a_target_lacks_is_named():
    for message, use in USES.items():
        assert_refused(use, match=f"{message}, which the CPU lacks", dialect=CpuTarget.dialect)
    assert_refused(lambda source: None, BOX, match="a tensor map needs CUDA's TMA", dialect=CpuTarget.dialect)
    assert_refused(lambda: lang.tile((8, 8)), match="tile needs CUDA's tensor cores", dialect=EVERYTHING)
    assert_refused(lambda: lang.tile((8, 8)), match="tile needs sm_80 or later", dialect=cuda(75))
    assert_refused(lambda: lang.cluster_rank(), match="cluster_rank needs sm_90 or later", dialect=cuda(89))
    assert_refused(lambda: lang.warpgroup_mma(0, 0), match="only on sm_90", dialect=cuda(120))


def shared(shape, dtype=np.float32):
    return lang.shared_array(shape, dtype)


MISTAKES = {
    r"must be a multiple of \(8, 8\)": lambda x, m: lang.tile((12, 8)),
    "tf32=True": lambda x, m: lang.mma(lang.tile((16, 8)), lang.tile((8, 8), order="F")),
    "b must have order='F'": lambda x, m: lang.mma(lang.tile((16, 32), np.int8), lang.tile((32, 16), np.int8)),
    r"not \(16, 8\) and \(8, 8\)": lambda x, m: lang.mma(lang.tile((16, 8), "f2"), lang.tile((8, 8), "f2")),
    "different parts": lambda x, m: lang.tile((8, 8)) + lang.tile((8, 8)).T,
    "a tile of 8 from index 1 is out": lambda x, m: lang.load_tile(shared((8, 8)), (8, 8), (1, 0)),
    "rows of 32, 64 or 128 bytes": lambda x, m: lang.swizzle(shared((8, 12)), 0, 0),
    "whole rows": lambda x, m: lang.load_tile(shared((8, 16))[:, 8:], swizzled=True),
    "4, 8 or 16 bytes, not 12": lambda x, m: lang.copy_async(shared(3), x),
    "must be contiguous": lambda x, m: lang.copy_async(shared(8)[::2], x),
    "must be in shared memory, not in global": lambda x, m: lang.cluster_shared(x, 0),
    "needs an mbarrier": lambda x, m: lang.copy_bulk(shared(4), x),
    "an array of mbarriers": lambda x, m: lang.mbarrier(1, 2).wait(),
    "must be from 1 to 1048575, not 0": lambda x, m: lang.mbarrier(0),
    "has 8 elements, but the tensor map's box has 512": lambda x, m: lang.tma_store(m, (0, 0), shared(8)),
    "must be 2 integers, not 1": lambda x, m: lang.tma_store(m, 0, shared(m.box)),
    "the PTX has %1": lambda x, m: lang.ptx("mov.b32 %0, %1;", np.int32),
    "needs a dtype": lambda x, m: lang.ptx("", None, x.size),
    "points to float64, not to float32": lambda x, m: programs.scale(x, 1, 1, 1),
}


def test_mistakes_are_refused():
    for message, mistake in MISTAKES.items():
        assert_refused(mistake, FLOATS, BOX, match=message, dialect=cuda())


def test_polling_an_mbarrier_ends_after_an_error():
    def poll(x):
        done = lang.mbarrier()
        while not done.test():
            x[1] = 0

    assert "atomic_load(p.log[0])" in source_of(translate(poll, FLOATS, dialect=cuda()))


def test_a_tile_needs_whole_warps(on_cpu):
    with pytest.raises(errors.KernelCompileError, match="a multiple of 32 threads, not of 48"):
        programs.gather[1, 48](bc.zeros(4, np.float32), bc.zeros((16, 8), np.float32), 0, 0)


def test_the_assemblers_error_points_at_the_line(compiler):
    @bc.kernel
    def misspelt():
        lang.ptx("membar.gl;")
        lang.ptx("membar.nowhere;")
        lang.ptx("membar.cta;")

    with pytest.raises(errors.KernelCompileError, match=r'(?s)\.nowhere.*lang\.ptx\("membar\.nowhere;"\)'):
        misspelt.compile(arch="sm_90")


@pytest.mark.parametrize(
    ("name", "dtype", "message"), [("cube", np.int32, "does not have the types"), ("square", np.float32, "undefined")]
)
def test_a_wrong_declaration_points_at_the_call(name, dtype, message, compiler):
    function = lang.Extern(name, dtype, [dtype], programs.CUBE)
    with pytest.raises(errors.KernelCompileError, match=rf"(?s){message}.*function\(first_byte"):
        programs.call.compile(function, DOUBLES, arch="sm_90")


@needs_nvjitlink
def test_code_that_lacks_the_function_points_at_the_call(compiler):
    function = lang.Extern("square", np.float32, [np.float32], programs.cube_for("sm_90")._parts)
    with pytest.raises(errors.KernelCompileError, match=r"(?s)square.*function\(first_byte"):
        programs.call.compile(function, DOUBLES, arch="sm_90")


def test_declarations_are_checked():
    with pytest.raises(errors.ArgumentError, match="identifier"):
        lang.Extern("f(); int g", None, [], "")
    with pytest.raises(errors.DTypeError, match="float16"):
        lang.Extern("f", np.float16, [], "")
    with pytest.raises(errors.ImageError):
        lang.Extern("f", None, [], b"not code")
    with pytest.raises(errors.UnsupportedError, match="in a kernel"):
        programs.scale()
