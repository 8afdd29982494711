"""Which of NumPy's functions and methods may run on the device, and what routing must know of each."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines import dispatch
from baracuda._routines.conversion import asarray
from baracuda._standin import sizes
from baracuda._standin.sizes import Arguments, Estimate

Written = Callable[[tuple[Any, ...], Arguments], tuple[Any, ...]]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_MODULES = _names("numpy numpy.linalg numpy.fft numpy.lib.stride_tricks")
# These deal in files, text, callbacks, raw memory or settings, or give something other than arrays and numbers.
_HOST_ONLY = _names("""
    apply_along_axis apply_over_axes array2string array_repr array_str as_strided base_repr binary_repr
    broadcast_arrays broadcast_shapes byteswap dump dumps einsum_path format_float_positional format_float_scientific
    from_dlpack frombuffer fromfile fromfunction fromiter frompyfunc fromstring genfromtxt get_printoptions getbufsize
    geterr geterrcall getfield isdtype isscalar issubdtype item load loadtxt mask_indices nested_iters piecewise
    printoptions promote_types save savetxt savez savez_compressed set_printoptions setbufsize seterr seterrcall
    setfield to_device tobytes tofile tolist view
""")
# Many orders are right, and a program may print the one that NumPy happens to give.
_HOST_ONLY |= _names("argpartition partition top_k unique_values")
# These give a view or a fact, and so run wherever the elements are.
_IN_SITU = _names("""
    array_split asanyarray asarray ascontiguousarray asfortranarray atleast_1d atleast_2d atleast_3d broadcast_to
    can_cast common_type diagonal dsplit expand_dims flip fliplr flipud hsplit imag iscomplexobj isfortran isrealobj
    ix_ matrix_transpose may_share_memory moveaxis ndim ravel real require reshape result_type rollaxis rot90 shape
    shares_memory size split squeeze swapaxes transpose unstack vsplit
""")
# These do enough for each element to repay the upload of an array that has to stay on the host. None gives a view.
_HEAVY = _names("""
    argsort cholesky convolve corrcoef correlate cov det eigh eigvalsh fft fft2 fftn histogram histogram2d ifft
    ifft2 ifftn interp inv irfft irfft2 irfftn kron lexsort lstsq median outer percentile pinv qr quantile
    rfft rfft2 rfftn searchsorted slogdet solve sort svd svdvals unique where
""")
# These touch only a part of their first argument, whose size so says nothing of the work.
_PARTIAL = _names("assignment at indexing put searchsorted take")
_CHANGES_SELF = _names("fill put sort")


class Routine:
    """An operation as NumPy does it, ``host``, and as Baracuda does, ``device``, if it may."""

    def __init__(
        self,
        name: str,
        host: Callable[..., Any],
        device: Callable[..., Any] | None,
        written: Written | None = None,
        estimate: Estimate | None = None,
        *,
        elementwise: bool = False,
    ) -> None:
        short = name.rpartition(".")[2]
        self.name = name
        self.host = host
        self.device = None if short in _HOST_ONLY else device
        self.written = written  # gives the arguments that it changes
        self.estimate = estimate or sizes.ESTIMATES.get(short)  # gives the work, if that can outgrow every operand
        self.creates = not elementwise and self.estimate is not None  # whether it can do so with one operand, or none
        self.partial = short in _PARTIAL
        self.is_ufunc = type(host) is np.ufunc and host.nout == 1 and host.signature is None
        self.in_situ = short in _IN_SITU
        self.heavy = (elementwise and estimate is not sizes.product) or short in _HEAVY
        self.only_reads = elementwise  # whether no result is a view of an operand


def first_argument(args: tuple[Any, ...], kwargs: Arguments) -> tuple[Any, ...]:
    return args[:1]


def _outputs(position: int | None, args: tuple[Any, ...], kwargs: Arguments, count: int = 1) -> tuple[Any, ...]:
    if "out" in kwargs:
        return kwargs["out"] if type(kwargs["out"]) is tuple else (kwargs["out"],)
    return () if position is None else args[position : position + count]


def _not_copied(args: tuple[Any, ...], kwargs: Arguments) -> tuple[Any, ...]:
    copies = args[1] if len(args) > 1 else kwargs.get("copy", True)
    return () if copies else (args[0] if args else kwargs.get("x"),)


def _numpys_order(argsort: Callable[..., DeviceArray]) -> Callable[..., DeviceArray]:
    """NumPy's default sort leaves ties in an order of its own, so the device answers only if there are none."""

    def checked(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, **options: Any) -> DeviceArray:
        a = asarray(a)
        places: Any = argsort(a, axis, kind, order, **options)
        if kind in ("stable", "mergesort") or options.get("stable"):
            return places
        ordered: Any = a.ravel()[places] if axis is None else np.take_along_axis(a, places, axis).swapaxes(axis, 0)
        if ((ordered[1:] == ordered[:-1]) | (ordered[:-1] != ordered[:-1])).any():
            raise NotImplementedError("there are ties, and the sort is not a stable one")
        return places

    return checked


def _counting_in_python(count: Callable[..., Any]) -> Callable[..., Any]:
    """Before NumPy 2.3, the count of a whole array is a Python integer."""

    @functools.wraps(count)
    def counted(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        found = count(a, axis, keepdims=keepdims)
        return int(found) if axis is None and not keepdims else found

    return counted


def on_device(value: Any) -> Any:
    return asarray(value) if type(value) is np.ndarray else value


def for_function(function: Any) -> Routine | None:
    """Return the routine of a ufunc or of one of NumPy's functions, or None if it only ever runs on the host."""
    if type(function) is np.ufunc:
        ours = dispatch.find_ufunc(function)
        written = functools.partial(_outputs, function.nin, count=function.nout)
        estimate = sizes.broadcast if function.signature is None else sizes.product
        return None if ours is None else Routine(function.__name__, function, ours, written, estimate, elementwise=True)
    name = function.__name__
    if function.__module__ not in _MODULES or name in _HOST_ONLY or name.startswith("_"):
        return None
    ours = dispatch.find_function(function)
    if ours is None or ours is function:
        return None
    if name == "count_nonzero" and type(function([1])) is int:
        ours = _counting_in_python(ours)
    changed = _not_copied if name == "nan_to_num" else functools.partial(dispatch.written_by, function, ours)
    return Routine(
        f"{function.__module__}.{name}", function, _numpys_order(ours) if name == "argsort" else ours, changed
    )


@functools.lru_cache(1024)
def for_ufunc_method(ufunc: np.ufunc, method: str) -> Routine:
    ours = getattr(dispatch.find_ufunc(ufunc), method, None) if method != "resolve_dtypes" else None
    position = {"reduce": 3, "accumulate": 3, "reduceat": 4}.get(method)
    written = first_argument if method == "at" else functools.partial(_outputs, position)
    return Routine(f"{ufunc.__name__}.{method}", getattr(ufunc, method), ours, written)


@functools.cache
def for_method(name: str) -> Routine:
    """Return the routine of a method of ndarray, which takes the array first."""
    method: Any = getattr(DeviceArray, name, None)
    if method is None:
        return Routine(f"ndarray.{name}", getattr(np.ndarray, name), None)
    position = 1 if name in ("conj", "conjugate") else dispatch.position_of_out(method)
    written = first_argument if name in _CHANGES_SELF else functools.partial(_outputs, position)
    if name == "argsort":
        method = _numpys_order(method)

    def ours(array: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method(on_device(array), *args, **kwargs)

    return Routine(f"ndarray.{name}", getattr(np.ndarray, name), ours, written)


@functools.cache
def for_cast(scalar_type: type) -> Routine:
    """Return the routine of ``np.uint8(x)`` or the like."""

    def ours(array: DeviceArray, /) -> DeviceArray:
        if not array.ndim:
            raise NotImplementedError("the result is a scalar")
        return array.astype(scalar_type, copy=False)

    return Routine(f"numpy.{scalar_type.__name__}", scalar_type, ours)


def for_operator(function: Callable[..., Any], in_place: bool = False) -> Routine:
    def ours(*operands: Any) -> Any:
        return function(*(map(on_device, operands) if np.ndarray in map(type, operands) else operands))

    estimate = sizes.product if function in (operator.matmul, operator.imatmul) else sizes.broadcast
    written = first_argument if in_place else None
    return Routine(f"operator {function.__name__}", function, ours, written, estimate, elementwise=True)
