"""Attention in array code, a block of queries at a time, so that memory does not grow with the square of the length.

A block holds whole rows of scores. Its softmax is then an ordinary one, and the backward pass needs nothing from the
forward one.
"""

import math
from collections.abc import Callable

from baracuda._array import primitives
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import assign, blank, full
from baracuda._array.exchange import card_of
from baracuda._array.primitives import accumulator
from baracuda._compiler.layout import intern
from baracuda._routines import ufuncs
from baracuda._routines.arguments import layout_like
from baracuda._routines.searching import where
from baracuda.dnn._arguments import widen
from baracuda.dnn._attention.cuts import Block, cut
from baracuda.dnn._attention.problem import Attention, summed_to
from baracuda.dnn._masks import dropped
from baracuda.dnn._products import product
from baracuda.dtypes import BOOL

# The scores in a block. A GPU needs many to hide its launches, and a CPU gains from staying near its caches.
SCORES_ON_GPU = 1 << 26
SCORES_ON_CPU = 1 << 22
# A causal block skips the keys after its last query, so that shorter blocks do less work.
_CAUSAL_ROWS = 512


def _blocks(job: Attention) -> list[Block]:
    scores = SCORES_ON_CPU if card_of(job.result.engine) is None else SCORES_ON_GPU
    (_, heads, length, _), (_, key_heads, key_length, _) = job.query.shape, job.key.shape
    room = scores // (heads // key_heads * key_length)  # in rows of all the heads that share a key's
    rows = max(1, min(room, length, _CAUSAL_ROWS if job.is_causal else length))
    return cut(job, room // rows, rows)


def _grouped(x: DeviceArray, keys: DeviceArray) -> DeviceArray:
    """Make one matrix of the heads that share a key's head, so that a product with its transpose sums over them."""
    return x.reshape(*keys.shape[:2], x.shape[1] // keys.shape[1] * x.shape[2], x.shape[3])


def _times(job: Attention, x: DeviceArray, keys: DeviceArray) -> DeviceArray:
    """Multiply each head of ``x`` by its matrix in ``keys``."""
    return product(_grouped(x, keys), keys, job.tf32).reshape(*x.shape[:3], keys.shape[3])


def _weights(job: Attention, block: Block, query: DeviceArray, key: DeviceArray) -> DeviceArray:
    scores = _times(job, query, key.mT) * job.scale
    if job.mask is not None:
        mask = block.of_mask(job.mask)
        scores = where(mask, scores, -math.inf) if mask.dtype == BOOL else scores + widen(mask)
    if job.is_causal:
        engine, (rows, columns) = scores._layout.engine, scores.shape[2:]
        row = primitives.positions(engine, (rows, 1)) + block.queries[2].start
        scores = where(primitives.positions(engine, (columns,)) <= row, scores, -math.inf)
    # A row with nothing to attend to has weights of zero, as in PyTorch.
    peak = scores.max(3, keepdims=True)
    terms = ufuncs.exp(scores - where(peak == -math.inf, 0, peak))
    total = terms.sum(3, keepdims=True)
    return terms * where(total == 0, 0, 1 / total)


def _each_block(job: Attention, record: Callable[[Block], None]) -> None:
    """Launch between blocks. The planner would otherwise merge their loops, and hold all their scores at once."""
    engine = job.result.engine
    for block in _blocks(job):
        if block.number:
            with engine.lock:
                engine.flush()
        record(block)


def forward(job: Attention) -> DeviceArray:
    """Return the result, with four axes."""
    out = blank(job.result)
    query, key, value = widen(job.query), widen(job.key), widen(job.value)

    def record(block: Block) -> None:
        weights = _weights(job, block, query[block.queries], key[block.keys])
        weights = dropped(weights, job.dropout_p, job.seed, block.number)
        assign(out[block.queries], _times(job, weights, value[block.keys]))

    _each_block(job, record)
    return out


def backward(job: Attention, grad: DeviceArray, of_mask: bool) -> list[DeviceArray]:
    """Return the gradients of the query, key and value, and the mask's if asked. They may be wider than those."""
    wide = accumulator(grad.dtype)
    grad, queries, keys, values = map(widen, (grad, job.query, job.key, job.value))
    query_grad = blank(layout_like(job.query._layout, job.query.dtype, "K"))
    key_grad, value_grad = (full(layout_like(each._layout, wide, "K"), 0) for each in (keys, values))
    gradients = [query_grad, key_grad, value_grad]
    if of_mask and job.mask is not None:
        gradients.append(full(intern(grad._layout.engine, wide, job.mask.shape), 0))

    def record(block: Block) -> None:
        query, key, value, given = queries[block.queries], keys[block.keys], values[block.keys], grad[block.queries]
        weights = _weights(job, block, query, key)
        kept = dropped(weights, job.dropout_p, job.seed, block.number)
        _add(value_grad[block.keys], product(_grouped(kept, key).mT, _grouped(given, key), job.tf32))
        shares = kept * _times(job, given, value.mT)
        score_grad = shares - weights * shares.sum(3, keepdims=True)
        assign(query_grad[block.queries], _times(job, score_grad, key) * job.scale)
        _add(key_grad[block.keys], product(_grouped(score_grad, key).mT, _grouped(query, key), job.tf32) * job.scale)
        for mask_grad in map(block.of_mask, gradients[3:]):
            _add(mask_grad, summed_to(score_grad, mask_grad.shape))

    _each_block(job, record)
    return gradients


def _add(total: DeviceArray, term: DeviceArray) -> None:
    total += term
