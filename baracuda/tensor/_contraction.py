"""Contraction: a function for one use, and a plan for many."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from baracuda._array.elementwise import check_writable
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import Shape
from baracuda._routines import manipulation, pairwise
from baracuda._routines.arguments import CACHE_SIZE, as_choice, as_order, as_shape
from baracuda._routines.conversion import as_arrays
from baracuda._routines.data_types import result_type
from baracuda._routines.networks import Path, Plan, as_path, diagonal, evaluate, make_plan
from baracuda._routines.paths import MAX_OPTIMAL
from baracuda._routines.subscripts import Modes, resolve
from baracuda.blas._arguments import is_number
from baracuda.dtypes import DType, as_dtype
from baracuda.errors import ArgumentError, ArgumentTypeError, ShapeError
from baracuda.tensor import _cutensor
from baracuda.tensor._arguments import one_each, split_modes
from baracuda.tensor._block_products import contract_blocks
from baracuda.tensor._block_sparse import BlockSparseTensor
from baracuda.tensor._path import ContractionPath, describe
from baracuda.tensor._scaling import as_factor, check_kind, check_output, finish, scaled, widened_by

_BACKENDS = {"native": pairwise.contract, "cutensor": _cutensor.contract}
_STRATEGIES = ("auto", "greedy", "optimal")


def contract(
    *operands: Any,
    alpha: Any = 1,
    beta: Any = 0,
    out: Any = None,
    conj: bool | Sequence[bool] = False,
    dtype: Any = None,
    order: str = "K",
    optimize: Any = "auto",
    backend: str = "native",
) -> Any:
    """Return ``alpha * product + beta * out``, summed over the modes that the output lacks.

    ``contract("ij,jk,kl->il", a, b, c)`` multiplies three matrices. With no output named, it has the modes that occur
    once, sorted. ``conj`` says whether to conjugate each operand. ``order`` is "C" or "F", or "K" for whichever layout
    costs no copy. ``optimize`` is as in ``contract_path``. ``backend`` is "native" or "cutensor".

    Any operand, and ``out``, may be a ``BlockSparseTensor``. The result is one if all the operands are. Only the blocks
    that a block-sparse ``out`` has are computed.
    """
    modes, values = split_modes(operands)
    plan = ContractionPlan.__new__(ContractionPlan)
    tensors = _tensors(values, out)
    plan._prepare(modes, tuple([each.shape for each in tensors]), conj, dtype, order, optimize, backend)
    return plan._run(tensors, alpha, beta, out)


def contract_path(*operands: Any, optimize: Any = "auto", shapes: bool = False) -> ContractionPath:
    """Return the order in which ``contract`` would take these operands, and its cost. No data is read.

    With ``shapes``, each operand is given as its shape. ``optimize`` is one of:

    - "auto": the best order for up to 8 operands; for more, a search whose effort grows with the cost, up to a limit
    - "optimal": the best order, for up to 14 operands
    - "greedy": one quick pass
    - a ``ContractionPath``, or a list of steps from ``einsum_path`` or opt_einsum
    """
    return ContractionPlan(*operands, optimize=optimize, shapes=shapes).path


class ContractionPlan:
    """A contraction, planned once for operands of these shapes, and then called with any that have them.

    The arguments are those of ``contract`` and ``contract_path``. No data is read or kept. A plan gives the same bits
    as ``contract``, on any device, and threads may share one.
    """

    def __init__(
        self,
        *operands: Any,
        conj: bool | Sequence[bool] = False,
        dtype: Any = None,
        order: str = "K",
        optimize: Any = "auto",
        backend: str = "native",
        shapes: bool = False,
    ) -> None:
        modes, values = split_modes(operands)
        self._prepare(modes, tuple(map(as_shape if shapes else _shape, values)), conj, dtype, order, optimize, backend)

    def _prepare(
        self, modes: Modes, shapes: tuple[Shape, ...], conj: Any, dtype: Any, order: Any, optimize: Any, backend: Any
    ) -> None:
        self._plan = _plan(modes, shapes, _as_optimize(optimize, len(shapes)))
        self._shapes = shapes
        self._conj = tuple(one_each(conj, len(shapes), "conj"))
        if conj is not False and not all(isinstance(each, bool | np.bool_) for each in self._conj):
            raise ArgumentTypeError(f"conj must be a bool, or one for each operand, not {conj!r}")
        self._dtype = None if dtype is None else as_dtype(dtype)
        self._order = "K" if order == "K" else as_order(order, "K", "CFK")
        self._pair = _BACKENDS[as_choice(backend, "backend", _BACKENDS)]
        self._schedules: dict[int, Any] = {}  # what each block-sparse step last worked out

    @property
    def path(self) -> ContractionPath:
        """The order of the steps, and their cost if the operands are dense."""
        return describe(self._plan)

    @property
    def shape(self) -> Shape:
        """The shape of the result."""
        return tuple([self._plan.lengths[label] for label in self._plan.equation.output])

    def __call__(self, *operands: Any, alpha: Any = 1, beta: Any = 0, out: Any = None) -> Any:
        """Return ``alpha * product + beta * out``."""
        tensors = _tensors(operands, out)
        if (shapes := tuple([each.shape for each in tensors])) != self._shapes:
            raise ShapeError(f"this plan is for operands of shapes {self._shapes}, not {shapes}")
        return self._run(tensors, alpha, beta, out)

    def _run(self, tensors: list[Any], alpha: Any, beta: Any, out: Any) -> Any:
        plan, exact = self._plan, self._dtype is not None
        alpha, beta = as_factor(alpha, "alpha"), as_factor(beta, "beta")
        plain = is_number(alpha, 1) and is_number(beta, 0)
        dtypes = tuple([each.dtype for each in tensors])
        dtype, working = _dtypes(dtypes, None if out is None else out.dtype, self._dtype, plain)
        if any(self._conj):
            tensors = [_conjugate(each) if wanted else each for each, wanted in zip(tensors, self._conj, strict=True)]
        sparse = [isinstance(each, BlockSparseTensor) for each in tensors]
        target = out if isinstance(out, BlockSparseTensor) else None
        if out is not None and target is None:
            check_output(out, self.shape)

        if target is None and not any(sparse):
            order = None if self._order == "K" else plan.equation.output[:: 1 if self._order == "C" else -1]
            result = evaluate(plan, list(map(diagonal, tensors, plan.equation.terms)), working, order, self._pair)
        elif self._pair is not pairwise.contract:
            raise ArgumentError("block-sparse tensors are contracted only by backend='native'")
        else:
            blocks = contract_blocks(plan, tensors, target, working, self._schedules)
            if target is not None:
                finish(scaled(blocks.data, alpha), beta, target.data, dtype, exact)
                return target
            if all(sparse) and out is None:
                return blocks.with_data(finish(scaled(blocks.data, alpha), beta, None, dtype, exact))
            result = blocks.to_dense("F" if self._order == "F" else "C")
        return finish(scaled(result, alpha), beta, out, dtype, exact)

    def __repr__(self) -> str:
        equation = self._plan.equation
        return (
            f"<ContractionPlan {', '.join(map(equation.spell, equation.terms))} -> {equation.spell(equation.output)}>"
        )


@functools.lru_cache(CACHE_SIZE)
def _plan(modes: Modes, shapes: tuple[Shape, ...], optimize: Path | str) -> Plan:
    return make_plan(resolve(modes, [len(shape) for shape in shapes]), shapes, optimize)


def _as_optimize(optimize: Any, count: int) -> Path | str:
    if isinstance(optimize, ContractionPath):
        optimize = optimize.steps
    if isinstance(optimize, list | tuple):
        named = optimize and isinstance(optimize[0], str) and optimize[0] == "einsum_path"
        return as_path(optimize[1:] if named else optimize, count)
    if isinstance(optimize, str) and optimize == "optimal" and count > MAX_OPTIMAL:
        raise ArgumentError(f"optimize='optimal' would take too long for more than {MAX_OPTIMAL} operands; use 'auto'")
    return as_choice("auto" if optimize is True else optimize, "optimize, unless it is a path,", _STRATEGIES)


def _shape(operand: Any) -> Shape:
    return operand.shape if isinstance(operand, BlockSparseTensor) else manipulation.shape(operand)


def _tensors(values: Sequence[Any], out: Any) -> list[Any]:
    """Return the operands as arrays and block-sparse tensors, all on the device of ``out``."""
    given = [each.data if isinstance(each, BlockSparseTensor) else each for each in (*values, out)]
    if out is None:
        del given[-1]
    else:
        check_writable(given[-1])
    pairs = zip(values, as_arrays(*given), strict=False)
    return [value if isinstance(value, BlockSparseTensor) else array for value, array in pairs]


def _conjugate(tensor: Any) -> Any:
    return tensor.with_data(tensor.data.conj()) if isinstance(tensor, BlockSparseTensor) else tensor.conj()


@functools.lru_cache(CACHE_SIZE)
def _dtypes(dtypes: tuple[DType, ...], out: DType | None, dtype: DType | None, plain: bool) -> tuple[DType, DType]:
    """Return the dtype of the product, and that in which it is first stored."""
    if dtype is None:
        dtype = result_type(*set(dtypes))
        if out is not None:
            dtype = widened_by(dtype, out)
    for each in dtypes:
        check_kind(each, dtype)
    # A product in half precision could overflow before it was scaled.
    return dtype, dtype if plain else accumulator(dtype)
