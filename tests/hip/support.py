"""Compiling for AMD's GPUs, and reading the machine code."""

import os
import re
import shutil
import subprocess

import pytest

from baracuda._backends.hip import compiler

# Their wavefronts have 64 lanes and 32.
ARCHITECTURES = ("gfx90a", "gfx1030")
_MACHINES = {"gfx90a": 0x3F, "gfx1030": 0x36}  # EF_AMDGPU_MACH, in the ELF header's flags
# With HIP_SWEEP=1, the tests also compile what takes too long to be done at every change.
SWEEP = bool(os.environ.get("HIP_SWEEP"))


def assert_is_for(image, arch):
    assert image.startswith(b"\x7fELF")
    assert image[48] == _MACHINES[arch]


def assert_compile(sources):
    assert sources
    for arch in ARCHITECTURES:
        for image in compiler.compile_many(sources, arch):
            assert_is_for(image, arch)


def _objdump(image, folder, *options):
    if (program := shutil.which("llvm-objdump")) is None:
        pytest.skip("llvm-objdump is not installed")
    (path := folder / "kernel.co").write_bytes(image)
    return subprocess.run([program, *options, path], capture_output=True, text=True, check=True).stdout


def instructions(image, folder):
    """Return the text of each instruction."""
    return re.findall(r"^\t(\w.*?)\s*//", _objdump(image, folder, "-d"), re.MULTILINE)


def descriptor(image, folder):
    """Return the 64 bytes that tell the hardware how to start the kernel."""
    # A code object's read-only data is mapped at its own place in the file.
    start = int(re.search(r"^(\w+) .* run\.kd$", _objdump(image, folder, "-t"), re.MULTILINE)[1], 16)
    return image[start : start + 64]
