"""Gives ``StandIn`` the rest of ndarray's interface, from a table for each kind of attribute."""

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from baracuda._array.printing import as_text
from baracuda._standin import callees, catalogue, operators, ownership
from baracuda._standin.array import StandIn, over
from baracuda._standin.catalogue import Routine
from baracuda._standin.containers import replaced
from baracuda._standin.routing import run
from baracuda._standin.storage import Storage, lock

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")
# These only read, and keep nothing.
_READERS = (
    "__bool__",
    "__complex__",
    "__float__",
    "__index__",
    "__int__",
    "dump",
    "dumps",
    "tobytes",
    "tofile",
    "tolist",
)
# With these, the elements are on the host for as long as the result lives.
_LENDERS = ("__array_struct__", "__array_wrap__", "data", "flat")
_LENDING_METHODS = ("__array__", "__buffer__", "__delitem__", "__dlpack__", "__reduce__", "__reduce_ex__", "__sizeof__")


def _routed(routine: Routine, reflected: bool = False) -> Callable[..., Any]:
    def method(*args: Any) -> Any:
        return run(routine, args[::-1] if reflected else args, {})

    return method


def _method(name: str) -> Callable[..., Any]:
    def method(*args: Any, **kwargs: Any) -> Any:
        return run(catalogue.for_method(name), args, kwargs)

    method.__name__, method.__doc__ = name, getattr(np.ndarray, name).__doc__
    return method


def _of_real(name: str, real: Callable[[StandIn], np.ndarray]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: getattr(real(self), name)(*args, **kwargs)


def _lender(name: str, for_ever: bool = False) -> property:
    def get(self: StandIn) -> Any:
        self._storage.fixed |= for_ever
        return getattr(self._lend(), name)

    return property(get, _assigner(name))


def _assigner(name: str) -> Callable[[StandIn, Any], None]:
    return lambda self, value: setattr(self._lend(), name, replaced(value, StandIn._lend))


def _fact(name: str) -> property:
    def change(self: StandIn, value: Any) -> None:
        with lock:
            view = self._lend().view()
            setattr(view, name, value)
            self._storage.fixed |= name != "shape"  # the device may have no such view
            self._array = view

    return property(operator.attrgetter(f"_array.{name}"), change)


def _part(name: str) -> property:
    routine = Routine(f"ndarray.{name}", operator.attrgetter(name), operator.attrgetter(name))
    routine.in_situ = True
    return property(_routed(routine), _assigner(name))


class _Flags:
    """Reads and sets the flags of a stand-in, wherever its elements are by then."""

    __slots__ = ("_owner",)
    _owner: StandIn

    def __init__(self, owner: StandIn) -> None:
        object.__setattr__(self, "_owner", owner)

    def __getattr__(self, name: str) -> Any:
        return self._owner._base is None if name == "owndata" else getattr(self._owner._current().flags, name)

    def __getitem__(self, key: str) -> bool:
        return self.owndata if key in ("O", "OWNDATA") else self._owner._current().flags[key]

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_own_view(self._owner).flags, name, value)

    def __setitem__(self, key: Any, value: Any) -> None:
        _own_view(self._owner).flags[key] = value

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __repr__(self) -> str:
        real = self._owner._lend().flags
        return repr(real).replace(f"OWNDATA : {real.owndata}", f"OWNDATA : {self.owndata}")


def _own_view(array: StandIn) -> np.ndarray:
    """Return the stand-in's own ndarray, whose flags are its flags and no other's."""
    with lock:
        array._array = array._lend().view()
        return array._array


class _Methods:
    """Those that no table gives."""

    __getitem__ = operators.get_item
    __setitem__ = operators.set_item
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 0.0
    device = "cpu"
    base = property(operator.attrgetter("_base"))
    flags = property(_Flags)

    @property
    def __pandas_priority__(self) -> int:
        """Has ``frame + x`` give way to our reflected operator, which tries it again with an ndarray."""
        caller = sys._getframe(1).f_back
        if caller is None or not ownership.takes_stand_ins(caller):
            raise AttributeError("__pandas_priority__")  # pandas's own calls of its operators expect an answer
        return sys.maxsize

    @property
    def T(self: Any) -> StandIn:
        with lock:
            return self._view(self._current().T, self._token)

    def __len__(self: Any) -> int:
        return len(self._array) if self._array.ndim else len(self._lend())

    def __iter__(self: Any) -> Iterator[Any]:
        return iter(self._lend()) if self.ndim < 2 else map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: Any) -> bool:
        return bool(np.any(self == value))

    def __repr__(self: Any) -> str:
        return _text(self, repr)

    def __str__(self: Any) -> str:
        return _text(self, str)

    def __format__(self: Any, spec: str) -> str:
        return format(self._read(), spec) if spec else str(self)

    def __bytes__(self: Any) -> bytes:
        """Without this, what wants a buffer and finds none would take each element for one byte."""
        return bytes(self._read())

    def __copy__(self: Any) -> Any:
        return self.copy("K")

    def __deepcopy__(self: Any, memo: Any) -> Any:
        return self.copy("K")

    def __dir__(self) -> list[str]:
        return dir(np.ndarray)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()

    def __array_namespace__(self, /, *, api_version: Any = None) -> Any:
        return np.empty(0).__array_namespace__(api_version=api_version)

    def setflags(self: Any, *args: Any, **kwargs: Any) -> None:
        _own_view(self).setflags(*args, **kwargs)

    def resize(self: Any, *shape: Any, refcheck: bool = True) -> None:
        resized = self._lend().view() if self._base is not None else self._lend().copy("A")
        resized.resize(*shape, refcheck=False)
        if resized.size == self.size:
            view = self._lend().view()
            view.resize(*shape)
            self._array = view
        else:
            made = over(resized, Storage(resized, object()))
            self._array, self._storage, self._token = made._array, made._storage, made._token

    # NumPy calls these two where no hook is: for ``ndarray + stand_in``, ``map(np.sum, ...)``, and in libraries.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if ownership.is_users(sys._getframe(1).f_globals) and type(routine := callees.classify(function)) is Routine:
            return run(routine, args, kwargs)
        return function(*replaced(args, StandIn._lend), **replaced(kwargs, StandIn._lend))

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if ownership.is_users(sys._getframe(1).f_globals) and type(routine := callees.classify(function)) is Routine:
            return run(routine, args, kwargs)
        # A stand-in may lie where it is not found, and dispatching again would then never end.
        if all(each in (StandIn, np.ndarray) for each in types):
            function = getattr(function, "_implementation", function)
        return function(*replaced(args, StandIn._lend), **replaced(kwargs, StandIn._lend))


def _text(array: StandIn, show: Callable[[Any], str]) -> str:
    place = array._storage
    return as_text(array._current(), show) if place.on_device and place.is_large else show(array._lend())


def _attributes() -> dict[str, Any]:
    table: dict[str, Any] = {
        name: _method(name) for name in dir(np.ndarray) if name[0] != "_" and callable(getattr(np.ndarray, name))
    }
    for name in _ARITHMETIC:
        table[f"__{name}__"] = operators.binary(getattr(operator, f"__{name}__"))
        table[f"__r{name}__"] = operators.binary(getattr(operator, f"__{name}__"), reflected=True)
        table[f"__i{name}__"] = operators.in_place(getattr(operator, f"i{name}"))
    for name in ("lt", "le", "gt", "ge", "eq", "ne"):
        table[f"__{name}__"] = operators.binary(getattr(operator, name))
    for function in (operator.neg, operator.pos, operator.abs, operator.invert, operator.matmul, divmod):
        table[f"__{function.__name__}__"] = _routed(catalogue.for_operator(function))
    for function in (operator.matmul, divmod):
        table[f"__r{function.__name__}__"] = _routed(catalogue.for_operator(function), reflected=True)
    table["__imatmul__"] = _routed(catalogue.for_operator(operator.imatmul, in_place=True))
    table |= {name: _fact(name) for name in ("shape", "dtype", "strides", "ndim", "size", "itemsize", "nbytes")}
    table |= {name: _part(name) for name in ("mT", "real", "imag")}
    table |= {name: _of_real(name, StandIn._read) for name in _READERS}
    table |= {name: _of_real(name, StandIn._lend) for name in _LENDING_METHODS if hasattr(np.ndarray, name)}
    table |= {name: _lender(name) for name in _LENDERS}
    table |= {name: _lender(name, for_ever=True) for name in ("__array_interface__", "ctypes")}
    return table | {name: each for name, each in vars(_Methods).items() if name not in vars(type("Empty", (), {}))}


def complete() -> None:
    """Add the attributes. They need the modules that themselves need the class."""
    for name, attribute in _attributes().items():
        setattr(StandIn, name, attribute)
    StandIn.__name__ = "numpy.ndarray"  # as in Python's own messages
