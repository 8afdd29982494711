"""The product of matrices that stay on the host, because they are too large for a GPU."""

from typing import Any

import numpy as np

from baracuda._array.exchange import card_of
from baracuda._routines.arguments import as_engines, whole_number
from baracuda._routines.conversion import check_numeric, host_data
from baracuda.blas._arguments import as_trans, check_addend, check_holds, converted, promoted
from baracuda.blas._cpu import gemm
from baracuda.errors import ArgumentTypeError, ReadOnlyError, ShapeError, translated


def host_gemm(
    alpha: Any,
    a: Any,
    b: Any,
    beta: Any = 0,
    c: Any = None,
    *,
    trans_a: Any = "N",
    trans_b: Any = "N",
    devices: Any = None,
    tile: int | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """As ``gemm``, for two matrices that are NumPy arrays or memory maps. It waits, and returns a NumPy array.

    Square tiles with ``tile`` rows pass through the GPUs in ``devices``, so the matrices need not fit there. By
    default the default device is used, and if that is the CPU, NumPy does the work.
    """
    alpha, beta, a, b = _as_host(alpha, "alpha", 0), _as_host(beta, "beta", 0), _as_host(a, "a", 2), _as_host(b, "b", 2)
    c = None if c is None else _as_host(c, "c", 2)
    check_addend(beta, c, "c")
    dtypes = tuple(check_numeric(each.dtype) for each in (a, b, c) if each is not None)
    dtype = promoted(dtypes, np.iscomplexobj(alpha) or np.iscomplexobj(beta))
    alpha, beta = converted(alpha, dtype), converted(beta, dtype)
    trans_a, trans_b = as_trans(trans_a, dtype, "trans_a"), as_trans(trans_b, dtype, "trans_b")
    a, b = a if trans_a == "N" else a.T, b if trans_b == "N" else b.T
    shape = a.shape[0], b.shape[1]
    if a.shape[1] != b.shape[0] or (c is not None and c.shape != shape):
        listed = ", ".join(str(each.shape) for each in (a, b, c) if each is not None)
        raise ShapeError(f"the shapes of the matrices, once transposed as asked, are not aligned: {listed}")
    if out is not None:
        _check_output(out, shape, dtype)
    cards, tile = _cards(devices), None if tile is None else whole_number(tile, "tile", 1)

    with translated(), np.errstate(all="ignore"):
        in_place = out is not None and out.dtype == dtype and not any(np.may_share_memory(out, x) for x in (a, b))
        target = out if out is not None and in_place else np.empty(shape, dtype)
        if beta != 0 and c is not target:
            target[...] = c
        conjugates = trans_a == "C", trans_b == "C"
        if alpha == 0 or not a.size or not b.size:
            target[...] = 0 if beta == 0 else beta * target
        elif not cards:
            gemm(target, a.astype(dtype, copy=False), b.astype(dtype, copy=False), alpha, beta, *conjugates, False)
        else:
            from baracuda.blas import _xt

            _xt.gemm(cards, tile, target, a, b, alpha, beta, *conjugates)
        if out is not None and not in_place:
            out[...] = target
    return target if out is None else out


def _as_host(value: Any, name: str, ndim: int) -> np.ndarray:
    host = host_data(value)
    if host is None:
        raise ArgumentTypeError(f"{name} is on a device, and host_gemm takes data on the host; use gemm")
    check_numeric(host.dtype)
    if host.ndim != ndim:
        raise ShapeError(f"{name} must be a {'matrix' if ndim else 'number'}, and has shape {host.shape}")
    return host


def _check_output(out: Any, shape: tuple[int, int], dtype: Any) -> None:
    if not isinstance(out, np.ndarray):
        raise ArgumentTypeError(f"the output of host_gemm must be a NumPy array, not {type(out).__name__}")
    if not out.flags.writeable:
        raise ReadOnlyError("output array is read-only")
    if out.shape != shape:
        raise ShapeError(f"the output has shape {out.shape}, but the result has shape {shape}")
    check_holds(check_numeric(out.dtype), dtype)


def _cards(devices: Any) -> list[Any]:
    """Return the GPUs that the argument names, or none for the CPU."""
    engines = as_engines(devices if np.iterable(devices) and not isinstance(devices, str) else [devices])
    return [card for card in map(card_of, dict.fromkeys(engines)) if card is not None]
