import pytest

from baracuda import config
from baracuda._driver import nvrtc
from baracuda.errors import ArgumentError, CompileError, UnavailableError
from tests.driver.support import needs_nvrtc, reports

pytestmark = needs_nvrtc


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BARACUDA_CACHE_DIR", str(tmp_path / "cache"))


def kernel(body):
    return f'extern "C" __global__ void run(float* x) {{ {body} }}'


def test_a_second_compile_comes_from_disk_unless_something_differs():
    source = kernel("x[0] = 1;")
    with reports("compiles") as compiles:
        cubin = nvrtc.compile_cubin(source, "sm_90")
        assert cubin.startswith(b"\x7fELF")
        assert nvrtc.compile_cubin(source, "sm_90") == cubin
        assert len(compiles) == 1
        assert nvrtc.compile_cubin(source, "sm_80") != cubin
        nvrtc.compile_cubin(source, "sm_90", ["-DUNUSED"])
        assert len(compiles) == 3


def test_parallel_compiles_keep_their_order_and_are_reported_by_the_caller():
    names = ["first", "second", "first", "third"]
    with reports("compiles") as compiles:
        images = nvrtc.compile_many([f'extern "C" __global__ void {name}() {{}}' for name in names], "sm_90")
    assert len(compiles) == 3
    assert all(name.encode() in image for name, image in zip(names, images, strict=True))


def test_the_error_carries_the_log():
    with pytest.raises(CompileError, match="nonesuch") as caught:
        nvrtc.compile_many([kernel(""), kernel("x[0] = nonesuch;")], "sm_90")
    assert "nonesuch" in caught.value.log
    with pytest.raises(CompileError, match="no-such-option"):
        nvrtc.compile_cubin(kernel(""), "sm_90", ["--no-such-option"])


def test_arithmetic_is_exact():
    ptx = nvrtc.compile_cubin(kernel("x[0] = sqrtf(x[1] * x[2] + x[3]) / x[4];"), "compute_90").decode()
    assert all(f"{operation}.rn.f32" in ptx for operation in ("mul", "add", "sqrt", "div"))
    assert "fma" not in ptx
    assert "ftz" not in ptx


def test_includes_come_from_the_kernels_folder(tmp_path, monkeypatch):
    nvrtc.compile_cubin(kernel(""), "sm_90")  # fixes the cache's digest on the real folder
    (tmp_path / "answer.h").write_text("#define NAME from_header")
    monkeypatch.setattr(config, "kernels_dir", lambda: tmp_path)
    assert b"from_header" in nvrtc.compile_cubin('#include "answer.h"\n__global__ void NAME() {}', "sm_90")


def test_a_card_newer_than_nvrtc_gets_ptx():
    assert f".target sm_{nvrtc.architectures()[-1]}".encode() in nvrtc.compile_cubin(kernel(""), "sm_990")


def test_unusable_architectures_are_refused():
    with pytest.raises(UnavailableError, match="sm_20"):
        nvrtc.compile_cubin(kernel(""), "sm_20")
    with pytest.raises(ArgumentError, match="hopper"):
        nvrtc.compile_cubin(kernel(""), "hopper")
