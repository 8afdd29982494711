"""The callable objects behind ``sin``, ``add`` and the rest, and the keywords that they share."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from baracuda._array import core, late
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, apply_again, check_writable, copy
from baracuda._array.host_copies import copy_back, stand_in
from baracuda._array.methods import NO_VALUE
from baracuda._array.operands import PYTHON_SCALARS, common_engine
from baracuda._array.selection import Selection, on_values
from baracuda._array.sparse_operands import Sparse, apply_ufunc
from baracuda._compiler.layout import broadcast_shapes
from baracuda._interrupts import Hold
from baracuda._ops.table import OPS, Op
from baracuda._ops.typing_rules import METHODS_KEEP_SCALARS_WEAK
from baracuda._routines.arguments import as_order, check_cast, has_order, never_scalar, ordered_layout
from baracuda._routines.conversion import as_arrays, as_mask, as_operands, cast
from baracuda.dtypes import BOOL, DType, as_dtype, from_argument, to_argument
from baracuda.errors import ArgumentError, ArgumentTypeError, Error, translate

_SHORT_OPERANDS = frozenset((DeviceArray, float, int, np.float64, np.float32, np.int64, np.ndarray))


class CoreDimensionsError(Error, RuntimeError):
    """A ufunc that works on whole vectors or matrices was asked to reduce."""


class _TwoOutputsError(ArgumentError, TypeError):
    """NumPy's was a ValueError until 2.6 made it a TypeError."""


class Options(TypedDict, total=False):
    where: Any
    casting: str
    order: str | None
    dtype: Any
    subok: bool
    signature: Any


class Ufunc:
    """A function that is called as NumPy's ufunc of the same name is, and has its methods.

    A call takes ``out``, ``where``, ``dtype``, ``signature``, ``casting`` and ``order``. An ``out`` that is an ndarray
    is written by a copy to the host.

    As a decorator, ``bc.ufunc`` makes one from a Python function of numbers. It broadcasts, and fuses with array code:

    >>> @bc.ufunc
    ... def halvings(x):
    ...     count = 0
    ...     while x > 1:
    ...         x, count = x / 2, count + 1
    ...     return count
    >>> halvings(bc.asarray([1.0, 8.0, 9.0])).tolist()
    [0, 3, 4]
    """

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        if cls is not Ufunc or len(arguments) > 1:
            return super().__new__(cls)
        made = late.lang.PythonUfunc
        return super().__new__(made) if arguments else functools.partial(made, **options)

    def __init__(self, twin: Any = None, *ops: Op, boundscheck: bool = True) -> None:
        """``ops`` has an operation for each output. With core dimensions there are none, and a subclass calls."""
        self.__module__ = "baracuda"  # where pickle looks for it by name
        self.__name__ = self.__qualname__ = twin.__name__
        self.nin, self.nout, self.nargs = twin.nin, twin.nout, twin.nargs
        self.identity = twin.identity
        self.signature = getattr(twin, "signature", None)
        self._twin = twin
        self._ops = ops
        operands = "x" if self.nin == 1 else ", ".join(f"x{number + 1}" for number in range(self.nin))
        self.__doc__ = (
            f"{self.__name__}({operands}, /, out=None, **options)\n\nNumPy's ``{self.__name__}``, on the device."
        )

    @property
    def types(self) -> list[str]:
        """The loops, such as "ff->f", for the dtypes that a device array can have."""
        return [loop for loop in self._twin.types if not set(loop) & set("gGmMOSUT")]

    @property
    def ntypes(self) -> int:
        return len(self.types)

    def resolve_dtypes(
        self, dtypes: Any, *, signature: Any = None, casting: Any = None, reduction: bool = False
    ) -> tuple[DType, ...]:
        """Return the dtypes of the loop for these operands. None stands for an output, and ``float`` for a scalar."""
        options = {} if signature is None else {"signature": signature}
        if casting is not None:
            # NumPy crashes on a weak scalar under "equiv", which differs from "no" only in byte order.
            options["casting"] = "no" if casting == "equiv" else casting
        try:
            return self._twin.resolve_dtypes(dtypes, reduction=reduction, **options)
        except (TypeError, ValueError) as error:
            raise translate(error) from None

    def __call__(self, *args: Any, out: Any = None, **options: Unpack[Options]) -> Any:
        if not self.nin <= len(args) <= self.nargs:
            raise ArgumentTypeError(f"{self.__name__}() takes {self.nin} to {self.nargs} arguments, not {len(args)}")
        if len(args) > self.nin:
            if out is not None:
                raise ArgumentTypeError("cannot specify 'out' as both a positional and keyword argument")
            out = args[self.nin :] + (None,) * (self.nargs - len(args))
        if self.nout == 1:
            return self._call(args[: self.nin], out, options)
        if out is not None and out is not ... and type(out) is not tuple:
            raise ArgumentTypeError(f"'out' of {self.__name__} must be a tuple of arrays")
        outs = out if type(out) is tuple else (out,) * self.nout
        if len(outs) != self.nout:
            raise ArgumentError(f"the 'out' tuple of {self.__name__} must have {self.nout} entries, not {len(outs)}")
        operands = as_operands(*args[: self.nin], *[each for each in outs if isinstance(each, DeviceArray)])[: self.nin]
        operands = list(self._for_signature(operands, options))
        if type(out) is tuple:
            for each in outs:
                if each is not None and not isinstance(each, np.ndarray):
                    check_writable(each)
            # Writing the first output must not change what the second is computed from.
            operands = [copy(each) if isinstance(each, DeviceArray) else each for each in operands]
            if isinstance(options.get("where"), DeviceArray):
                options["where"] = copy(options["where"])
        with Hold() if type(out) is tuple else contextlib.nullcontext():
            return tuple(call(op, operands, each, **options) for op, each in zip(self._ops, outs, strict=True))

    def _call(self, operands: Sequence[Any], out: Any, options: Options) -> Any:
        if out is None and not options and (isinstance(operands[0], Sparse) or isinstance(operands[-1], Sparse)):
            return apply_ufunc(self.__name__, operands)
        return call(self._ops[0], self._for_signature(operands, options), out, **options)

    def _for_signature(self, operands: Sequence[Any], options: Options) -> Sequence[Any]:
        """Take ``signature`` out of the options, and return the operands cast to the loop that it names."""
        if "signature" not in options:
            return operands
        signature = options.pop("signature")
        if signature is None:
            return operands
        if options.get("dtype") is not None:
            raise ArgumentTypeError("cannot specify both 'signature' and 'dtype'")
        operands = as_operands(*operands)
        given = [BOOL if type(x) is bool else type(x) if type(x) in PYTHON_SCALARS else x.dtype for x in operands]
        casting = options.get("casting", "same_kind")
        loop = self.resolve_dtypes((*given, *[None] * self.nout), signature=signature, casting=casting)
        if self.nout == 1:
            options["dtype"] = loop[-1]
        return [
            cast(each, dtype, copy=False) if isinstance(each, DeviceArray) else _scalar(each, as_dtype(dtype))
            for each, dtype in zip(operands, loop, strict=False)
        ]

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
        """Combine the elements along the given axes: in parallel if the order is free, else from left to right."""
        return late.ufunc_methods.reduce(self._combining("reduce"), array, axis, dtype, out, keepdims, initial, where)

    def accumulate(self, array: Any, /, axis: Any = 0, dtype: Any = None, out: Any = None) -> DeviceArray:
        """Return every partial result of ``reduce`` along ``axis``."""
        return late.ufunc_methods.accumulate(self._combining("accumulate"), array, axis, dtype, out)

    def reduceat(self, array: Any, /, indices: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> DeviceArray:
        """Reduce from each index up to the next, or take the one element if the next is no greater.

        Checking indices that are on the device takes a wait.
        """
        return late.ufunc_methods.reduceat(self._combining("reduceat"), array, indices, axis, dtype, out)

    def outer(self, A: Any, B: Any, /, **options: Any) -> Any:
        """Apply the function to each element of ``A`` with each of ``B``. The result has ``A``'s axes, then ``B``'s."""
        self._check_elementwise("outer")
        if self.nin != 2:
            raise ArgumentError(f"outer product only supported for binary functions, and {self.__name__} is not one")
        if METHODS_KEEP_SCALARS_WEAK and (type(A) in PYTHON_SCALARS or type(B) in PYTHON_SCALARS):
            return self(A, B, **options)
        left, right = as_arrays(A, B)
        return self(left[(..., *[None] * right.ndim)], right, **options)

    def at(self, a: Any, indices: Any, b: Any = None, /) -> None:
        """Apply the function in place to ``a[indices]``, once for each time that an index occurs.

        Checking indices that are on the device takes a wait.
        """
        self._check_elementwise("at")
        if self.nout != 1 or self.nin > 2:
            raise ArgumentError(f"at needs one output and at most two inputs, which {self.__name__} does not have")
        if (b is None) != (self.nin == 1):
            raise ArgumentError(f"{self.__name__}.at {'needs a' if b is None else 'takes no'} second operand")
        late.ufunc_at.apply_at(a, self._ops[0], indices, b)

    def _check_elementwise(self, method: str) -> None:
        if self.signature is not None:
            raise ArgumentTypeError(f"{method} is not defined for {self.__name__}, of signature {self.signature}")

    def _combining(self, method: str) -> Op:
        if self.signature is not None:
            raise CoreDimensionsError(f"{method} is not defined for {self.__name__}, of signature {self.signature}")
        if (self.nin, self.nout) != (2, 1):
            raise (_TwoOutputsError if self.nin == 2 else ArgumentError)(
                f"{method} needs two inputs and one output, which {self.__name__} does not have"
            )
        return self._ops[0]

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__


class UnaryUfunc(Ufunc):
    def __init__(self, twin: np.ufunc) -> None:
        super().__init__(twin, OPS[twin.__name__])
        self._short = core.unary(self._ops[0])
        self._selected = on_values(self._short, lambda x: self._call((x,), None, {}))

    def __call__(self, x: Any, /, out: Any = None, **options: Unpack[Options]) -> DeviceArray:  # type: ignore[override]
        if type(x) is DeviceArray and not options:
            if out is None:
                return self._short(x)
            if type(out) is DeviceArray:
                return apply(self._ops[0], (x,), out)
        elif type(x) is Selection and out is None and not options:
            return self._selected(x)
        return self._call((x,), out, options)


class BinaryUfunc(Ufunc):
    def __init__(self, twin: np.ufunc) -> None:
        super().__init__(twin, OPS[twin.__name__])
        self._short = core.binary(self._ops[0])
        self._reflected = core.binary(self._ops[0], reflected=True)
        self._selected = on_values(self._short, lambda x1, x2: self._call((x1, x2), None, {}))

    def __call__(  # type: ignore[override]
        self, x1: Any, x2: Any, /, out: Any = None, **options: Unpack[Options]
    ) -> DeviceArray:
        if not options and type(x1) in _SHORT_OPERANDS and type(x2) in _SHORT_OPERANDS:
            if out is None:
                if type(x1) is DeviceArray:
                    return self._short(x1, x2)
                if type(x2) is DeviceArray:
                    return self._reflected(x2, x1)
            elif type(out) is DeviceArray:
                return apply(self._ops[0], (x1, x2), out)
        elif type(x1) is Selection and out is None and not options:
            return self._selected(x1, x2)
        return self._call((x1, x2), out, options)


def _scalar(value: Any, dtype: DType) -> np.generic:
    return from_argument(to_argument(value, dtype), dtype)


def call(
    op: Op,
    operands: Sequence[Any],
    out: Any = None,
    *,
    where: Any = True,
    casting: str = "same_kind",
    order: str | None = "K",
    dtype: Any = None,
    subok: bool = True,
    **unknown: Any,
) -> DeviceArray:
    """Record ``op`` with a ufunc's keywords."""
    plain = where is True and subok is True and dtype is None and type(casting) is str and type(order) is str
    if plain and order == "K" and not unknown and (result := apply_again(op, operands, out, None, casting)) is not None:
        return result
    if unknown:
        raise ArgumentTypeError(f"{op.name}() does not take the keyword {next(iter(unknown))!r}")
    if type(subok) is not bool:
        raise ArgumentTypeError(f"'subok' must be a boolean, not {subok!r}")
    if out is ...:
        return never_scalar(call(op, operands, where=where, casting=casting, order=order, dtype=dtype))
    if type(out) is tuple:
        if len(out) != 1:
            raise ArgumentError(f"the 'out' tuple of {op.name} must have one entry, not {len(out)}")
        (out,) = out
    if isinstance(out, np.ndarray):
        staged = stand_in(out, common_engine((*operands, where)), keep=where is not True)
        return copy_back(out, call(op, operands, staged, where=where, casting=casting, order=order, dtype=dtype))
    if out is None:
        operands = as_operands(*operands)
    else:
        check_writable(out)
        operands = as_operands(*operands, out)[:-1]
    dtype = None if dtype is None else as_dtype(dtype)
    order = as_order(order, "K")
    if where is True:
        result = apply(op, operands, out, dtype, casting)
    else:
        result = _masked(op, operands, out, dtype, casting, where)
    if order == "K" or out is not None:
        return result
    if order == "A":
        layouts = [each._layout for each in operands if isinstance(each, DeviceArray)]
        order = "F" if all(layout.f_contiguous for layout in layouts) else "C"
    layout = result._layout
    if has_order(layout, order):
        return result
    return copy(result, ordered_layout(layout.engine, layout.dtype, layout.shape, order))


def _masked(op: Op, operands: list[Any], out: DeviceArray | None, dtype: Any, casting: str, where: Any) -> DeviceArray:
    engine = common_engine((*operands, out, where))
    mask = as_mask(where, engine)
    if op is OPS["power"] and isinstance(exponent := operands[1], DeviceArray) and exponent.dtype.kind == "i":
        # A negative exponent is an error only where it is used.
        operands = [operands[0], apply(OPS["where"], (mask, exponent, 0))]
    result = apply(op, operands, None, dtype, casting, engine)
    if out is None:
        shape = broadcast_shapes((result.shape, mask.shape))
        return result if shape == result.shape else copy(result, ordered_layout(engine, result.dtype, shape, "C"))
    check_cast(result.dtype, out.dtype, casting)
    return apply(OPS["where"], (mask, result, out), out, out.dtype, "unsafe")
