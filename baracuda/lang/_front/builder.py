"""Writing the IR of a kernel, within what its target has."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from baracuda._compiler import ir
from baracuda._compiler.code import Code
from baracuda._ops.table import Op
from baracuda.dtypes import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT32,
    UINT32,
    DType,
    from_argument,
    to_argument,
)
from baracuda.lang._front.values import Kind, Mixed, Refusal, Scalar, Sources, Value, is_weak, letter, limits
from baracuda.lang._log import Place, Site
from baracuda.lang._targets.protocol import Dialect, Notes

FIRST_SITE = ir.Parameter(UINT32, False, "first_site")
LOG = ir.Parameter(ir.Pointer(UINT32), False, "log")

_FEATURES = {
    "warps": "warp operations",
    "pointers": "variables that hold either of two arrays",
    "tiles": "CUDA's tensor cores",
    "async copies": "CUDA's asynchronous copies",
    "clusters": "CUDA's clusters",
    "tma": "CUDA's TMA and mbarriers",
    "warpgroups": "CUDA's warpgroups",
    "ptx": "CUDA's inline PTX",
    "lto": "CUDA's linker of LTO-IR",
}


class Builder(Code):
    """``places`` says which of the user's lines is being translated."""

    def __init__(self, dialect: Dialect, checked: bool, places: Callable[[], tuple[Place, ...]]) -> None:
        super().__init__()
        self.dialect = dialect
        self.checked = checked
        self.places = places
        self.arrays: dict[str, ir.Declare] = {}  # which go at the top of the function
        self.everywhere: set[int] = set()  # the ids of other locals that do
        # For a Python float's parameter, another that the host has rounded. Many GPUs are very slow at that.
        self.as_float32: dict[ir.Expression, ir.Parameter] = {}
        self.headers: dict[str, None] = {}
        self.notes = Notes()
        self.ops: dict[str, Op] = {}  # those that were applied, which need not be in the table
        self.sites: list[Site] = []
        self._tags: dict[Any, ir.Expression] = {}

    @property
    def block(self) -> list[ir.Statement]:
        return self._block

    def inside(self, block: list[ir.Statement]) -> AbstractContextManager[None]:
        return self._inside(block)

    def mark(self) -> int:
        """Return what tells later locals from earlier ones."""
        return self._count

    def precedes(self, code: ir.Expression, mark: int) -> bool:
        """Whether a value could already be used where the mark was taken."""
        if not isinstance(code, ir.Local) or code.name in self.arrays or id(code) in self.everywhere:
            return True
        return int(code.name.rpartition("_")[2]) <= mark

    def fresh(self, kind: ir.Type, name: str = "v") -> ir.Local:
        return self.local(kind, f"{identifier(name)}_")

    def let(self, value: ir.Operand) -> ir.Expression:
        value = ir.index(value)
        if isinstance(value, ir.Constant | ir.Parameter | ir.Local | ir.Builtin):
            return value
        local = self.fresh(value.type)
        self.add(ir.Declare(local, value))
        return local

    def require(self, feature: str, what: str) -> None:
        if feature not in self.dialect.features:
            raise Refusal(f"{what} needs {_FEATURES.get(feature, feature)}, which {self.dialect.name} lacks")

    def supported(self, dtype: DType) -> DType:
        if dtype not in self.dialect.dtypes:
            raise Refusal(f"{self.dialect.name} lacks the dtype {dtype}")
        if dtype.kind == "c":
            self.headers["complex.h"] = None
        return dtype

    def storage(self, kind: Kind, low: int | None = None, high: int | None = None) -> DType:
        """Return the dtype that holds a kind of number."""
        if kind is int:
            narrow = low is not None and high is not None and fits(low, high, INT32)
            return INT32 if narrow else self.dialect.integer
        if kind is complex:
            return self.supported(COMPLEX128 if self.dialect.real == FLOAT64 else COMPLEX64)
        return BOOL if kind is bool else self.dialect.real if kind is float else self.supported(kind)

    def call(self, result: Any, function: str, *arguments: ir.Expression, generics: tuple[Any, ...] = ()) -> Any:
        """Return a call of a function of ``kernels/``. It happens where it is passed to ``let`` or ``run``."""
        if reason := self.dialect.lacks(function, tuple(each.type for each in arguments)):
            raise Refusal(reason)
        return ir.call(result, function, *arguments, generics=generics)

    def run(self, function: str, *arguments: ir.Expression, generics: tuple[Any, ...] = ()) -> None:
        self.add(ir.Evaluate(self.call(None, function, *arguments, generics=generics)))

    def literal(self, number: Any, dtype: DType) -> ir.Expression:
        """Convert as NumPy does, which refuses a Python int that does not fit."""
        if type(number) is int and dtype.kind in "iu" and not fits(number, number, dtype):
            raise Refusal(
                f"Python integer {number} out of bounds for {dtype}; convert the other operand to a wider dtype"
            )
        return ir.Constant(self.supported(dtype), False, from_argument(to_argument(number, dtype), dtype))

    def convert(self, number: Value, dtype: DType, wraps: bool = False) -> ir.Expression:
        """Return a number as a dtype, and write nothing."""
        if isinstance(number, Mixed):
            if number.widest is not None and self.storage(number.widest) == dtype:
                return number.options[number.widest].code
            *others, (_, last) = number.options.items()
            result = self.convert(last, dtype, True)
            for key, option in others:
                result = ir.select(number.tag.equals(self.tag(key)), self.convert(option, dtype, True), result)
            return result
        if isinstance(number, Scalar):
            return self.cast(number.code, dtype)
        if wraps or isinstance(number, np.generic):
            with np.errstate(all="ignore"):
                number = np.asarray(number if letter(dtype) in "bc" else number.real).astype(dtype)[()]
        return self.literal(number, dtype)

    def cast(self, code: ir.Expression, dtype: DType) -> ir.Expression:
        if code.type == dtype:
            return code
        if isinstance(code, ir.Constant):
            return self.convert(code.value, dtype)
        if dtype == FLOAT32 and code in self.as_float32:
            return self.as_float32[code]
        return ir.call(self.supported(dtype), "cast", code, generics=(dtype,))

    def tag(self, key: Any) -> ir.Expression:
        """Return the number by which every ``Mixed`` knows one of its options."""
        return self._tags.setdefault(key, ir.Constant(INT32, False, np.int32(len(self._tags))))

    def scalar(self, code: ir.Expression, kind: Kind = None, sources: Sources = None) -> Scalar:
        """Compute a number here. Its kind is by default its dtype."""
        if kind is int:
            return self.integer(code, *limits(code.type), sources)
        return Scalar(self.let(code), code.type if kind is None else kind, sources=sources)

    def integer(self, code: ir.Expression, low: int, high: int, sources: Sources = None) -> Scalar:
        """The same for a Python int that is known to lie within bounds."""
        least, most = limits(self.dialect.integer)
        low, high = min(max(low, least), most), max(min(high, most), least)
        return Scalar(self.let(self.cast(code, self.storage(int, low, high))), int, low, high, sources)

    def site(self, text: Callable[[Iterator[Any]], Any], dtypes: tuple[DType, ...], error: Any = None) -> ir.Expression:
        """Return the number under which the host will know a message from this line."""
        self.sites.append(Site(text, dtypes, error, self.places()))
        return ir.Binary(UINT32, False, "+", FIRST_SITE, self.literal(len(self.sites) - 1, UINT32))

    def failure(self, error: type[Exception], text: Callable[[Iterator[Any]], str], *details: ir.Expression) -> ir.Fail:
        """Return a statement that logs an error. ``text`` is given up to two numbers, each no wider than an int."""
        integer = self.dialect.integer
        words = [self.literal(0, integer)] * 2
        for position, detail in enumerate(details):
            if detail.type.kind == "f":
                bits = np.dtype(f"i{detail.type.itemsize}")
                detail = self.call(bits, "lang::bit_cast", detail, generics=(bits,))
            words[position] = self.cast(detail, integer)
        return ir.Fail(self.site(text, tuple(each.type for each in details), error), *words)

    def fail_if(
        self, condition: ir.Expression, error: type[Exception], text: str, *details: ir.Expression, **names: str
    ) -> None:
        """``text`` has a ``{}`` for each detail, and a field for each of ``names``."""
        self.add(ir.Branch(condition, [self.failure(error, lambda values: text.format(*values, **names), *details)]))


def fits(low: int, high: int, dtype: DType) -> bool:
    least, most = limits(dtype)
    return least <= low and high <= most


def compare(symbol: str, left: ir.Expression, right: ir.Expression) -> ir.Expression:
    return ir.Binary(BOOL, False, symbol, left, right)


def negation(condition: ir.Expression) -> ir.Expression:
    return ir.call(BOOL, "op::logical_not", condition)


def unsigned(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def identifier(name: str) -> str:
    """Return a name that every target's language takes, once a number is appended. Capitals might make a macro's."""
    return "_".join(re.findall("[a-z0-9]+", name.lower())).lstrip("0123456789_") or "v"


def python_type(kind: Kind) -> type:
    """Return the class of a number of this kind."""
    return kind if is_weak(kind) else kind.type
