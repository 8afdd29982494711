"""The typed, structured code that schedules write and renderers print.

Memory is a binding and an offset. Arithmetic on indices is written with Python's operators; arithmetic on elements
is a ``Call`` of a row of the operation table.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from baracuda.dtypes import BOOL, DType

# The signed type of indices, whose width is chosen for each kernel.
INDEX = "index"
# The type of a parameter that is a CUtensorMap.
TENSOR_MAP = np.dtype("V128")


class Reducer(NamedTuple):
    """A row of the reduction table, for one dtype. As a type, it is that reduction's running state."""

    reduction: Any
    dtype: Any


class Pack(NamedTuple):
    dtype: DType
    width: int


class Pointer(NamedTuple):
    """The type of a binding."""

    element: Any


Type = Any  # a dtype, INDEX, Reducer, Pack or Pointer


@dataclass(frozen=True, eq=False, slots=True)
class Expression:
    type: Type
    varying: bool  # whether it differs between the lanes of a vectorized loop

    def __add__(self, other: "Operand") -> "Expression":
        return self if _is(other, 0) else index(other) if _is(self, 0) else _binary("+", self, other)

    def __sub__(self, other: "Operand") -> "Expression":
        return self if _is(other, 0) else _binary("-", self, other)

    def __mul__(self, other: "Operand") -> "Expression":
        if _is(other, 0) or _is(self, 0):
            return index(0)
        return self if _is(other, 1) else _binary("*", self, other)

    def __floordiv__(self, other: "Operand") -> "Expression":
        """Only for operands that are not negative, as is ``%``."""
        return self if _is(other, 1) else _binary("/", self, other)

    def __mod__(self, other: "Operand") -> "Expression":
        return _binary("%", self, other)

    def __lshift__(self, other: "Operand") -> "Expression":
        return _binary("<<", self, other)

    def __rshift__(self, other: "Operand") -> "Expression":
        return _binary(">>", self, other)

    def __and__(self, other: "Operand") -> "Expression":
        return _binary("&", self, other)

    def __lt__(self, other: "Operand") -> "Expression":
        return _binary("<", self, other, BOOL)

    def __le__(self, other: "Operand") -> "Expression":
        return _binary("<=", self, other, BOOL)

    def equals(self, other: "Operand") -> "Expression":
        return _binary("==", self, other, BOOL)


Operand = Expression | int


@dataclass(frozen=True, eq=False, slots=True)
class Literal(Expression):
    value: int


@dataclass(frozen=True, eq=False, slots=True)
class Constant(Expression):
    value: Any  # a NumPy scalar of that type


@dataclass(frozen=True, eq=False, slots=True)
class Local(Expression):
    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Parameter(Expression):
    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Builtin(Expression):
    """One of "thread" and "block" on a GPU, or "begin" and "end" of the range of items on the CPU.

    A Python kernel has the int32 "thread.x", "block.x", "block_size.x" and "grid_size.x", the same for y and z, and the
    bytes of "dynamic_shared".
    """

    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Binary(Expression):
    symbol: str
    left: Expression
    right: Expression


@dataclass(frozen=True, eq=False, slots=True)
class Select(Expression):
    condition: Expression
    chosen: Expression
    otherwise: Expression


@dataclass(frozen=True, eq=False, slots=True)
class Call(Expression):
    """A function of ``kernels/``, or if ``owner`` is set, of that reduction."""

    function: str
    generics: tuple[Any, ...]  # types, reducers and integers
    arguments: tuple[Expression, ...]
    owner: Reducer | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Assembly(Call):
    """PTX, with a constraint of CUDA C++ for each argument. The locals that it sets come first."""

    text: str = ""
    constraints: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class Element(Expression):
    """An element of a binding, of a local or shared array, or of a pack."""

    array: Expression
    offset: Expression


@dataclass(frozen=True, eq=False, slots=True)
class Reinterpret(Expression):
    """A binding of another element type, at a byte offset in ``memory``."""

    memory: Expression
    offset: Expression


def index(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else Literal(INDEX, False, value)


def select(condition: Expression, chosen: Operand, otherwise: Operand) -> Expression:
    a, b = index(chosen), index(otherwise)
    return Select(a.type, condition.varying or a.varying or b.varying, condition, a, b)


def least(a: Operand, b: Operand) -> Expression:
    return select(index(a) < b, a, b)


def call(result: Type, function: str, *arguments: Operand, generics: tuple[Any, ...] = ()) -> Expression:
    values = tuple(map(index, arguments))
    return Call(result, any(each.varying for each in values), function, generics, values)


def cast(value: Expression, to: Type) -> Expression:
    return call(to, "cast", value, generics=(to,))


def method(reducer: Reducer, name: str, *arguments: Operand, result: Type = None) -> Expression:
    values = tuple(map(index, arguments))
    return Call(reducer if result is None else result, any(each.varying for each in values), name, (), values, reducer)


def element(array: Expression, offset: Operand) -> Expression:
    """``array`` is a binding, a pack, or a local array, whose type is a Pointer too."""
    place = index(offset)
    return Element(array.type[0], place.varying, array, place)


def _is(operand: Operand, value: int) -> bool:
    return operand == value if isinstance(operand, int) else isinstance(operand, Literal) and operand.value == value


def _binary(symbol: str, left: Expression, right: Operand, result: Type = None) -> Expression:
    other = index(right)
    return Binary(left.type if result is None else result, left.varying or other.varying, symbol, left, other)


@dataclass(slots=True)
class Declare:
    local: Local
    value: Expression | None = None
    mutable: bool = False
    length: int = 0  # for an array
    shared: bool = False  # among the threads of a block
    alignment: int = 0  # of an array in a Python kernel, in bytes


@dataclass(slots=True)
class Assign:
    target: Expression
    value: Expression


@dataclass(slots=True)
class Atomic:
    reduction: Any
    target: Element
    value: Expression


@dataclass(slots=True)
class Evaluate:
    call: Expression


@dataclass(slots=True)
class Loop:
    counter: Local
    start: Expression
    stop: Expression
    step: Expression
    # "rolled": keep the code small. "independent": no round reads what another writes. "compact": both.
    # "unrolled": the opposite of "rolled"
    hint: str = ""
    body: list["Statement"] = field(default_factory=list)


@dataclass(slots=True)
class Branch:
    condition: Expression
    body: list["Statement"] = field(default_factory=list)
    otherwise: list["Statement"] = field(default_factory=list)


class Barrier:
    """Waits for all threads of the block."""


@dataclass(slots=True)
class Return:
    value: Expression | None = None  # in a ``Routine``


@dataclass(slots=True)
class Repeat:
    """A loop that only ``Break`` or ``Return`` ends."""

    body: list["Statement"] = field(default_factory=list)


class Break:
    """Leaves the innermost ``Loop`` or ``Repeat``."""


class Continue:
    """Starts its next round."""


@dataclass(slots=True)
class Fail:
    """Puts an error in a Python kernel's log, unless one is there. The thread then writes nothing more, and may end."""

    site: Expression
    first: Expression  # both have the function's ``index_dtype``
    second: Expression


@dataclass(slots=True)
class Print:
    """Appends a message to a Python kernel's log."""

    site: Expression
    values: tuple[Expression, ...]


Statement = (
    Declare | Assign | Atomic | Evaluate | Loop | Branch | Barrier | Return | Repeat | Break | Continue | Fail | Print
)


class Routine(NamedTuple):
    """A function of numbers that a user wrote. It is called as ``op::<name>``, like a row of the operation table."""

    name: str
    parameters: tuple[Parameter, ...]
    result: DType
    body: list[Statement]
    headers: tuple[str, ...] = ()
    inline: bool = True  # a kernel may hold dozens of calls, so a long one is not


class Function(NamedTuple):
    parameters: list[Parameter]
    body: list[Statement]
    index_dtype: DType
    headers: list[str]
    threads: int = 0  # in a block, on a GPU
    resident: int = 0  # blocks that must fit on a multiprocessor, which limits their registers
    routines: tuple[Routine, ...] = ()  # that the body calls, each after those that it calls
