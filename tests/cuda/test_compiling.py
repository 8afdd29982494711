"""Compiling, linking and packing device code, none of which needs a GPU."""

import pickle
import struct

import pytest

from baracuda import cuda, errors
from baracuda._driver import linker
from baracuda.cuda._includes import fingerprint
from tests.cuda.kernel_support import needs_nvfatbin, needs_nvjitlink
from tests.driver.support import needs_nvrtc, reports

pytestmark = needs_nvrtc

CALLER = "extern __device__ int twice(int); template <class T> __global__ void run(T* x) { *x = twice(*x); }"
CALLEE = "__device__ int twice(int n) { return 2 * n; }"
# Variables that take no room in the image, in each kind of memory.
ROOMY = """
__device__ int table[100000];
extern "C" __global__ void run(int* x) { __shared__ int s[9000]; s[*x] = table[*x]; __syncthreads(); *x = s[x[1]]; }
"""


def compiled(source, arch="sm_90", **options):
    return cuda.compile_source(source, arch=arch, **options)


def test_an_image_tells_what_it_is():
    source = "namespace a { template <int N> __global__ void f() { int unused; } __device__ int v; }"
    image = compiled(source, names=["a::f<3>", "&a::v"])
    assert (image.kind, image.arch, cuda.Image(bytes(image)).arch) == ("cubin", "sm_90", "sm_90")
    assert image.names == {"a::f<3>": "_ZN1a1fILi3EEEvv", "&a::v": "_ZN1a1vE"}
    assert b"_ZN1a1fILi3EEEvv" in image
    assert "unused" in image.log
    with reports("compiles") as compiles:
        again = compiled(source, names=["a::f<3>", "&a::v"])
    for copy in (again, pickle.loads(pickle.dumps(image))):
        assert (copy, copy.names, copy.log, compiles) == (image, image.names, image.log, [])
    with pytest.raises(errors.CompileError, match="absent"):
        compiled(source, names=["absent"])


def test_a_stored_image_of_the_first_format_is_read():
    def sample(version):
        stored = b'[%d, "compute_80", {"f": "_Z1fv"}, ""]\n.version 8.0' % version
        return b"\x80\x03cbaracuda.cuda._image\nrestore\nC" + bytes([len(stored)]) + stored + b"\x85R."

    image = pickle.loads(sample(1))
    assert (image, image.kind, image.arch, image.names) == (b".version 8.0", "ptx", "compute_80", {"f": "_Z1fv"})
    with pytest.raises(errors.ArgumentError, match="format 2"):
        pickle.loads(sample(2))


def test_a_file_may_have_any_line_ends(tmp_path):
    for number, end in enumerate([b"\r\n", b"\r"]):
        (path := tmp_path / f"{number}.cu").write_bytes(
            b"\xef\xbb\xbf// a comment" + end + b"__global__ void found() {}"
        )
        assert b"found" in compiled(path, "compute_80")


def test_headers_are_cached_until_one_changes(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    (second / "deep").mkdir(parents=True)
    first.mkdir()
    (tmp_path / "main.cu").write_text('#include "beside.h"\n#include <memory.h>\n__global__ void NAME() {}')
    (tmp_path / "beside.h").write_text("#include <deep/outer.h>")
    (second / "deep/outer.h").write_text('#include "../inner.h"')

    def check(name, expected_compiles, memory=""):
        with reports("compiles") as compiles:
            image = compiled(
                tmp_path / "main.cu", "compute_80", include_dirs=[first, second], headers={"memory.h": memory}
            )
        assert (name.encode() in image, len(compiles)) == (True, expected_compiles)

    for name in ("alpha", "gamma"):
        (second / "inner.h").write_text(f"#define NAME {name}")
        check(name, 1)
        check(name, 0)
    check("delta", 1, "#undef NAME\n#define NAME delta")
    (first / "deep").mkdir()
    (first / "deep/outer.h").write_text("#define NAME shadow")
    check("shadow", 1)


def test_every_way_of_including_is_seen_or_turns_the_cache_off(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    header = tmp_path / "sub/a.h"
    for source, options in [
        ('#include "sub/a.h"', []),
        (f'#include "{header}"', []),
        (" /* */ # /* */ inc\\\nlude <a.h>", ["-Isub"]),
        ("%:include <a.h>", ["--include-path", "sub"]),
        ("#if __has_include(<a.h>)", ["-I sub"]),
        ("", ["--pre-include=sub/a.h"]),
        ("// #include it\n#include <a.h>", ["--include-path=sub"]),
    ]:
        header.unlink(missing_ok=True)
        seen = {fingerprint(source, "kernel.cu", {}, options)}
        for text in ('#include "../sub/a.h"', "changed"):
            header.write_text(text)
            seen.add(fingerprint(source, "kernel.cu", {}, options))
        assert len(seen - {None}) == 3, source
    for source, options in [("#include NAME", []), ("#if __has_include(NAME)", []), ("", ["--use-pch=a.pch"])]:
        assert fingerprint(source, "kernel.cu", {}, options) is None


def test_bad_arguments_are_refused():
    for options in [
        {"names": "f"},
        {"names": ["f\0"]},
        {"headers": ["a.h"]},
        {"headers": {"a.h": b""}},
        {"headers": {"a.h": "\ud800"}},
        {"include_dirs": "."},
        {"include_dirs": ["no such folder"]},
        {"arch": []},
        {"arch": "hopper"},
    ]:
        with pytest.raises((errors.ArgumentError, errors.ArgumentTypeError)):
            compiled("", **options)


@needs_nvjitlink
@pytest.mark.parametrize(("arch", "option"), [("sm_90", "-rdc=true"), ("compute_80", "-rdc=true"), ("sm_90", "-dlto")])
def test_linking(arch, option, tmp_path, capfd):
    caller = compiled(CALLER, arch, options=[option], names=["run<int>"])
    (tmp_path / "callee").write_bytes(callee := compiled(CALLEE, arch, options=[option]))
    linked = cuda.link([caller, tmp_path / "callee"], arch="sm_90")
    assert (linked.kind, linked.names) == ("cubin", caller.names)
    assert caller.names["run<int>"].encode() in linked
    with pytest.raises(errors.LinkError) as caught:
        cuda.link([caller], arch="sm_90")
    assert "twice" in (caught.value.log if linker.version() >= (13, 0) else caught.value.log + capfd.readouterr().err)
    with pytest.raises((errors.LinkError, errors.ImageError)):
        cuda.link([caller, callee[:-40]], arch="sm_90")
    with pytest.raises(errors.LinkError, match="options"):
        cuda.link([caller, callee], arch="sm_90", options=["-no-such-option"])
    if option == "-dlto":
        ptx = cuda.link([caller, callee], arch="compute_90")
        assert (ptx.kind, b"call" in ptx) == ("ptx", False)


@needs_nvfatbin
@needs_nvjitlink
def test_a_fatbin_holds_several_architectures():
    fatbin = compiled(ROOMY, ["sm_80", "sm_90", "compute_90"], options=["-rdc=true"])
    assert (fatbin.kind, fatbin.arch) == ("fatbin", None)
    for arch in ("sm_80", "sm_90"):
        assert cuda.Image(bytes(cuda.link([fatbin], arch=arch))).arch == arch
    for length in range(0, len(fatbin), 61):
        with pytest.raises(errors.ImageError):
            cuda.Image(fatbin[:length])
    with pytest.raises(errors.ImageError, match="damaged"):
        cuda.Image(fatbin[:24] + struct.pack("<Q", 1 << 40) + fatbin[32:])
    with pytest.raises(errors.ArgumentError):
        cuda.make_fatbin([fatbin])


def test_a_damaged_image_is_refused():
    cubin = compiled(ROOMY)
    for length in (*range(0, len(cubin), 7), len(cubin) - 1):
        with pytest.raises(errors.ImageError):
            cuda.Image(cubin[:length])
    (sections,) = struct.unpack_from("<Q", cubin, 40)
    headers = [struct.unpack_from("<4xI16xQ", cubin, sections + 64 * index) for index in range(6)]
    symbols = next(start for kind, start in headers if kind == 2)
    for place in (32, 40, 56, 60, *(sections + 64 + field for field in (0, 24, 32, 40)), symbols + 24):
        with pytest.raises(errors.ImageError):
            cuda.Image(cubin[:place] + b"\xff" * 4 + cubin[place + 4 :])
    for data in (ROOMY.encode(), b".version 8.0\0.target sm_80", b"!<arch>\nshort", b"/* " * 10000):
        with pytest.raises(errors.ImageError):
            cuda.Image(data)
