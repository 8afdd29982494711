"""Decoding a batch of JPEG files on an NVIDIA GPU: nvJPEG gives their components, and one kernel makes the pixels."""

import math
from typing import TYPE_CHECKING

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.exchange import card_of
from baracuda._array.host_copies import warn_of_host_work
from baracuda._array.transfer import upload
from baracuda._compiler.layout import intern
from baracuda._engine.engine import Engine
from baracuda.bindings.nvjpeg import Image
from baracuda.dtypes import UINT8
from baracuda.errors import FormatError
from baracuda.image._codecs import pillow
from baracuda.image._codecs.decoders import Job, decode_planes
from baracuda.image._codecs.library import with_room
from baracuda.image._codecs.markers import Frame
from baracuda.image._codecs.pictures import Picture
from baracuda.image._codecs.planes import Plane, assemble, lay_out
from baracuda.image._codecs.workers import in_groups

if TYPE_CHECKING:
    from baracuda._backends.cuda.card import Card

_ALIGNMENT = 256
_GROUP_PIXELS = 1 << 28  # which bounds the memory that the planes take, and nvJPEG's own
_LUMA_SAMPLINGS = {(1, 1), (1, 2), (2, 1), (2, 2), (1, 4), (2, 4)}


def decode_jpegs(engine: Engine, pictures: list[Picture]) -> dict[Picture, DeviceArray]:
    """Return an array for each. Those of a batch are views of one buffer, which later work takes as one input."""
    card = card_of(engine)
    assert card is not None
    refused: dict[Picture, str] = {}
    offsets: dict[Picture, int] = {}
    end = 0
    for picture in pictures:
        try:
            picture.check_scans()
        except FormatError as error:
            picture.source.blame(error)
            raise
        assert picture.jpeg
        if reason := picture.jpeg.unusual or _odd_sampling(picture.jpeg.frame):
            refused[picture] = reason
        else:
            offsets[picture] = start = -(-end // _ALIGNMENT) * _ALIGNMENT
            end = start + math.prod(picture.shape)

    arrays = {}
    if taken := list(offsets):
        sizes = [each.jpeg.frame.height * each.jpeg.frame.width for each in taken if each.jpeg]
        with engine.lock:
            block = engine.allocate(end)
            for group in in_groups(taken, sizes, _GROUP_PIXELS):
                refused |= dict.fromkeys(
                    _decode_group(engine, card, group, block.ptr, offsets), "was refused by nvJPEG"
                )
            whole = DeviceArray._over(intern(engine, UINT8, taken[0].shape if len(taken) == 1 else (end,)), block)
        if len(taken) == 1:
            arrays[taken[0]] = whole
        else:
            arrays = {each: whole._view(intern(engine, UINT8, each.shape), at) for each, at in offsets.items()}
    for picture, reason in refused.items():
        arrays[picture] = upload(picture.on_host(), engine)
        warn_of_host_work("image.decode", f"{str(picture.source) or 'the JPEG'} {reason}", "Pillow decodes such files")
    return arrays


def _odd_sampling(frame: Frame) -> str | None:
    first, *others = frame.sampling
    if (
        first in _LUMA_SAMPLINGS
        and all(each == (1, 1) for each in others[:2])
        and others[2:] in ([], [first], [(1, 1)])
    ):
        return None
    return f"has the sampling factors {frame.sampling}"


def _decode_group(
    engine: Engine, card: "Card", pictures: list[Picture], out: int, offsets: dict[Picture, int]
) -> list[Picture]:
    """Return those that nvJPEG refused."""
    layouts, end = [], 0
    for picture in pictures:
        assert picture.jpeg
        planes, end = lay_out(picture.jpeg.frame, end)
        layouts.append(planes)
    # A graph keeps the planes as they are now, as it does an upload, and makes the pixels of them at each replay.
    with card.aside():
        samples = card.allocate(end)
        jobs = [_job(picture, planes, samples.ptr) for picture, planes in zip(pictures, layouts, strict=True)]
        stream = card.stream
        with _counters.timed("kernel", "nvJPEG decode", stream=stream):
            failed = {id(job) for job in with_room(card.context, lambda: decode_planes(card.context, jobs, stream))}
        _counters.report("launches")
        _counters.report("transfer", sum([len(job.data) for job in jobs]))
    card.acquire(samples)
    assemble(card, out, samples.ptr, [(each, at, offsets[each]) for each, at in zip(pictures, layouts, strict=True)])
    return [picture for picture, job in zip(pictures, jobs, strict=True) if id(job) in failed]


def _job(picture: Picture, planes: list[Plane], samples: int) -> Job:
    assert picture.jpeg
    data = picture.data
    if picture.jpeg.tableless:
        data = data[:2] + pillow.standard_codes() + data[2:]
    image = Image(tuple([samples + each.start for each in planes]), tuple([each.pitch for each in planes]))
    return Job(data, picture.jpeg.frame, image)
