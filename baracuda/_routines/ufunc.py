"""The callable objects behind ``sin``, ``add`` and the rest, and the keywords that they share."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from baracuda._array import core
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import apply, check_writable, copy
from baracuda._array.operands import common_engine
from baracuda._compiler.layout import broadcast_shapes
from baracuda._ops.table import OPS, Op
from baracuda._routines.arguments import as_order, check_cast, has_order, ordered_layout
from baracuda._routines.conversion import as_mask, as_operands
from baracuda.dtypes import as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError

_SHORT_OPERANDS = frozenset((DeviceArray, float, int))


class Options(TypedDict, total=False):
    where: Any
    casting: str
    order: str | None
    dtype: Any
    subok: bool


class Ufunc:
    """An elementwise function, called as NumPy's of the same name is.

    It takes ``out``, ``where``, ``dtype``, ``casting`` and ``order``.
    """

    def __init__(self, twin: np.ufunc, *ops: Op) -> None:
        self.__module__ = "baracuda"  # where pickle looks for it by name
        self.__name__ = twin.__name__
        self.nin, self.nout, self.nargs = twin.nin, twin.nout, twin.nargs
        self.identity = twin.identity
        self._ops = ops

    def __call__(self, *args: Any, out: Any = None, **options: Unpack[Options]) -> Any:
        if not self.nin <= len(args) <= self.nargs:
            raise ArgumentTypeError(f"{self.__name__}() takes {self.nin} to {self.nargs} arguments, not {len(args)}")
        if len(args) > self.nin:
            if out is not None:
                raise ArgumentTypeError("cannot specify 'out' as both a positional and keyword argument")
            out = args[self.nin :] + (None,) * (self.nargs - len(args))
        if out is not None and type(out) is not tuple:
            raise ArgumentTypeError(f"'out' of {self.__name__} must be a tuple of arrays")
        outs = (None,) * self.nout if out is None else out
        if len(outs) != self.nout:
            raise ArgumentError(f"the 'out' tuple of {self.__name__} must have {self.nout} entries, not {len(outs)}")
        operands = as_operands(*args[: self.nin])
        if out is not None:
            for each in outs:
                if each is not None:
                    check_writable(each)
            # Writing the first output must not change what the second is computed from.
            operands = [copy(each) if isinstance(each, DeviceArray) else each for each in operands]
        return tuple(call(op, operands, each, **options) for op, each in zip(self._ops, outs, strict=True))

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__


class UnaryUfunc(Ufunc):
    def __init__(self, twin: np.ufunc) -> None:
        super().__init__(twin, OPS[twin.__name__])
        self._short = core.unary(self._ops[0])

    def __call__(self, x: Any, /, out: Any = None, **options: Unpack[Options]) -> DeviceArray:  # type: ignore[override]
        if type(x) is DeviceArray and out is None and not options:
            return self._short(x)
        return call(self._ops[0], (x,), out, **options)


class BinaryUfunc(Ufunc):
    def __init__(self, twin: np.ufunc) -> None:
        super().__init__(twin, OPS[twin.__name__])
        self._short = core.binary(self._ops[0])
        self._reflected = core._reflected(self._ops[0])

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
        return call(self._ops[0], (x1, x2), out, **options)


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
    if unknown:
        raise ArgumentTypeError(f"{op.name}() does not take the keyword {next(iter(unknown))!r}")
    if type(out) is tuple:
        if len(out) != 1:
            raise ArgumentError(f"the 'out' tuple of {op.name} must have one entry, not {len(out)}")
        (out,) = out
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
