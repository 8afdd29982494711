"""Making arrays from existing data, and casting and copying them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array import elementwise, late
from baracuda._array.containers import computed, has_our_chunks
from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._array.data_errors import raise_if
from baracuda._array.foreign import from_dlpack, import_foreign
from baracuda._array.operands import PYTHON_SCALARS, as_ndarray, common_engine
from baracuda._array.scalar_keys import check_no_overflow, may_overflow
from baracuda._array.tracing import traced
from baracuda._array.transfer import upload
from baracuda._compiler.layout import MAX_DIMENSIONS, intern
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda._ops.table import OPS
from baracuda._routines.arguments import (
    as_int,
    as_native_dtype,
    as_order,
    check_cast,
    check_fits,
    has_order,
    layout_like,
    never_scalar,
)
from baracuda._routines.assembly import are_alike, assemble, pile, with_axis
from baracuda._routines.data_types import result_type
from baracuda.dtypes import BOOL, FLOAT64, DType, as_dtype, kind
from baracuda.errors import ArgumentError, ArgumentTypeError, DeviceError, DTypeError, ShapeError

__all__ = [
    "array",
    "asanyarray",
    "asarray",
    "asarray_chkfinite",
    "ascontiguousarray",
    "asfortranarray",
    "asnumpy",
    "astype",
    "copy",
    "require",
]

_HOST_DATA = (np.ndarray, np.generic, list, tuple, range, *PYTHON_SCALARS)
_NOT_NUMBERS = {
    "O": "Python objects (such as None, or integers of more than 64 bits)",
    "M": "dates",
    "m": "time differences",
    **dict.fromkeys("SUT", "strings"),
}
_REQUIREMENTS = {
    **{name: name[0] for name in ("C_CONTIGUOUS", "CONTIGUOUS", "F_CONTIGUOUS", "FORTRAN")},
    **{name: name[0] for name in ("ALIGNED", "WRITEABLE", "OWNDATA", "ENSUREARRAY", *"CFAWOE")},
}
_OPERANDS = (DeviceArray, *PYTHON_SCALARS, np.generic)


def asarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None, like: Any = None
) -> DeviceArray:
    """Return ``a`` as an array on ``device``: by default, where it already is, or else on the default device.

    Host data is always copied, even to the "cpu" device. Another library's device array is shared if it can be.
    """
    if like is not None:
        device = device_like(like, device)
    elif type(a) is DeviceArray and dtype is order is device is copy is None and not a._flags & SCALAR:
        return a
    if isinstance(copy, str):
        raise ArgumentError(f"copy must be True, False or None, not {copy!r}")
    order = as_order(order, "K")
    dtype = None if dtype is None else as_dtype(dtype)
    source = _on_a_device(a)
    if source is None or source._flags & SCALAR or (device is not None and source.device != get_engine(device).name):
        if copy is not None and not copy:
            raise ArgumentError("Unable to avoid copy while creating an array as requested; pass copy=None")
        if source is None:
            source, copy = _from_host(a, dtype, None if device is None else get_engine(device)), None
        elif source._flags & SCALAR:
            source, copy = source if device is None else source.to_device(device), True
        else:
            source, copy = source.to_device(device), None
    if dtype is None:
        dtype = source.dtype
    elif order == "A" and dtype != source.dtype:
        order = "K"  # NumPy's cast falls back on this, where its plain copy falls back on "C"
    if not copy and dtype == source.dtype and (order == "A" or has_order(source._layout, order)):
        return source
    if copy is not None and not copy:
        raise ArgumentError("Unable to avoid copy while creating an array as requested; pass copy=None")
    return never_scalar(elementwise.copy(source, check_fits(layout_like(source._layout, dtype, order))))


def array(
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
    like: Any = None,
    device: Any = None,
) -> DeviceArray:
    """As ``asarray``, but copy by default, and give the result at least ``ndmin`` axes.

    Lists nested more than ``ndmax`` deep are refused, unless that is zero.
    """
    ndmin, ndmax = as_int(ndmin), as_int(ndmax)
    if not 0 <= ndmax <= MAX_DIMENSIONS or ndmin > (ndmax or MAX_DIMENSIONS):
        raise ShapeError(f"ndmin must be <= ndmax, which is from 0 to {MAX_DIMENSIONS}; they are {ndmin} and {ndmax}")
    result = asarray(object, dtype, order, device=device, copy=copy, like=like)
    if 0 < ndmax < result.ndim and not hasattr(object, "dtype"):
        raise ShapeError(f"the requested array has {result.ndim} dimensions, which is more than ndmax={ndmax}")
    extra = ndmin - result.ndim
    if extra <= 0:
        return result
    layout = result._layout
    return result._view(layout.restride((1,) * extra + layout.shape, (layout.size,) * extra + layout.strides))


def asanyarray(
    a: Any, dtype: Any = None, order: Any = None, *, device: Any = None, copy: bool | None = None, like: Any = None
) -> DeviceArray:
    """As ``asarray``: there are no subclasses to let through."""
    return asarray(a, dtype, order, device=device, copy=copy, like=like)


def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> DeviceArray:
    """As ``asarray``, but refuse infinities and NaNs. For an array on the device, this waits."""
    host = host_data(a, None if dtype is None else as_dtype(dtype))
    result = asarray(a if host is None else host, dtype, order)
    if kind(result.dtype) in "fc":
        error = ArgumentError("array must not contain infs or NaNs")
        if host is None:
            raise_if(~elementwise.apply(OPS["isfinite"], (result,)).all(), error)
        elif not np.isfinite(host).all():
            raise error
    return result


def require(a: Any, dtype: Any = None, requirements: Any = None, *, like: Any = None) -> DeviceArray:
    """Return ``a`` as an array with the named flags ("C", "F", "A", "W", "O", "E"), copying only if needed."""
    wanted = set()
    for name in requirements or ():
        if not isinstance(name, str) or name.upper() not in _REQUIREMENTS:
            raise UnknownRequirementError(f"unknown requirement {name!r}; they are {', '.join(_REQUIREMENTS)}")
        wanted.add(_REQUIREMENTS[name.upper()])
    if wanted >= {"C", "F"}:
        raise ArgumentError('Cannot specify both "C" and "F" order')
    order = "C" if "C" in wanted else "F" if "F" in wanted else "A" if wanted else "K"
    result = asarray(a, dtype, order, like=like)
    lacking = ("W" in wanted and not result.flags.writeable) or ("O" in wanted and not result.flags.owndata)
    return asarray(result, order=order, copy=True) if lacking else result


class UnknownRequirementError(ArgumentError, KeyError):
    """A requirement names no flag, for which NumPy lets a look-up fail."""


def ascontiguousarray(a: Any, dtype: Any = None, *, like: Any = None) -> DeviceArray:
    """Return a C-contiguous array of at least one axis, copying only if needed."""
    return array(a, dtype, copy=None, order="C", ndmin=1, like=like)


def asfortranarray(a: Any, dtype: Any = None, *, like: Any = None) -> DeviceArray:
    """Return a Fortran-contiguous array of at least one axis, copying only if needed."""
    return array(a, dtype, copy=None, order="F", ndmin=1, like=like)


def asnumpy(a: Any) -> np.ndarray:
    """Return ``a`` as a NumPy array. Device arrays, in lists too, are copied to the host, which waits for them."""
    if isinstance(a, list | tuple) and _first_device_array(a) is not None:
        a = [asnumpy(item) for item in a]
    a = computed(a)
    source = _on_a_device(a)
    return as_ndarray(a, None) if source is None else source.get()


def copy(a: Any, order: Any = "K", subok: bool = False) -> DeviceArray:
    """Return a copy, by default with its axes in the same order in memory."""
    return asarray(a, order=order, copy=True)


def astype(x: DeviceArray, dtype: Any, /, *, copy: bool = True, device: Any = None) -> DeviceArray:
    """Return ``x`` cast to ``dtype``."""
    if not isinstance(x, DeviceArray | np.ndarray | np.generic):
        raise ArgumentTypeError(f"astype takes an array, not {type(x).__name__}; use asarray")
    moved = as_array(x) if device is None else asarray(x, device=device)
    return cast(moved, as_native_dtype(dtype), copy=copy and moved is x)


def cast(a: DeviceArray, dtype: Any, order: Any = "K", casting: Any = "unsafe", copy: bool = True) -> DeviceArray:
    """The method ``astype``, which leaves a scalar a scalar."""
    dtype, order = as_dtype(dtype), as_order(order, "K")
    if casting == "same_value":
        _check_same_values(a, dtype)
    elif casting != "unsafe":
        check_cast(a.dtype, dtype, casting)
    if not copy and dtype == a.dtype and has_order(a._layout, order):
        return a
    if type(a) is not DeviceArray and order != "F":
        # A selection can be cast without waiting for its length.
        return elementwise.apply(OPS["copy"], (a,), None, dtype, "unsafe")
    return converted(a, None, dtype, order)


def _check_same_values(a: DeviceArray, dtype: DType) -> None:
    if dtype == a.dtype or BOOL in (dtype, a.dtype):
        return
    changed = cast(a, dtype)
    # Either comparison alone misses something: the first rounds large integers, and the second wraps round.
    same = (changed == a) & (cast(changed, a.dtype) == a)
    if kind(a.dtype) in "iu" and kind(dtype) in "fc":
        same &= cast(changed.real, FLOAT64) < float(np.iinfo(a.dtype).max + 1)
    elif kind(a.dtype) in "fc" and kind(dtype) in "iu":
        same &= cast(a.real, FLOAT64) < float(np.iinfo(dtype).max + 1)
    if not (same | ((a != a) & (changed != changed))).all():
        raise ArgumentError(f"could not cast 'same_value' {a.dtype} to {dtype}: some elements would change")


@traced
def converted(a: DeviceArray, _: None, dtype: DType, order: str) -> DeviceArray:
    """As ``cast``, once its arguments are checked."""
    result = elementwise.copy(a, layout_like(a._layout, dtype, order))
    result._flags = a._flags & SCALAR
    return result


@traced
def cast_as_spelled(a: DeviceArray, _: None, dtype: Any) -> DeviceArray:
    """``a.astype(dtype)``, for a hashable spelling, which is then read only once."""
    return cast(a, as_native_dtype(dtype))


def as_array(value: Any, engine: Engine | None = None) -> DeviceArray:
    """Return an argument as an array to read from. Unlike ``asarray``, this leaves a scalar as it is."""
    if isinstance(value, DeviceArray):
        return value
    source = _on_a_device(value)
    return _from_host(value, None, engine) if source is None else source


def as_arrays(*values: Any) -> list[DeviceArray]:
    """Return several arguments as arrays on one device."""
    engine = _engine_of(values)
    arrays = [as_array(value, engine) for value in values]
    common_engine(arrays)
    return arrays


def beside(value: Any, *others: Any) -> DeviceArray:
    """Return an argument as an array on the device of the other arguments, without uploading those."""
    return as_arrays(value, *[each for each in others if isinstance(each, DeviceArray)])[0]


def as_operands(*values: Any) -> list[Any]:
    """As ``as_arrays``, but leave Python's and NumPy's scalars on the host, where they cost nothing."""
    for value in values:
        if not isinstance(value, _OPERANDS):
            break
    else:
        return list(values)
    engine = _engine_of(values)
    return [value if isinstance(value, _OPERANDS) else as_array(value, engine) for value in values]


def host_data(value: Any, dtype: DType | None = None) -> np.ndarray | None:
    """Return an argument as an ndarray, which can be checked with no wait; or None if any of it is on a device."""
    nested = _first_device_array(value) if isinstance(value, list | tuple) else _on_a_device(value)
    return as_ndarray(value, dtype) if nested is None and not has_our_chunks(value) else None


def where_it_is(value: Any, dtype: DType | None = None) -> np.ndarray | DeviceArray:
    """Return an argument as an array without moving it. Host data takes ``dtype``."""
    host = host_data(value, dtype)
    return as_array(value) if host is None else host


def on_host(value: Any) -> np.ndarray:
    """Return a small argument that decides a shape as an ndarray. If it is on a device, this waits."""
    return asnumpy(where_it_is(value))


def check_numeric(dtype: DType) -> DType:
    """Return the supported dtype that host data of this one takes on a device."""
    if dtype.kind in _NOT_NUMBERS:
        raise DTypeError(
            f"arrays hold only numbers and booleans, and this data holds {_NOT_NUMBERS[dtype.kind]}: its dtype is "
            f"{dtype}. Convert it to numbers, or keep it in NumPy"
        )
    return as_dtype(dtype)


def as_mask(where: Any, engine: Engine) -> DeviceArray:
    """Return the ``where`` argument of a ufunc or a reduction as a boolean array."""
    mask = as_array(where, engine)
    if hasattr(where, "dtype"):
        check_cast(mask.dtype, BOOL, "safe")
    return cast(mask, BOOL, copy=False)


def device_like(like: Any, device: Any) -> Any:
    """Return the device that the ``like`` and ``device`` arguments of a creation function ask for."""
    if like is None:
        return device
    if not isinstance(like, DeviceArray):
        raise ArgumentTypeError(f"like must be a DeviceArray, not {type(like).__name__}")
    return like.device if device is None else device


def _engine_of(values: Sequence[Any]) -> Engine | None:
    return next((value._layout.engine for value in values if isinstance(value, DeviceArray)), None)


def _on_a_device(value: Any) -> DeviceArray | None:
    if isinstance(value, DeviceArray):
        return value
    if isinstance(value, _HOST_DATA):
        return None
    return value._elements() if isinstance(value, late.iteration.flatiter) else import_foreign(value)


def _from_host(value: Any, dtype: DType | None, engine: Engine | None) -> DeviceArray:
    if isinstance(value, list | tuple) and (inner := _first_device_array(value)) is not None:
        return _from_nested(value, dtype, engine or inner._layout.engine, move=engine is not None)
    if not isinstance(value, _HOST_DATA) and isinstance(value := computed(value), DeviceArray):
        return asarray(value, dtype, device=engine and engine.name)
    engine = engine or get_engine()
    try:
        host = as_ndarray(value, dtype)
    except DTypeError:
        if isinstance(value, np.ndarray | np.generic) or not hasattr(type(value), "__dlpack__"):
            raise
        host = as_ndarray(from_dlpack(value).get(), dtype)  # PyTorch gives NumPy no bfloat16 or float8
    layout = check_fits(intern(engine, check_numeric(host.dtype), host.shape))
    return upload(host, engine) if host.ndim else elementwise.full(layout, host[()])


def _first_device_array(items: Sequence[Any], depth: int = 1) -> DeviceArray | None:
    if depth > MAX_DIMENSIONS:
        raise ShapeError(f"an array has at most {MAX_DIMENSIONS} dimensions, and these lists are nested deeper")
    if items and type(items[0]) is DeviceArray:
        return items[0]
    # Looking at the types first keeps a long list of numbers out of a Python loop.
    if all(issubclass(each, (*PYTHON_SCALARS, np.generic, np.ndarray)) for each in set(map(type, items))):
        return None
    for item in items:
        found = _first_device_array(item, depth + 1) if isinstance(item, list | tuple) else _on_a_device(item)
        if found is not None:
            return found
    return None


def _check_scalars_fit(items: Sequence[Any], dtype: DType, engine: Engine) -> None:
    doubtful = [each for each in items if type(each) is DeviceArray and may_overflow(each, dtype)]
    for own in {each.dtype for each in doubtful}:
        check_no_overflow(_from_nested([each for each in doubtful if each.dtype == own], None, engine, True), dtype)


def _from_nested(items: Sequence[Any], dtype: DType | None, engine: Engine, move: bool) -> DeviceArray:
    """Stack a list that holds device arrays, with no trip to the host."""
    if dtype is not None and dtype.kind == "i":
        _check_scalars_fit(items, dtype, engine)
    if are_alike(items) and (own := items[0]._layout).engine is engine:
        shape = (len(items), *own.shape)
        return pile(items, 0, check_fits(intern(engine, own.dtype if dtype is None else dtype, shape)))
    parts = []
    for item in items:
        part = _on_a_device(item)
        if part is None:
            part = _from_host(item, dtype, engine)
        elif part._layout.engine is not engine and not move:
            raise DeviceError(f"the list holds arrays on {engine.name} and {part.device}; pass device= to choose")
        parts.append(part.to_device(engine.name))
    shapes = {part.shape for part in parts}
    if len(shapes) > 1:
        raise ShapeError(f"the requested array has an inhomogeneous shape: its items have shapes {sorted(shapes)}")
    if dtype is None:
        dtypes = {part.dtype for part in parts}
        dtype = as_dtype(result_type(*dtypes)) if len(dtypes) > 1 else dtypes.pop()
    layout = check_fits(intern(engine, dtype, (len(parts), *parts[0].shape)))
    if are_alike(parts):
        return pile(parts, 0, layout)
    return assemble([part._view(with_axis(part._layout, 0), flags=READ_ONLY) for part in parts], 0, layout)
