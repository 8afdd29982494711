"""``@graphed``: a function of arrays that is captured at its first call, and replayed from then on."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from baracuda._array.core import READ_ONLY, SCALAR, DeviceArray
from baracuda._array.elementwise import assign, copy
from baracuda._array.operands import common_engine, overlaps
from baracuda._engine.buffer import Buffer
from baracuda._engine.devices import get_engine
from baracuda._engine.engine import Engine
from baracuda.cuda._graphs.graph import Graph
from baracuda.cuda._graphs.nodes import Node
from baracuda.cuda._graphs.rebinding import Anchors, names_of_function
from baracuda.errors import ArgumentError, ArgumentTypeError, CaptureError, UnavailableError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

GRAPHS_KEPT = 16
_CONSTANTS = (bool, int, float, complex, str, bytes, np.generic)


def graphed(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make a function run as a CUDA graph, so that ``x = step(x)`` costs about one launch.

    It is captured once for each combination of its arrays' shapes, dtypes and strides and its other arguments' values,
    of which the last 16 are kept. Arrays may be in tuples, lists and dictionaries. They are copied in, and copied back
    if it writes to them; its results are copies too. Arrays that it finds elsewhere are used in place, and it is
    captured again if one is dropped or its name is bound to another. Python code in it runs only while it is captured.
    """
    if not callable(function):
        raise ArgumentTypeError(f"graphed takes a function, not {type(function).__name__}")
    graphs: OrderedDict[Any, _Captured] = OrderedDict()
    lock = threading.Lock()

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        arrays: list[DeviceArray] = []
        key = _describe((args, kwargs), arrays)
        engine = common_engine(arrays) if arrays else get_engine()
        with engine.lock:
            if engine.capture is not None:  # it becomes part of the graph that is being captured
                return function(*args, **kwargs)
            with lock:
                captured = graphs.pop((engine, key), None)
            if captured is None or not captured.is_current():
                captured = _capture(function, (args, kwargs), arrays, engine)
            with lock:
                graphs[engine, key] = captured
                if len(graphs) > GRAPHS_KEPT:
                    graphs.popitem(last=False)
            return captured.replay(arrays)

    return run


class _Captured(NamedTuple):
    graph: Graph
    inputs: list[DeviceArray]
    written: list[int]
    result: Any
    found: dict[Buffer, bool]  # of the arrays that it uses in place, and whether it writes to each
    anchors: Anchors

    def is_current(self) -> bool:
        """Whether the function would still find those arrays."""
        return all(buffer() is not None for buffer in self.found) and self.anchors.hold()

    def replay(self, arrays: list[DeviceArray]) -> Any:
        for number in self.written:
            if any(overlaps(arrays[number], each) for each in arrays if each is not arrays[number]):
                raise ArgumentError("an array that a graphed function writes to overlaps another argument; copy one")
        for number, given in enumerate(arrays):
            if given._buffer in self.found and (self.found[given._buffer] or number in self.written):
                raise ArgumentError(
                    "a graphed function is given an array that it also finds elsewhere, and writes to it. It works on "
                    "a copy of each argument, so the two would differ; reach the array in one way only"
                )
        for own, given in zip(self.inputs, arrays, strict=True):
            assign(own, given)
        self.graph.launch()
        for number in self.written:
            assign(arrays[number], self.inputs[number])
        results = {id(self.inputs[number]): arrays[number] for number in self.written}
        return _replaced(self.result, lambda each: results[id(each)] if id(each) in results else _copy(each))


def _capture(function: Callable[..., Any], arguments: Any, arrays: list[DeviceArray], engine: Engine) -> _Captured:
    if not engine.name.startswith("cuda"):
        Graph()  # with no GPU, this says what is needed
        raise UnavailableError(f"a graph needs arrays on an NVIDIA GPU, and these are on {engine.name}")
    graph, inputs = Graph(engine.name), [_copy(each, 0) for each in arrays]
    # The function sees them as it would the originals, which may be scalars or read-only.
    seen = {
        id(given): own._view(own._layout, flags=given._flags & (READ_ONLY | SCALAR)) if given._flags else own
        for own, given in zip(inputs, arrays, strict=True)
    }
    args, kwargs = _replaced(arguments, lambda each: seen[id(each)])
    before = _describe((args, kwargs), [])
    given = (*args, *kwargs.values())
    with graph._capture(Node, None, None, names_of_function(function, given)):
        result = function(*args, **kwargs)
        stand_ins: list[DeviceArray] = []
        if _describe((args, kwargs), stand_ins) != before or list(map(id, stand_ins)) != list(map(id, seen.values())):
            raise CaptureError("a graphed function changed a list or dictionary that it was given; return new ones")
        _describe(result, [], "result")
    footprint = graph._open().parts[0].footprint
    # A kernel counts as writing all of its arrays, even those that cannot be written.
    writable = [number for number, each in enumerate(arrays) if not each._flags & (READ_ONLY | SCALAR)]
    written = [number for number in writable if footprint.buffers.get(inputs[number]._buffer)]
    own = {*footprint.outputs, *[each._buffer for each in inputs]}
    found = {each: writes for each, writes in footprint.buffers.items() if each not in own and each() is not None}
    anchors = Anchors(names_of_function(function, given, mentioned=True), found)
    return _Captured(graph, inputs, written, result, found, anchors)


def _copy(array: DeviceArray, flags: int | None = None) -> DeviceArray:
    copied = copy(array)
    copied._flags = array._flags & SCALAR if flags is None else flags
    return copied


def _describe(value: Any, arrays: list[DeviceArray], role: str = "argument") -> Any:
    """Return a key for a structure, and add its distinct arrays to ``arrays``."""
    if isinstance(value, DeviceArray):
        number = next((n for n, each in enumerate(arrays) if each is value), len(arrays))
        if number == len(arrays):
            arrays.append(value)
        return number, value._layout, value._flags
    if isinstance(value, tuple) or type(value) is list:
        return type(value), *[_describe(each, arrays, role) for each in value]
    if type(value) is dict:
        return dict, *[(name, _describe(each, arrays, role)) for name, each in value.items()]
    if isinstance(value, _CONSTANTS):
        return type(value), repr(value)  # the two zeros are equal, and no NaN is
    if value is not None and role == "result":
        raise ArgumentTypeError(
            f"a graphed function returns arrays and numbers, or containers of them, not {type(value).__name__}"
        )
    try:
        hash(value)
    except TypeError:
        raise ArgumentTypeError(
            f"an argument of a graphed function cannot be {type(value).__name__}; pass an array on the device, or a "
            "value that can be hashed"
        ) from None
    return type(value), value


def _replaced(value: Any, replace: Callable[[DeviceArray], DeviceArray]) -> Any:
    if isinstance(value, DeviceArray):
        return replace(value)
    if isinstance(value, tuple) or type(value) is list:
        items = [_replaced(each, replace) for each in value]
        return getattr(value, "_make", type(value))(items)
    return {name: _replaced(each, replace) for name, each in value.items()} if type(value) is dict else value
