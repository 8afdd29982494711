"""List the driver, devices, compilers and libraries, and give the command that mends each problem."""

import argparse
import contextlib
import importlib.metadata
import os
import platform
import re
import shlex
import subprocess
import sys
import warnings
from pathlib import Path

import baracuda as bc
from baracuda import _disk_cache, config
from baracuda._backends.cpu.toolchain import find_compiler
from baracuda._backends.hip import compiler as hip_compiler
from baracuda._backends.hip import devices as hip_devices
from baracuda._backends.wgpu.adapter import Adapter
from baracuda._cli import cache, vendor_libraries
from baracuda._driver import device, hardware, nvrtc
from baracuda._engine.devices import get_engine
from baracuda._host import total_memory, usable_cores
from baracuda._shortage import describe
from baracuda.dtypes import FLOAT64, INT64
from baracuda.errors import Error

_NEWEST_CUDA, _OLDEST_CUDA = 13, 12
_OLDEST_GPU_OF_NEWEST_CUDA = (7, 5)
_DRIVER_VERSION_FILE = Path("/proc/driver/nvidia/version")
_AMD_DRIVER = Path("/dev/kfd")
_DRIVER_DOWNLOAD = "install it from https://www.nvidia.com/drivers, and restart"
# By the system's name, or one that /etc/os-release says it is like: how to get a C++ compiler, and NVIDIA's driver.
_SYSTEM_CURES = {
    "ubuntu": ("sudo apt-get install g++", "sudo ubuntu-drivers install && sudo reboot"),
    "debian": ("sudo apt-get install g++", "sudo apt-get install nvidia-driver && sudo reboot"),
    "fedora": ("sudo dnf install gcc-c++", _DRIVER_DOWNLOAD),
    "suse": ("sudo zypper install gcc-c++", _DRIVER_DOWNLOAD),
    "arch": ("sudo pacman -S gcc", "sudo pacman -S nvidia-open && sudo reboot"),
    "win32": ("winget install BrechtSanders.WinLibs.POSIX.UCRT", _DRIVER_DOWNLOAD),  # GCC; Microsoft's will not do
    "darwin": ("xcode-select --install", _DRIVER_DOWNLOAD),
}
_OTHER_CURES = ("conda install -c conda-forge cxx-compiler", _DRIVER_DOWNLOAD)


class _Findings:
    """Rows are printed as they come, so that if a broken library crashes the process, the last row names its place."""

    def __init__(self) -> None:
        self.problems: list[tuple[str, str]] = []
        self.options: list[tuple[str, str]] = []

    def row(self, title: str, *facts: object) -> None:
        first, *rest = map(str, facts)
        print(f"{title:<16}{first:<{14 if rest else 0}}{'  ' if rest else ''}{', '.join(rest)}", flush=True)

    def note(self, what: str, cure: str, serious: bool = True) -> None:
        (self.problems if serious else self.options).append((what, cure))

    def conclude(self) -> int:
        for heading, notes in (("Optional", self.options), ("Problems", self.problems)):
            if notes:
                print(f"\n{heading}")
            for what, cure in notes:
                print(f"- {what}\n      {cure}")
        if not self.problems:
            print("\nNo problems found.")
        return int(bool(self.problems))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    findings = _Findings()
    findings.row("Baracuda", bc.__version__, Path(bc.__file__).parent)
    findings.row("Python", platform.python_version(), sys.executable)
    for name in ("numpy", "ml_dtypes", "cuda-bindings", "cuda-pathfinder", "scipy"):
        findings.row(name, *_package(name) or ["not installed"])
    if not _package("scipy"):
        findings.note("SciPy is needed for sparse, and for parts of solver, on the CPU", _pip("scipy"), serious=False)
    print()
    wanted = hardware.has_gpu() and not hardware.gpus_are_hidden()
    _check_cpu(findings, wanted)
    cuda = _check_driver(findings, wanted)
    print()
    _check_libraries(findings, cuda, wanted)
    print()
    _check_webgpu(findings)
    _check_hip(findings)
    print()
    findings.row("Kernel cache", cache.summary())
    if fault := _disk_cache.fault():
        findings.note(f"Kernels are compiled anew in every process, since {fault.what}", fault.cure)
    for name in sorted(os.environ):
        if name.startswith("BARACUDA_") or name in (
            "CUDA_VISIBLE_DEVICES",
            "CUDA_HOME",
            "CUDA_PATH",
            "ROCM_PATH",
            "CXX",
        ):
            findings.row("Setting", f"{name}={os.environ[name]}")
    _check_computing(findings)
    return findings.conclude()


def _package(name: str) -> tuple[str, str] | None:
    try:
        found = importlib.metadata.distribution(name)
    except importlib.metadata.PackageNotFoundError:
        return None
    return found.version, str(found.locate_file(""))


def _pip(*requirements: str) -> str:
    words = [sys.executable, "-m", "pip", "install", *requirements]
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _system_cures() -> tuple[str, str]:
    names = [sys.platform]
    with contextlib.suppress(OSError):
        release = platform.freedesktop_os_release()
        names += [release["ID"], *release.get("ID_LIKE", "").split()]
    return next((_SYSTEM_CURES[name] for name in names if name in _SYSTEM_CURES), _OTHER_CURES)


def _check_cpu(findings: _Findings, has_gpu: bool) -> None:
    findings.row("CPU", platform.machine(), f"{usable_cores()} cores", describe(total_memory()))
    if compiler := find_compiler():
        version = re.search(r"\d+\.\d+(\.\d+)?", compiler.version)
        findings.row("C++ compiler", version[0] if version else "unknown", shlex.join(compiler.command))
    else:
        findings.row("C++ compiler", "not found")
        findings.note("With no C++ compiler, operations on the CPU are not fused", _system_cures()[0], not has_gpu)


def _check_driver(findings: _Findings, wanted: bool) -> int:
    """Return the major version of CUDA that suits the driver and the GPUs."""
    try:
        supported = device.driver_version()
    except Error as error:
        reason = str(error)
        findings.row("Driver", "not working" if wanted else "not in use" if hardware.has_gpu() else "no NVIDIA GPU")
        if wanted and "cuda-bindings" in reason:
            findings.note(reason.partition(";")[0], _pip("cuda-bindings", "cuda-pathfinder"))
        elif wanted and "CUDA_VISIBLE_DEVICES" in reason and "CUDA_VISIBLE_DEVICES" in os.environ:
            findings.note("CUDA_VISIBLE_DEVICES names no GPU of this machine", "unset CUDA_VISIBLE_DEVICES")
        elif wanted:
            findings.note(f"The GPU cannot be used: {reason}", _system_cures()[1])
        return _NEWEST_CUDA
    findings.row("Driver", _driver_release(), f"for CUDA up to {supported[0]}.{supported[1]}", *_mapped("libcuda.so"))
    cuda = min(supported[0], _NEWEST_CUDA)
    for ordinal in range(device.device_count()):
        size = describe(device.total_memory(ordinal))
        findings.row(f"cuda:{ordinal}", device.architecture(ordinal), device.product_name(ordinal), size)
        if device.capability(ordinal) < _OLDEST_GPU_OF_NEWEST_CUDA:
            cuda = min(cuda, _OLDEST_CUDA)
    bindings = _package("cuda-bindings")
    if bindings and int(bindings[0].partition(".")[0]) > cuda:
        findings.note(
            f"cuda-bindings {bindings[0]} is too new for this driver or GPU", _pip(f"cuda-bindings=={cuda}.*")
        )
    return cuda


def _driver_release() -> str:
    with contextlib.suppress(OSError):
        if match := re.search(r"\s(\d{3,}\.[\d.]+)\s", _DRIVER_VERSION_FILE.read_text()):
            return match[1]
    return "present"


def _mapped(name: str) -> list[str]:
    """Return the path of a library that this process has loaded, if the system tells."""
    with contextlib.suppress(OSError):
        return re.findall(rf"/.*/{re.escape(name)}.*", Path("/proc/self/maps").read_text())[:1]
    return []


def _check_libraries(findings: _Findings, cuda: int, wanted: bool) -> None:
    started = False
    with contextlib.suppress(Error):
        started = bool(device.device_count() and device.get_context(device.current_ordinal()).activate())
    missing = []
    for library in vendor_libraries.LIBRARIES:
        requirement = library.requirement.format(cuda)
        found = vendor_libraries.find(library)
        findings.row(library.title, *found[:2] if found else ["not installed"])
        if not wanted:
            continue
        if found is None and library.optional:
            findings.note(f"{library.title} is needed for {library.needed_for}", _pip(requirement), serious=False)
        elif found is None:
            missing.append(library)
        elif library is vendor_libraries.NVRTC:
            if started and (reason := device.unusable_reason()) and nvrtc.version()[0] != cuda:
                findings.note(reason.partition(";")[0], _pip(requirement, f"cuda-bindings=={cuda}.*"))
        elif fault := vendor_libraries.fault(library, found, started):
            findings.note(f"{library.title}, for {library.needed_for}: {fault}", _pip("--upgrade", requirement))
    if missing:
        names = ", ".join(f"{each.title} (for {each.needed_for})" for each in missing)
        requirements = dict.fromkeys(each.requirement.format(cuda) for each in missing)
        findings.note(f"Not installed: {names}", _pip(f"cuda-bindings=={cuda}.*", *requirements))


def _check_webgpu(findings: _Findings) -> None:
    """WebGPU is never the default device, so nothing here is a problem."""
    if (package := _package("wgpu")) is None:
        findings.row("WebGPU", "not installed")
        return
    try:
        adapter = Adapter()
    except Error as error:
        reason, _, cure = str(error).rpartition("; ")
        findings.row("WebGPU", package[0], "not working")
        findings.note(f"device='wgpu' cannot be used: {reason or cure}", cure if reason else _pip("-U", "wgpu"), False)
        return
    absent = [f"no {each}" for each in (INT64, FLOAT64) if each not in adapter.library.dtypes]
    findings.row("WebGPU", package[0], adapter.name, adapter.interface, *absent)


def _check_hip(findings: _Findings) -> None:
    """HIP is never the default device, so nothing here is a problem; and it is mentioned only with AMD's driver."""
    try:
        version = "{}.{}".format(*hip_devices.runtime_version())
        count = hip_devices.device_count()
        gpus = [hip_devices.describe_device(ordinal) for ordinal in range(count or _AMD_DRIVER.exists())]
        for gpu in gpus:
            hip_compiler.check_architecture(gpu.arch)
    except Error as error:
        reason, _, cure = str(error).partition("; ")
        findings.row("HIP", *["not installed"] if "not found" in reason else ["not working", reason])
        if _AMD_DRIVER.exists():
            findings.note(f"device='hip' cannot be used: {reason}", cure or "reinstall ROCm", serious=False)
        return
    findings.row("HIP", version, "this back end has never run on AMD hardware" if gpus else "no AMD GPU")
    for ordinal, gpu in enumerate(gpus):
        findings.row(f"hip:{ordinal}", gpu.arch, gpu.product, describe(gpu.total_memory))


def _check_computing(findings: _Findings) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):  # what they say is among the findings already
            config.host_copies()
            name = get_engine().name
            count = 1 << 17  # enough to be compiled on the CPU too
            total = int((bc.arange(count) * 2 + 1).sum())
    except Error as error:
        findings.row("Default device", "not working")
        setting = re.match(r"BARACUDA_\w+", str(error)) or (config.device() and ["BARACUDA_DEVICE"])
        if isinstance(error, MemoryError) and "BARACUDA_MEMORY_LIMIT" in os.environ:
            setting = ["BARACUDA_MEMORY_LIMIT"]
        cure = f"unset {setting[0]}" if setting else "baracuda cache clear"
        findings.note(f"A first computation failed: {error}", cure)
        return
    findings.row("Default device", name, "a first computation is " + ("right" if total == count**2 else "WRONG"))
    if total != count**2:
        findings.note(f"A sum on {name} gave {total}, not {count**2}", "baracuda cache clear")
