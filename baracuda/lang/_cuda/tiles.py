"""Tiles: small matrices that a warp holds in its registers. ``kernels/lang/tiles.h`` describes their layout."""

import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from baracuda._compiler import ir
from baracuda.dtypes import FLOAT32, INT32, UINT32, DType
from baracuda.lang._cuda import operands
from baracuda.lang._front import arithmetic, arrays, loops
from baracuda.lang._front.attributes import dtype_of
from baracuda.lang._front.interpreter import Interpreter
from baracuda.lang._front.intrinsics import intrinsic
from baracuda.lang._front.values import (
    Closure,
    Host,
    Partial,
    Refusal,
    Struct,
    Value,
    constant,
    is_weak,
    kind_of,
    letter,
    promoted,
)
from baracuda.lang._warps import lane_index, warp_size

_MOST_WORDS = 256  # a thread has no more registers


class Layout(NamedTuple):
    """With the ``order`` "F", the warp holds the transpose."""

    shape: tuple[int, int]
    dtype: DType
    order: str

    @property
    def held(self) -> tuple[int, int]:
        return self.shape if self.order == "C" else (self.shape[1], self.shape[0])

    @property
    def run(self) -> int:
        return 4 if self.dtype.itemsize == 1 else 2

    @property
    def per_word(self) -> int:
        return max(4 // self.dtype.itemsize, 1)

    @property
    def word(self) -> DType:
        return UINT32 if self.dtype.itemsize < 4 else self.dtype

    @property
    def words(self) -> int:
        return self.shape[0] * self.shape[1] // warp_size // self.per_word


@dataclasses.dataclass(frozen=True)
class Tile:
    """A matrix of which each lane of a warp holds a part. It never changes: operations return new ones."""

    shape: tuple[int, int]
    dtype: Any
    order: str
    _words: tuple[Any, ...]

    @property
    def T(self) -> "Tile":
        """The transpose, which has the other ``order``, and costs nothing."""
        return Tile(self.shape[::-1], self.dtype, "F" if self.order == "C" else "C", self._words)

    @property
    def values(self) -> Any:
        """A tuple of the elements that this lane holds."""
        return _values(self)

    @property
    def positions(self) -> Any:
        """The row and the column of each of ``values``."""
        return _positions(self)

    def with_values(self, values: Any) -> Any:
        """Return a tile like this one, in which this lane holds other values. They decide its dtype."""
        return _with_values(self, values, None)

    def astype(self, dtype: Any) -> Any:
        """Return the tile in another dtype. Both have one byte, or both have more."""
        return _with_values(self, self.values, dtype)

    def map(self, function: Callable[..., Any], *others: Any) -> Any:
        """Apply a function to each element, together with those of other tiles like this one, or with numbers."""
        columns = [_beside(self, other) for other in others]
        return self.with_values([function(*each) for each in zip(self.values, *columns)])  # noqa: B905

    def __matmul__(self, other: "Tile") -> Any:
        from baracuda.lang._cuda.products import mma  # which imports this file

        return mma(self, other)

    def __neg__(self) -> Any:
        return self.map(operator.neg)

    def __add__(self, other: Any) -> Any:
        return self.map(operator.add, other)

    def __sub__(self, other: Any) -> Any:
        return self.map(operator.sub, other)

    def __mul__(self, other: Any) -> Any:
        return self.map(operator.mul, other)

    def __truediv__(self, other: Any) -> Any:
        return self.map(operator.truediv, other)

    def __rsub__(self, other: Any) -> Any:
        return self.map(lambda own: other - own)

    def __rtruediv__(self, other: Any) -> Any:
        return self.map(lambda own: other / own)

    __radd__, __rmul__ = __add__, __mul__


def checked_layout(t: Interpreter, shape: Value, dtype: DType, order: Value) -> Layout:
    operands.require_whole(t, warp_size, "a tile")
    t.builder.headers["lang/tiles.h"] = None
    if (order := constant(order, "a tile's order")) not in ("C", "F"):
        raise Refusal(f"a tile's order is 'C' or 'F', not {order!r}")
    if letter(dtype) == "c":
        raise Refusal(f"a tile cannot have {dtype}; use one for each part")
    layout = Layout(constant(operands.integers(t, shape, 2, "a tile's shape"), "a tile's shape"), dtype, order)
    least = layout._replace(shape=(8, 4 * layout.run)).held
    if any(size <= 0 or size % step for size, step in zip(layout.shape, least, strict=True)):
        raise Refusal(f"the shape of this tile of {dtype} must be a multiple of {least}, not {layout.shape}")
    if layout.words > _MOST_WORDS:
        raise Refusal(f"a tile of {layout.shape} takes {layout.words} registers, and a thread has {_MOST_WORDS}")
    return layout


def opened(t: Interpreter, value: Value, what: str) -> tuple[Layout, list[ir.Expression]]:
    fields = operands.fields_of(t, value, Tile, what)
    layout = Layout(*(constant(fields[name], f"a tile's {name}") for name in Layout._fields))
    return layout, [t.builder.convert(each, layout.word) for each in fields["_words"]]


def made(t: Interpreter, layout: Layout, words: Sequence[ir.Expression]) -> Struct:
    return operands.struct(t, Tile, **layout._asdict(), _words=tuple(map(t.builder.scalar, words)))


def scratch(t: Interpreter, layout: Layout, words: Sequence[ir.Expression] = ()) -> ir.Expression:
    """Return an array for C++ to find a tile's words in, or to leave them in. It compiles to registers."""
    memory = arrays.declare(t, layout.words, layout.word, "local").memory
    for place, word in zip(elements(t, layout, memory), words, strict=False):
        t.builder.add(ir.Assign(place, word))
    return memory


def elements(t: Interpreter, layout: Layout, memory: ir.Expression) -> list[ir.Expression]:
    return [ir.element(memory, t.builder.literal(n, INT32)) for n in range(layout.words)]


def lane(t: Interpreter) -> ir.Expression:
    return t.builder.convert(t.call(lane_index), INT32)


def _of_values(t: Interpreter, layout: Layout, values: Sequence[Value]) -> Struct:
    codes, count = [arithmetic.convert(t, each, layout.dtype) for each in values], layout.per_word
    if count > 1:
        codes = [t.builder.call(UINT32, "lang::pack", *codes[n : n + count]) for n in range(0, len(codes), count)]
    return made(t, layout, codes)


def _places(t: Interpreter, layout: Layout) -> tuple[tuple[Value, Value], ...]:
    (rows, columns), run = layout.held, layout.run
    row, part = t.call(divmod, t.call(lane_index), 4)
    column = arithmetic.operate(t, "multiply", part, run)
    down = [arithmetic.operate(t, "add", row, i) for i in range(0, rows, 8)]
    across = [arithmetic.operate(t, "add", column, j + k) for j in range(0, columns, 4 * run) for k in range(run)]
    return tuple((i, j) if layout.order == "C" else (j, i) for i in down for j in across)


@intrinsic("tiles", 80)
def tile(t: Interpreter, shape: Any, dtype: Any = FLOAT32, value: Any = 0, order: str = "C") -> Any:
    """Return a ``Tile`` that is filled with a number, or with a function of the row and the column."""
    layout = checked_layout(t, shape, t.builder.supported(dtype_of(dtype)), order)
    if isinstance(value, Closure | Host | Partial) or callable(value):
        return _of_values(t, layout, [t.call(value, *place) for place in _places(t, layout)])
    return _of_values(t, layout, [value] * (layout.words * layout.per_word))


@intrinsic()
def _values(t: Interpreter, given: Any) -> Any:
    builder, (layout, words) = t.builder, opened(t, given, "a tile")
    if layout.per_word > 1:
        places = [builder.literal(n, INT32) for n in range(layout.per_word)]
        words = [
            builder.call(layout.dtype, "lang::unpack", w, n, generics=(layout.dtype,)) for w in words for n in places
        ]
    return tuple(map(builder.scalar, words))


@intrinsic()
def _positions(t: Interpreter, given: Any) -> Any:
    return _places(t, opened(t, given, "a tile")[0])


@intrinsic()
def _with_values(t: Interpreter, given: Any, values: Any, dtype: Any) -> Any:
    old, numbers = opened(t, given, "a tile")[0], [arithmetic.single(t, each) for each in loops.items(t, values)]
    if len(numbers) != old.words * old.per_word:
        raise Refusal(f"a lane holds {old.words * old.per_word} values of this tile, not {len(numbers)}")
    kind = promoted([kind_of(each) for each in numbers]) if dtype is None else dtype_of(dtype)
    dtype = t.builder.supported(promoted([kind, old.dtype]) if is_weak(kind) else kind)
    if old._replace(dtype=dtype).run != old.run:
        raise Refusal(f"lanes hold other parts of a tile of {dtype} than of {old.dtype}; store it, and load it again")
    return _of_values(t, checked_layout(t, old.shape, dtype, old.order), numbers)


@intrinsic()
def _beside(t: Interpreter, given: Any, other: Any) -> Any:
    """Return what meets each of a tile's values."""
    own = opened(t, given, "a tile")[0]
    if not isinstance(other, Struct):
        return (arithmetic.number(t, other),) * (own.words * own.per_word)
    theirs = opened(t, other, "the other operand")[0]
    if (own.shape, own.order, own.run) != (theirs.shape, theirs.order, theirs.run):
        first, second = (f"{each.shape} {each.dtype} in order {each.order}" for each in (own, theirs))
        raise Refusal(f"lanes hold different parts of these tiles: {first}, and {second}")
    return t.call(_values, other)
