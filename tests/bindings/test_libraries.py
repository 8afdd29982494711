"""NVIDIA's libraries load with all that is bound, answer what they can with no GPU, and fail with typed errors."""

import contextlib
import ctypes
import importlib
import sys
import types
from ctypes import c_void_p

import pytest

from baracuda import errors
from baracuda.bindings import _loader, cudnn, cufftxt, cupti, cupti_counters, cusolver, cutensor, nccl, npp
from baracuda.errors import ArgumentError, OutOfMemoryError, UnavailableError
from tests.bindings.test_headers import LIBRARIES


def loaded(module, *part):
    try:
        return module.library(*part)
    except UnavailableError as error:
        assert "pip install" in str(error) or "Linux" in str(error)
        assert "too old" not in str(error) or module is cupti_counters
        pytest.skip(str(error))


@pytest.mark.parametrize("name", [name for name, each in LIBRARIES.items() if not each.amd and name != "npp"])
def test_the_library_has_every_function(name):
    library = loaded(module := importlib.import_module(f"baracuda.bindings.{name}"))
    prototypes = module.prototypes(module.version() // 1000) if name == "nvcomp" else module.PROTOTYPES
    for symbol, prototype in prototypes.items():
        assert list(getattr(library, symbol).argtypes) == list(prototype.parameters)


def test_every_part_of_npp_has_its_functions():
    assert loaded(npp).nppGetLibVersion().contents.major >= 12
    for part, prototypes in npp.PARTS.items():
        name = next(iter(prototypes))
        assert npp.function(name) is getattr(npp.library(part), name)
        assert npp.function(name).argtypes == prototypes[name].parameters


def test_a_library_that_is_there_but_does_not_load_says_why(monkeypatch, tmp_path):
    (path := tmp_path / "damaged").write_bytes(b"not a library")
    finder = types.SimpleNamespace(load_nvidia_dynamic_lib=lambda name: types.SimpleNamespace(abs_path=str(path)))
    monkeypatch.setitem(sys.modules, "cuda.pathfinder", finder)
    with pytest.raises(UnavailableError, match=r"cuBLAS could not be loaded \(.+\); .*pip install"):
        _loader.load("cublas", "cuBLAS", {})


@pytest.mark.parametrize(
    ("name", "status", "words", "no_memory"),
    [
        ("cublas", 7, "CUBLAS_STATUS_INVALID_VALUE", 3),
        ("cudnn", 2000, "CUDNN_STATUS_BAD_PARAM", cudnn.Status.INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED),
        ("cufft", 8, "CUFFT_INVALID_SIZE", 2),
        ("curand", 104, "CURAND_STATUS_OUT_OF_RANGE", 102),
        ("cusolver", 3, "CUSOLVER_STATUS_INVALID_VALUE", 2),
        ("cusparse", 11, "CUSPARSE_STATUS_INSUFFICIENT_RESOURCES", 2),
        ("cutensor", 15, "CUTENSOR_STATUS_NOT_SUPPORTED", 3),
        ("npp", -6, "NPP_SIZE_ERROR", npp.Status.MEMORY_ALLOCATION_ERR),
        ("nvcomp", 17, "nvcompErrorAlignment", None),
        ("nvjpeg", 3, "NVJPEG_STATUS_BAD_JPEG", 5),
    ],
)
def test_statuses_become_errors(name, status, words, no_memory):
    module, error = importlib.import_module(f"baracuda.bindings.{name}"), getattr(errors, f"{name.title()}Error")
    if name in ("cublas", "cudnn"):  # which are asked for the words
        loaded(module)
    module.check(0, "testing")
    with pytest.raises(error, match=f"testing failed with {words}") as caught:
        module.check(status, "testing")
    assert caught.value.status == status
    with pytest.raises(error, match="testing failed" if name == "cublas" else "status 99"):
        module.check(99, "testing")
    if no_memory is not None:
        with pytest.raises(OutOfMemoryError):
            module.check(no_memory, "testing")


def test_cudnn_gives_its_reason():
    library, tensor = loaded(cudnn), c_void_p()
    cudnn.check(library.cudnnBackendCreateDescriptor(cudnn.DescriptorType.TENSOR_DESCRIPTOR, tensor), "testing")
    with pytest.raises(errors.CudnnError, match=r"testing failed with CUDNN_STATUS_BAD_PARAM\w* \(.+\)"):
        cudnn.check(library.cudnnBackendFinalize(tensor), "testing")
    library.cudnnBackendDestroyDescriptor(tensor)
    with pytest.raises(UnavailableError, match=r"part of cuDNN is missing.*pip install"):
        cudnn.check(cudnn.Status.SUBLIBRARY_LOADING_FAILED, "testing")


def test_newer_functions_are_found_or_refused():
    loaded(cusolver)
    with pytest.raises(UnavailableError, match="too old to have cusolverDnXabsent"):
        cusolver.function("cusolverDnXabsent")
    try:
        attach = cufftxt.function("cufftXtSetJITCallback")
    except UnavailableError as error:
        pytest.skip(str(error))
    assert attach.argtypes == cufftxt.NEWER_PROTOTYPES["cufftXtSetJITCallback"].parameters


def test_cutensor_has_its_compute_descriptors():
    library = loaded(cutensor)
    single, double = cutensor.compute_descriptor("32F").value, cutensor.compute_descriptor("64F").value
    assert single and double and single != double
    with pytest.raises(ArgumentError, match="DESC_7F"):
        cutensor.compute_descriptor("7F")
    status = library.cutensorCreateTensorDescriptor(None, c_void_p(), 1, (ctypes.c_int64 * 1)(4), None, 0, 4)
    assert status in (cutensor.Status.INVALID_VALUE, cutensor.Status.NOT_INITIALIZED)


def test_nccl_has_a_configuration_and_statuses_of_its_own():
    config = nccl.Config(blocking=0)
    assert (config.size, config.blocking, config.maxCTAs, config.netName) == (ctypes.sizeof(config), 0, -(2**31), None)
    loaded(nccl)
    nccl.check(nccl.Result.IN_PROGRESS, "testing")
    with pytest.raises(errors.NcclError, match="testing failed in NCCL: remote process exited") as caught:
        nccl.check(6, "testing")
    assert caught.value.status == nccl.Result.REMOTE_ERROR and isinstance(caught.value, errors.CommError)


def test_npp_refuses_unknown_names():
    with pytest.raises(ArgumentError, match="nppiAdd_8u_C1RSfs"):
        npp.function("nppiAdd_8u_C1RSfs")
    with pytest.raises(ArgumentError, match="'nppif'"):
        npp.library("filters")


def test_a_warning_of_npp_is_an_error_if_nothing_was_written():
    npp.check(npp.Status.MISALIGNED_DST_ROI_WARNING, "testing")
    with pytest.raises(errors.NppError, match="NPP_NO_OPERATION_WARNING"):
        npp.check(npp.Status.NO_OPERATION_WARNING, "testing")


@pytest.fixture
def answers():
    """Whether CUPTI works here. Since 13.5, none of it does without a driver."""
    return not loaded(cupti).cuptiGetVersion(ctypes.byref(ctypes.c_uint32()))


def test_cuptis_statuses_become_errors(answers):
    if answers:
        with pytest.raises(errors.CuptiError, match="testing failed with CUPTI_ERROR_INVALID_PARAMETER") as caught:
            cupti.check(1, "testing")
        assert caught.value.status == 1
    else:
        with pytest.raises(UnavailableError, match="testing needs a driver"):
            cupti.check(cupti.Status.UNKNOWN, "testing")
    with pytest.raises(OutOfMemoryError):
        cupti.check(8, "testing")
    with pytest.raises(UnavailableError, match="NVreg_RestrictProfilingToAdminUsers"):
        cupti.check(35, "testing")


def test_a_chips_metrics_are_listed_and_checked_with_no_device(answers):
    from baracuda.cuda._counters import _Catalogue

    loaded(cupti_counters)
    if not answers:
        pytest.skip("this CUPTI needs a driver")
    with contextlib.closing(_Catalogue("GH100")) as catalogue:
        assert "dram__bytes_read" in catalogue.names(None)
        assert "dram__bytes_read.sum" in catalogue.names("dram__bytes_read")
        assert len(catalogue.configuration(["dram__bytes_read.sum", "sm__inst_executed.sum"])) > 0
        with pytest.raises(ValueError, match=r"no metric 'dram__byte_read'; the nearest are \['dram__bytes_read'"):
            catalogue.configuration(["dram__byte_read.sum"])
        with pytest.raises(ValueError, match=r"not a whole metric's name; the nearest are \['dram__bytes_read\."):
            catalogue.configuration(["dram__bytes_read"])
