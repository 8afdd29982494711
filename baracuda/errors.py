"""Every error that Baracuda raises. Each also inherits the class that NumPy would raise."""

import contextlib
from collections.abc import Iterator

import numpy as np


class Error(Exception):
    """The root of all of Baracuda's errors."""


class ArgumentError(Error, ValueError):
    """An argument has the right type but an unusable value."""


class ShapeError(ArgumentError):
    """Shapes do not fit together, or do not fit the operation."""


class ReadOnlyError(ArgumentError):
    """The destination of a write is read-only."""


class AxisError(Error, np.exceptions.AxisError):
    """An axis is out of range. Takes NumPy's arguments: the axis, and the number of dimensions."""

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        # Without this, tblib skips ``__init__`` and loses the slots that NumPy's message is made from.
        return type(self), self.args


class ArgumentTypeError(Error, TypeError):
    """An argument has a type that the operation does not take."""


class DTypeError(ArgumentTypeError):
    """A dtype is not supported, or the operation or cast is not defined for it."""


class IndexingError(Error, IndexError):
    """An index is out of range, or is not a valid index."""


class RangeError(Error, OverflowError):
    """A Python number does not fit the dtype that it must take."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular, or has a shape or values that a function of ``linalg`` cannot work with."""


class SingularError(LinAlgError, RuntimeError):
    """A sparse matrix is singular, lacks full rank, or is not positive definite where it must be."""


class ConvergenceError(Error, RuntimeError):
    """An iteration ran out of steps. From ``eigsh``, it holds the pairs that did converge."""

    def __init__(self, message: str, eigenvalues: object = None, eigenvectors: object = None) -> None:
        super().__init__(message)
        self.eigenvalues, self.eigenvectors = eigenvalues, eigenvectors


class UnsupportedError(Error, NotImplementedError):
    """An object does not define the operation, or SciPy does not implement it either."""


class FormatError(Error, ValueError, OSError):
    """A file or buffer is cut short, corrupt, or not of the format that it is read as.

    NumPy and pyarrow raise ``ValueError`` for that, and Pillow and gzip ``OSError``.
    """

    def __new__(cls, *args: object, **details: object) -> "FormatError":  # as for OutOfMemoryError
        return OSError.__new__(cls, *args)


class LimitError(Error, ValueError):
    """A file or buffer claims a size past a limit. The message names the argument that raises the limit."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed even after every cache was released."""

    # tblib, by which Dask sends errors, calls this by name, and Python refuses the one inherited from MemoryError.
    def __new__(cls, *args: object) -> "OutOfMemoryError":
        return Exception.__new__(cls, *args)


class ExchangeError(Error, BufferError):
    """An array cannot be shared with, or taken from, another library as asked."""


class CopyNeededError(ExchangeError, ValueError):
    """``copy=False`` was asked of an exchange that takes a copy. The Array API standard names both classes for it."""


class NoProtocolError(ArgumentTypeError, AttributeError):
    """An object has no means of sharing its memory."""


class DeviceError(Error, ValueError):
    """A device does not exist, or operands are on different devices."""


class UnavailableError(Error, RuntimeError):
    """A driver, library or compiler is missing. The message says what to install."""


class ClosedError(Error, ValueError):
    """A handle was used after ``close()``."""


class LaunchError(Error, RuntimeError):
    """The work that should have computed this array failed. ``__cause__`` says why."""


class CaptureError(Error, RuntimeError):
    """Something cannot be part of a CUDA graph, or would not do at each replay what it seems to."""


class CallbackError(Error, RuntimeError):
    """A stream's or a graph's host function raised ``__cause__``, or tried to use the device."""


class CompileError(Error, RuntimeError):
    """Device source did not compile. ``log`` is the compiler's output."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(f"{message}\n{log}" if log else message)
        self.log = log


class LinkError(CompileError):
    """Device code did not link. ``log`` is the linker's output."""


class KernelCompileError(CompileError):
    """A Python kernel does something that the language or the device lacks, at ``filename`` and ``lineno``."""

    def __init__(self, message: str, filename: str = "", lineno: int = 0) -> None:
        super().__init__(message)
        self.filename, self.lineno = filename, lineno


class KernelAssertionError(Error, AssertionError):
    """An ``assert`` in a Python kernel failed."""


class DeadlockError(Error, RuntimeError):
    """The threads of a Python kernel wait for each other in a way that can never end."""


class CommError(Error, RuntimeError):
    """Communication between ranks has failed, or was aborted."""

    _raised = False  # whether the program has been told of this failure, which may have been found in the background

    def _again(self) -> "CommError":
        """Return a twin to raise. One failure is met in many places, and each needs a traceback of its own."""
        self._raised = True
        twin = type(self)(*self.args)
        twin.__dict__.update(self.__dict__)
        return twin


class CommTimeoutError(CommError, TimeoutError):
    """Other ranks did not do their part within the communicator's timeout."""

    def __new__(cls, *args: object, **details: object) -> "CommTimeoutError":  # as for OutOfMemoryError
        return OSError.__new__(cls, *args)


class CommMismatchError(CommError, ShapeError):
    """Ranks disagree about a call: its kind, shape, dtype, operation or root."""


class LibraryError(Error, RuntimeError):
    """A vendor library returned a failure. ``status`` is its code."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class DriverError(LibraryError):
    """The CUDA driver returned a failure."""


class ImageError(DriverError, ValueError):
    """Compiled device code is cut short, of no known format, or not for this device."""


class NvrtcError(LibraryError):
    """NVRTC failed for a reason other than the source that it was given."""


class CublasError(LibraryError):
    """cuBLAS returned a failure."""


class CusolverError(LibraryError):
    """cuSOLVER returned a failure."""


class CufftError(LibraryError):
    """cuFFT returned a failure."""


class CurandError(LibraryError):
    """cuRAND returned a failure."""


class CutensorError(LibraryError):
    """cuTENSOR returned a failure."""


class CusparseError(LibraryError):
    """cuSPARSE returned a failure."""


class CudnnError(LibraryError):
    """cuDNN returned a failure."""


class CuptiError(LibraryError):
    """CUPTI returned a failure."""


class NvmlError(LibraryError):
    """NVML returned a failure."""


class NvjpegError(LibraryError):
    """nvJPEG returned a failure."""


class NppError(LibraryError):
    """NPP returned a failure."""


class NvcompError(LibraryError):
    """nvCOMP returned a failure."""


class CufileError(LibraryError):
    """cuFile returned a failure."""


class NcclError(LibraryError, CommError):
    """NCCL returned a failure."""


class TensorRTError(LibraryError):
    """TensorRT could not load or run an engine."""


class HipError(LibraryError):
    """The HIP runtime or hiprtc returned a failure."""


def translate(error: Exception) -> Exception:
    """Return our twin of an error that NumPy raised while checking arguments for us."""
    if isinstance(error, Error):
        return error
    if isinstance(error, np.exceptions.AxisError):
        return AxisError(str(error))
    for theirs, ours in _TWINS:
        if isinstance(error, theirs):
            return ours(str(error))
    return error


@contextlib.contextmanager
def translated() -> Iterator[None]:
    """Raise our twin of whatever NumPy raises in the block."""
    try:
        yield
    except (TypeError, ValueError, OverflowError, IndexError, MemoryError) as error:
        if isinstance(error, Error):
            raise
        raise translate(error) from None


_TWINS: tuple[tuple[type[Exception], type[Error]], ...] = (
    (np.linalg.LinAlgError, LinAlgError),
    (OverflowError, RangeError),
    (IndexError, IndexingError),
    (TypeError, DTypeError),
    (ValueError, ArgumentError),
    (MemoryError, OutOfMemoryError),
)

__all__ = [name for name, each in vars().items() if isinstance(each, type) and issubclass(each, Error)]
