"""Running a function of Python numbers on whole arrays, when that can be shown to give the same.

Its bytecode must hold only arithmetic, branches and calls, and each name that it uses must be a number, or a function
of the same kind. So it has no side effects, and may be run once for each path through its branches.
"""

import builtins
import dis
import functools
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._routines import ufuncs
from baracuda._routines.python_numbers import CONSTANTS, FUNCTIONS, Number, Run, Unprovable, numpy_function
from baracuda._routines.ufunc import Ufunc

_MAX_PATHS = 32
_MAX_BRANCHES = 24
_MAX_DEPTH = 8
_MODULES = ("math", "numpy", "baracuda")
_INERT = (*CONSTANTS, str, type(None))

# What an instruction's name may begin with, in Python 3.11 and later. An unknown one is refused, and so are loops.
_INSTRUCTIONS = (
    *("RESUME", "NOP", "NOT_TAKEN", "EXTENDED_ARG", "COPY", "SWAP", "POP_TOP", "PUSH_NULL", "RETURN_VALUE"),
    *("RETURN_CONST", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_FAST", "STORE_FAST", "LOAD_GLOBAL", "LOAD_DEREF"),
    *("LOAD_ATTR", "LOAD_METHOD", "PRECALL", "KW_NAMES", "BINARY_OP", "COMPARE_OP", "UNARY_N", "TO_BOOL"),
    *("BUILD_TUPLE", "UNPACK_SEQUENCE", "JUMP_FORWARD", "JUMP_IF_", "POP_JUMP_FORWARD_IF_", "POP_JUMP_IF_"),
)
_CALLS = ("CALL", "CALL_KW")


class Path(NamedTuple):
    run: Run
    results: tuple[Any, ...]


def explore(function: Any, call: Callable[..., Any], arrays: Sequence[DeviceArray]) -> list[Path]:
    """Return what ``call(function, *numbers)`` gives on each path, or raise Unprovable."""
    try:
        return list(_paths(_stand_in(function, 0), call, arrays))
    except (ArithmeticError, AttributeError, LookupError, NameError, TypeError, ValueError):
        # Perhaps no element takes that path. If one does, the host raises this again.
        raise Unprovable from None


def is_inert(value: Any) -> bool:
    """Whether a function can do nothing with this value but compute."""
    return type(value) in _INERT or (type(value) is tuple and all(map(is_inert, value)))


def _paths(function: Any, call: Callable[..., Any], arrays: Sequence[DeviceArray]) -> Iterator[Path]:
    choices: list[bool] = []
    for _ in range(_MAX_PATHS):
        run = Run(choices, _MAX_BRANCHES)
        results = call(function, *map(run.number, arrays))
        yield Path(run, results if type(results) is tuple else (results,))
        if all(choices):
            return
        last = len(choices) - 1 - choices[::-1].index(False)
        choices = [*choices[:last], True]
    raise Unprovable


class _Module:
    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _stand_in(getattr(self._module, name), _MAX_DEPTH)


def _stand_in(value: Any, depth: int) -> Any:
    """Return what takes the place of a value that a function names."""
    if is_inert(value) or any(value is each for each in (abs, min, max)):
        return value
    if isinstance(value, types.ModuleType) and value.__name__ in _MODULES:
        return _Module(value)
    if isinstance(value, np.ufunc | Ufunc):
        theirs, ours = getattr(np, value.__name__, None), getattr(ufuncs, value.__name__, None)
        if ours is not None and (value is theirs or value is ours):
            return _on_numbers(theirs, numpy_function(ours))
    elif isinstance(value, types.BuiltinFunctionType | type) and value in FUNCTIONS:
        return _on_numbers(value, FUNCTIONS[value])
    elif type(value) is types.FunctionType and depth < _MAX_DEPTH:
        return _rebuilt(value, depth + 1)
    raise Unprovable


def _on_numbers(plain: Any, lifted: Callable[..., Number]) -> Callable[..., Any]:
    def function(*args: Any) -> Any:
        run = next((each._run for each in args if type(each) is Number), None)
        return plain(*args) if run is None else lifted(run, *args)

    return function


def _rebuilt(function: types.FunctionType, depth: int) -> types.FunctionType:
    """Return the same code, with a stand-in for everything outside that it can reach."""
    names = _global_names(function.__code__)
    if names is None or not all(map(is_inert, (function.__defaults__, *(function.__kwdefaults__ or {}).values()))):
        raise Unprovable
    scope = function.__globals__
    inner = {name: _stand_in(scope[name] if name in scope else getattr(builtins, name), depth) for name in names}
    cells = tuple(types.CellType(_stand_in(cell.cell_contents, depth)) for cell in function.__closure__ or ())
    rebuilt = types.FunctionType(function.__code__, inner, None, function.__defaults__, cells)
    rebuilt.__kwdefaults__ = function.__kwdefaults__
    return rebuilt


@functools.lru_cache(256)
def _global_names(code: types.CodeType) -> frozenset[str] | None:
    """Return None if the code does anything but compute."""
    names = set()
    for instruction in dis.get_instructions(code):
        if not (instruction.opname.startswith(_INSTRUCTIONS) or instruction.opname in _CALLS):
            return None
        if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and instruction.argval.startswith("_"):
            return None
        if instruction.opname == "LOAD_GLOBAL":
            names.add(instruction.argval)
    return frozenset(names)
