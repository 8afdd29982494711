"""The operation graphs that cuDNN recognizes as flash attention.

It matches patterns, so the operations, their order and their dtypes are as its front end has them, even where another
form would be equal. Every tensor has the axes (batch, head, row, column).
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from baracuda._compiler.layout import Layout, Shape
from baracuda.bindings.cudnn import Attribute, DescriptorType, ReduceTensorOp, RngDistribution
from baracuda.bindings.cudnn import PointwiseMode as Mode
from baracuda.dnn._cudnn.operations import Node, OperationGraph, Tensor
from baracuda.dtypes import BOOL, FLOAT32, INT32, INT64, DType

_ONE = (1, 1, 1, 1)


class Problem(NamedTuple):
    query: Layout
    key: Layout
    value: Layout
    bias: Layout | None
    result: Layout
    is_causal: bool
    dropout_p: float


def scalars(problem: Problem, scale: float, backward: bool) -> list[np.generic]:
    """Return what a run of the graph takes by value."""
    kept = 1 - problem.dropout_p
    values = [scale, *[-np.inf] * problem.is_causal, *[1 / kept] * (problem.dropout_p > 0), *[kept] * backward]
    return list(map(np.float32, values))


def _swapped(values: Shape) -> Shape:
    return values[0], values[1], values[3], values[2]


class _Builder:
    """Both graphs take the query, key and value, then any bias, and with dropout a seed and an offset."""

    def __init__(self, problem: Problem, backward: bool) -> None:
        self.problem = problem
        self.graph = OperationGraph()
        self.dtype = problem.query.dtype
        self.rows = (*problem.query.shape[:3], 1)
        self.square = (*problem.query.shape[:3], problem.key.shape[2])
        self.query = self.stored("input", problem.query)
        self.key = self.stored("input", problem.key, transposed=True)
        self.value = self.stored("input", problem.value, transposed=backward)
        self.bias = None if problem.bias is None else self.stored("input", problem.bias)
        self.seeds = [self.graph.tensor("input", INT64, _ONE) for _ in range(2) if problem.dropout_p]
        self.scale = self.scalar()
        self.lowest = self.scalar() if problem.is_causal else None
        self.boost = self.scalar() if problem.dropout_p else None

    def stored(self, role: str, layout: Layout, transposed: bool = False) -> Tensor:
        parts = layout.shape, layout.strides
        return self.graph.tensor(role, layout.dtype, *(map(_swapped, parts) if transposed else parts))

    def scalar(self) -> Tensor:
        return self.graph.tensor("scalar", FLOAT32, _ONE)

    def virtual(self, shape: Shape, dtype: DType = FLOAT32) -> Tensor:
        return self.graph.tensor("virtual", dtype, shape)

    def apply(self, mode: Mode, x: Tensor, *others: Tensor, dtype: DType = FLOAT32, **settings: Any) -> Tensor:
        return self.graph.pointwise(self.virtual(x.shape, dtype), mode, x, *others, **settings)

    def transposed(self, x: Tensor, dtype: DType) -> Tensor:
        return self.graph.reshape(self.graph.tensor("virtual", dtype, _swapped(x.shape), _swapped(x.strides)), x)

    def scores(self) -> Tensor:
        x = self.apply(Mode.MUL, self.graph.matmul(self.virtual(self.square), self.query, self.key), self.scale)
        return x if self.bias is None else self.apply(Mode.ADD, x, self.bias)

    def causal(self, x: Tensor) -> Tensor:
        if self.lowest is None:
            return x
        row, column = (self.apply(Mode.GEN_INDEX, x, dtype=INT32, axis=axis) for axis in (2, 3))
        seen = self.apply(Mode.CMP_GE, row, column, dtype=BOOL, compute=BOOL)
        return self.apply(Mode.BINARY_SELECT, x, self.lowest, seen)

    @functools.cached_property
    def kept(self) -> Tensor:
        """Ones for the weights that dropout spares, and zeros."""
        how = {
            Attribute.RNG_DISTRIBUTION: RngDistribution.BERNOULLI,
            Attribute.RNG_BERNOULLI_DIST_PROBABILITY: 1.0 - self.problem.dropout_p,
        }
        out = self.virtual(self.square)
        self.graph.add(
            DescriptorType.OPERATION_RNG_DESCRIPTOR,
            {
                Attribute.OPERATION_RNG_YDESC: out,
                Attribute.OPERATION_RNG_DESC: Node(DescriptorType.RNG_DESCRIPTOR, how),
                Attribute.OPERATION_RNG_SEED: self.seeds[0],
                Attribute.OPERATION_RNG_OFFSET_DESC: self.seeds[1],
            },
        )
        return out

    def dropped(self, x: Tensor, dtype: DType = FLOAT32) -> Tensor:
        if self.boost is None:
            return x
        return self.apply(Mode.MUL, self.apply(Mode.MUL, x, self.kept), self.boost, dtype=dtype)

    def for_keys(self, out: Tensor, x: Tensor, y: Tensor) -> None:
        """Compute ``x.T @ y``, summed over the heads that share one of ``out``'s."""
        x = self.transposed(x, self.dtype)
        if out.shape[1] == x.shape[1]:
            self.graph.matmul(out, x, y)
        else:
            each_head = self.graph.matmul(self.virtual((*x.shape[:3], y.shape[3]), self.dtype), x, y)
            self.graph.reduction(out, ReduceTensorOp.ADD, each_head)


def forward_graph(problem: Problem, statistics: bool) -> OperationGraph:
    """It gives the result, and with ``statistics`` the logarithm of each row's sum of exponentials."""
    build = _Builder(problem, backward=False)
    graph, out = build.graph, build.stored("output", problem.result)
    scores = build.causal(build.scores())
    peak = graph.reduction(build.virtual(build.rows), ReduceTensorOp.MAX, scores)
    terms = build.apply(Mode.EXP, build.apply(Mode.SUB, scores, peak))
    total = graph.reduction(build.virtual(build.rows), ReduceTensorOp.ADD, terms)
    logarithm = graph.tensor("output" if statistics else "virtual", FLOAT32, build.rows)
    graph.pointwise(logarithm, Mode.ADD, peak, build.apply(Mode.LOG, total))
    weights = build.apply(Mode.DIV, terms, total, dtype=FLOAT32 if problem.dropout_p else build.dtype)
    graph.matmul(out, build.dropped(weights, build.dtype), build.value)
    return graph


def backward_graph(problem: Problem, gradients: tuple[Layout, ...], atomic: bool) -> OperationGraph:
    """It also takes the result, its gradient and the statistics. It gives three gradients, or the bias's too.

    With ``atomic``, the query's is summed in float32 by atomic additions. Without, cuDNN stores the scores' gradient.
    """
    build = _Builder(problem, backward=True)
    graph = build.graph
    out, grad = build.stored("input", problem.result), build.stored("input", problem.result)
    statistics = graph.tensor("input", FLOAT32, build.rows)
    query_grad, key_grad, value_grad, *bias_grad = (build.stored("output", each) for each in gradients)

    overlap = graph.reduction(build.virtual(build.rows), ReduceTensorOp.ADD, build.apply(Mode.MUL, grad, out))
    mean = graph.pointwise(graph.tensor("scratch", FLOAT32, build.rows), Mode.MUL, overlap, build.scalar())
    weights = build.apply(Mode.EXP, build.causal(build.apply(Mode.SUB, build.scores(), statistics)))
    build.for_keys(value_grad, build.dropped(weights), grad)

    x = graph.matmul(build.virtual(build.square), grad, build.value)
    if build.boost is not None:
        x = build.apply(Mode.MUL, x, build.kept)
    x = build.apply(Mode.MUL, build.apply(Mode.SUB, x, mean), weights)
    if build.boost is not None:
        x = build.apply(Mode.MUL, x, build.boost)
    for each in bias_grad:
        graph.reduction(each, ReduceTensorOp.ADD, x)
    x = build.apply(Mode.MUL, x, build.scale)
    build.for_keys(key_grad, x, build.query)

    key = build.transposed(build.key, FLOAT32)
    if atomic:
        total = graph.matmul(graph.tensor("scratch", FLOAT32, query_grad.shape), x, key)
        graph.pointwise(query_grad, Mode.IDENTITY, total)
    else:
        graph.matmul(query_grad, x, key)
    return graph
