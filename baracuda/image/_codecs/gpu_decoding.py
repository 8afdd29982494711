"""Decoding a batch of JPEG files on an NVIDIA GPU: nvJPEG gives their components, and one kernel makes the pixels."""

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._array.host_copies import warn_of_host_work
from baracuda._backends.protocol import Block
from baracuda._compiler.layout import intern
from baracuda._driver.device import Context
from baracuda._driver.libraries import per_device
from baracuda._driver.pinned import PinnedBlock
from baracuda._engine.engine import Engine
from baracuda._workers import in_groups
from baracuda.bindings.nvjpeg import Image, library
from baracuda.dtypes import UINT8
from baracuda.errors import FormatError, OutOfMemoryError
from baracuda.image._codecs.codes import HostMemory, Verdict, judge, ordinary_memory
from baracuda.image._codecs.decoders import Job, decode_planes
from baracuda.image._codecs.library import MOST_PIXELS, with_room
from baracuda.image._codecs.markers import Jpeg
from baracuda.image._codecs.pictures import Picture, decode_on_host
from baracuda.image._codecs.planes import Plane, assemble, lay_out

if TYPE_CHECKING:
    from baracuda._backends.cuda.card import Card
    from baracuda._backends.cuda.gpu import Gpu

_ALIGNMENT = 256
# A group bounds the memory of the planes, and at five pixels for each byte, that of the files. The JPEG engines stand
# idle between groups, so a large card has larger ones.
_GROUP_PIXELS, _MEMORY_PER_GROUP_PIXEL = 1 << 28, 64
_PART_FILES, _PART_BYTES = 128, 48 << 20  # a part of a group is checked at once
_PINNED_BYTES = 1 << 26  # the most that is kept. A larger file goes through ordinary memory
_SUBSAMPLINGS = {(1, 1), (1, 2), (2, 1), (2, 2), (1, 4), (2, 4)}  # pixels down and across to a sample of colour
_DAMAGE = {
    Verdict.BAD_CODE: "the JPEG is corrupt: its data has an impossible code",
    Verdict.CUT_SHORT: "the JPEG is corrupt or cut short: its data ends before its last pixel",
    Verdict.BAD_MARKER: "the JPEG is corrupt: there is a marker inside its data",
}


def decode_jpegs(engine: Engine, pictures: list[Picture]) -> dict[Picture, DeviceArray]:
    """Return an array for each. Those of a batch are views of one buffer, which later work takes as one input."""
    card = card_of(engine)
    assert card is not None
    library()  # so that its absence is an error whatever the files are
    jpegs = {picture: picture.check_scans(hasty=True) for picture in pictures}
    sizes = [max(each.frame.height * each.frame.width, 5 * len(each.data)) for each in jpegs.values()]
    offsets, end = {}, 0
    for picture in pictures:
        offsets[picture] = start = -(-end // _ALIGNMENT) * _ALIGNMENT
        end = start + math.prod(picture.shape)
    refused: dict[Picture, str] = {}
    with engine.lock:
        block = engine.allocate(end)
        for group in in_groups(pictures, sizes, max(_GROUP_PIXELS, card.total_memory // _MEMORY_PER_GROUP_PIXEL)):
            # A graph keeps the planes as they are now, as it does an upload, and makes pixels of them at each replay.
            with card.aside():
                parts, left = with_room(
                    card.context, functools.partial(_decode_group, card, {each: jpegs[each] for each in group})
                )
            refused |= left
            while parts:
                samples, layouts = parts.pop()
                card.acquire(samples)
                assemble(
                    card, block.ptr, samples.ptr, [(each, planes, offsets[each]) for each, planes in layouts.items()]
                )
        whole = DeviceArray._over(intern(engine, UINT8, pictures[0].shape if len(pictures) == 1 else (end,)), block)
    if len(pictures) == 1:
        arrays = {pictures[0]: whole}
    else:
        arrays = {each: whole._view(intern(engine, UINT8, each.shape), at) for each, at in offsets.items()}
    if refused:
        arrays |= decode_on_host(engine, list(refused))
        picture, reason = next(iter(refused.items()))
        warn_of_host_work("image.decode", f"{str(picture.source) or 'the JPEG'} {reason}", "Pillow decodes such files")
    return arrays


class _Staging:
    """Pinned memory that grows to fit. An upload for each file would take longer than decoding them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._memory = ordinary_memory(0)

    def __call__(self, nbytes: int) -> np.ndarray:
        if len(self._memory) < nbytes <= _PINNED_BYTES:
            with contextlib.suppress(OutOfMemoryError):
                self._memory = np.asarray(PinnedBlock(self._context, 1 << max(nbytes - 1, 1 << 20).bit_length()))
        return self._memory if nbytes <= len(self._memory) else ordinary_memory(nbytes)


_staging_of = per_device(_Staging, 1)


def screen(gpu: "Gpu", jpegs: dict[Picture, Jpeg], host_memory: HostMemory = ordinary_memory) -> dict[Picture, str]:
    """Raise if a hastily checked file is damaged. Return those that nvJPEG should not see, with the reasons."""
    verdicts = dict(zip(jpegs, judge(gpu, list(jpegs.values()), host_memory), strict=True))
    # The marker may be the file's true end, which phones follow with a depth map or a video.
    again = {each: each.check_scans() for each, verdict in verdicts.items() if verdict == Verdict.BAD_MARKER}
    usual = {each: jpeg for each, jpeg in again.items() if not jpeg.unusual}
    verdicts |= dict.fromkeys(again, 0) | dict(zip(usual, judge(gpu, list(usual.values()), host_memory), strict=True))
    reasons = {}
    for picture, jpeg in (jpegs | again).items():
        if (verdict := verdicts[picture]) > Verdict.STRAY_BYTES:
            raise picture.source.blame(FormatError(_DAMAGE[Verdict(verdict)]))
        if verdict:
            reasons[picture] = "has stray bytes before a restart marker"
        elif jpeg.frame.height * jpeg.frame.width > MOST_PIXELS:
            reasons[picture] = f"has more than {MOST_PIXELS:,} pixels"
        elif reason := jpeg.unusual or _odd_sampling(jpeg.frame.sampling):
            reasons[picture] = reason
    return reasons


@functools.lru_cache(64)
def _odd_sampling(sampling: tuple[tuple[int, int], ...]) -> str | None:
    if len(sampling) == 1:
        return None
    luma, blue, red, *black = sampling
    if blue == red and black in ([], [luma], [blue]) and (luma[0] / blue[0], luma[1] / blue[1]) in _SUBSAMPLINGS:
        return None
    return f"has the sampling factors {sampling}"


class _Part(NamedTuple):
    samples: Block
    layouts: dict[Picture, list[Plane]]  # where in that each picture's planes are


def _decode_group(card: "Card", jpegs: dict[Picture, Jpeg]) -> tuple[list[_Part], dict[Picture, str]]:
    """Return the decoded planes, and the pictures that are left to Pillow, with the reasons."""
    parts: list[_Part] = []  # which keeps their memory for as long as nvJPEG may write to it
    refused: dict[Picture, str] = {}
    jobs: dict[Picture, Job] = {}
    staging = _staging_of(card.context)()

    def screened() -> Iterator[list[Job]]:
        for pictures in _in_parts(jpegs):
            try:
                refused.update(screen(card, {each: jpegs[each] for each in pictures}, staging))
            except FormatError:
                if len(pictures) < len(jpegs):  # which of several damaged files is named must not depend on the parts
                    screen(card, jpegs, staging)
                raise
            layouts, end = {}, 0
            for picture in pictures:
                if picture not in refused:
                    layouts[picture], end = lay_out(jpegs[picture].frame, end)
            if not layouts:
                continue
            parts.append(_Part(samples := card.allocate(end), layouts))
            card.stream.synchronize()  # nvJPEG has streams of its own, and work on ours may still use this memory
            for picture, planes in layouts.items():
                jobs[picture] = Job(picture.data, jpegs[picture].frame, _addresses(planes, samples.ptr))
            yield [jobs[each] for each in layouts]

    with _counters.timed("kernel", "nvJPEG decode", stream=card.stream):
        failed = {id(job) for job in decode_planes(card.context, [each.frame for each in jpegs.values()], screened())}
    if jobs:
        _counters.report("launches")
        _counters.report("transfer", sum([len(job.data) for job in jobs.values()]))
    return parts, refused | {picture: "was refused by nvJPEG" for picture, job in jobs.items() if id(job) in failed}


def _in_parts(pictures: Iterable[Picture]) -> Iterator[list[Picture]]:
    """The JPEG engines decode one part while the next is checked. Smaller parts cost more for each file."""
    left = list(pictures)
    while left:
        # A few files at the end are not worth a check of their own.
        wanted = left[:_PART_FILES] if len(left) > _PART_FILES * 3 // 2 else left
        part = next(in_groups(wanted, [len(each.data) for each in wanted], _PART_BYTES))
        yield part
        left = left[len(part) :]


def _addresses(planes: list[Plane], samples: int) -> Image:
    return Image(tuple([samples + each.start for each in planes]), tuple([each.pitch for each in planes]))
