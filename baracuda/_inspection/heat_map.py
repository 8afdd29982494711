"""A matrix as a picture, with a legend."""

import base64
import struct
import zlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from baracuda._inspection import display
from baracuda._inspection.display import tag, text

Colour = tuple[int, int, int]

# Both get steadily lighter towards one place, so they read in grey too.
_RISING: list[Colour] = [(38, 30, 96), (48, 92, 150), (36, 148, 146), (112, 196, 100), (248, 230, 80)]
_SIGNED: list[Colour] = [(36, 84, 168), (128, 172, 220), (240, 238, 234), (238, 150, 112), (176, 36, 44)]
_LEVELS = 253  # a palette has 256 places, and the last three are these
_SPECIALS: tuple[tuple[str, Callable[..., Any], Colour], ...] = (
    ("nan", np.isnan, (128, 128, 128)),
    ("inf", np.isposinf, (255, 64, 220)),
    ("-inf", np.isneginf, (0, 0, 0)),
)
_SIDE, _SHORT_SIDE, _MAX_CELL = 224, 128, 32  # in pixels


class _Scale(NamedTuple):
    low: float
    high: float
    colours: list[Colour]


def heat_map(sample: np.ndarray, shape: tuple[int, int]) -> str:
    """``sample`` is evenly taken from a matrix of this shape."""
    with np.errstate(all="ignore"):
        values = np.abs(sample.astype(np.complex128)) if sample.dtype.kind == "c" else sample.astype(np.float64)
        finite = np.isfinite(values)
        scale = _scale(values[finite])
        levels = _levels(np.where(finite, values, scale.low), scale)

    keys = []
    if sample.dtype.kind == "b":
        levels = sample.astype(np.uint8) * (_LEVELS - 1)
        keys = [_swatch(_RISING[0], "False"), _swatch(_RISING[-1], "True")]
    elif scale.low < scale.high:
        keys = [_ramp(scale, sample.dtype.kind in "iu")]
    elif finite.any():
        keys = [_swatch(_RISING[2], _number(scale.low, sample.dtype.kind in "iu"))]
    for number, (name, matches, colour) in enumerate(_SPECIALS):
        if (found := matches(values)).any():
            levels[found] = _LEVELS + number
            keys.append(_swatch(colour, name))

    cell = min(_MAX_CELL, _SIDE / max(shape))
    # Cells are square, unless that would make a long, thin picture.
    height, width = (round(max(cell * n, min(_SHORT_SIDE, _MAX_CELL * n))) for n in shape)
    image = base64.b64encode(_png(levels, _palette(scale.colours))).decode()
    style = f"display:block;margin:0;width:{width}px;height:{height}px;image-rendering:pixelated;outline:{display.RULE}"
    captions = ["absolute values"] * (sample.dtype.kind == "c")
    if sample.shape != shape:
        captions.append("a sample of {} by {}".format(*sample.shape))
    legend = tag("div", "".join(keys), "display:flex;flex-wrap:wrap;gap:2px 12px;margin-top:6px;font-size:12px")
    picture = f'<img alt="heat map" style="{style}" src="data:image/png;base64,{image}"/>'
    caption = display.note(", ".join(captions)) if captions else ""
    return tag("div", picture + legend + caption, f"max-width:{_SIDE + 40}px;padding:1px")


def _scale(finite: np.ndarray) -> _Scale:
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    # A few values just past zero do not make it the middle.
    if low < 0 < high and min(-low, high) >= max(-low, high) / 10:
        return _Scale(-max(-low, high), max(-low, high), _SIGNED)
    return _Scale(low, high, _RISING)


def _levels(values: np.ndarray, scale: _Scale) -> np.ndarray:
    if scale.low == scale.high:
        return np.full(values.shape, _LEVELS // 2, np.uint8)
    unit = max(abs(scale.low), abs(scale.high))  # the ends may be too far apart to subtract
    low, high = scale.low / unit, scale.high / unit
    return np.rint((values / unit - low) / (high - low) * (_LEVELS - 1)).astype(np.uint8)


def _palette(colours: list[Colour]) -> bytes:
    places = np.linspace(0, len(colours) - 1, _LEVELS)
    ramp = np.stack([np.interp(places, range(len(colours)), channel) for channel in zip(*colours, strict=True)], 1)
    return np.vstack([np.rint(ramp), [colour for *_, colour in _SPECIALS]]).astype(np.uint8).tobytes()


def _png(levels: np.ndarray, palette: bytes) -> bytes:
    height, width = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0)  # eight bits, from a palette
    rows = np.pad(levels, ((0, 0), (1, 0))).tobytes()  # each begins with its filter, which is none
    chunks = [b"IHDR" + header, b"PLTE" + palette, b"IDAT" + zlib.compress(rows), b"IEND"]
    framed = [struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks]
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _number(value: float, whole: bool, digits: int = 3) -> str:
    return f"{value:.0f}" if whole and abs(value) < 1e9 else f"{value:.{digits}g}"


def _chip(background: str, width: int) -> str:
    return tag("span", "", f"display:inline-block;width:{width}px;height:10px;{background};outline:{display.RULE}")


def _key(*parts: str) -> str:
    return tag("span", "".join(parts), "display:inline-flex;align-items:center;gap:5px;white-space:nowrap")


def _swatch(colour: Colour, label: str) -> str:
    return _key(_chip(f"background:rgb{colour}", 10), text(label))


def _ramp(scale: _Scale, whole: bool) -> str:
    digits = next((n for n in range(3, 17) if f"{scale.low:.{n}g}" != f"{scale.high:.{n}g}"), 17)
    stops = ",".join(f"rgb{colour}" for colour in scale.colours)
    bar = _chip(f"background:linear-gradient(90deg,{stops})", 96)
    return _key(_number(scale.low, whole, digits), bar, _number(scale.high, whole, digits))
