"""What a kernel takes from the host: its arguments, and the globals and captured variables that it reads.

Each is found by a path, which is a Python expression. Reading one adds a test of what the translation assumed about it,
so that a later launch only runs those tests and collects the values.
"""

import builtins
import dataclasses
import enum
import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from baracuda._array.core import SCALAR, DeviceArray
from baracuda._array.foreign import from_dlpack
from baracuda._compiler import ir
from baracuda._engine.engine import Engine
from baracuda._routines.conversion import asarray
from baracuda.dtypes import FACTS, FLOAT32, INT32, UINT64, as_dtype, to_argument
from baracuda.errors import ArgumentTypeError, DeviceError, ReadOnlyError
from baracuda.lang._front import arrays, tensor_maps
from baracuda.lang._front.builder import Builder, fits, identifier
from baracuda.lang._front.values import (
    NARROW,
    Array,
    Host,
    Member,
    Partial,
    Range,
    Refusal,
    Restart,
    Scalar,
    Struct,
    Table,
    Value,
    is_literal,
    kind_of,
    limits,
)

# Takes a launch's arguments and shape. Returns the arrays and the scalars, or None if they need another translation.
Binder = Callable[[tuple[Any, ...], Any], tuple[tuple[DeviceArray, ...], tuple[Any, ...]] | None]

_LONGEST_TUPLE = 256
# Nobody changes the names in these, so a launch need not look at them.
_FIXED_PACKAGES = (
    "baracuda",
    "numpy",
    "math",
    "cmath",
    "operator",
    "builtins",
    "functools",
    "dataclasses",
    "ml_dtypes",
)
_BINDER = """
def bind(arguments, shape):
    try:
        {body}
    except (AttributeError, LookupError, ValueError):
        return None
    return ({arrays}), ({scalars})
"""


def is_fixed(module_name: Any) -> bool:
    return isinstance(module_name, str) and module_name.partition(".")[0] in _FIXED_PACKAGES


def module_of(function: Any) -> str:
    """Return where a function was written, which ``functools.wraps`` hides."""
    return str(function.__globals__.get("__name__"))


def is_struct(cls: Any) -> bool:
    return isinstance(cls, type) and (
        dataclasses.is_dataclass(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))
    )


def field_names(cls: Any) -> list[str]:
    return list(cls._fields) if issubclass(cls, tuple) else [each.name for each in dataclasses.fields(cls)]


def is_foreign(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic | DeviceArray | type):  # from NumPy 2.6, scalars have DLPack too
        return False
    return hasattr(type(value), "__dlpack__") or hasattr(type(value), "__cuda_array_interface__")


@dataclasses.dataclass
class _Operand:
    parameter: ir.Parameter
    variable: str
    label: str
    refusal: Exception | None  # for a write to it
    written: bool = False


class Inputs:
    """``pinned`` are the paths that are constants of this translation.

    ``engine`` is None if there is no device to run on. Unless ``settled``, the first array decides on another.
    A ``scalar`` function has no memory to read, so all that it captures must come to it as numbers.
    """

    def __init__(
        self, builder: Builder, pinned: frozenset[str], engine: Engine | None, settled: bool, scalar: bool
    ) -> None:
        self.arrays: list[_Operand] = []
        self.scalars: list[tuple[ir.Parameter, str]] = []  # each with the Python expression for its value
        self.prologue: list[ir.Statement] = []
        self.captured_structs: set[str] = set()  # their paths
        self._builder = builder
        self._pinned = pinned
        self._engine = engine
        self._settled = settled
        self._scalar = scalar
        self.placed = False  # whether an array says which device the launch is for
        self.foreign = False
        self._lines: list[str] = []
        self._scope: dict[str, Any] = {"engine": engine, "imported": _imported}
        self._scope |= {"asarray": asarray, "to_argument": to_argument}
        self._loaded: dict[str, Value] = {}
        self._variables: dict[str, str] = {}  # of the binder, by path

    def name_of(self, thing: Any) -> str:
        """Return a path to an object that is not expected to change."""
        self._scope[name := f"k{id(thing):x}"] = thing
        return name

    def require(self, test: str) -> None:
        self._lines.append(f"if not ({test}): return None")

    def require_once(self, test: str) -> None:
        if test not in self._loaded:
            self._loaded[test] = True
            self.require(test)

    def fact(self, expression: str, value: Any) -> Any:
        """Return an expression's present value, which the translation then relies on."""
        self.require_once(f"{expression} == {self.name_of(value)}")
        return value

    def argument(self, position: int, value: Any, label: str, fixed: bool) -> Value:
        return self._load(f"arguments[{position}]", value, label, captured=False, fixed=fixed)

    def part(self, owner: str, suffix: str, value: Any, label: str) -> Value:
        """Load what an input or a fixed object leads to."""
        return self._load(owner + suffix, value, label, self._variables.get(owner, owner) + suffix)

    def outer(self, function: Host, name: str) -> Value:
        """Load a function's global or captured variable."""
        code, names = function.object.__code__, function.object.__globals__
        if name in code.co_freevars:
            position = code.co_freevars.index(name)
            try:
                value = function.object.__closure__[position].cell_contents
            except ValueError:
                raise Refusal(f"the captured variable {name!r} has no value yet") from None
            return self.part(function.path, f".__closure__[{position}].cell_contents", value, name)
        if name in names:
            return (
                names[name]
                if is_fixed(names.get("__name__"))
                else self.part(self.name_of(names), f"[{name!r}]", names[name], name)
            )
        if hasattr(builtins, name):
            if not is_fixed(names.get("__name__")):
                self.require_once(f"{name!r} not in {self.name_of(names)}")
            return getattr(builtins, name)
        raise Refusal(f"name {name!r} is not defined")

    def launch_size(self, path: str, value: int | None, code: ir.Expression | None, low: int, high: int) -> Value:
        """Load a size of the launch's shape. With no ``code`` for it, it is passed as a parameter."""
        if path not in self._loaded:
            if path in self._pinned:
                if value is None:
                    raise Refusal("the kernel needs the launch's sizes to be compiled; give block= and shared_memory=")
                self.require(f"{path} == {value}")
                self._loaded[path] = value
            else:
                code = code or self._parameter(INT32, "shared_bytes", path)
                self._loaded[path] = Scalar(code, int, low, high, frozenset([path]))
        return self._loaded[path]

    def _load(
        self, path: str, value: Any, label: str, shortcut: str = "", captured: bool = True, fixed: bool = False
    ) -> Value:
        if path not in self._loaded:
            self._variables[path] = variable = f"v{len(self._variables)}"
            self._lines.append(f"{variable} = {shortcut or path}")
            fixed |= path in self._pinned
            self._loaded[path] = self._classify(path, variable, value, label, captured, fixed)
        return self._loaded[path]

    def _classify(self, path: str, v: str, value: Any, label: str, captured: bool, fixed: bool) -> Value:
        def part(suffix: str, inner: Any, name: str = label) -> Value:
            return self._load(path + suffix, inner, name, v + suffix, captured, fixed)

        cls: Any = type(value)
        same_type = f"type({v}) is {self.name_of(cls)}"
        if isinstance(value, DeviceArray | np.ndarray) or is_foreign(value):
            self.require(same_type)
            if self._scalar:
                return self._numbers_in(v, value, label, part)
            array = self._array(path, v, value, label)
            if not isinstance(value, DeviceArray) or array.shape:
                return array
            self.require(f"{v}._flags & {SCALAR} == {value._flags & SCALAR}")
            return self._only_element(array) if value._flags & SCALAR else array
        if tensor_maps.is_tensor_map(value):
            self._builder.require("tma", "a tensor map")
            self.require(same_type)
            return self._tensor_map(path, v, value, label, part("._array", value._array))
        if isinstance(value, enum.Enum) and not fixed and value in list(cls):
            self.require(same_type)
            positions = self.name_of({member: position for position, member in enumerate(cls)})
            self._lines.append(f"{v} = {positions}[{v}]")
            return Member(cls, Scalar(self._parameter(INT32, label, v), int, 0, len(cls) - 1, frozenset([path])))
        if is_literal(value):
            self.require(same_type)
            if not fixed and (cls is not int or fits(value, value, self._builder.dialect.integer)):
                return self._number(path, v, value, label, captured)
            self.require(f"{v} == {value}" if cls is int else f"repr({v}) == {repr(value)!r}")
            return value
        if isinstance(value, str | bytes | np.dtype):
            self.require(f"{same_type} and {v} == {self.name_of(value)}")
            return value
        if is_struct(cls):
            self.require(same_type)
            names = [name for name in field_names(cls) if hasattr(value, name)]
            fields = {name: part(f".{name}", getattr(value, name), f"{label}.{name}") for name in names}
            if captured:
                self.captured_structs.add(path)
            return Struct(cls, fields, frozenset([path]))
        if isinstance(value, tuple | list):
            if len(value) > _LONGEST_TUPLE:
                raise Refusal(f"{label!r} has {len(value)} items, and {_LONGEST_TUPLE} can be passed; make it an array")
            self.require(f"{same_type} and len({v}) == {len(value)}")
            return tuple(part(f"[{place}]", each, f"{label}[{place}]") for place, each in enumerate(value))
        if cls in (range, slice):
            self.require(same_type)
            ends = [part(f".{name}", getattr(value, name)) for name in ("start", "stop", "step")]
            return Range(*ends) if cls is range else slice(*ends)
        if cls is types.MethodType:
            self.require(same_type)
            return Partial(part(".__func__", value.__func__), (part(".__self__", value.__self__),))
        if cls is functools.partial:
            self.require(f"{same_type} and list({v}.keywords) == {list(value.keywords)!r}")
            keywords = {name: part(f".keywords[{name!r}]", each, name) for name, each in value.keywords.items()}
            return Partial(part(".func", value.func), part(".args", value.args), keywords)
        if cls is types.FunctionType and not is_fixed(module_of(value)):
            code, scope = self.name_of(value.__code__), self.name_of(value.__globals__)
            self.require(f"{v}.__code__ is {code} and {v}.__globals__ is {scope}")
            return Host(value, path)
        if path in self._pinned or isinstance(value, type | enum.Enum) or _is_fixed_object(value):
            self.require(f"{v} is {self.name_of(value)}")
            return value
        self.require(same_type)
        return Host(value, path)

    def _parameter(self, kind: Any, label: str, expression: str) -> ir.Parameter:
        parameter = ir.Parameter(kind, False, f"{identifier(label)}_{len(self.arrays) + len(self.scalars)}")
        if not isinstance(kind, ir.Pointer):
            self.scalars.append((parameter, expression))
        return parameter

    def _number(self, path: str, v: str, value: Any, label: str, captured: bool) -> Scalar:
        kind, low, high = kind_of(value), 0, 0
        if kind is int:
            # A capture never recompiles. An argument does, once, if it grows large.
            narrow = not captured and -NARROW <= value < NARROW
            low, high = (-NARROW, NARROW - 1) if narrow else limits(self._builder.dialect.integer)
            self.require(f"{low} <= {v} <= {high}")
            if not narrow and not captured:
                self.require(f"not {-NARROW} <= {v} < {NARROW}")
        dtype = self._builder.storage(kind, low, high)
        if FACTS[dtype].code.endswith("s") or (kind is float and dtype.itemsize < 8):
            v = f"to_argument({v}, {self.name_of(dtype)})"
        elif isinstance(value, np.generic) and dtype.kind != "f":
            v = f"{v}.item()"
        parameter = self._parameter(dtype, label, v)
        if kind is float and dtype != FLOAT32:
            # Within these bounds the struct module rounds as NumPy does, and does not raise.
            rounded = f"({v} if -3e38 < {v} < 3e38 else to_argument({v}, {self.name_of(FLOAT32)}))"
            self._builder.as_float32[parameter] = self._parameter(FLOAT32, label, rounded)
        return Scalar(parameter, kind, low, high, frozenset([path]))

    def _array(self, path: str, v: str, value: Any, label: str) -> Array:
        builder = self._builder
        refusal: Exception | None = None
        if isinstance(value, np.ndarray):
            dtype = as_dtype(value.dtype)
            if self._engine is not None:
                refusal = ArgumentTypeError(f"the kernel writes to {label!r}, which is NumPy's; pass bc.asarray of it")
            self.require(f"{v}.dtype == {self.name_of(value.dtype)} and {v}.ndim == {value.ndim}")
            self._lines.append(f"{v} = asarray({v}, order='C', device=engine.name)")
            contiguous, narrow = True, value.size < NARROW
        else:
            if not isinstance(value, DeviceArray):
                value, self.foreign = _imported(value, self._engine), True
                self._lines.append(f"{v} = imported({v}, engine)")
            layout = value._layout
            self._place(layout.engine, label)
            dtype, contiguous = layout.dtype, layout.c_contiguous
            narrow = _is_narrow(layout)
            if value._flags:
                refusal = ReadOnlyError(f"the kernel writes to {label!r}, which is read-only")
        rank, index = value.ndim, INT32 if narrow else builder.dialect.integer
        if not narrow and index == INT32:
            raise Refusal(f"{label!r} has 2**30 elements or more, and {builder.dialect.name} lacks 64-bit indices")

        sizes, steps = [f"{v}n{axis}" for axis in range(rank)], [f"{v}s{axis}" for axis in range(rank)]
        self._lines += [f"layout = {v}._layout", f"[{', '.join(sizes)}] = layout.shape"]
        tests = [f"layout.dtype is {self.name_of(dtype)}", "layout.engine is engine"]
        if contiguous:
            test = f"0 < layout.size < {NARROW} or {self.name_of(_is_narrow)}(layout)"
            tests.append("layout.c_contiguous")
        else:
            test = f"{self.name_of(_is_narrow)}(layout)"
            tests.append("not layout.c_contiguous")
            # The stride of an axis of one element is never used, and may be any number.
            self._lines.append(f"[{', '.join(steps)}] = layout.strides")
            steps = [f"{step} * ({size} > 1)" for step, size in zip(steps, sizes, strict=True)]
        self.require(" and ".join([*tests, f"{'' if narrow else 'not '}({test})"]))

        memory = self._parameter(ir.Pointer(builder.supported(as_dtype(dtype))), label, v)
        self.arrays.append(_Operand(memory, v, label, refusal))
        least, most = (-NARROW, NARROW - 1) if narrow else limits(index)
        shape = []
        for axis, size in enumerate(sizes):
            if (source := f"{path}.shape[{axis}]") in self._pinned:
                self.require(f"{size} == {value.shape[axis]}")
                shape.append(value.shape[axis])
            else:
                shape.append(Scalar(self._parameter(index, f"{label}_size", size), int, 0, most, frozenset([source])))
        if contiguous:
            with builder.inside(self.prologue):
                strides = arrays.dense_strides(builder, shape, index)
            builder.everywhere.update(id(each.code) for each in strides if isinstance(each, Scalar))
        else:
            strides = tuple(Scalar(self._parameter(index, f"{label}_stride", each), int, least, most) for each in steps)
        return Array(label, as_dtype(dtype), memory, (memory,), "global", index, tuple(shape), strides, 0, contiguous)

    def _tensor_map(self, path: str, v: str, value: Any, label: str, array: Array) -> Struct:
        """Its array is an operand like any other, which orders the launch."""
        builder = self._builder
        if isinstance(value, tensor_maps.TensorMapType) and self._engine is not None:
            raise Refusal("a TensorMapType is only for compile(arch=...); a launch needs a bc.cuda.TensorMap")
        if value._form is None:
            raise Refusal(
                "a Python kernel cannot take a tensor map that is wrapped, interleaved or packed, or that has a "
                "swizzle other than the bytes in a row of its box"
            )
        self.require(f"{v}._form == {value._form}")
        builder.headers["lang/addresses.h"] = builder.notes.macros["BC_TMA"] = None
        content = self._parameter(ir.TENSOR_MAP, label, f"{v}._content")
        with builder.inside(self.prologue):
            address = builder.scalar(ir.call(UINT64, "lang::address", content))
        builder.everywhere.add(id(address.code))
        fields = dict(zip(("box", "swizzle", "im2col"), value._form, strict=True))
        fields |= {"array": array, "box_bytes": value.box_bytes, "_address": address}
        return Struct(tensor_maps.TensorMap, fields, frozenset([path]))

    def _numbers_in(self, v: str, array: Any, label: str, part: Callable[..., Value]) -> Value:
        """Take an array as one number, which may be on the device, or as a table of numbers from the host."""
        if isinstance(array, DeviceArray) and not array.ndim:
            self.require(f"not {v}.ndim and {v}.dtype == {self.name_of(array.dtype)}")
            return Scalar(self._parameter(self._builder.supported(array.dtype), label, v), array.dtype)
        if not isinstance(array, np.ndarray) or array.size > _LONGEST_TUPLE:
            raise Refusal(
                f"a ufunc cannot read the array {label!r}; pass its elements as an operand, or write a kernel. It can "
                f"read a NumPy array of up to {_LONGEST_TUPLE} elements"
            )
        self.require(f"{v}.shape == {array.shape}")
        if not array.ndim:
            return part("[()]", array[()])
        return Table(part(f"[{place}]", each) for place, each in enumerate(array))

    def _only_element(self, array: Array) -> Scalar:
        """Read what stands for one of NumPy's scalars, such as the result of a sum."""
        with self._builder.inside(self.prologue):
            number = self._builder.scalar(arrays.element(self._builder, array))
        self._builder.everywhere.add(id(number.code))
        return number

    def _place(self, engine: Engine, label: str) -> None:
        if self._engine is not None and engine is not self._engine:
            engine.check_open()
            if self.placed or self._settled:
                raise DeviceError(f"{label!r} is on {engine.name}, but the launch is on {self._engine.name}; move it")
            raise Restart(engine=engine)
        self.placed = True

    def write_to(self, array: Array) -> None:
        for operand in self.arrays:
            if not operand.written and any(home is operand.parameter for home in array.homes):
                if operand.refusal is not None:
                    raise operand.refusal
                operand.written = True
                self.require(f"not {operand.variable}._flags")

    def binder(self, scalars: list[str]) -> Binder:
        """Return the function that tests a launch's inputs, and collects the arrays and these values."""
        source = _BINDER.format(
            body="\n        ".join(self._lines or ["pass"]),
            arrays="".join(f"{operand.variable}, " for operand in self.arrays),
            scalars="".join(f"{each}, " for each in scalars),
        )
        exec(compile(source, "<kernel inputs>", "exec"), self._scope)
        binder: Binder = self._scope.pop("bind")
        return binder


def _imported(array: Any, engine: Engine | None) -> DeviceArray:
    """Its library has our stream wait for its own, which a stream that is being captured cannot."""
    if engine is not None and engine.capture is not None:
        with engine.lock:
            if engine.capture is not None:  # and so is this thread's
                with engine.capture.aside():
                    return from_dlpack(array)
    return from_dlpack(array)


def _is_narrow(layout: Any) -> bool:
    """Whether an array's sizes and offsets are all below NARROW."""
    span = (layout.high - layout.low) // layout.dtype.itemsize
    return max(layout.size, span, *layout.shape) < NARROW


def _is_fixed_object(value: Any) -> bool:
    """Whether an object is a library's, and so holds nothing that a kernel could want to see change."""
    if isinstance(value, types.ModuleType):
        return is_fixed(value.__name__)
    if isinstance(value, types.FunctionType):
        return True
    return is_fixed(type(value).__module__) and not isinstance(value, dict | set)
