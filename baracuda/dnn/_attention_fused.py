"""Attention on cuDNN's fused kernels, which never store the scores: what they take, and laying operands out."""

import functools
import math
from typing import NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, copy, full
from baracuda._compiler.layout import Layout, intern
from baracuda._routines.arguments import CACHE_SIZE
from baracuda._routines.searching import where
from baracuda.bindings import cudnn
from baracuda.dnn._attention_graphs import Problem, backward_graph, forward_graph, scalars
from baracuda.dnn._attention_problem import Attention, dense_like
from baracuda.dnn._execution import Executable, forbidden_notes, has_cudnn, is_aligned
from baracuda.dnn._operations import OperationGraph
from baracuda.dnn._options import Options, get_options
from baracuda.dtypes import BOOL, INT64
from baracuda.errors import CudnnError

_PLANS_KEPT = 256
_STEP = 8  # rows begin at multiples of this many elements
_WIDEST = 256
_MOST_BLOCKS = 65535  # the batch and the heads are axes of a grid
# Earlier releases have known faults in these kernels, and need a padding mask for most lengths.
_OLDEST_VERSION = 91600
_STRICT = Options(deterministic=True)


def _rounded(n: int) -> int:
    return n + -n % _STEP


@functools.lru_cache(CACHE_SIZE)
def _readable(layout: Layout, aligned: bool) -> Layout:
    """Return the layout itself if the kernels read it in place, or else that of a copy, with zeros to fill its rows."""
    dense = dense_like(layout, _rounded(layout.shape[3]))
    steps = [stride for n, stride in zip(layout.shape[:3], layout.strides, strict=False) if n > 1]
    fits = layout.shape == dense.shape and layout.strides[3] == 1 and all(s > 0 and not s % _STEP for s in steps)
    if not (fits and aligned):
        return dense
    # cuDNN checks the stride of an axis of length 1 as it does the others.
    span = max(layout.high // layout.dtype.itemsize, dense.size)
    strides = [stride if n > 1 else _rounded(span) for n, stride in zip(layout.shape, layout.strides, strict=True)]
    return dense if layout.same_elements(dense) else layout.restride(layout.shape, tuple(strides))


def _laid_out(x: DeviceArray, layout: Layout) -> DeviceArray:
    """``Executable`` makes the copies that need no padding."""
    if x.shape == layout.shape:
        return x
    whole = full(layout, 0)
    assign(whole[..., : x.shape[3]], x)
    return whole


def _trimmed(x: DeviceArray, columns: int) -> DeviceArray:
    return x if x.shape[3] == columns else copy(x[..., :columns])


def _unrepeated(mask: DeviceArray) -> DeviceArray:
    """Undo any broadcasting, which the kernels do for themselves."""
    layout = mask._layout
    shape = tuple([n if stride else 1 for n, stride in zip(layout.shape, layout.strides, strict=True)])
    return mask if shape == layout.shape else mask._view(layout.restride(shape, layout.strides))


def _describe(job: Attention) -> Problem | None:
    """Return what cuDNN would be asked, or None if it is known to have no kernel."""
    query, key, value = job.query, job.key, job.value
    engine = query._layout.engine
    if query.dtype.itemsize != 2 or not has_cudnn(engine):
        return None
    if max(query.shape[3], value.shape[3]) > _WIDEST or max(query.shape[:2]) > _MOST_BLOCKS or key.shape[2] == 1:
        return None
    if not query.shape[3] or job.dropout_p == 1 or not 0 < job.scale < math.inf:
        return None
    if cudnn.library().cudnnGetVersion() < _OLDEST_VERSION:
        return None
    q, k, v = (_readable(each._layout, is_aligned(each)) for each in (query, key, value))
    bias = None
    if job.mask is not None:
        dtype = query.dtype if job.mask.dtype == BOOL else job.mask.dtype
        bias = intern(engine, dtype, (*_unrepeated(job.mask).shape[:3], key.shape[2]))
    return Problem(q, k, v, bias, dense_like(q, v.shape[3]), job.is_causal, job.dropout_p)


def _planned(problem: Problem, graph: OperationGraph, options: Options) -> Executable | None:
    try:
        return Executable(problem.query.engine, graph, forbidden_notes(options), options.autotune)
    except CudnnError:
        return None


@functools.lru_cache(_PLANS_KEPT)
def _forward_plan(problem: Problem, statistics: bool, options: Options) -> Executable | None:
    return _planned(problem, forward_graph(problem, statistics), options)


@functools.lru_cache(_PLANS_KEPT)
def _backward_plan(problem: Problem, of_mask: bool, options: Options) -> Executable | None:
    gradients = [dense_like(each, each.shape[3]) for each in (problem.query, problem.key, problem.value)]
    if of_mask and problem.bias is not None:
        gradients.append(problem.bias)
    graph = backward_graph(problem, tuple(gradients), atomic=not (options.deterministic or of_mask))
    return _planned(problem, graph, options)


def _for_backward(job: Attention, problem: Problem, of_mask: bool, options: Options) -> Executable | None:
    if of_mask and job.mask is not None and problem.bias is not None and job.mask.shape[:3] != problem.bias.shape[:3]:
        return None
    return _backward_plan(problem, of_mask, options)


def _problem(job: Attention) -> Problem | None:
    """cuDNN's dropout is not the array code's, so with dropout both passes are fused, or neither is."""
    problem = _describe(job)
    if problem is None or not job.dropout_p:
        return problem
    of_mask = job.mask is not None and job.mask.dtype != BOOL
    return problem if _forward_plan(problem, True, _STRICT) and _for_backward(job, problem, of_mask, _STRICT) else None


def _inputs(job: Attention, problem: Problem) -> list[DeviceArray]:
    inputs = [
        _laid_out(job.query, problem.query),
        _laid_out(job.key, problem.key).mT,
        _laid_out(job.value, problem.value),
    ]
    if job.mask is not None:
        mask = _unrepeated(job.mask)
        inputs.append(copy(where(mask, 0.0, -math.inf), problem.bias) if mask.dtype == BOOL else mask)
    if job.seed is not None:
        one = intern(problem.query.engine, INT64, (1, 1, 1, 1))
        inputs += [copy(job.seed, one), full(one, 0)]
    return inputs


class Known(NamedTuple):
    """What the backward kernels need from the forward one."""

    result: DeviceArray
    statistics: DeviceArray


def forward(job: Attention, save: bool) -> tuple[DeviceArray, Known | None] | None:
    """Return the result, and with ``save`` what ``backward`` takes; or None if cuDNN has no kernel."""
    problem, statistics = _problem(job), save or bool(job.dropout_p)
    plan = problem and _forward_plan(problem, statistics, get_options())
    if problem is None or plan is None:
        return None
    outputs = plan(_inputs(job, problem), scalars(problem, job.scale, backward=False))
    return _trimmed(outputs[0], job.value.shape[3]), Known(*outputs) if save else None


def backward(job: Attention, grad: DeviceArray, of_mask: bool, known: Known | None) -> list[DeviceArray] | None:
    """Return the gradients of the query, key and value, and the mask's if asked; or None if cuDNN has no kernel."""
    problem = _problem(job)
    if problem is None:
        return None
    plan = _for_backward(job, problem, of_mask, get_options()) or _for_backward(job, problem, of_mask, _STRICT)
    if plan is None:
        return None
    known = known or (forward(job, True) or (None, None))[1]
    if known is None:
        return None
    query, key, value, *others = _inputs(job, problem)
    inputs = query, key, value.mT, *others, known.result, _laid_out(grad, problem.result), known.statistics
    gradients = plan(inputs, scalars(problem, job.scale, backward=True))
    widths = (each.shape[3] for each in (job.query, job.key, job.value))
    return [*map(_trimmed, gradients, widths), *gradients[3:]]
