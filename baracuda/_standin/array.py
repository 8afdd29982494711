"""``StandIn``, the ndarray of the user's code, and how results become one. ``interface`` adds its methods."""

import sys
from sys import getrefcount
from typing import TYPE_CHECKING, Any

import numpy as np

from baracuda._standin import policy
from baracuda._standin.ownership import sees_ndarrays
from baracuda._standin.storage import Storage, lock

_new = object.__new__
_ONE_HOLDER = 2  # getrefcount counts its own argument
_MAX_RESULTS = 64


class StandIn:
    """A view of a ``Storage``. ``_array`` is that view where the elements were when ``_token`` was the storage's."""

    __slots__ = ("__weakref__", "_array", "_base", "_storage", "_token")

    _array: Any
    _base: "StandIn | None"
    _storage: Storage
    _token: object

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """A library that took this for an ndarray might pass it to compiled code, so there it is an array-like."""
        return np.ndarray if sees_ndarrays(sys._getframe(1)) else StandIn

    def _current(self) -> Any:
        """Return the ndarray or DeviceArray that this is now. Nothing else may keep it."""
        storage = self._storage
        if self._token is not storage.token:
            with lock:
                self._array, self._token = storage.view_like(self._array), storage.token
        return self._array

    def _lend(self) -> np.ndarray:
        """Return a real ndarray over the same elements, which stay on the host as long as it or a view of it lives."""
        with lock:
            if type(self._storage.whole) is not np.ndarray:
                self._storage.move_to_host()
            array = self._current()
            return array if array.base is None else array.view()

    def _read(self) -> np.ndarray:
        """Return an ndarray that is only to be read, and not kept. Part of a large array is copied, not moved."""
        storage, array = self._storage, self._current()
        if storage.on_device and storage.is_large and storage.charge() and type(array) is not np.ndarray:
            return array.get()
        return self._lend()

    def _view(self, array: Any, token: object) -> "StandIn":
        """Return the stand-in for a view of the elements, made while the storage had ``token``."""
        view = _new(StandIn)
        view._array, view._storage, view._token = array, self._storage, token
        view._base = self if self._base is None else self._base
        return view


def over(array: Any, storage: Storage) -> StandIn:
    made = _new(StandIn)
    made._array = array
    made._storage = storage
    made._token = storage.token
    made._base = None
    return made


def can_stand_for(array: np.ndarray) -> bool:
    return array.dtype in policy.DTYPES and array.dtype.metadata is None


def from_host(fresh: Any) -> Any:
    """Return the result of arithmetic in NumPy, which nothing else refers to, as the user's code is to have it."""
    if type(fresh) is np.ndarray and fresh.size >= policy.tracked_from and fresh.dtype in policy.DTYPES:
        return over(fresh, Storage(fresh, object())) if fresh.base is None and fresh.ndim else fresh
    return fresh


def adopt(box: list[Any]) -> Any:
    """Return the one item of ``box``, with stand-ins for the ndarrays in it that nothing else can reach."""
    cls = type(box[0])
    if cls is np.ndarray:
        return adopted(box, 0)
    if cls not in (tuple, list, dict) or len(box[0]) > _MAX_RESULTS or getrefcount(box[0]) > _ONE_HOLDER:
        return box[0]
    items = box[0]
    if cls is dict:
        items.update({key: adopted(items, key) for key in items})
        return items
    if np.ndarray not in map(type, items):
        return items
    return cls([adopted(items, place) for place in range(len(items))])


def adopted(holder: Any, place: Any) -> Any:
    """Return ``holder[place]``, or a stand-in for it if it is an ndarray that nothing else can reach."""
    if getrefcount(holder[place]) > _ONE_HOLDER:
        return holder[place]
    array = holder[place]
    if type(array) is not np.ndarray or array.size < policy.tracked_from or not array.ndim:
        return array
    if array.base is None:
        whole = array
    elif type(array.base) is bytes and array.size >= policy.min_size and array.flags.forc and can_stand_for(array):
        # As from pickle or PIL. Nothing else can change these elements, so a copy that owns them will do.
        whole, writeable = array.copy("K"), array.flags.writeable
        array = whole.view()
        array.flags.writeable = writeable
    elif type(array.base) is np.ndarray and getrefcount(array.base) == _ONE_HOLDER:
        whole = array.base
    else:
        return array
    if not (whole.flags.owndata and can_stand_for(whole) and _is_dense(whole) and is_view_of(array, whole)):
        return array
    return over(array, Storage(whole, object()))


def _is_dense(array: np.ndarray) -> bool:
    if array.flags.forc:
        return True
    return array.transpose(sorted(range(array.ndim), key=array.strides.__getitem__)).flags.f_contiguous


def is_view_of(view: np.ndarray, whole: np.ndarray) -> bool:
    """Whether this is a view that the device could have too: of whole elements, or of the parts of complex ones."""
    if view is whole:
        return True
    if view.base is not whole:
        return False
    if view.dtype != whole.dtype and (whole.dtype.kind != "c" or view.dtype != whole.real.dtype):
        return False
    return view.flags.aligned and not any(step % view.itemsize for step in view.strides)
