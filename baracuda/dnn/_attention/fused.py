"""Attention on cuDNN's fused kernels: what they take, and laying operands out."""

import functools
import math
from typing import NamedTuple

import numpy as np

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, copy, full
from baracuda._array.operands import is_aligned
from baracuda._array.primitives import conformed
from baracuda._compiler.layout import Layout, intern
from baracuda._rounding import round_up
from baracuda._routines.arguments import CACHE_SIZE, with_length
from baracuda._routines.searching import where
from baracuda.bindings import cudnn
from baracuda.dnn._arguments import widen
from baracuda.dnn._attention.cuts import Block, cut
from baracuda.dnn._attention.graphs import Problem, backward_graph, forward_graph, scalars
from baracuda.dnn._attention.problem import Attention, dense_like, summed_to
from baracuda.dnn._cudnn.execution import Executable, forbidden_notes, has_cudnn
from baracuda.dnn._cudnn.operations import ALIGNMENT, OperationGraph
from baracuda.dnn._options import Options, get_options
from baracuda.dtypes import BOOL, FLOAT32, INT64
from baracuda.errors import CudnnError

# To be deterministic, or to give the mask's gradient, a backward kernel stores two bytes for each score.
# Small pieces are slow: at length 8192 on an H200, half of this took a fifth longer, and an eighth twice as long.
STORED_SCORES = 1 << 30
_MEMORY_SHARE = 16  # a card's bytes for each score that is stored
# Past 2**31 elements in an operand, it gives wrong gradients and no error. This keeps its float32 sums to 2**31 bytes.
MOST_ELEMENTS = 1 << 29
_PLANS_KEPT = 256
_STEP = 8  # rows begin at multiples of this many elements
_MOST_BLOCKS = 65535  # the batch and the heads are axes of a grid
# Earlier releases have known faults in these kernels, and need a padding mask for most lengths.
_OLDEST_VERSION = 91600
# A row that is wholly masked by a number such as -1e9 has lost its sum in the rounding of its statistic, and would have
# weights far above one. With zero for that, its weights vanish. Some engines need the same for a row of -inf.
_LOWEST_STATISTIC = -(2.0**20)
_STRICT = Options(deterministic=True)


@functools.lru_cache(CACHE_SIZE)
def _readable(layout: Layout, aligned: bool) -> Layout:
    """Return the layout itself if the kernels read it in place, or else that of a copy, with zeros to fill its rows."""
    dense = dense_like(layout, round_up(layout.shape[3], _STEP))
    steps = [stride for n, stride in zip(layout.shape[:3], layout.strides, strict=False) if n > 1]
    fits = layout.shape == dense.shape and layout.strides[3] == 1 and all(s > 0 and not s % _STEP for s in steps)
    if not (fits and aligned and layout.high < 1 << 32):
        return dense
    # cuDNN checks the stride of an axis of length 1 as it does the others.
    span = max(layout.high // layout.dtype.itemsize, dense.size)
    strides = [
        stride if n > 1 else round_up(span, _STEP) for n, stride in zip(layout.shape, layout.strides, strict=True)
    ]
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


def _describe(job: Attention) -> Problem:
    query, key, value = job.query, job.key, job.value
    q, k, v = (_readable(each._layout, is_aligned(each, ALIGNMENT)) for each in (query, key, value))
    bias = None
    if job.mask is not None:
        dtype = query.dtype if job.mask.dtype == BOOL else job.mask.dtype
        bias = intern(job.result.engine, dtype, (*_unrepeated(job.mask).shape[:3], key.shape[2]))
        # A backward kernel accepts a bias of one row, and then reads past it. With a stride of zero it does not.
        if bias.shape[2] != query.shape[2]:
            bias = bias.restride(with_length(bias.shape, 2, query.shape[2]), with_length(bias.strides, 2, 0))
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
        gradients.append(intern(problem.bias.engine, problem.query.dtype, problem.bias.shape))
    graph = backward_graph(problem, tuple(gradients), atomic=not (options.deterministic or of_mask))
    return _planned(problem, graph, options)


def _for_backward(job: Attention, problem: Problem, of_mask: bool, options: Options) -> Executable | None:
    if of_mask and job.mask is not None and job.mask.shape[:2] != _unrepeated(job.mask).shape[:2]:
        return None
    # Only a piece with one of the key's heads, which cannot be cut, is this large.
    if _group_elements(job) > MOST_ELEMENTS or (of_mask and problem.bias is not None and problem.bias.size >= 1 << 31):
        return None
    return _backward_plan(problem, of_mask, options)


def _bias(mask: DeviceArray, layout: Layout) -> DeviceArray:
    stored = intern(layout.engine, layout.dtype, with_length(mask.shape, 3, layout.shape[3]))
    if mask.dtype == BOOL:
        return copy(where(mask, np.float32(0), np.float32(-np.inf)), stored)._view(layout)
    return conformed(mask, stored, ALIGNMENT)._view(layout)


def _inputs(job: Attention, problem: Problem) -> list[DeviceArray]:
    inputs = [
        _laid_out(job.query, problem.query),
        _laid_out(job.key, problem.key).mT,
        _laid_out(job.value, problem.value),
    ]
    if job.mask is not None and problem.bias is not None:
        inputs.append(_bias(_unrepeated(job.mask), problem.bias))
    if job.seed is not None:
        one = intern(problem.query.engine, INT64, (1, 1, 1, 1))
        inputs += [copy(job.seed, one), full(one, 0)]
    return inputs


class Known(NamedTuple):
    """What the backward kernels need from the forward one."""

    result: DeviceArray
    statistics: DeviceArray


def _forward(job: Attention, problem: Problem, statistics: bool) -> list[DeviceArray] | None:
    plan = _forward_plan(problem, statistics, get_options())
    return None if plan is None else plan(_inputs(job, problem), scalars(problem, job.scale, backward=False))


def _backward(job: Attention, grad: DeviceArray, of_mask: bool, known: Known) -> list[DeviceArray] | None:
    problem = _describe(job)
    plan = _for_backward(job, problem, of_mask, get_options()) or _for_backward(job, problem, of_mask, _STRICT)
    if plan is None:
        return None
    query, key, value, *others = _inputs(job, problem)
    statistics = known.statistics
    if job.mask is not None:
        statistics = where(statistics > _LOWEST_STATISTIC, statistics, 0)
    inputs = query, key, value.mT, *others, known.result, _laid_out(grad, problem.result), statistics
    gradients = plan(inputs, scalars(problem, job.scale, backward=True))
    widths = (each.shape[3] for each in (job.query, job.key, job.value))
    of_masks = [summed_to(gradients[3], job.mask.shape)] if of_mask and job.mask is not None else []
    return [*map(_trimmed, gradients, widths), *of_masks]


def _group_elements(job: Attention) -> int:
    """Return the most elements in any operand for one of the key's heads, whose gradient cuDNN may hold once a head."""
    (_, heads, length, width), (_, key_heads, key_length, value_width) = job.query.shape, job.value.shape
    return heads // key_heads * max(length, key_length) * round_up(max(width, value_width), _STEP)


def _pieces(job: Attention, stores_scores: bool = True) -> list[tuple[Block, Attention]]:
    """Cut along the batch and the heads, to keep a backward kernel within bounds. Return nothing if it already is."""
    (batch, heads, length, _), (_, key_heads, key_length, _) = job.query.shape, job.key.shape
    room = MOST_ELEMENTS // _group_elements(job)
    if stores_scores:
        scores = min(STORED_SCORES, job.result.engine.backend.total_memory // _MEMORY_SHARE)
        room = min(room, scores // (heads // key_heads * length * key_length))
    if batch * key_heads <= max(room, 1):
        return []
    return [
        (
            block,
            job._replace(
                query=job.query[block.queries],
                key=job.key[block.keys],
                value=job.value[block.keys],
                mask=None if job.mask is None else block.of_mask(job.mask),
                seed=None if job.seed is None else job.seed + block.number,
            ),
        )
        for block in cut(job._replace(is_causal=False), room, length)
    ]


def takes_dtype(query: DeviceArray) -> bool:
    """Whether cuDNN has any fused kernel for this dtype and device."""
    return query._layout.dtype.itemsize == 2 and has_cudnn(query._layout.engine)


def _takes(job: Attention) -> bool:
    """Whether to ask cuDNN at all."""
    query, key = job.query, job.key
    if not takes_dtype(query):
        return False
    if max(query.shape[:2]) > _MOST_BLOCKS or key.shape[2] == 1:
        return False
    if not query.shape[3] or job.dropout_p == 1 or not 0 < job.scale < math.inf:
        return False
    if cudnn.library().cudnnGetVersion() < _OLDEST_VERSION:
        return False
    # cuDNN's dropout is not the array code's, so both passes must be fused, whatever the options, or neither.
    return not job.dropout_p or all(map(_has_both_passes, [piece for _, piece in _pieces(job)] or [job]))


def _has_both_passes(job: Attention) -> bool:
    problem, of_mask = _describe(job), job.mask is not None and job.mask.dtype != BOOL
    return bool(_forward_plan(problem, True, _STRICT) and _for_backward(job, problem, of_mask, _STRICT))


def _outputs(job: Attention, statistics: bool) -> list[DeviceArray] | None:
    """Dropout depends on a score's place in its piece, so it makes this pass take the backward one's pieces."""
    problem = _describe(job)
    if not job.dropout_p or not (pieces := _pieces(job)):
        return _forward(job, problem, statistics or bool(job.dropout_p))
    outputs = [blank(problem.result), blank(intern(job.result.engine, FLOAT32, (*job.result.shape[:3], 1)))]
    for block, piece in pieces:
        parts = _forward(piece, _describe(piece), True)
        if parts is None:
            return None
        for whole, part in zip(outputs, parts, strict=True):
            assign(whole[block.queries], part)
    return outputs


def forward(job: Attention, save: bool) -> tuple[DeviceArray, Known | None] | None:
    """Return the result, and with ``save`` what ``backward`` takes; or None if cuDNN has no kernel."""
    outputs = _outputs(job, save) if _takes(job) else None
    if outputs is None:
        return None
    return _trimmed(outputs[0], job.value.shape[3]), Known(*outputs) if save else None


def backward(job: Attention, grad: DeviceArray, of_mask: bool, known: Known | None) -> list[DeviceArray] | None:
    """Return the gradients of the query, key and value, and the mask's if asked; or None if cuDNN has no kernel."""
    outputs = (known or _outputs(job, True)) if _takes(job) else None
    if outputs is None:
        return None
    pieces = _pieces(job, bool(job.dropout_p) or of_mask or get_options().deterministic)
    if not pieces:
        return _backward(job, grad, of_mask, Known(*outputs))
    gradients = [blank(dense_like(each._layout, each.shape[3])) for each in (job.query, job.key, job.value)]
    if of_mask and job.mask is not None:
        gradients.append(full(intern(job.result.engine, FLOAT32, job.mask.shape), 0))
    for block, piece in pieces:
        parts = _backward(piece, grad[block.queries], of_mask, Known(*[each[block.queries] for each in outputs]))
        if parts is None:
            return None
        for whole, place, part in zip(gradients, (block.queries, block.keys, block.keys), parts, strict=False):
            assign(whole[place], part)
        for total in map(block.of_mask, gradients[3:]):
            total += widen(parts[3])
    return gradients
