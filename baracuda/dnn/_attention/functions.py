"""Scaled dot-product attention, and the choice between cuDNN's fused kernels and array code."""

import math
from collections.abc import Collection, Sequence
from itertools import zip_longest
from types import NoneType
from typing import Any, NamedTuple

from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import full
from baracuda._compiler.layout import intern
from baracuda._routines.arguments import as_flag
from baracuda._routines.conversion import beside
from baracuda.dnn._arguments import as_floats, as_gradient, as_number, as_skipped, narrow
from baracuda.dnn._attention import blocks, fused
from baracuda.dnn._attention.problem import Attention, Shapes, dense_like, shapes
from baracuda.dnn._masks import draw_key, fixed_seed
from baracuda.dnn._results import owning
from baracuda.dnn._saved import Saved, recall
from baracuda.dnn._shortcuts import Results, repeated
from baracuda.dtypes import BOOL

_ARRAYS = ("query", "key", "value", "attn_mask")


class _Call(NamedTuple):
    arrays: Sequence[DeviceArray]  # as they were given
    shapes: Shapes
    job: Attention

    @property
    def settings(self) -> tuple[Any, ...]:
        return "scaled_dot_product_attention", self.job.scale, self.job.is_causal, self.job.dropout_p

    @property
    def is_empty(self) -> bool:
        return not (self.job.result.size and self.job.key.shape[2])


def _checked(
    query: Any, key: Any, value: Any, mask: Any, dropout_p: Any, is_causal: Any, scale: Any, enable_gqa: Any, tf32: Any
) -> _Call:
    if mask is not None and query is not None:
        mask = beside(mask, query, key, value)
        query = beside(query, mask)
    arrays = as_floats(query=query, key=key, value=value, required=3)
    layouts = [each._layout for each in arrays]
    found = shapes(*layouts, None if mask is None else mask._layout, as_flag(enable_gqa, "enable_gqa"))
    arrays += [] if mask is None else [mask]
    query, key, value, *masks = (spread.of(each) for spread, each in zip(found.spreads, arrays, strict=True))
    job = Attention(
        query,
        key,
        value,
        masks[0] if masks else None,
        dense_like(query._layout, value.shape[3]),
        1 / math.sqrt(query.shape[3] or 1) if scale is None else as_number(scale, "scale"),
        as_flag(is_causal, "is_causal"),
        as_number(dropout_p, "dropout_p", 0, 1),
        None,
        as_flag(tf32, "tf32") or query.dtype.itemsize == 2,
    )
    return _Call(arrays, found, job)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    seed: Any = None,
    tf32: bool = False,
    save: bool = False,
) -> Any:
    """Return ``softmax(query @ key.mT * scale + attn_mask) @ value``, without storing all the scores.

    The shapes are (..., L, E), (..., S, E) and (..., S, Ev), and the leading axes broadcast. With ``enable_gqa`` the
    key and value may have fewer heads, the third axis from the end, each of which serves a run of the query's.

    ``attn_mask`` broadcasts to (..., L, S). A boolean one is true where attention is allowed. With ``is_causal``, query
    ``i`` also sees only the keys up to ``i``. A query that sees no key gives zeros. ``scale`` defaults to ``E**-0.5``.

    ``seed`` is an integer or a generator, for dropout. ``tf32`` lets a GPU round the operands of float32 products to
    11 bits. With ``save``, return the result and what the backward pass can use.
    """
    arrays, settings = (query, key, value, attn_mask), (dropout_p, is_causal, scale, enable_gqa, tf32)
    # A small fused kernel takes less time than checking its arguments does.
    is_plain = not save and type(dropout_p) in (int, float) and not dropout_p and type(scale) in (NoneType, float)
    if is_plain and type(query) is DeviceArray and fused.takes_dtype(query):
        return repeated(_alone, arrays, settings)[0]
    return _forward(_checked(*arrays, *settings), seed, save)


def _alone(*arguments: Any) -> Results:
    return (owning(_forward(_checked(*arguments), None, False)),)


def _forward(call: _Call, seed: Any, save: bool) -> Any:
    job = call.job
    if job.dropout_p:
        job = job._replace(seed=draw_key(job.result.engine, seed))
    if call.is_empty:
        out, known = full(job.result, 0), None
    else:
        out, known = fused.forward(job, save) or (blocks.forward(job), None)
    if out.shape != call.shapes.result:
        out = out.reshape(call.shapes.result)
    if not save:
        return out
    return out, Saved(call.settings, call.arrays, known or (), job.seed, [] if known is None else [known.result])


def scaled_dot_product_attention_backward(
    grad: Any,
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    seed: Any = None,
    tf32: bool = False,
    saved: Saved | None = None,
    skip: str | Collection[str] = (),
) -> tuple[DeviceArray | None, ...]:
    """Return the gradients of the query, the key, the value and the mask, with None for those that ``skip`` names.

    The last is also None unless the mask is floating. It is costly, so pass ``skip="attn_mask"`` for a fixed mask.
    Dropout needs ``saved``, or the forward pass's integer ``seed``.
    """
    call = _checked(query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa, tf32)
    skip = as_skipped(skip, _ARRAYS)
    job, engine, known = call.job, call.job.result.engine, None
    grad = as_gradient(grad, call.shapes.result, job.query)
    if grad.shape != job.result.shape:
        grad = grad.reshape(job.result.shape)
    if saved is not None:
        work, dropout_key = recall(saved, call.settings, call.arrays)
        job, known = job._replace(seed=dropout_key), fused.Known(*work) if work else None
    elif job.dropout_p:
        job = job._replace(seed=draw_key(engine, fixed_seed(seed)))
    of_mask = "attn_mask" not in skip and job.mask is not None and job.mask.dtype != BOOL

    if call.is_empty:
        found = [full(intern(engine, each.dtype, each.shape), 0) for each in call.arrays[: 3 + of_mask]]
    else:
        spread_out = fused.backward(job, grad, of_mask, known) or blocks.backward(job, grad, of_mask)
        found = [
            narrow(spread.gradient(each), given.dtype)
            for each, spread, given in zip(spread_out, call.shapes.spreads, call.arrays, strict=False)
        ]
    return tuple([None if name in skip else each for name, each in zip_longest(_ARRAYS, found)])
