"""What to say when code from NumPy, SciPy or CuPy asks for a name that is not here: where it is, or what to write."""

import dis
import sys
from typing import Any, NoReturn

_ON_THE_HOST = "If {} has it, give that a copy on the host, from get()"
_ASSIGN = "A csr_array can be assigned to; for many entries, build a coo_array from them"
_OTHERWISE = {
    "baracuda.fft": _ON_THE_HOST.format("scipy.fft"),
    "baracuda.ndimage": _ON_THE_HOST.format("scipy.ndimage"),
    "baracuda.solver": _ON_THE_HOST.format("scipy.linalg"),
    "baracuda.sparse.linalg": _ON_THE_HOST.format("scipy.sparse.linalg"),
    "baracuda.special": _ON_THE_HOST.format("scipy.special"),
}
# For each module, from some names to what is said of them.
_ADVICE = {
    "baracuda": {
        "scipy": "SciPy's functions are in baracuda.solver, sparse, special, fft and ndimage",
        "signal": "There are convolve, correlate, fft.fftconvolve and ndimage's filters. Give scipy.signal x.get()",
        "interpolate": "There are interp, and ndimage.map_coordinates for grids. Give scipy.interpolate x.get()",
        "integrate optimize spatial stats": "Use scipy.{name}, which computes on the device if it can and if "
        "SCIPY_ARRAY_API=1 was set before it was imported",
        "erf erfc expit gammaln log_softmax logsumexp softmax": "Use baracuda.special.{name}",
        "get_array_module": "Use x.__array_namespace__(), or NumPy's own functions, which run where their arrays are",
        "fuse jit": "Array code is fused with no decorator",
        "ElementwiseKernel": "Write a scalar function under @baracuda.ufunc",
        "RawKernel RawModule": "Use baracuda.cuda.Module for CUDA C++, or @baracuda.kernel for Python",
        "get_default_memory_pool": "Use memory_use, release_memory and set_memory_limit",
        "ma": "There are no masked arrays. Use where=, a boolean index, or NaN with nanmean and the like",
        "asmatrix bmat matrix": "Use arrays, with @ and block",
        "memmap": "Use load or fromfile, or copy a part of NumPy's memmap with asarray",
        "char datetime_as_string rec recarray strings": "A device holds only numbers, so leave these to NumPy",
        "trapz": "Use trapezoid, as in NumPy 2",
        "in1d": "Use isin, as in NumPy 2",
    },
    "baracuda.linalg": {
        "block_diag cho_factor cho_solve circulant expm hankel lu lu_factor lu_solve null_space orth solve_triangular "
        "toeplitz": "SciPy's linear algebra is in baracuda.solver: use baracuda.solver.{name}",
    },
    "baracuda.solver": {
        "cond matrix_power matrix_rank norm slogdet": "Use baracuda.linalg.{name}",
        "kron": "Use baracuda.kron",
        "pinvh": "Use pinv",
        "solve_banded solveh_banded": "Build the matrix with sparse.diags_array, and use sparse.linalg.factorized",
        "solve_toeplitz": "Use solve(toeplitz(c, r), b)",
        "eigh_tridiagonal eig_banded": "Use eigh of the dense matrix, or sparse.linalg.eigsh",
        "sqrtm logm": "For a Hermitian matrix, apply the function to the values of eigh. Or give scipy.linalg a.get()",
    },
    "baracuda.special": {
        "cbrt exp2 expm1 log1p round sinc": "Use baracuda.{name}",
        "factorial": "Use gamma(n + 1)",
        "binom comb": "Use 1 / ((n + 1) * beta(n - k + 1, k + 1))",
        "loggamma": "For positive numbers, use gammaln",
        "softplus": "Use baracuda.logaddexp(0, x)",
    },
    "baracuda.sparse": {
        "bsr_matrix coo_matrix csc_matrix csr_matrix": "Use {format}_array, for which * is elementwise and @ is the "
        "matrix product",
        "dok_array dok_matrix lil_array lil_matrix": _ASSIGN,
        "dia_array dia_matrix": "Use diags_array or spdiags",
        "isspmatrix": "Use issparse",
        "rand": "Use random_array",
        "csgraph": "Give scipy.sparse.csgraph a copy on the host, from get()",
    },
    "baracuda.sparse.linalg": {
        "bicg cgs gcrotmk lgmres minres qmr tfqmr": "Use gmres or bicgstab, which take any square matrix",
        "eigs lobpcg": "Use eigsh for a Hermitian matrix. For any other, give scipy.sparse.linalg A.get()",
        "expm inv": "The result is dense in general, so use baracuda.solver.{name}(A.toarray())",
    },
    "sparray": {
        "todok tolil": _ASSIGN,
        "todia": "Use diagonal",
        "A": "Use toarray()",
        "getnnz": "Use nnz, or count_nonzero(axis)",
        "getcol getrow": "Use A[:, [j]] or A[[i]]",
    },
}


def _advice(owner: str, name: str) -> str:
    for names, advice in _ADVICE.get(owner, {}).items():
        if name in names.split():
            return ". " + advice.format(name=name, format=name.partition("_")[0])
    return f". {_OTHERWISE[owner]}" if owner in _OTHERWISE and not name.startswith("_") else ""


def refuse(module: str, name: str) -> NoReturn:
    """Raise for a name that a module lacks. Its ``__getattr__`` calls this."""
    advice, asker = _advice(module, name), sys._getframe(1).f_back
    # ``from module import name`` would put a message of its own in the place of an AttributeError's.
    if advice and asker is not None and asker.f_code.co_code[asker.f_lasti] == dis.opmap["IMPORT_FROM"]:
        raise ImportError(f"cannot import name {name!r} from {module!r}{advice}", name=module)
    raise AttributeError(f"module {module!r} has no attribute {name!r}{advice}")


def advise(module: str) -> None:
    """Give a module a ``__getattr__`` that only refuses. A type checker that saw one would allow any name."""
    vars(sys.modules[module])["__getattr__"] = lambda name: refuse(module, name)


class Absent:
    """An attribute of SciPy's sparse classes that ours lack. A ``__getattr__`` would slow the look-up of all others."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._advice = name, _advice(owner.__name__, name)

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}{self._advice}")
