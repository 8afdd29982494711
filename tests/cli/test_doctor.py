"""``baracuda doctor`` and ``baracuda cache``. What doctor advises is tested on described machines, with no CUDA."""

import shlex
import sys

import pytest

from baracuda import _disk_cache
from baracuda._cli import doctor, vendor_libraries
from baracuda._cli.main import main
from baracuda._driver import device as driver
from baracuda._driver import hardware
from baracuda._engine import devices
from tests.driver.support import run_python

PIP = f"{shlex.quote(sys.executable)} -m pip install"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="describes a machine with Linux")
no_gpu = pytest.mark.skipif(driver.device_count() > 0, reason="needs a machine with no GPU")


def test_a_sound_machine_has_no_problems(device, capsys):
    assert main(["doctor"]) == 0
    lines = capsys.readouterr().out.splitlines()
    rows = {line[:16].strip(): line[16:].split() for line in lines}
    assert rows["Default device"] == [device, "a", "first", "computation", "is", "right"]
    assert lines[-1] == "No problems found."
    if device != "cpu":
        assert rows[device][0] == driver.architecture(0) and "libcuda.so" in rows["Driver"][-1]
        assert all(rows[title][0][0].isdigit() and rows[title][1][0] == "/" for title in ("NVRTC", "cuBLAS", "cuFFT"))


@no_gpu
@on_linux
def test_a_gpu_with_no_driver_or_libraries(monkeypatch, capsys):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    monkeypatch.setattr(vendor_libraries, "find", lambda library: None)
    monkeypatch.setattr(doctor.platform, "freedesktop_os_release", lambda: {"ID": "pop", "ID_LIKE": "ubuntu debian"})
    assert main(["doctor"]) == 1
    printed = capsys.readouterr().out
    assert "sudo ubuntu-drivers install" in printed
    assert f"{PIP} 'cuda-bindings==13.*' 'cuda-toolkit[nvrtc,cudart]==13.*'" in printed
    assert f"{PIP} 'nvidia-cudnn-cu13==9.*'" in printed


@on_linux
@pytest.mark.parametrize(
    ("supported", "capability", "cuda", "cure"),
    [
        ((13, 1), (9, 0), 13, None),
        ((14, 0), (9, 0), 13, None),
        ((12, 4), (9, 0), 12, "'cuda-bindings==12.*'"),
        ((13, 0), (7, 0), 12, "'cuda-bindings==12.*'"),
    ],
)
def test_the_version_of_cuda_suits_the_driver_and_the_gpu(monkeypatch, supported, capability, cuda, cure):
    facts = {"driver_version": supported, "capability": capability, "device_count": 1, "total_memory": 1 << 34}
    for name, fact in (facts | {"product_name": "A GPU"}).items():
        monkeypatch.setattr(driver, name, lambda *_, fact=fact: fact)
    monkeypatch.setattr(doctor, "_package", lambda name: ("13.0.1", ""))
    findings = doctor._Findings()
    assert doctor._check_driver(findings, True) == cuda
    assert [each.endswith(cure) for _, each in findings.problems] == [True] * bool(cure)


@pytest.mark.parametrize("name", ["BARACUDA_DEVICE", "BARACUDA_HOST_COPIES"])
def test_a_bad_setting_is_named(monkeypatch, capsys, name):
    monkeypatch.setenv(name, "gpu")
    monkeypatch.setattr(devices, "_default", None)
    assert main(["doctor"]) == 1
    assert f"unset {name}" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX pipes")
def test_a_limit_too_low_is_named_and_a_closed_pipe_is_no_error():
    program = """
        import contextlib, io, os, sys
        from baracuda._cli.main import main
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main(["doctor"])
        print(printed.getvalue().split()[-1], flush=True)
        reader, writer = os.pipe()
        os.close(reader)
        os.dup2(writer, 1)
        assert main(["doctor"]) == 1
    """
    assert run_python(program, BARACUDA_MEMORY_LIMIT="0", BARACUDA_DEVICE="cpu") == "BARACUDA_MEMORY_LIMIT\n"


@no_gpu
@on_linux
@pytest.mark.parametrize(("visible", "warns"), [(None, True), ("0", True), ("", False), ("-1", False)])
def test_falling_back_beside_a_gpu_warns(monkeypatch, recwarn, tmp_path, visible, warns):
    (tmp_path / "card").mkdir()
    (tmp_path / "card" / "vendor").write_text("0x10de\n")
    (tmp_path / "card" / "class").write_text("0x030200\n")
    monkeypatch.setattr(hardware, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(devices, "_default", None)
    for name in "BARACUDA_DEVICE", "CUDA_VISIBLE_DEVICES":
        monkeypatch.delenv(name, raising=False)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices.get_engine().name == "cpu"
    assert [driver.unusable_reason() in str(each.message) for each in recwarn] == [True] * warns


@pytest.mark.gpu
def test_a_real_gpu_that_cannot_be_used_is_reported():
    program = """
        import warnings, baracuda as bc
        from baracuda._cli.main import main
        with warnings.catch_warnings(record=True) as caught:
            print(bc.zeros(1).device, caught[0].message)
        main(["doctor"])
    """
    printed = run_python(program, CUDA_VISIBLE_DEVICES="99", BARACUDA_DEVICE="")
    assert printed.startswith("cpu this machine has an NVIDIA GPU") and "unset CUDA_VISIBLE_DEVICES" in printed


@pytest.mark.gpu
def test_arrays_in_a_forked_child_name_the_cure():
    program = """
        import multiprocessing, baracuda as bc
        x = bc.arange(4)
        def attempt(expression):
            try:
                return eval(expression)
            except bc.Error as error:
                return "spawn" in str(error)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.map(attempt, ["x.sum().item()", "bc.ones(3).tolist()", "bc.asarray([1])"]), x.sum())
    """
    assert run_python(program, BARACUDA_DEVICE="") == "[True, True, True] 6\n"


@pytest.mark.parametrize("spelling", ["clear", "--clear"])
def test_the_cache_is_shown_and_cleared(monkeypatch, capsys, tmp_path, spelling):
    monkeypatch.setenv("BARACUDA_CACHE_DIR", str(tmp_path))
    _disk_cache.store(_disk_cache.key("one"), b"code")
    (tmp_path / "notes.txt").write_text("not ours")
    assert main(["cache"]) == 0
    assert capsys.readouterr().out == f"{tmp_path}: 1 kernel, 4.00 KiB of at most 512.00 MiB\n"
    assert main(["cache", spelling]) == 0
    assert capsys.readouterr().out.startswith(f"Removed 1 kernel.\n{tmp_path}: 0 kernels")
    assert [each.name for each in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_a_cache_that_cannot_be_used_says_why(monkeypatch, capsys, tmp_path):
    (folder := tmp_path / "a b").mkdir()
    folder.chmod(0o777)
    (tmp_path / "file").touch()
    (common := tmp_path / "common").mkdir()
    common.chmod(0o1777)
    move = "export BARACUDA_CACHE_DIR="
    for path, cure in (folder, f"chmod go-w '{folder}'"), (tmp_path / "file" / "below", move), (common, move):
        monkeypatch.setenv("BARACUDA_CACHE_DIR", str(path))
        main(["cache"])
        assert cure in capsys.readouterr().out
