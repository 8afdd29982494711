"""The checks and conversions that the solvers share."""

import numbers
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.exchange import in_host_memory
from baracuda._array.host_copies import check_host_work, warn_of_host_work
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._routines.arguments import as_int
from baracuda._routines.conversion import as_array
from baracuda.dtypes import FLOAT64, DType
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, ShapeError
from baracuda.sparse._formats import as_sparse, is_any_sparse, sparray

Matrix = DeviceArray | sparray


def engine_of(*operands: Any) -> Engine | None:
    """Return the one engine of those arrays, sparse arrays, operators and factors that are on a device."""
    found = None
    for each in operands:
        engine = get_engine(each.device) if isinstance(each, Matrix) else getattr(each, "_engine", None)
        if isinstance(engine, Engine):
            if found is not None and engine is not found:
                raise DeviceError(f"operands are on {found.name} and {engine.name}; move one with to_device")
            found = engine
    return found


def as_matrix(value: Any, engine: Engine | None) -> Matrix:
    """Return a sparse or dense matrix as one of ours, of the same kind."""
    if hasattr(value, "matvec"):
        raise ArgumentTypeError("this needs a matrix's entries, which an operator does not show")
    matrix = as_sparse(value, device=engine and engine.name) if is_any_sparse(value) else as_array(value, engine)
    if matrix.ndim != 2:
        raise ShapeError(f"expected a matrix, not an array of shape {matrix.shape}")
    return matrix


def check_square(shape: tuple[int, ...]) -> int:
    if shape[0] != shape[1]:
        raise ShapeError(f"expected a square matrix, not one of shape {shape}")
    return shape[0]


def as_vector(value: Any, name: str, length: int, engine: Engine) -> DeviceArray:
    """Return a vector or a column as a vector."""
    vector = as_array(value, engine)
    if vector.shape not in ((length,), (length, 1)):
        raise ShapeError(f"{name} must have shape ({length},) or ({length}, 1) to fit the matrix, not {vector.shape}")
    return vector.reshape(length)


def working_dtype(*dtypes: DType | None) -> DType:
    """Return the dtype to compute in. As in SciPy's solvers, whatever LAPACK lacks counts as float64."""
    return np.result_type(*[each if each is not None and each.char in "fdFD" else FLOAT64 for each in dtypes])


def as_real(value: Any, name: str) -> float:
    number = value.item() if isinstance(value, DeviceArray | np.ndarray | np.generic) and not value.ndim else value
    if not isinstance(number, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a real number, not {value!r}")
    return float(number)


def as_tolerance(value: Any, name: str) -> float:
    if value is None or isinstance(value, str) or not (number := as_real(value, name)) >= 0:
        raise ArgumentError(f"{name} must be a number that is not negative, not {value!r}")
    return number


def as_count(value: Any, name: str, default: int, least: int = 1) -> int:
    if value is None:
        return max(default, least)
    count = int(value) if isinstance(value, float) and value.is_integer() else as_int(value)
    if count < least:
        raise ArgumentError(f"{name} must be at least {least}, not {count}")
    return count


def announce_host_work(engine: Engine, name: str, reason: str, advice: str = "The result stays on the GPU") -> None:
    """On a GPU, warn once of a step that runs on the host, or refuse it if host copies are set to be errors."""
    if not in_host_memory(engine):
        check_host_work(name, reason)
        warn_of_host_work(name, reason, advice)
