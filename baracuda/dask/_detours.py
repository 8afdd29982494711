"""The functions of ``dask.array`` that would take a chunk to the host, or that have a special case for CuPy alone.

Each differs only when it is given our arrays. It pickles as it did, so a graph of NumPy's chunks still runs on a worker
that lacks Baracuda.
"""

import copy
import functools
import importlib
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
from dask._task_spec import Task
from dask.array import Array, from_array
from dask.array.random import RandomState
from dask.delayed import Delayed

from baracuda._array.containers import has_mask
from baracuda._array.core import SCALAR, DeviceArray
from baracuda._routines.conversion import array, as_arrays
from baracuda._routines.creation import empty, zeros_like
from baracuda._routines.quantiles import nanquantile
from baracuda.dask import _backend, _graphs, _unique
from baracuda.dask._patching import divert
from baracuda.errors import ArgumentTypeError

_Function = Callable[..., Any]
_LONGEST_KEY = 64  # a longer sequence is data, and is not searched for arrays


def _is_ours(value: Any) -> bool:
    if isinstance(value, RandomState):
        return getattr(getattr(value, "_RandomState", None), "__module__", "") == "baracuda.rand"
    if getattr(type(value), "__module__", "") == "baracuda.rand":
        return True
    items = value[:_LONGEST_KEY] if type(value) in (tuple, list) else (value,)
    return any(isinstance(each._meta if isinstance(each, Array) else each, DeviceArray) for each in items)


def _detour(module: str, *names: str) -> Callable[[_Function], _Function]:
    """Have Dask call ``ours(theirs, ...)`` if an argument is ours."""

    def install(ours: _Function) -> _Function:
        for name in names:
            divert(f"dask.array.{module}", name, _is_ours, ours)
        return ours

    return install


def _solver() -> Any:
    return importlib.import_module("baracuda.solver")


@_detour("utils", "scipy_linalg_safe")
def _scipy_linalg(theirs: _Function, name: str, *args: Any, **kwargs: Any) -> Any:
    return getattr(_solver(), name)(*as_arrays(*args), **kwargs)


def _factor_block(block: DeviceArray) -> Any:
    return _solver().lu(block)


def _zero_block(meta: DeviceArray, shape: tuple[int, ...]) -> DeviceArray:
    return zeros_like(meta, shape=shape)


@_detour("linalg", "lu")
def _lu(theirs: _Function, a: Array) -> tuple[Array, ...]:
    """Dask's graph names SciPy's ``lu`` and NumPy's ``zeros``."""
    factors = theirs(a)
    swaps = {
        importlib.import_module("scipy.linalg").lu: _factor_block,
        np.zeros: functools.partial(_zero_block, factors[1]._meta),
    }
    tasks = {
        key: (swaps[task[0]], *task[1:]) if type(task) is tuple and task[0] in swaps else task
        for key, task in _graphs.top_layer(factors[0]).items()
    }
    return tuple(_graphs.with_tasks(each, tasks) for each in factors)


@_detour("routines", "unique_no_structured_arr")
def _distinct(theirs: _Function, ar: Any, **wanted: bool) -> Any:
    return _unique.unique(ar, **wanted)


@_detour("routines", "_block_histogramdd_rect", "_block_histogramdd_multiarg")
def _histogram_block(theirs: _Function, *args: Any) -> DeviceArray:
    """Dask gives a tuple of one array for a block, which NumPy's ``sum`` would convert."""
    return theirs(*args)[0][None]


@_detour("routines", "_asarray_isnull")
def _isnull(theirs: _Function, values: DeviceArray) -> DeviceArray:
    return values != values


@_detour("reductions", "_custom_nanquantile")
def _nanquantile(theirs: _Function, a: Any, q: Any, **options: Any) -> DeviceArray:
    """Dask's own makes a scalar of each row's index."""
    return nanquantile(a, q, **options)


@_detour("slicing", "setitem")
def _setitem(theirs: _Function, x: Any, v: Any, indices: Any) -> Any:
    """Dask writes to a copy of the chunk, which must be an array, and beside the values.

    It marks an index that belongs to another chunk by one past the end, and drops those only from NumPy's arrays.
    """
    indices = [
        each[each < n] if isinstance(each, DeviceArray) and each.ndim and each.dtype != bool else each
        for each, n in zip(indices, x.shape, strict=False)
    ] + list(indices[x.ndim :])
    if not isinstance(x, DeviceArray) or x._flags & SCALAR:
        x = x if np.ma.isMaskedArray(x) or not _backend.is_numeric(x.dtype) else array(as_arrays(x, v)[0])
    return theirs(x, v, indices)


@_detour("core", "Array.__setitem__")
def _assign(theirs: _Function, x: Array, key: Any, value: Any) -> None:
    if _is_ours(x) and has_mask(value._meta if isinstance(value, Array) else value):
        raise ArgumentTypeError("a DeviceArray has no mask, so masked values cannot be assigned to one")
    theirs(x, key, value)


class _Target:
    """An array that is stored to. Its own token would make Dask write only one of two that begin equal."""

    def __init__(self, target: DeviceArray) -> None:
        self._array, self._token = target, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token

    def __getitem__(self, key: Any) -> DeviceArray:
        return self._array[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self._array[key] = value


@_detour("core", "store")
def _store(theirs: _Function, sources: Any, targets: Any, *args: Any, **kwargs: Any) -> Any:
    def named(target: Any) -> Any:
        return _Target(target) if isinstance(target, DeviceArray) else target

    return theirs(sources, named(targets) if isinstance(sources, Array) else [*map(named, targets)], *args, **kwargs)


def _read(index: Any) -> Any:
    """Dask plans on the host which chunk each element comes from. It would not see that ours can be negative."""
    return index.get()[()] if isinstance(index, DeviceArray) else index


@_detour("slicing", "sanitize_index")
def _sanitize_index(theirs: _Function, ind: Any) -> Any:
    return theirs([_read(each) for each in ind] if type(ind) is list else _read(ind))


@_detour("core", "_vindex")
def _vindex(theirs: _Function, x: Array, *indexes: Any) -> Array:
    return theirs(x, *map(_read, indexes))


@_detour("random", "_wrap_func")
def _draw(theirs: _Function, rng: Any, *args: Any, **kwargs: Any) -> Array:
    """Dask cuts a parameter into chunks only if it is its own array or NumPy's."""

    def lazy(value: Any) -> Any:
        return from_array(value) if isinstance(value, DeviceArray) and value.ndim else value

    drawn = theirs(rng, *map(lazy, args), **{key: lazy(value) for key, value in kwargs.items()})
    return _graphs.renamed(drawn) if _is_ours(rng) else drawn


def _choose(seed: Any, *args: Any) -> Any:
    return importlib.import_module("baracuda.rand").RandomState(seed).choice(*args)


@_detour("random", "RandomState.choice")
def _choice(theirs: _Function, state: RandomState, *args: Any, **kwargs: Any) -> Array:
    """Dask's tasks take the back end that is configured where and when they run."""
    chosen = theirs(state, *args, **kwargs)
    if not _is_ours(state):
        return chosen
    chosen._meta = array(chosen._meta)
    tasks = {key: Task(key, _choose, *each.args) for key, each in _graphs.top_layer(chosen).items()}
    return _graphs.renamed(_graphs.with_tasks(chosen, tasks))


@_detour("random", "_choice_rng")
def _choose_afresh(theirs: _Function, bits: Any, *args: Any) -> Any:
    """Dask's task advances the bit generator in its graph, so that a second run would give other numbers."""
    return theirs(copy.deepcopy(bits), *args)


@_detour("creation", "arange")
def _arange(theirs: _Function, *args: Any, **kwargs: Any) -> Array:
    made = theirs(*args, **kwargs)
    # If it has several layers, Dask has come back here for the first.
    return _graphs.renamed(made) if _is_ours(made) and len(made.dask.layers) == 1 else made


@_detour("wrap", "full")
def _full(theirs: _Function, *args: Any, **kwargs: Any) -> Array:
    """NumPy's chunks would download a fill value of ours."""
    value = args[1] if len(args) > 1 else kwargs.get("fill_value")
    if isinstance(value, DeviceArray) and kwargs.get("meta") is None and _backend.is_numeric(kwargs.get("dtype")):
        kwargs["meta"] = empty(0, device=value.device)
    return theirs(*args, **kwargs)


@_detour("creation", "diagonal")
def _diagonal(theirs: _Function, *args: Any, **kwargs: Any) -> Array:
    """Dask makes an empty one of NumPy's chunks."""
    made = theirs(*args, **kwargs)
    return made.map_blocks(_backend.to_chunk, meta=made._meta) if made.shape[-1] == 0 else made


@_detour("slicing", "slice_with_bool_dask_array", "slice_with_int_dask_array")
def _pick(theirs: _Function, x: Array, index: Any) -> Any:
    """NumPy's chunks would download a key of ours."""
    if type(x._meta) is np.ndarray and _backend.is_numeric(x.dtype):
        x = _backend.Backend.to_backend(x)
    picked = theirs(x, index)
    return (_marked(picked[0]), *picked[1:]) if _is_ours(x) else picked


def _marked(x: Any) -> Any:
    """Say that an array's chunks are ours. Later steps, such as ``to_backend``, choose their way by that."""
    if isinstance(x, Array) and not _is_ours(x) and _backend.is_numeric(x.dtype):
        x._meta = empty((0,) * x.ndim, x.dtype)
    return x


@_detour("routines", "histogram", "histogramdd", "coarsen")
@_detour("reductions", "prefixscan_blelloch")
def _keep_type(theirs: _Function, *args: Any, **kwargs: Any) -> Any:
    result = theirs(*args, **kwargs)
    return (_marked(result[0]), *result[1:]) if isinstance(result, tuple) else _marked(result)


@_detour("utils", "compute_meta")
def _compute_meta(theirs: _Function, func: Any, dtype: Any, /, *args: Any, **kwargs: Any) -> Any:
    """If a function fails on empty arrays, as an FFT does, Dask would take its results to be NumPy's."""
    # Our operators give way to a Delayed, where NumPy's fail.
    delays = any(isinstance(each, Delayed) for each in (*args, *kwargs.values()))
    meta = None if delays else theirs(func, dtype, *args, **kwargs)
    return empty(0, dtype) if meta is None and dtype is not None and _backend.is_numeric(dtype) else meta
