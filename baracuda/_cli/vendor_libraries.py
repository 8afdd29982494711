"""NVIDIA's libraries as ``baracuda doctor`` sees them: where each is, its version, and whether it starts."""

import ctypes
import importlib
from typing import Any, NamedTuple

from baracuda.errors import Error


class Library(NamedTuple):
    title: str
    name: str  # cuda-pathfinder's, with which the library's own functions begin
    requirement: str  # pip's, given CUDA's major version
    needed_for: str
    optional: bool = False  # whether the extras cuda12 and cuda13 leave it out
    handle: str = ""  # the name of the functions that make and end one, with a place for "Create" or "Destroy"


def _in_toolkit(part: str) -> str:
    return f"cuda-toolkit[{part}]=={{0}}.*"


NVRTC = Library("NVRTC", "nvrtc", _in_toolkit("nvrtc,cudart"), "every kernel")
LIBRARIES = (
    NVRTC,
    Library("nvJitLink", "nvJitLink", _in_toolkit("nvjitlink"), "the libraries below"),
    Library("cuBLAS", "cublas", _in_toolkit("cublas"), "matrix products", handle="cublas{}_v2"),
    Library("cuBLASLt", "cublasLt", _in_toolkit("cublas"), "blas.matmul", handle="cublasLt{}"),
    Library("cuFFT", "cufft", _in_toolkit("cufft"), "fft", handle="cufft{}"),
    Library("cuRAND", "curand", _in_toolkit("curand"), "rand.curand"),
    Library("cuSPARSE", "cusparse", _in_toolkit("cusparse"), "sparse", handle="cusparse{}"),
    Library("cuSOLVER", "cusolver", _in_toolkit("cusolver"), "linalg", handle="cusolverDn{}"),
    Library("cuDNN", "cudnn", "nvidia-cudnn-cu{0}==9.*", "dnn", optional=True, handle="cudnn{}"),
    Library(
        "cuTENSOR", "cutensor", "cutensor-cu{0}", 'backend="cutensor" in tensor', optional=True, handle="cutensor{}"
    ),
    Library("nvJPEG", "nvjpeg", _in_toolkit("nvjpeg"), "JPEG files in image", optional=True),
    Library("NPP", "npp", _in_toolkit("npp"), "image.npp", optional=True),
    Library("nvCOMP", "nvcomp", "nvidia-libnvcomp-cu{0}", "compress", optional=True),
    Library("cuFile", "cufile", _in_toolkit("cufile"), "GPUDirect Storage in io", optional=True),
    Library("NCCL", "nccl", "nvidia-nccl-cu{0}", "comm", optional=True),
)


class Found(NamedTuple):
    version: str
    path: str
    functions: Any


def find(library: Library) -> Found | None:
    try:
        if library.name in ("npp", "nvcomp"):  # cuda-pathfinder knows neither by this name
            path = importlib.import_module(f"baracuda.bindings.{library.name}").library()._name
        else:
            path = importlib.import_module("cuda.pathfinder").load_nvidia_dynamic_lib(library.name).abs_path
        functions = ctypes.CDLL(path)
    except (ImportError, RuntimeError, OSError):
        return None
    return Found(_version(library.name, functions), path, functions)


def _version(name: str, functions: Any) -> str:
    numbers = [ctypes.c_int() for _ in range(3)]
    if name == "npp":
        functions.nppGetLibVersion.restype = ctypes.POINTER(ctypes.c_int * 3)
        return ".".join(map(str, functions.nppGetLibVersion().contents))
    if name == "nvcomp":
        packed = importlib.import_module("baracuda.bindings.nvcomp").version()
        return f"{packed // 1000}.{packed // 100 % 10}.{packed % 100}"
    if name == "nccl":
        functions.ncclGetVersion(ctypes.byref(numbers[0]))
        return _unpacked(numbers[0].value)
    if name == "cufile" and hasattr(functions, "cuFileGetVersion"):
        functions.cuFileGetVersion(ctypes.byref(numbers[0]))
        return f"{numbers[0].value // 1000}.{numbers[0].value // 10 % 100}"
    if hasattr(functions, f"{name}GetProperty"):
        for which, number in enumerate(numbers):
            getattr(functions, f"{name}GetProperty")(which, ctypes.byref(number))
        return ".".join(str(number.value) for number in numbers)
    if hasattr(functions, f"{name}Version"):
        getattr(functions, f"{name}Version")(*map(ctypes.byref, numbers[:2]))
        return f"{numbers[0].value}.{numbers[1].value}"
    if hasattr(functions, f"{name}GetVersion"):
        return _unpacked(getattr(functions, f"{name}GetVersion")())
    return "unknown"


def _unpacked(version: int) -> str:
    return f"{version // 10000}.{version // 100 % 100}.{version % 100}"


def fault(library: Library, found: Found, start: bool) -> str | None:
    """Return why a library is of no use, or None. With ``start``, try it in the current context."""
    if library.name not in ("nvrtc", "nvJitLink"):
        try:
            importlib.import_module(f"baracuda.bindings.{library.name.lower()}").library()
        except Error as error:
            return str(error).partition(";")[0]
    if start and library.handle:
        handle = ctypes.c_void_p()
        if status := getattr(found.functions, library.handle.format("Create"))(ctypes.byref(handle)):
            return f"it does not start (status {status}); it may be built for another CUDA than the driver's"
        getattr(found.functions, library.handle.format("Destroy"))(handle)
    return None
