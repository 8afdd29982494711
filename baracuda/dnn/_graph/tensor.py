"""A value in a ``Graph``."""

from typing import TYPE_CHECKING, Any, NoReturn

from baracuda._compiler.layout import Shape
from baracuda.dtypes import DType
from baracuda.errors import ArgumentTypeError

if TYPE_CHECKING:
    from baracuda.dnn._graph.builder import Graph


def _operator(name: str, reflected: bool = False) -> Any:
    def method(self: "GraphTensor", *others: Any) -> "GraphTensor":
        return self._graph.pointwise(name, *((*others, self) if reflected else (self, *others)))

    return method


class GraphTensor:
    """The shape and dtype of a value that a graph will compute. Its operators add operations to that graph.

    ``==`` compares identities, so use ``pointwise("equal", a, b)`` for values.
    """

    __array_ufunc__ = None

    def __init__(
        self, graph: "Graph", kind: str, operands: tuple["GraphTensor", ...], detail: Any, shape: Shape, dtype: DType
    ) -> None:
        self._graph, self._shape, self._dtype = graph, shape, dtype
        # Its kind says what the detail is: "input", the axes from slowest to fastest; "scalar", None; "constant", the
        # value; "pointwise", the name and parameters; "reduce", the name and axes; "convolution", the direction and
        # geometry; "matmul" and "cast", None.
        self._kind, self._operands, self._detail = kind, operands, detail
        graph._tensors.append(self)

    @property
    def shape(self) -> Shape:
        """The shape of the value."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The dtype that the value has as a result, or as an operand of a product."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    def astype(self, dtype: Any) -> "GraphTensor":
        """Round to a floating dtype."""
        return self._graph._cast(self, dtype)

    def __matmul__(self, other: "GraphTensor") -> "GraphTensor":
        return self._graph.matmul(self, other)

    def __bool__(self) -> NoReturn:
        raise ArgumentTypeError("a graph's tensor has no value until the graph runs; use pointwise('where', ...)")

    def __repr__(self) -> str:
        return f"GraphTensor({self._kind}, shape={self._shape}, dtype={self._dtype})"

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __neg__, __abs__ = _operator("negative"), _operator("abs")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __and__, __or__, __invert__ = _operator("logical_and"), _operator("logical_or"), _operator("logical_not")
