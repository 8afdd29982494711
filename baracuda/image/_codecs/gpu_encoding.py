"""Encoding JPEG with nvJPEG."""

import ctypes
from collections.abc import Sequence
from typing import NamedTuple

from baracuda import _counters
from baracuda._array.core import DeviceArray
from baracuda._array.elementwise import copy
from baracuda._array.exchange import card_of
from baracuda._compiler.layout import intern
from baracuda._driver.device import Context
from baracuda._driver.libraries import per_device, runtime_stream
from baracuda._driver.stream import Stream
from baracuda._workers import share, threads_for
from baracuda.bindings.nvjpeg import Encoding, Image, InputFormat, Subsampling, check
from baracuda.image._codecs.library import Library, with_room

_ENCODING = "encoding JPEG"
_MOST_LANES = 4


class Settings(NamedTuple):
    quality: int
    subsampling: str
    progressive: bool
    optimize: bool


class _Source(NamedTuple):
    planes: Image
    format: InputFormat | None  # None is grey
    height: int
    width: int


class _Lane(NamedTuple):
    stream: Stream
    state: int
    parameters: int


def encode_jpegs(images: Sequence[DeviceArray], settings: Settings) -> list[bytes]:
    """Encode (H, W, C) arrays of uint8, with one or three channels, all on one GPU."""
    engine = images[0]._layout.engine
    card = card_of(engine)
    assert card is not None
    images = [_readable(each) for each in images]
    with engine.lock:
        if engine.capture is not None:
            raise engine.capture.refusal()
        engine.expose(list(dict.fromkeys(each._buffer for each in images)), writes=False)
        sources, stream = [_source(each) for each in images], card.activate()
        with _counters.timed("kernel", "nvJPEG encode", stream=stream):
            files = with_room(card.context, lambda: _encoder_of(card.context)().encode(sources, settings, stream))
    _counters.report("launches")
    _counters.report("transfer", sum(map(len, files)))
    return files


def _readable(image: DeviceArray) -> DeviceArray:
    """Return the image, or a copy, with rows of neighbouring pixels or of neighbouring samples of a plane."""
    layout = image._layout
    (_, width, channels), (row, column, channel) = layout.shape, layout.strides
    if (column == 1 or (column, channel) == (channels, 1)) and width * column <= row < 1 << 20:
        return image
    return copy(image, intern(layout.engine, layout.dtype, layout.shape))


def _source(image: DeviceArray) -> _Source:
    (height, width, channels), (row, column, channel) = image.shape, image._layout.strides
    address = image._address()
    if channels == 3 and column == 1:
        planes = Image(tuple([address + each * channel for each in range(3)]), (row,) * 3)
        return _Source(planes, InputFormat.RGB, height, width)
    return _Source(Image((address,), (row,)), InputFormat.RGBI if channels == 3 else None, height, width)


class _Encoder(Library):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._lanes: list[_Lane] = []

    def encode(self, sources: Sequence[_Source], settings: Settings, stream: Stream) -> list[bytes]:
        count = threads_for(len(sources) // 4, _MOST_LANES)
        while len(self._lanes) < count:
            own = self.make_stream()
            made = (self.make(kind, after=[runtime_stream(own)]) for kind in ("EncoderState", "EncoderParams"))
            self._lanes.append(_Lane(own, *made))
        lanes = self._lanes[:count]
        for lane in lanes:
            lane.stream.wait_stream(stream)
        return share(lambda source, thread: self._encode(lanes[thread], source, settings), sources, count)

    def _encode(self, lane: _Lane, source: _Source, settings: Settings) -> bytes:
        self.context.bind()
        calls, stream, parameters = self.calls, runtime_stream(lane.stream), lane.parameters
        subsampling = Subsampling["CSS_" + (settings.subsampling.replace(":", "") if source.format else "GRAY")]
        encoding = Encoding.PROGRESSIVE_DCT_HUFFMAN if settings.progressive else Encoding.BASELINE_DCT
        encode = calls.nvjpegEncodeImage if source.format else calls.nvjpegEncodeYUV
        what = source.planes, source.format or subsampling, source.width, source.height
        length = ctypes.c_size_t()
        try:
            check(
                calls.nvjpegEncoderParamsSetQuality(parameters, settings.quality, stream)
                or calls.nvjpegEncoderParamsSetEncoding(parameters, encoding, stream)
                or calls.nvjpegEncoderParamsSetOptimizedHuffman(parameters, settings.optimize, stream)
                or calls.nvjpegEncoderParamsSetSamplingFactors(parameters, subsampling, stream)
                or encode(self.handle, lane.state, parameters, *what, stream)
                or calls.nvjpegEncodeRetrieveBitstream(self.handle, lane.state, None, length, stream),
                _ENCODING,
            )
            lane.stream.synchronize()
            file = ctypes.create_string_buffer(length.value)
            check(calls.nvjpegEncodeRetrieveBitstream(self.handle, lane.state, file, length, stream), _ENCODING)
        finally:
            lane.stream.synchronize()
        return ctypes.string_at(file, length.value)


_encoder_of = per_device(_Encoder, 1)
