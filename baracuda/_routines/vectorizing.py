"""``vectorize``: on whole arrays where that is the same, and otherwise a call for each element or sub-array."""

import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, blank, copy, full
from baracuda._array.host_copies import check_host_work, warn_of_host_work
from baracuda._array.methods import NO_VALUE
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import Shape, broadcast_shapes, dense_strides, intern, memory_order
from baracuda._ops.table import OPS
from baracuda._routines.arguments import check_fits, never_scalar, one_or_all
from baracuda._routines.conversion import as_array, as_arrays, asarray
from baracuda._routines.lifting import Path, explore, is_inert
from baracuda._routines.manipulation import broadcast_to
from baracuda._routines.python_numbers import Unprovable
from baracuda.dtypes import DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, ShapeError

__all__ = ["vectorize"]

Cores = list[tuple[str, ...]]

_CORE = r"\((?:\w+(?:,\w+)*)?\)"
_SIGNATURE = re.compile(rf"{_CORE}(?:,{_CORE})*->{_CORE}(?:,{_CORE})*")


class vectorize:
    """Make a function of numbers, or with ``signature`` of sub-arrays, take arrays that broadcast.

    A function made of arithmetic, comparisons, ``if``, ``math``'s functions and ufuncs runs fused on the device. Any
    other is called for each element on the host, with a warning. With ``signature``, it is called with device arrays.
    """

    def __init__(
        self,
        pyfunc: Any = NO_VALUE,
        otypes: Any = None,
        doc: str | None = None,
        excluded: Any = None,
        cache: bool = False,
        signature: str | None = None,
    ) -> None:
        if pyfunc is not NO_VALUE and not callable(pyfunc):
            raise ArgumentTypeError(f"vectorize takes a function, not {pyfunc!r}; as a decorator, it takes keywords")
        if otypes is not None:
            if not np.iterable(otypes) or (isinstance(otypes, str) and set(otypes) - set(np.typecodes["All"])):
                raise ArgumentError(f"otypes must be a string of type codes or a list of dtypes, not {otypes!r}")
            dtypes = [as_dtype(each) for each in otypes]
            otypes = otypes if isinstance(otypes, str) else dtypes
        self.otypes = otypes
        self.excluded = set(() if excluded is None else excluded)
        self.cache = cache
        self.signature = signature
        self._cores = None if signature is None else _parse(signature)
        self._doc = doc
        self._adopt(pyfunc)

    def _adopt(self, pyfunc: Any) -> None:
        self.pyfunc = pyfunc
        if hasattr(pyfunc, "__name__"):
            self.__name__ = pyfunc.__name__
        self.__doc__ = pyfunc.__doc__ if self._doc is None else self._doc

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.pyfunc is NO_VALUE:
            if len(args) != 1 or kwargs or not callable(args[0]):
                raise ArgumentTypeError("this vectorize has no function yet, so it must be used as a decorator")
            self._adopt(args[0])
            return self
        given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        keys = [key for key in given if key not in self.excluded]

        def call(function: Any, *values: Any) -> Any:
            merged = given | dict(zip(keys, values, strict=True))
            return function(*[merged[key] for key in range(len(args))], **{key: merged[key] for key in kwargs})

        operands = [given[key] for key in keys]
        dtypes = None if self.otypes is None else [as_dtype(each) for each in self.otypes]
        if self._cores is not None:
            return _over_cores(functools.partial(call, self.pyfunc), operands, *self._cores, dtypes)
        if not keys:
            return call(self.pyfunc)
        try:
            arrays = as_arrays(*operands)
        except DTypeError:
            return self._on_host(call, operands, dtypes)  # the elements may be anything, if the results are numbers
        shape = broadcast_shapes([each.shape for each in arrays])
        if 0 in shape and dtypes is None:
            raise ArgumentError("cannot call `vectorize` on size 0 inputs unless `otypes` is set")
        if 0 in shape:
            return one_or_all([blank(intern(arrays[0]._layout.engine, dtype, shape)) for dtype in dtypes or ()])
        try:
            # A list that mixes ints and floats reaches the function as it is, and not as the array would.
            mixed = any(isinstance(each, list | tuple) and _is_mixed(each) for each in operands)
            if mixed or not all(is_inert(value) for key, value in given.items() if key in self.excluded):
                raise Unprovable
            outputs, doubtful = _on_whole_arrays(self.pyfunc, call, arrays, shape, dtypes)
            if not doubtful:
                return one_or_all(outputs)
        except Unprovable:
            pass
        return self._on_host(call, operands, dtypes)

    def _on_host(self, call: Callable[..., Any], operands: list[Any], dtypes: list[DType] | None) -> Any:
        name = f"vectorize({getattr(self.pyfunc, '__qualname__', type(self.pyfunc).__name__)})"
        reason = "the function cannot be shown to do the same on whole arrays as on these elements"
        if any(isinstance(each, DeviceArray) for each in operands):
            check_host_work(name, reason)
            warn_of_host_work(name, reason)

        def element(*values: Any) -> Any:
            result = call(self.pyfunc, *values)
            return tuple(map(_host_value, result)) if isinstance(result, tuple) else _host_value(result)

        device = common_engine(operands).name
        results = np.vectorize(element, dtypes, cache=self.cache)(*map(_host_value, operands))
        return one_or_all([asarray(each, device=device) for each in _as_tuple(results)])


def _host_value(value: Any) -> Any:
    return value.get()[()] if isinstance(value, DeviceArray) else value


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _is_mixed(items: Any) -> bool:
    def types_in(items: Any) -> set[type]:
        found = set(map(type, items))
        return set().union(*map(types_in, items)) if found and found <= {list, tuple} else found

    found = types_in(items)
    return len(found) > 1 or not found <= {bool, int, float, DeviceArray}


def _infer(function: Callable[..., Any], paths: list[Path], arrays: Sequence[DeviceArray]) -> list[DType]:
    """Return the dtypes of the result for the first elements, as NumPy's scalars. Only a branch makes this wait."""
    if len(paths) == 1 and not paths[0].run.doubts:
        firsts = [each.dtype.type(1) for each in arrays]
    else:
        firsts = [each[(0,) * each.ndim + (...,)].get()[()] for each in arrays]
    with np.errstate(all="ignore"):
        results = _as_tuple(function(*firsts))
    try:
        return [as_dtype(each.dtype if isinstance(each, DeviceArray) else np.asarray(each).dtype) for each in results]
    except DTypeError:
        raise Unprovable from None


def _on_whole_arrays(
    function: Any, call: Callable[..., Any], arrays: Sequence[DeviceArray], shape: Shape, dtypes: list[DType] | None
) -> tuple[list[DeviceArray], Any]:
    """Give each element the results of the path that it takes, and also return whether any is in doubt.

    The caller waits for that, once the intermediates have lost their names and so need not be stored.
    """
    paths = explore(function, call, arrays)
    dtypes = dtypes or _infer(functools.partial(call, function), paths, arrays)
    if any(len(path.results) != len(dtypes) for path in paths):
        raise Unprovable
    strides = dense_strides(shape, memory_order(shape, [each._layout.broadcast(shape) for each in arrays]))
    outputs = []
    for number, dtype in enumerate(dtypes):
        try:
            merged, *others = [run.result(results[number], dtype) for run, results in paths]
        except OverflowError:
            raise Unprovable from None
        for (run, _), other in zip(paths[1:], others, strict=True):
            merged = apply(OPS["where"], (run.reached, other, merged))
        layout = check_fits(intern(arrays[0]._layout.engine, dtype, shape, strides))
        outputs.append(never_scalar(copy(merged, layout)) if isinstance(merged, DeviceArray) else full(layout, merged))
    doubts = [each for path in paths for each in path.run.doubts]
    return outputs, bool(doubts) and functools.reduce(operator.or_, doubts).any()


def _parse(signature: str) -> tuple[Cores, Cores]:
    if not isinstance(signature, str):
        raise ArgumentTypeError(f"signature must be a string such as '(m,n),(n)->(m)', not {signature!r}")
    compact = "".join(signature.split())
    if not _SIGNATURE.fullmatch(compact):
        raise ArgumentError(f"not a valid gufunc signature: {signature!r}; write one like '(m,n),(n)->(m)'")
    inputs, outputs = (
        [tuple(re.findall(r"\w+", core)) for core in re.findall(_CORE, side)] for side in compact.split("->")
    )
    return inputs, outputs


def _measure(array: DeviceArray, core: tuple[str, ...], sizes: dict[str, int]) -> Shape:
    """Note the lengths of an array's core dimensions, and return the shape of its others."""
    if array.ndim < len(core):
        raise ShapeError(f"an array of shape {array.shape} does not have enough dimensions for the core {core}")
    split = array.ndim - len(core)
    for name, length in zip(core, array.shape[split:], strict=True):
        if sizes.setdefault(name, length) != length:
            raise ShapeError(f"inconsistent size for core dimension {name!r}: {length} vs {sizes[name]}")
    return array.shape[:split]


def _over_cores(
    function: Callable[..., Any], operands: list[Any], inputs: Cores, outputs: Cores, dtypes: list[DType] | None
) -> Any:
    if len(operands) != len(inputs):
        raise ArgumentTypeError(f"the signature has {len(inputs)} inputs, but {len(operands)} were given")
    if dtypes is not None and len(dtypes) < len(outputs):
        raise ArgumentError(f"the signature has {len(outputs)} outputs, but otypes has {len(dtypes)}")
    arrays, sizes = as_arrays(*operands), dict[str, int]()
    engine = arrays[0]._layout.engine
    shape = broadcast_shapes([_measure(*each, sizes) for each in zip(arrays, inputs, strict=True)])

    def whole(core: tuple[str, ...]) -> Shape:
        return shape + tuple(sizes[name] for name in core)

    def allocate(dtypes: Sequence[DType]) -> list[DeviceArray]:
        pairs = zip(dtypes, outputs, strict=False)
        return [blank(check_fits(intern(engine, dtype, whole(core)))) for dtype, core in pairs]

    if 0 in shape:
        if dtypes is None or any(name not in sizes for core in outputs for name in core):
            raise ArgumentError("with size 0 inputs, `vectorize` needs `otypes`, and no new dimensions in the outputs")
        return one_or_all(allocate(dtypes))
    arrays = [broadcast_to(each, whole(core)) for each, core in zip(arrays, inputs, strict=True)]
    stored: list[DeviceArray] = []
    for index in np.ndindex(shape):
        results = [as_array(each, engine) for each in _as_tuple(function(*[each[index] for each in arrays]))]
        if len(results) != len(outputs):
            raise ArgumentError(f"the signature has {len(outputs)} outputs, but the function gave {len(results)}")
        if not stored:
            for result, core in zip(results, outputs, strict=True):
                _measure(result, core, sizes)
            stored = allocate(dtypes or [each.dtype for each in results])
        for output, result in zip(stored, results, strict=True):
            output[index] = result
    return one_or_all(stored)
