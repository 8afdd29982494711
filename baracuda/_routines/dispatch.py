"""What NumPy's own functions and ufuncs do with a DeviceArray: run as ours of the same name, or else on the host."""

import functools
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from baracuda._array.containers import called_by_dask, is_pandas
from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.elementwise import assign, check_writable
from baracuda._array.host_copies import check_host_work, copy_back, stand_in, warn_of_host_work
from baracuda._array.operands import PYTHON_SCALARS, common_engine
from baracuda._routines.conversion import asarray
from baracuda._routines.ufunc import Ufunc
from baracuda.dtypes import FACTS
from baracuda.errors import DTypeError

Arguments = dict[str, Any]

# Where our module's name is not NumPy's. The private ones are what older versions of NumPy report.
_RENAMED = {
    "numpy.lib.scimath": "baracuda.emath",
    "numpy.lib._scimath_impl": "baracuda.emath",
    "numpy.lib._stride_tricks_impl": "baracuda.lib.stride_tricks",
}
# NumPy's functions that change their first argument, which has this name, whether or not we have them.
_IN_PLACE = {"copyto": "dst", "fill_diagonal": "a", "place": "arr", "put": "a", "put_along_axis": "arr", "putmask": "a"}
_PLAIN = frozenset((DeviceArray, np.ndarray, np.memmap, *PYTHON_SCALARS, *(dtype.type for dtype in FACTS)))
_OWN = frozenset((DeviceArray, *PYTHON_SCALARS))
_NO_VALUE = np._NoValue

# Only what was found is kept, and so these hold at most NumPy's and SciPy's names.
_ufuncs: dict[np.ufunc, Any] = {}
_functions: dict[Any, Any] = {}
# For each of those functions that has run on the device: how many of its first arguments it never writes.
_unwritten: dict[Any, int] = {}


def run_ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: Arguments) -> Any:
    ours = _ufuncs.get(ufunc) or find_ufunc(ufunc)
    if not options and method == "__call__" and isinstance(ours, Ufunc) and _OWN.issuperset(map(type, inputs)):
        return ours(*inputs)
    outs = options.get("out", ())
    if method == "__call__" and isinstance(ours, Ufunc) and _PLAIN.issuperset(map(type, inputs + outs)):
        try:
            return ours(*inputs, *outs) if len(options) == bool(outs) else ours(*inputs, **options)
        except DTypeError:
            if not _holds_other_data(inputs + outs, options):
                raise

    operands = (*inputs, *outs, options.get("where"))
    if method == "__call__" and any(map(is_pandas, inputs)):  # which declines any array but NumPy's
        if any(isinstance(each, DeviceArray) for each in operands[len(inputs) :]):
            return ufunc(*[np.asarray(each) if is_pandas(each) else each for each in inputs], **options)
        return ufunc(*[np.asarray(each) if isinstance(each, DeviceArray) else each for each in inputs], **options)
    if any(_overrides(type(each), "__array_ufunc__") for each in operands):
        return NotImplemented
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    theirs, written = getattr(ufunc, method), inputs[:1] if method == "at" else outs
    if method != "__call__":
        ours = getattr(ours, method, None)
    if len(outs) == 1:
        options = options | {"out": outs[0]}
    if ours is None or any(_is_subclass(type(each)) for each in operands):
        return _on_host(name, theirs, inputs, options, written, _why_not(ours))
    # A ufunc's call writes to the host by itself, with no need to upload the output first.
    return _on_device(name, ours, theirs, inputs, options, written, stage=not isinstance(ours, Ufunc))


def run_function(
    array: DeviceArray, function: Any, types: Sequence[type], args: tuple[Any, ...], kwargs: Arguments
) -> Any:
    ours = _functions.get(function)
    if ours is not None and len(types) == 1 and len(args) <= _unwritten.get(function, -1) and _are_plain(kwargs):
        try:
            return ours(*args, **kwargs)
        except DTypeError as error:
            name = f"{function.__module__}.{function.__name__}"
            return _after_refusal(error, name, function._implementation, args, kwargs, ())
    if any(_overrides(each, "__array_function__") for each in types):
        return NotImplemented
    ours = ours or find_function(function)
    if ours is function:
        return function._implementation(*args, **kwargs)
    name = f"{function.__module__}.{function.__name__}"
    if kwargs:
        kwargs = {key: value for key, value in kwargs.items() if value is not _NO_VALUE}
    if not hasattr(function, "_implementation"):
        # It was called with ``like=array``, which NumPy has taken out.
        if ours is not None:
            return ours(*args, **kwargs, like=array)
        return asarray(_on_host(name, function, args, kwargs, (), _why_not(None)), device=array.device)
    written = written_by(function, ours, args, kwargs)
    if ours is None or any(map(_is_subclass, types)):
        return _on_host(name, function._implementation, args, kwargs, written, _why_not(ours))
    if function.__name__ not in _IN_PLACE:
        _unwritten[function] = position_of_out(ours) or sys.maxsize
    return _on_device(name, ours, function._implementation, args, kwargs, written)


def _are_plain(kwargs: Arguments) -> bool:
    for key, value in kwargs.items():  # noqa: SIM110  (a generator would take as long as the rest of the dispatch)
        if value is _NO_VALUE or key == "out":
            return False
    return True


def find_ufunc(ufunc: np.ufunc) -> Any:
    name = ufunc.__name__
    if getattr(np._core.umath, name, None) is ufunc or getattr(np, name, None) is ufunc:  # type: ignore[attr-defined]
        ours = _look_up("baracuda", name)
    else:
        # A ufunc does not know its module, and SciPy has several names for some.
        names = [
            key for key, each in getattr(sys.modules.get("scipy.special"), "__dict__", {}).items() if each is ufunc
        ]
        ours = next(filter(None, (_look_up("baracuda.special", each) for each in names)), None)
    if ours is not None:
        _ufuncs[ufunc] = ours
    return ours


def find_function(function: Any) -> Any:
    module = function.__module__ or ""
    package, dot, rest = module.partition(".")
    if package != "numpy":
        return None
    ours = _look_up(_RENAMED.get(module, f"baracuda{dot}{rest}"), function.__name__)
    if ours is not None:
        _functions[function] = ours
    return ours


def _look_up(module: str, name: str) -> Any:
    package, *path = module.split(".")
    found: Any = importlib.import_module(package)
    try:
        return functools.reduce(getattr, (*path, name), found)
    except (AttributeError, ModuleNotFoundError):
        return None


def _overrides(cls: type, protocol: str) -> bool:
    """Whether this is another library's array, which may know what to do with ours."""
    return (
        cls not in _PLAIN
        and not issubclass(cls, DeviceArray)
        and getattr(cls, protocol, None) not in (None, getattr(np.ndarray, protocol))
    )


def _is_subclass(cls: type) -> bool:
    """Whether this is a masked array, a matrix or the like, whose meaning an upload would lose."""
    return cls not in _PLAIN and issubclass(cls, np.ndarray)


def _why_not(ours: Any) -> str:
    return "Baracuda does not have it" if ours is None else "an operand is a subclass of ndarray"


def written_by(function: Any, ours: Any, args: tuple[Any, ...], kwargs: Arguments) -> tuple[Any, ...]:
    """Return the argument that a function changes, if there is one."""
    if (first := _IN_PLACE.get(function.__name__)) is not None:
        return (args[0] if args else kwargs.get(first),)
    if "out" in kwargs:
        return kwargs["out"] if type(kwargs["out"]) is tuple else (kwargs["out"],)
    position = position_of_out(ours or function) if len(args) > 1 else None
    return () if position is None else args[position : position + 1]


@functools.lru_cache(1024)
def position_of_out(function: Any) -> int | None:
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return None
    if "out" not in parameters or parameters["out"].kind is inspect.Parameter.KEYWORD_ONLY:
        return None
    return list(parameters).index("out")


def _on_device(
    name: str,
    ours: Callable[..., Any],
    theirs: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Arguments,
    written: Sequence[Any],
    stage: bool = True,
) -> Any:
    """Call ours. With ``stage``, it is given a device array in place of an ndarray that it is to write."""
    try:
        host = next((each for each in written if isinstance(each, np.ndarray)), None) if stage and written else None
        if host is None:
            return ours(*args, **kwargs)
        staged = stand_in(host, common_engine(_leaves((args, kwargs))), keep=True)
        new_args, new_kwargs = _mapped(lambda each: staged if each is host else each, (args, kwargs))
        result = ours(*new_args, **new_kwargs)
        copy_back(host, staged)
        return host if result is staged else result
    except DTypeError as error:
        return _after_refusal(error, name, theirs, args, kwargs, written)


def _after_refusal(
    error: DTypeError,
    name: str,
    theirs: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: Arguments,
    written: Sequence[Any],
) -> Any:
    """Ours has refused a dtype. If no device could hold it, call NumPy's on the host."""
    if not _holds_other_data(args, kwargs):
        raise error
    if name == "numpy.empty_like" and isinstance(kwargs.get("dtype"), list) and called_by_dask():
        raise error  # it is asking whether chunks can be structured, and has another way if they cannot
    try:
        return _on_host(name, theirs, args, kwargs, written, "only numbers can be on a device")
    except TypeError:
        raise error from None


def _holds_other_data(args: tuple[Any, ...], kwargs: Arguments | None = None) -> bool:
    """Whether an operand or a dtype is of strings, objects or dates. An error from a callback does not count."""
    operands = list(_leaves(args))
    for key, value in (kwargs or {}).items():
        if key == "dtype" and value is not None:
            operands.append(np.dtype(value))
        elif not isinstance(value, str | None):
            operands += _leaves(value)
    if any(callable(each) and not isinstance(each, type) for each in operands):
        return False
    dtypes = (getattr(each, "dtype", each) for each in operands if type(each) not in PYTHON_SCALARS)
    return any(not isinstance(each, np.dtype) or each.newbyteorder("=") not in FACTS for each in dtypes)


def _on_host(
    name: str, theirs: Callable[..., Any], args: tuple[Any, ...], kwargs: Arguments, written: Sequence[Any], reason: str
) -> Any:
    """Call NumPy's on copies, and give its result. Whatever it writes to a copy goes back to the device."""
    copies: dict[int, Any] = {}

    def download(each: Any) -> Any:
        if not isinstance(each, DeviceArray):
            return each
        if id(each) not in copies:
            copies[id(each)] = each.get()[()] if each._flags & SCALAR else each.get()
        return copies[id(each)]

    targets = [each for each in written if isinstance(each, DeviceArray)]
    for each in targets:
        check_writable(each)
    if any(isinstance(each, DeviceArray) for each in _leaves((args, kwargs))):
        check_host_work(name, reason)
    new_args, new_kwargs = _mapped(download, (args, kwargs))
    result = theirs(*new_args, **new_kwargs)
    for each in targets:
        assign(each, asarray(copies[id(each)], device=each.device))
    if copies:
        warn_of_host_work(name, reason)
    originals = {id(copies[id(each)]): each for each in targets}
    return _mapped(lambda each: originals.get(id(each), each), result) if targets else result


def _leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple, dict):
        for each in value.values() if type(value) is dict else value:
            yield from _leaves(each)
    else:
        yield value


def _mapped(convert: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is dict:
        return {key: _mapped(convert, each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(convert, each) for each in value)
    return convert(value)
