"""The gallery of ``docs/examples``: one source, run on every device and compiled for every architecture."""

import numpy as np
import pytest

import baracuda as bc
from baracuda._driver import nvrtc
from baracuda.errors import UnavailableError
from docs.examples import gallery
from tests.benchmarks import kernels

VECTOR, MATRIX, COUNTS = np.zeros(9, np.float32), np.zeros((9, 4), np.float32), np.zeros(256, np.int32)
ARGUMENTS = {
    gallery.add_kernel: (VECTOR,) * 3,
    gallery.map_kernel: (gallery.line(2.0, 1.0), VECTOR, VECTOR),
    gallery.sum_kernel: (VECTOR,) * 2,
    gallery.scan_kernel: (COUNTS,) * 3,
    gallery.offset_kernel: (COUNTS,) * 2,
    gallery.histogram_kernel: (np.zeros(9, np.uint8), COUNTS),
    gallery.transpose_kernel: (MATRIX,) * 2,
    gallery.matmul_kernel: (MATRIX,) * 3,
    gallery.gravity_kernel: (MATRIX, 0.01, MATRIX),
    gallery.mandelbrot_kernel: (VECTOR, VECTOR, 100, COUNTS.reshape(16, 16)),
}
CAPABILITIES = (75, 80, 86, 87, 89, 90, 100, 103, 110, 120)


def compile_for(capability, kernel):
    try:
        if capability not in nvrtc.architectures():
            pytest.skip(f"this NVRTC has no sm_{capability}")
    except UnavailableError as error:
        pytest.skip(str(error))
    assert kernel.compile(*ARGUMENTS[kernel], arch=f"sm_{capability}").image.startswith(b"\x7fELF")


@pytest.mark.parametrize("name", gallery.CHECKS)
def test_it_matches_numpy(name, kernel_device):
    gallery.CHECKS[name]()


def test_every_kernel_is_listed():
    assert set(ARGUMENTS) == {each for each in vars(gallery).values() if isinstance(each, bc.lang.Kernel)}


@pytest.mark.parametrize(("capability", "kernel"), list(zip(CAPABILITIES, ARGUMENTS, strict=True)), ids=str)
def test_each_kernel_compiles_for_one_architecture(capability, kernel):
    compile_for(capability, kernel)


@pytest.mark.gpu  # it needs none, but would take too much of CI's time
@pytest.mark.parametrize("capability", CAPABILITIES)
def test_all_of_it_compiles_for(capability):
    for kernel in ARGUMENTS:
        compile_for(capability, kernel)


@pytest.mark.gpu
@pytest.mark.parametrize("name", kernels.CASES)
def test_unchecked_kernels_match_cuda_cxx(name):
    kernels.pair(name, kernels.cuda_module(), small=True)
