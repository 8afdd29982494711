"""Cutting attention into blocks, each with a bounded number of scores."""

import itertools
from typing import NamedTuple

from baracuda._array.core import DeviceArray
from baracuda.dnn._attention.problem import Attention


class Block(NamedTuple):
    number: int
    queries: tuple[slice, slice, slice]  # of the batch, the heads and the rows
    keys: tuple[slice, slice, slice]

    def of_mask(self, mask: DeviceArray) -> DeviceArray:
        parts = zip((*self.queries, self.keys[2]), mask.shape, strict=True)
        return mask[tuple([part if n > 1 else slice(None) for part, n in parts])]


def cut(job: Attention, room: int, rows: int) -> list[Block]:
    """Return blocks of this many rows, and of at most ``room`` of the key's heads, counted over the batch, or one.

    A causal block leaves out the keys after its last query.
    """
    batch, heads, length, _ = job.query.shape
    _, key_heads, key_length, _ = job.key.shape
    group, room = heads // key_heads, max(1, room)
    spans = _spans(batch, max(1, room // key_heads)), _spans(key_heads, room), _spans(length, rows)
    blocks = []
    for number, (items, shared, own) in enumerate(itertools.product(*spans)):
        seen = slice(min(own.stop, key_length) if job.is_causal else key_length)
        queries = items, slice(shared.start * group, shared.stop * group), own
        blocks.append(Block(number, queries, (items, shared, seen)))
    return blocks


def _spans(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
