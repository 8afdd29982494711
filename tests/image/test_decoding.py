"""``decode``, ``read`` and ``info``, beside Pillow."""

import io
import struct
import subprocess
import sys
import threading
import warnings
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import ArgumentError, ArgumentTypeError, DTypeError, FormatError, LimitError, ShapeError
from baracuda.image._codecs import markers
from tests.image import jpeg_files as files
from tests.image.jpeg_files import Image, exif, kinds, saved, scene, shown

pytestmark = [pytest.mark.filterwarnings("error"), pytest.mark.usefixtures("first_warning")]


def assert_shows(array, expected, name=""):
    """On a GPU, each component may be off by one, as the standard allows of an inverse DCT. Colours add those up."""
    got = array.get()
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), name
    assert array.flags.c_contiguous
    difference = np.abs(got.astype(int) - expected)
    assert difference.max() <= (0 if array.device == "cpu" else 4), name
    assert difference.size < 500 or difference.mean() < 0.25, name


@pytest.mark.parametrize("kind", kinds())
def test_each_kind_of_jpeg_is_as_pillow_shows_it(device, kind):
    data = kinds()[kind]
    for mode in ("RGB", "L", "RGBA", "unchanged"):
        assert_shows(bc.image.decode(data, mode), shown(data, mode), mode)


@pytest.mark.gpu
@pytest.mark.parametrize("kernels_from", [0, 10**9])
def test_as_a_gpu_without_jpeg_engines_decodes(monkeypatch, kernels_from):
    from baracuda.image._codecs import decoders

    monkeypatch.setattr(decoders, "_has_engines", lambda context: False)
    monkeypatch.setattr(decoders, "_KERNELS_FROM", kernels_from)
    every = kinds() | {size: saved(scene(*size)) for size in ((1, 1), (3, 4), (700, 3), (600, 801))}
    for (kind, data), image in zip(every.items(), bc.image.decode(every.values(), device="cuda"), strict=True):
        assert_shows(image, shown(data), kind)


def test_a_batch_gives_the_bits_that_its_files_do_alone(device):
    batch = [*kinds().values(), saved(scene(), "PNG")]
    for data, image in zip(batch, bc.image.decode(batch), strict=True):
        assert image.device == device
        np.testing.assert_array_equal(image.get(), bc.image.decode(data).get())
    assert bc.image.decode([]) == []


@pytest.mark.parametrize("progressive", [False, True])
def test_tiny_odd_and_long_sizes(device, progressive):
    sizes = [(1, 1), (1, 9), (9, 1), (2, 2), (3, 4), (5, 5), (8, 8), (16, 16), (17, 33), (31, 15), (2, 700), (700, 3)]
    batch = [saved(scene(*size), subsampling=each, progressive=progressive) for size in sizes for each in range(3)]
    batch += [saved(scene(*size, 1), progressive=progressive) for size in sizes]
    for index, (data, image) in enumerate(zip(batch, bc.image.decode(batch), strict=True)):
        assert_shows(image, shown(data), index)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [(1201, 1603), (9, 65500), (65500, 9), (17, 16385)])
def test_large_files(size):
    pixels, inks = scene(*size), scene(*size, 4)
    batch = [saved(pixels), saved(pixels, progressive=True), saved(inks, mode="CMYK"), saved(pixels, keep_rgb=True)]
    batch += [saved(pixels, restart_marker_rows=2), files.from_planes(*size, [(2, 2), (1, 1), (1, 1)])[0]]
    for index, (data, image) in enumerate(zip(batch, bc.image.decode(batch, device="cuda"), strict=True)):
        assert_shows(image, shown(data), index)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_orientations_with_regions_and_layouts(device, format):
    batch = [saved(scene(), format, exif=exif(each, "<>"[each % 2])) for each in range(1, 9)]
    regions = [(each, 2 * each + 1, 20 + each, 21) for each in range(8)]
    wholes, parts = bc.image.decode(batch), bc.image.decode(batch, region=np.array(regions), layout="chw")
    for index, (data, (top, left, height, width)) in enumerate(zip(batch, regions, strict=True)):
        expected = shown(data)
        assert_shows(wholes[index], expected, index)
        assert_shows(parts[index], expected[top : top + height, left : left + width].transpose(2, 0, 1), index)
        assert bc.image.info(data)[1:3] == expected.shape[:2]
        assert bc.image.info(data).orientation == index + 1
        assert_shows(bc.image.decode(data, exif_transpose=False), shown(batch[0]), index)


def test_orientation_in_odd_places(device):
    plain = saved(scene())
    xmp = b'http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation="6"/>'
    as_long = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 4, 1, 8, 0)
    for notes, orientation in (([xmp], 6), ([xmp, exif(3)], 3), ([as_long], 8), ([exif(0)], 1), ([exif(9)], 1)):
        data = plain[:2] + b"".join(files.segment(files.APP1, each) for each in notes) + plain[2:]
        assert bc.image.info(data).orientation == orientation
        assert_shows(bc.image.decode(data), shown(data))
    for broken in (exif(6)[:20], b"Exif\0\0II*\0\xff\xff\xff\x7f", b"Exif\0\0II*\0\x08\0\0\0\xff\xff", b"Exif\0\0"):
        assert_shows(bc.image.decode(plain[:2] + files.segment(files.APP1, broken) + plain[2:]), shown(plain))
    png = saved(scene(), "PNG")
    late = png[:-12] + _chunk(b"eXIf", exif(6)[6:]) + png[-12:]
    assert bc.image.info(late)[1:3] == (67, 45)
    assert_shows(bc.image.decode(late), shown(late))


def _chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def test_other_formats_and_modes(device):
    palette = Image.fromarray(scene()).quantize(16)
    cases = [
        *((saved(scene(), each), "RGB") for each in ("PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "TGA")),
        (saved(scene(channels=1), "PNG"), "L"),
        (saved(scene(channels=1) > 99, "PNG"), "L"),
        (saved(scene(channels=2), "PNG"), "LA"),
        (saved(scene(channels=4), "PNG"), "RGBA"),
        (saved(scene(channels=4), "TIFF", "CMYK", compression="tiff_lzw"), "CMYK"),
        (saved(palette, "PNG"), "RGB"),
        (saved(palette, "PNG", transparency=3), "RGBA"),
        (saved(scene(channels=1).astype(np.float32) / 3, "TIFF"), "F"),
        (saved(scene(channels=1).astype(np.int32) - 30, "TIFF"), "I"),
    ]
    for data, stored in cases:
        described, whole = bc.image.info(data), shown(data, stored)
        assert described[1:6] == (45, 67, stored, np.atleast_3d(whole).shape[2], whole.dtype)
        np.testing.assert_array_equal(bc.image.decode(data, None).get(), whole, strict=True)
        for mode in ("RGB", "L", "RGBA"):
            np.testing.assert_array_equal(bc.image.decode(data, mode).get(), shown(data, mode), strict=True)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_16_bits_are_kept_or_scaled_and_never_clipped(format):
    deep = scene(channels=1).astype(np.uint16) * 256 + 77
    data = saved(deep, format)
    np.testing.assert_array_equal(bc.image.decode(data, "unchanged").get(), deep, strict=True)
    np.testing.assert_array_equal(bc.image.decode(data, "gray").get(), scene(channels=1), strict=True)
    assert bc.image.decode(data, "grey", layout="chw").shape == (1, 45, 67)


def test_every_kind_of_source(device, tmp_path):
    data, path = saved(scene()), tmp_path / "é.jpg"
    path.write_bytes(data)
    codes = np.frombuffer(data, np.uint8)
    moved = io.BytesIO(b"skip" + data)
    moved.seek(4)
    assert bc.image.info(moved) == bc.image.info(path) == ("JPEG", 45, 67, "RGB", 3, np.uint8, 1, False)
    with path.open("rb") as file:
        arrays = codes, codes[:, None], codes.repeat(2)[::2], bc.asarray(codes)
        for source in (data, bytearray(data), memoryview(data), path, str(path), file, moved, *arrays):
            assert_shows(bc.image.read(source), shown(data))
    for batch in ([path] * 70, (data, path), tmp_path.glob("*.jpg"), np.array([str(path)])):
        assert_shows(bc.image.read(batch)[-1], shown(data))
    assert bc.image.decode(bc.asarray(codes, device="cpu")).device == "cpu"
    assert bc.image.decode(data, device="cpu").device == "cpu"


def test_info_reads_a_long_header_and_no_pixels(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(saved(scene(), progressive=True, icc_profile=bytes(200_000))[:-500])
    absurd = files.claiming(kinds()["CMYK"], 60_000, 50_000)
    first, second = bc.image.info([path, absurd])
    assert (first.height, first.width, first.progressive) == (45, 67, True)
    assert (second.height, second.width, second.mode, second.channels) == (60_000, 50_000, "CMYK", 4)
    with pytest.raises(FormatError, match="image 1 of the batch"):
        bc.image.info([path, b"junk"])


def test_bad_arguments(tmp_path):
    data = saved(scene())
    for error, source, options in (
        (ArgumentTypeError, 3, {}),
        (ArgumentTypeError, [[data]], {}),
        (ArgumentTypeError, io.StringIO("text"), {}),
        (DTypeError, np.zeros(9), {}),
        (ShapeError, scene(), {}),
        (FileNotFoundError, tmp_path / "absent.jpg", {}),
        (ArgumentError, data, {"mode": "HSV"}),
        (ArgumentError, data, {"layout": "whc"}),
        (ArgumentError, data, {"max_pixels": -1}),
        (ArgumentTypeError, data, {"max_pixels": "many"}),
        (ArgumentError, data, {"region": (0, 0, 46, 67)}),
        (ArgumentError, data, {"region": (0, 1, 45, 67)}),
        (ArgumentError, data, {"region": (-1, 0, 4, 4)}),
        (ArgumentError, data, {"region": (0, 0, 0, 4)}),
        (ArgumentTypeError, data, {"region": (0, 0, 4.5, 4)}),
        (ArgumentTypeError, data, {"region": (0, 0, 4)}),
        (ArgumentError, [data] * 3, {"region": [(0, 0, 4, 4)] * 2}),
    ):
        with pytest.raises(error):
            bc.image.decode(source, **options)


@pytest.mark.parametrize("damage", files.damaged())
def test_a_damaged_jpeg_is_named_and_the_next_call_works(device, damage):
    good, bad = kinds()["4:2:0"], files.damaged()[damage]
    with pytest.raises(FormatError, match=r"^image 1 of the batch: ") as caught:
        bc.image.decode([good, bad, good])
    assert caught.value.index == 1
    assert_shows(bc.image.decode(good), shown(good))


def test_a_jpeg_that_ends_in_erased_flash_is_refused_in_a_few_steps(monkeypatch):
    monkeypatch.setattr(markers.Jpeg, "_drop", None)
    with pytest.raises(FormatError, match="cut short"):
        bc.image.decode(saved(scene())[:20] + b"\xff" * 100_000)


def test_unchecked_fields_are_kept_from_nvjpeg():
    plain, progressive = kinds()["4:2:0"], kinds()["progressive 4:2:0"]
    for data in (
        plain[:2] + files.segment(0xCC, b"\0\x10") + plain[2:],
        files.patched(progressive, files.SOS, 2, [0x0F]),
    ):
        (jpeg := markers.Jpeg(data)).check_scans()
        assert jpeg.unusual
        assert_shows(bc.image.decode(data, device="cpu"), shown(data))
    assert markers.Jpeg(plain[:2] + b"\xff\xc4\0\2\xff\xdb\0\2" + plain[2:]).check_scans() == plain


def test_a_region_of_device_scalars(device):
    assert bc.image.decode(saved(scene()), region=tuple(bc.asarray([1, 2, 3, 4]))).shape == (3, 4, 3)


def test_a_jpeg_cut_anywhere_is_an_error(device):
    for data in (saved(scene(9, 9)), saved(scene(9, 9), progressive=True, restart_marker_blocks=1)):
        for length in range(len(data)):
            with pytest.raises(FormatError):
                bc.image.decode(data[:length])


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM"])
def test_other_formats_cut_short_name_their_path(format, tmp_path):
    data = saved(scene(), format)
    for length in (10, 30, len(data) // 2):
        (path := tmp_path / "cut").write_bytes(data[:length])
        with warnings.catch_warnings(action="ignore"), pytest.raises(FormatError, match=f"^'{path}': "):
            bc.image.read(path)


def test_a_pngs_checksums_are_checked():
    data = bytearray(saved(scene(), "PNG"))
    data[-14] ^= 1
    with pytest.raises(FormatError, match="checksum"):
        bc.image.decode(data)


def decode_mutants(device):
    """JPEG has no checksum, so many of these decode. None may do anything else but raise a typed error."""
    errors = 0
    for seed, kind in enumerate(("4:2:0", "progressive 4:2:0", "restarts by rows", "CMYK")):
        for data in files.mutants(kinds()[kind], 100, seed):
            try:
                image = bc.image.decode(data, device=device)
            except (FormatError, LimitError):
                errors += 1
            else:
                # The JPEG engines leave an earlier file's pixels where they give up.
                bc.image.decode(saved(scene(seed=seed + 1)), device=device)
                np.testing.assert_array_equal(image.get(), bc.image.decode(data, device=device).get())
    assert errors > 40
    assert_shows(bc.image.decode(kinds()["4:2:0"], device=device), shown(kinds()["4:2:0"]))


def test_random_damage_on_the_cpu():
    decode_mutants("cpu")


@pytest.mark.gpu
def test_random_damage_kills_nothing_and_the_process_exits_cleanly():
    code = f"import atexit, {__name__} as t; t.decode_mutants('cuda'); atexit.register(t.decode_at_exit)"
    done = subprocess.run([sys.executable, "-Wignore", "-c", code], capture_output=True, text=True, timeout=40)
    assert (done.returncode, done.stdout) == (0, f"{len(kinds())}\n"), done.stderr
    assert "Error" not in done.stderr


def decode_at_exit():
    print(len(bc.image.decode(kinds().values(), device="cuda")))


def _png_claiming(height, width):
    data = saved(scene(), "PNG")
    return data[:8] + _chunk(b"IHDR", struct.pack(">II", width, height) + data[24:29]) + data[33:]


def test_absurd_sizes_are_refused_before_any_allocation(device):
    good = saved(scene())
    for data in (files.claiming(good, 65_535, 65_535), _png_claiming(2**31 - 1, 2**31 - 1), b"P5 99999 99999 255 "):
        with bc.profile() as profile, pytest.raises(LimitError, match=r"image 1 .* max_pixels="):
            bc.image.decode([good, data], region=(0, 0, 1, 1))
        assert profile.peak_bytes == 0
    with pytest.raises(LimitError):
        bc.image.decode(good, max_pixels=45 * 67 - 1)
    assert bc.image.decode(good, max_pixels=45 * 67).shape == bc.image.decode(good, max_pixels=None).shape


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "BMP", "GIF"])
def test_pillows_own_limit_is_neither_applied_nor_changed(format, monkeypatch):
    data = saved(scene(), format)
    expected = shown(data)[1:41, 2:62]
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert_shows(bc.image.decode(data, region=(1, 2, 40, 60), device="cpu"), expected)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_postscript_is_never_run():
    with pytest.raises(FormatError, match="any known format"):
        bc.image.decode(saved(scene(), "EPS"))


def test_what_nvjpeg_cannot_decode_is_pillows_with_one_warning(device):
    progressive, plain = kinds()["progressive 4:2:0"], kinds()["4:2:0"]
    batch = [
        plain,
        files.from_planes(45, 67, [(3, 1), (1, 1), (1, 1)])[0],
        files.patched(plain, files.SOS, 8, [0]),
        progressive[: progressive.rindex(b"\xff\xc4")] + files.EOI,
        saved(scene(), progressive=True, restart_marker_blocks=1),
        *(kinds()["restarts by rows"].replace(b"\xff\xd1", each + b"\xff\xd1") for each in (b"\xff", b"\0\0")),
    ]
    with warnings.catch_warnings(record=True, action="always") as caught:
        images = bc.image.decode(batch)
    assert [str(each.message)[:56] for each in caught] == (device != "cpu") * [
        "image.decode runs on the host, since image 1 of the batc"
    ]
    for data, image in zip(batch, images, strict=True):
        assert_shows(image, shown(data))


def test_threads_decode_at_once(device):
    batch = list(kinds().values())[:12]
    expected = [each.get() for each in bc.image.decode(batch)]
    with ThreadPoolExecutor(4) as pool:
        for images in pool.map(lambda _: bc.image.decode(batch, device=device), range(8)):
            assert all(np.array_equal(a.get(), b) for a, b in zip(images, expected, strict=True))


@pytest.mark.gpu
def test_streams_groups_and_a_released_pool(monkeypatch):
    from baracuda._engine.devices import get_engine
    from baracuda.image._codecs import decoders, gpu_decoding

    monkeypatch.setattr(decoders, "_PIXELS_PER_FEEDER", 1)
    monkeypatch.setattr(gpu_decoding, "_PART_FILES", 2)
    batch = list(kinds().values())
    with bc.cuda.Stream():
        images = bc.image.decode(batch, device="cuda")
    images[0] += 0
    get_engine("cuda").backend.gpu.release_memory()
    monkeypatch.setattr(gpu_decoding, "_GROUP_PIXELS", 10_000)
    monkeypatch.setattr(gpu_decoding, "_MEMORY_PER_GROUP_PIXEL", 1 << 60)
    monkeypatch.setattr(gpu_decoding, "_PINNED_BYTES", 0)
    for data, first, second in zip(batch, images, bc.image.decode(batch, device="cuda"), strict=True):
        assert_shows(first, shown(data))
        assert_shows(second, shown(data))


@pytest.mark.gpu
def test_parts_change_neither_bits_nor_errors(monkeypatch):
    from baracuda.image._codecs import decoders, gpu_decoding

    monkeypatch.setattr(decoders, "_PIXELS_PER_FEEDER", 1)
    good, threads = list(kinds().values()), threading.active_count()
    plain = kinds()["4:2:0"]
    cut, marked = plain[:-40] + files.EOI, plain[:-40] + b"\xff\x02" + plain[-40:]
    outcomes = []
    for first in (1000, 2):
        monkeypatch.setattr(gpu_decoding, "_PART_FILES", first)
        errors = []
        for batch in ([*good, cut], [cut, *good, cut], [*good[:9], cut, *good, marked]):
            with pytest.raises(FormatError) as caught:
                bc.image.decode(batch, device="cuda")
            errors.append(str(caught.value))
        outcomes.append((errors, [each.get().tobytes() for each in bc.image.decode(good, device="cuda")]))
    assert outcomes[0] == outcomes[1]
    assert threading.active_count() <= threads


@pytest.mark.gpu
def test_a_graph_keeps_the_file_as_it_does_an_upload():
    batch = [kinds()["4:2:0"], kinds()["progressive grey"]]
    total = bc.zeros((45, 67, 3), np.int32, device="cuda")
    graph = bc.cuda.Graph()
    with graph.capture():
        for image in bc.image.decode(batch, device="cuda"):
            total += image
    graph.launch()
    graph.launch()
    np.testing.assert_array_equal(total.get(), 2 * sum(each.get().astype(int) for each in bc.image.decode(batch)))
