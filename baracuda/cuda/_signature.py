"""What a kernel's parameters are: sizes from the driver, and types from the compiler."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from baracuda import dtypes
from baracuda.cuda._compile import compile_source
from baracuda.errors import CompileError

# Types as the Itanium C++ ABI mangles them. NumPy happens to give "l" the platform's width too.
_DTYPES: dict[str, dtypes.DType] = {
    **{code: np.dtype(letter) for code, letter in zip("bcahstijlmxyfd", "?bbBhHiIlLqQfd", strict=True)},
    "6__half": dtypes.FLOAT16,
    "13__nv_bfloat16": dtypes.BFLOAT16,
}


class Parameter(NamedTuple):
    """One parameter of a kernel. None means unknown."""

    nbytes: int | None = None
    pointer: bool | None = None
    dtype: dtypes.DType | None = None  # of the value, or of what it points at; None for void and for structs
    writes: bool = False  # it points at something that is not const


def declared_parameters(source: str, name: str, arch: str, options: Sequence[str]) -> list[Parameter] | None:
    """Return the parameters of kernel ``name``, or None if C++ cannot name it at the end of ``source``."""
    probe = Path(__file__).with_name("signature.cuh").read_text(encoding="utf-8")
    try:
        ptx = compile_source(
            f"{source}\n\n#define BC_KERNEL {name}\n{probe}", arch=arch.replace("sm_", "compute_"), options=options
        )
    except CompileError:
        return None
    if b"bc_signature" not in ptx:
        return None
    mangled = dict(re.findall(r"_Z12bc_parameterILi(\d+)E(\w+)E\b", ptx.decode(errors="replace")))
    return [_demangle(mangled[from_end]) for from_end in sorted(mangled, key=int, reverse=True)]


def _demangle(mangled: str) -> Parameter:
    if pointer := re.fullmatch(r"P([rVK]*)(\w+)", mangled):
        return Parameter(8, True, _DTYPES.get(pointer[2]), "K" not in pointer[1])
    dtype = _DTYPES.get(mangled)
    return Parameter(None if dtype is None else dtype.itemsize, False, dtype)


def combine(declared: list[Parameter] | None, sizes: list[int] | None) -> list[Parameter] | None:
    """Merge what the compiler and the driver know. The driver is believed if they disagree."""
    if sizes is None:
        return declared
    if declared is None or len(declared) != len(sizes):
        return [Parameter(size) for size in sizes]
    return [parameter._replace(nbytes=size) for parameter, size in zip(declared, sizes, strict=True)]
