"""Makes JPEG files of every kind, and damages them."""

import functools
import io
import struct

import numpy as np
import pytest

Image = pytest.importorskip("PIL.Image")
ImageOps = pytest.importorskip("PIL.ImageOps")

SOF0, DHT, SOS, DQT, DRI, APP0, APP1, APP14 = 0xC0, 0xC4, 0xDA, 0xDB, 0xDD, 0xE0, 0xE1, 0xEE
EOI = b"\xff\xd9"


def scene(height=45, width=67, channels=3, seed=0):
    """Saturated patches with sharp edges, which show up the upsampling of colour, under waves and noise."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((height, width))
    patches = rng.choice([20, 90, 235], (height // 11 + 1, width // 7 + 1, channels))[y // 11, x // 7]
    pixels = patches + 15 * np.sin(x / 3 + y / 5)[..., None] + rng.normal(0, 4, patches.shape)
    return pixels.clip(0, 255).astype(np.uint8).reshape(patches.shape[: 2 + (channels > 1)])


def saved(pixels, format="JPEG", mode=None, **options):
    image = Image.fromarray(pixels) if isinstance(pixels, np.ndarray) else pixels
    if mode:
        image = Image.frombytes(mode, image.size, image.tobytes())
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def shown(data, mode="RGB"):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    return np.asarray(image if mode == "unchanged" else image.convert(mode))


def exif(orientation, endian="<"):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x010F], tags[0x0112] = "a maker", orientation
    return tags.tobytes()


def segment(marker, body):
    return struct.pack(">BBH", 255, marker, len(body) + 2) + body


def span(data, marker):
    """Return where the first segment of this kind begins and ends."""
    start = 2
    while True:
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if data[start + 1] == marker:
            return start, end
        start = end


def patched(data, marker, offset, new):
    """Overwrite bytes in the body of the first segment of this kind."""
    at = span(data, marker)[0] + 4 + offset
    return data[:at] + bytes(new) + data[at + len(new) :]


def without(data, marker):
    start, end = span(data, marker)
    return data[:start] + data[end:]


def claiming(data, height, width):
    return patched(data, SOF0, 1, struct.pack(">HH", height, width))


def adobe(transform):
    return segment(APP14, b"Adobe\0\x64\0\0\0\0" + bytes([transform]))


def from_planes(height, width, sampling, notes=b"", names=b"\1\2\3\4", seed=0):
    """Return a file with a scan for each component, which may have any (down, across) factors, and its planes.

    Such a scan is that of a grey file, so Pillow gives the planes exactly.
    """
    down, across = np.max(sampling, axis=0)
    sizes = [(-(-height * v // down), -(-width * h // across)) for v, h in sampling]
    greys = [saved(scene(*size, 1, seed + index), quality=90) for index, size in enumerate(sizes)]
    components = b"".join(bytes([name, h << 4 | v, 0]) for name, (v, h) in zip(names, sampling, strict=False))
    first = greys[0]
    data = b"\xff\xd8" + notes + first[slice(*span(first, DQT))]
    data += segment(SOF0, struct.pack(">BHHB", 8, height, width, len(sampling)) + components)
    data += first[span(first, DHT)[0] : span(first, SOS)[0]]
    for name, grey in zip(names, greys, strict=False):
        data += segment(SOS, bytes([1, name, 0, 0, 63, 0])) + grey[span(grey, SOS)[1] : -2]
    return data + EOI, [shown(each, "L") for each in greys]


def one_scan(height, width, sampling):
    """Return a file of one scan with any factors, by relabelling a grey one that has as many blocks."""
    down, across = np.max(sampling, axis=0)
    blocks = -(-height // (8 * down)) * -(-width // (8 * across)) * sum(v * h for v, h in sampling)
    pixels = scene(8, 8 * blocks, 1).reshape(8, blocks, 8) / 2
    # Components add up the differences between the blocks' means, which must not drift out of range.
    grey = saved((pixels - pixels.mean((0, 2), keepdims=True) + 128.5).astype(np.uint8).reshape(8, -1), quality=90)
    components = b"".join(bytes([name, h << 4 | v, 0]) for name, (v, h) in enumerate(sampling, 1))
    frame, scan = span(grey, SOF0), span(grey, SOS)
    data = grey[: frame[0]] + segment(SOF0, struct.pack(">BHHB", 8, height, width, 3) + components)
    return data + grey[frame[1] : scan[0]] + segment(SOS, bytes([3, 1, 0, 2, 0, 3, 0, 0, 63, 0])) + grey[scan[1] :]


@functools.cache
def kinds():
    """A file of each kind that nvJPEG should decode."""
    colour, grey, inks = scene(), scene(channels=1), scene(channels=4)
    files = {}
    for progressive, prefix in ((False, ""), (True, "progressive ")):
        save = functools.partial(saved, progressive=progressive, quality=90)
        files |= {f"{prefix}{each}": save(colour, subsampling=each) for each in ("4:4:4", "4:2:2", "4:2:0")}
        files[f"{prefix}grey"] = save(grey)
        files[f"{prefix}CMYK"] = cmyk = save(inks, mode="CMYK")
        files[f"{prefix}YCCK"] = patched(cmyk, APP14, 11, [2])
        files[f"{prefix}RGB"] = save(colour, keep_rgb=True)
        files[f"{prefix}restarts by rows"] = save(colour, restart_marker_rows=1)
    files["restarts by blocks"] = saved(colour, restart_marker_blocks=1)
    plain, restarts = files["4:2:0"], files["restarts by blocks"]
    tableless = plain[: span(plain, DHT)[0]] + plain[span(plain, SOS)[0] :]
    end_of_tables = span(plain, DQT)[1]
    return files | {
        "4:4:0": one_scan(45, 67, [(2, 1), (1, 1), (1, 1)]),
        "4:1:1": one_scan(45, 67, [(1, 4), (1, 1), (1, 1)]),
        "FFmpeg's 4:2:2": one_scan(45, 67, [(2, 2), (2, 1), (2, 1)]),
        "FFmpeg's 4:4:4": one_scan(45, 67, [(2, 1)] * 3),
        "4:1:0 in one scan": one_scan(45, 67, [(2, 4), (1, 1), (1, 1)]),
        "4:1:0": from_planes(45, 67, [(2, 4), (1, 1), (1, 1)])[0],
        "a scan for each component": from_planes(45, 67, [(2, 2), (1, 1), (1, 1)])[0],
        "subsampled CMYK": saved(inks, mode="CMYK", subsampling=2),
        "Photoshop's YCCK": from_planes(45, 67, [(2, 2), (1, 1), (1, 1), (2, 2)], adobe(2))[0],
        "CMYK with no Adobe marker": without(files["CMYK"], APP14),
        "RGB by its names": without(files["RGB"], APP14),
        "grey with factors of two": patched(files["grey"], SOF0, 7, [0x22]),
        "optimized": saved(colour, optimize=True),
        "quality 1": saved(colour, quality=1),
        "quality 100": saved(colour, quality=100, subsampling=0),
        "16-bit tables": saved(colour, qtables=[[8] * 32 + [300] * 32] * 2),
        "no Huffman tables": tableless,
        "stray bytes between segments": plain[:end_of_tables] + b"\0\1\xff\xff" + plain[end_of_tables:],
        "stray bytes after the scan": plain[:-2] + bytes(9) + EOI,
        "padding before the end": restarts[:-2] + b"\xff\xff" + EOI,
        "a last restart marker": restarts[:-2] + b"\xff\xd6" + EOI,
        "another file after it": plain + files["grey"],
        "a thumbnail and a profile": saved(colour, comment=files["grey"], icc_profile=bytes(70_000)),
        "all grey": saved(np.full((45, 67, 3), 128, np.uint8)),
    }


@functools.cache
def damaged():
    """Files that must raise FormatError."""
    pixels = scene(96, 128)
    plain, progressive = saved(pixels, quality=90), saved(pixels, progressive=True)
    restarts = saved(pixels, restart_marker_rows=1)
    scan, middle = span(plain, SOS), len(plain) // 2
    second = progressive.index(b"\xff\xda", span(progressive, SOS)[1])
    return {
        "empty": b"",
        "text": b"<html>404</html>",
        "only a signature": plain[:3],
        "cut in the header": plain[:100],
        "cut after the header": plain[: scan[1]],
        "cut in half": plain[:middle],
        "cut by a byte": plain[:-1],
        "cut by its last marker": plain[:-2],
        "cut and padded": plain[:middle].ljust(len(plain), b"\0"),
        "cut and closed": plain[:middle] + EOI,
        "cut near the end and closed": plain[:-400] + EOI,
        "grey, cut and closed": saved(pixels[..., 0])[:1500] + EOI,
        "CMYK, cut and closed": saved(scene(96, 128, 4), mode="CMYK")[:4000] + EOI,
        "a piece missing": plain[:middle] + plain[middle + 1500 :],
        "no coded data": plain[: scan[1]] + EOI,
        "no image": plain[: scan[0]] + EOI,
        "progressive, cut": progressive[: len(progressive) // 2],
        "progressive, cut and closed": progressive[: second + 200] + EOI,
        "a scan repeated": progressive[:second] + progressive[span(progressive, SOS)[0] :],
        "restarts, cut and closed": restarts[: len(restarts) // 2] + EOI,
        "a restart marker missing": restarts.replace(b"\xff\xd2", b""),
        "a restart marker wrong": restarts.replace(b"\xff\xd2", b"\xff\xd5"),
        "a stray restart marker": plain[:middle] + b"\0\xff\xd0" + plain[middle:],
        "random bytes in the scan": plain[:1000] + np.random.default_rng(0).bytes(2000) + plain[3000:],
        "erased bytes in the scan": plain[:middle] + b"\xff" * 64 + b"\0" + plain[middle + 65 :],
        "another file in the scan": plain[:middle] + plain,
        "taller than its data": claiming(plain, 192, 128),
        "far larger than its data": claiming(plain, 12_000, 12_000),
        "no height": claiming(plain, 0, 128),
        "12 bits": patched(plain, SOF0, 0, [12]),
        "too many components": patched(plain, SOF0, 5, [9]),
        "sampling of zero": patched(plain, SOF0, 7, [0x02]),
        "sampling too great": patched(plain, SOF0, 7, [0x44]),
        "no frame": without(plain, SOF0),
        "two frames": plain[: scan[0]] + plain[slice(*span(plain, SOF0))] + plain[scan[0] :],
        "no quantization table": without(plain, DQT),
        "a quantization table's number": patched(plain, DQT, 0, [7]),
        "one Huffman table missing": without(plain, DHT),
        "too many short codes": patched(plain, DHT, 1, [3, 0, 3]),
        "too many symbols": patched(plain, DHT, 16, [255]),
        "a difference of 200 bits": patched(plain, DHT, 17, [200]),
        "an unknown component": patched(plain, SOS, 1, [9]),
        "an unknown table": patched(plain, SOS, 2, [0x33]),
        "an impossible band": patched(progressive, SOS, 7, [5, 99]),
        "a length of zero": patched(plain, DQT, -2, [0, 0]),
    }


def mutants(data, count, seed):
    """Yield copies with a few bytes changed, half of them in the header."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        changed = np.frombuffer(data, np.uint8).copy()
        places = rng.integers(2, span(data, SOS)[1] if index % 2 else len(data), rng.integers(1, 4))
        changed[places] = rng.integers(0, 256, len(places))
        yield changed.tobytes()
