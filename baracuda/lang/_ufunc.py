"""``@bc.ufunc``."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from baracuda import _counters
from baracuda._array import data_errors
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply
from baracuda._array.methods import NO_VALUE
from baracuda._array.operands import PYTHON_SCALARS, as_operand, common_engine
from baracuda._engine.engine import Engine
from baracuda._ops.table import Op
from baracuda._routines import ufunc_at, ufunc_methods
from baracuda._routines.arguments import check_cast
from baracuda._routines.conversion import as_arrays, as_mask, as_operands
from baracuda._routines.ufunc import Ufunc
from baracuda.dtypes import DType, as_dtype, from_argument
from baracuda.errors import ArgumentError, ArgumentTypeError, KernelCompileError, LaunchError, UnsupportedError
from baracuda.lang._front import pruning, syntax
from baracuda.lang._front.interpreter import Request
from baracuda.lang._front.translate import ScalarFunction, translate_scalar_function
from baracuda.lang._front.values import Kind, Refusal, is_weak
from baracuda.lang._log import located
from baracuda.lang._routines import Routines
from baracuda.lang._targets import target_of
from baracuda.lang._targets.protocol import Dialect

_VARIANTS_KEPT = 16  # for each set of types
_FOLDS_KEPT = 16
_NOT_SCALAR = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Variant:
    """The function for one set of types, and for captured values of the types that it met."""

    def __init__(self, name: str, function: ScalarFunction, dtype: DType | None, masked: bool) -> None:
        self.name, self.function = name, function
        self.routines = Routines(name, function, masked)
        self.dtypes = [each.type if dtype is None else dtype for each in function.results]
        self.ops = [self.routines.result(*each) for each in enumerate(self.dtypes)]
        nin, nout = self.ops[0].arity, len(self.ops)
        self.ufunc = Ufunc(
            SimpleNamespace(__name__=name, nin=nin, nout=nout, nargs=nin + nout, identity=None), *self.ops
        )
        self._failure = self.routines.failure() if self.routines.fails else None
        self._folds: dict[bytes, Op] = {}

    def captured(self) -> list[Any] | None:
        """Return the captured numbers as they are now, or None if what is captured needs another variant."""
        if (bound := self.function.bind((), None)) is None:
            return None
        if not bound[1]:
            return []
        pairs = zip(bound[1], self.function.captured, strict=True)
        return [value if isinstance(value, DeviceArray) else from_argument(value, each.type) for value, each in pairs]

    def check(self, operands: Sequence[Any], engine: Engine) -> None:
        """Raise the error of the first element that has one. If the function can have any, this waits."""
        if self._failure is None or not (sites := apply(self._failure, operands, engine=engine)).size:
            return
        if data_errors.is_captured(sites):
            for number, site in enumerate(self.function.sites, 1):
                what = site.text(iter(())) if not site.dtypes else "a check failed"
                data_errors.raise_if((sites == number).any(), self._error(site, what, "an element"))
        elif sites.max():
            place = tuple(map(int, np.unravel_index(int((sites != 0).argmax()), sites.shape)))
            site = self.function.sites[int(sites[place]) - 1]
            words = (apply(self.routines.detail(n), operands, engine=engine)[place].get() for n in range(2))
            values = (np.frombuffer(word.tobytes(), each, 1)[0] for each, word in zip(site.dtypes, words, strict=False))
            raise self._error(site, site.text(values), f"element {place}")

    def _error(self, site: Any, what: str, element: str) -> Exception:
        error: Exception = site.error(located(what, f"for {element} of {self.name!r}", site.places))
        return error

    def fold(self, captured: Sequence[Any], method: str) -> Op:
        """Return the operation for a method, whose kernel has room for no more than the operands, nor for errors."""
        if len(self.ops) != 1:
            raise ArgumentError(f"{method} needs one output, and {self.name} has {len(self.ops)}")
        if self._failure is not None:
            place = self.function.sites[0].places[-1]
            reason = f"{self.name}.{method} is not supported, since this line can raise"
            raise KernelCompileError(f"{reason}\n{place}", place.filename, place.lineno)
        if not captured:
            return self.ops[0]
        numbers: list[Any] = [each.get()[()] if isinstance(each, DeviceArray) else each for each in captured]
        if (key := b"".join(each.tobytes() for each in numbers)) not in self._folds:
            if len(self._folds) >= _FOLDS_KEPT:
                self._folds.clear()
            self._folds[key] = self.routines.bound(self.ops[0], numbers)
        return self._folds[key]


class PythonUfunc(Ufunc):
    """What ``@bc.ufunc`` makes. It is translated for the types of each call's operands."""

    def __init__(self, function: Callable[..., Any], /, *, boundscheck: bool = True) -> None:
        function = getattr(function, "_device_function", function)
        if type(function) is not FunctionType:
            raise ArgumentTypeError(f"a ufunc is made from a def or a lambda, not from {type(function).__name__}")
        code = function.__code__
        if code.co_flags & _NOT_SCALAR or not code.co_argcount:
            raise ArgumentTypeError(
                f"the ufunc {function.__name__!r} needs a positional parameter, and cannot be async or take * or **"
            )
        functools.update_wrapper(self, function, updated=())
        self.nin = code.co_argcount
        self.identity = self.signature = None
        self._device_function = function
        self._names = frozenset(code.co_varnames[: self.nin + code.co_kwonlyargcount])
        self._checked = bool(boundscheck)
        self._latest: dict[Any, _Variant] = {}  # by ``_plain_types``
        self._variants: dict[Any, tuple[_Variant, ...]] = {}
        with contextlib.suppress(Refusal):  # a call will say so
            syntax.definition_of(function)

    @property
    def nout(self) -> int:
        """The number of results, for the types that it has met, or else for floats or integers."""
        for dtype in ("float64", "int64"):
            with contextlib.suppress(KernelCompileError):
                if not self._variants:
                    self._find(None, (as_dtype(dtype),) * len(self._names))
        if not self._variants:
            raise UnsupportedError(f"{self.__name__} must be called before its number of results is known")
        return len(next(iter(self._variants.values()))[0].ops)

    @property
    def nargs(self) -> int:
        """``nin + nout``."""
        return self.nin + self.nout

    @property
    def types(self) -> list[str]:
        """The loops that have been used so far, such as "ff->f"."""
        loops = (
            "".join([*(each.type.char for each in variant.function.operands), "->", *(d.char for d in variant.dtypes)])
            for variants in self._variants.values()
            for variant in variants
        )
        return list(dict.fromkeys(loops))

    def resolve_dtypes(self, dtypes: Any, **options: Any) -> tuple[DType, ...]:
        """Return the dtypes of the operands and the results. None stands for an output, and ``float`` for a scalar."""
        kinds = tuple(
            each if isinstance(each, type) and each in PYTHON_SCALARS else as_dtype(each)
            for each in dtypes[: len(self._names)]
        )
        variant, _ = self._find(None, kinds)
        return (*(each.type for each in variant.function.operands), *variant.dtypes)

    def __call__(self, *args: Any, **options: Any) -> Any:
        if not options and len(args) == self.nin and (result := self._call_again(args)) is not None:
            return result
        given, outs = args[: self.nin], args[self.nin :]
        if len(given) < len(self._names) or (options and not self._names.isdisjoint(options)):
            given = self._arrange(given, {name: options.pop(name) for name in self._names.intersection(options)})
        if options.pop("signature", None) is not None:
            raise ArgumentTypeError(f"{self.__name__} takes no 'signature'; give 'dtype', or convert the operands")
        out, where = options.get("out"), options.get("where", True)
        others = [
            each for each in (*outs, *(out if type(out) is tuple else (out,)), where) if isinstance(each, DeviceArray)
        ]
        operands = as_operands(*given, *others)[: len(given)]
        # This also compresses any selection, so that the function never meets an element that its mask leaves out.
        engine = common_engine((*operands, *others))
        operands = [as_operand(each, engine) for each in operands]
        kinds = tuple([type(each) if type(each) in PYTHON_SCALARS else as_dtype(each.dtype) for each in operands])
        dtype, masked = options.pop("dtype", None), where is not True
        if dtype is None:
            variant, captured = self._find(engine, kinds, None, masked)
        else:
            variant, captured = self._find_for(
                engine, kinds, as_dtype(dtype), masked, options.get("casting", "same_kind")
            )
        if len(outs) > len(variant.ops):
            most = self.nin + len(variant.ops)
            raise ArgumentTypeError(f"{self.__name__}() takes {self.nin} to {most} arguments, not {len(args)}")
        operands += captured
        if masked:
            operands.append(as_mask(where, engine))
            options["where"] = operands[-1]
        variant.check(operands, engine)
        plain = len(variant.ops) == 1 and not variant.routines.fails and dtype is None and not masked
        if plain and (key := _plain_types(given)) is not None:
            self._latest[key] = variant
        return variant.ufunc(*operands, *outs, **options)

    def _call_again(self, operands: tuple[Any, ...]) -> DeviceArray | None:
        """Record a call like an earlier one that had one result and could not fail, or else return None."""
        variant = self._latest.get(_plain_types(operands))
        if variant is None or (captured := variant.captured()) is None:
            return None
        return apply(variant.ops[0], (*operands, *captured))

    def _arrange(self, given: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        try:
            bound = inspect.signature(self._device_function, follow_wrapped=False).bind(*given, **keywords)
        except TypeError as error:
            raise ArgumentTypeError(f"{self.__name__}(): {error}") from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _find(
        self, engine: Engine | None, kinds: tuple[Kind, ...], dtype: DType | None = None, masked: bool = False
    ) -> tuple[_Variant, list[Any]]:
        """Return a variant, and the numbers that it captures."""
        # A dtype equals Python's type of that name, and None, so the key holds what tells them apart.
        key = engine, masked, dtype is None, dtype, kinds, *map(type, kinds)
        for variant in self._variants.get(key, ()):
            if (captured := variant.captured()) is not None:
                return variant, captured
        with _counters.timed("plan", self.__name__):
            function = translate_scalar_function(self._device_function, kinds, Request(_dialect(engine), self._checked))
        variant = _Variant(self.__name__, function, dtype, masked)
        if (captured := variant.captured()) is None:
            raise LaunchError(f"what {self.__name__!r} captures changed its type while it was being compiled")
        self._variants[key] = (variant, *self._variants.get(key, ()))[:_VARIANTS_KEPT]
        return variant, captured

    def _find_for(
        self, engine: Engine, kinds: tuple[Kind, ...], dtype: DType, masked: bool, casting: Any
    ) -> tuple[_Variant, list[Any]]:
        """Heed ``dtype=``. The operands that can be cast to it are, unless the function could not then be compiled."""
        check_cast(dtype, dtype, casting)
        cast = tuple(dtype if not is_weak(each) and np.can_cast(each, dtype, casting) else each for each in kinds)
        try:
            found = self._find(engine, cast, dtype, masked)
        except KernelCompileError:
            found = self._find(engine, kinds, dtype, masked)  # one of them may count the rounds of a loop
        for result in found[0].function.results:
            check_cast(result.type, dtype, casting)
        return found

    def _combining_in(self, method: str, array: Any, dtype: Any, out: Any) -> tuple[Op, DeviceArray]:
        """Return the operation on two of the running result's dtype, and the array as one of ours."""
        if len(self._names) != 2:
            raise ArgumentError(f"{method} needs two inputs and one output, which {self.__name__} does not have")
        a = as_arrays(array, *[out] * isinstance(out, DeviceArray))[0]
        engine = a._layout.engine
        if dtype is None:
            dtype = out.dtype if isinstance(out, DeviceArray) else self._find(engine, (a.dtype,) * 2)[0].dtypes[0]
            dtype = dtype if isinstance(out, DeviceArray) else np.promote_types(dtype, a.dtype)
        variant, captured = self._find(engine, (as_dtype(dtype),) * 2, as_dtype(dtype))
        return variant.fold(captured, method), a

    def reduce(
        self,
        array: Any,
        /,
        axis: Any = 0,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = NO_VALUE,
        where: Any = True,
    ) -> DeviceArray:
        """Combine the elements along one axis, from left to right."""
        return ufunc_methods.reduce(
            *self._combining_in("reduce", array, dtype, out), axis, dtype, out, keepdims, initial, where
        )

    def accumulate(self, array: Any, /, axis: Any = 0, dtype: Any = None, out: Any = None) -> DeviceArray:
        """Return every partial result of ``reduce`` along ``axis``."""
        return ufunc_methods.accumulate(*self._combining_in("accumulate", array, dtype, out), axis, dtype, out)

    def reduceat(self, array: Any, /, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> DeviceArray:
        """Reduce from each index up to the next, or take the one element if the next is no greater."""
        return ufunc_methods.reduceat(*self._combining_in("reduceat", array, dtype, out), indices, axis, dtype, out)

    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        """Apply the function in place to ``a[indices]``, once for each time that an index occurs."""
        operands = as_arrays(a, *[b] * (b is not None))
        if len(operands) != len(self._names):
            raise ArgumentError(f"{self.__name__}.at needs {len(self._names)} operands, and has {len(operands)}")
        variant, captured = self._find(common_engine(operands), tuple(each.dtype for each in operands))
        ufunc_at.apply_at(a, variant.fold(captured, "at"), indices, b)

    def __reduce__(self) -> Any:
        """A decorated function goes by its name. After ``g = bc.ufunc(f)``, that name is still the function's."""
        found = sys.modules.get(self.__module__)
        for name in self.__qualname__.split("."):
            found = getattr(found, name, None)
        if found is self:
            return self.__qualname__
        return functools.partial(PythonUfunc, boundscheck=self._checked), (self._device_function,)


def _plain_types(operands: Sequence[Any]) -> tuple[Any, ...] | None:
    """Return a key for operands that are arrays of ours, one at least, and Python's or NumPy's numbers."""
    key: list[Any] = []
    placed = False
    for each in operands:
        if (cls := type(each)) is DeviceArray:
            key.append((each._layout.engine, each._layout.dtype))
            placed = True
        elif cls in PYTHON_SCALARS or isinstance(each, np.number):
            key.append(cls)
        else:
            return None
    return tuple(key) if placed else None


@functools.cache
def _dialect(engine: Engine | None) -> Dialect:
    """Every back end that renders C++ has all dtypes and operations."""
    own = (
        target_of(engine).dialect
        if engine is not None and engine.name.startswith("wgpu")
        else Dialect("a ufunc", frozenset())
    )

    def lacks(function: str, dtypes: tuple[DType, ...]) -> str | None:
        if function.startswith("lang::") and function not in pruning.PURE:
            return "a ufunc works on single numbers, so it has no threads, barriers or atomics; write a kernel"
        return own.lacks(function, dtypes)

    return own._replace(features=frozenset(), shared_bytes=0, lacks=lacks)
