"""``encode`` and ``write``, whose files Pillow reads."""

import io
import itertools

import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import ArgumentError, ArgumentTypeError, CaptureError, DTypeError, ShapeError
from tests.image.jpeg_files import Image, saved, scene, shown

pytestmark = pytest.mark.filterwarnings("error")


def _error(data, pixels):
    return np.sqrt(np.mean((shown(data, "unchanged").astype(float) - pixels) ** 2))


def assert_as_good_as_pillows(data, pixels, **options):
    theirs = saved(pixels, **options)
    ours, reference = (Image.open(io.BytesIO(each)) for each in (data, theirs))
    assert (ours.format, ours.mode, ours.size) == ("JPEG", reference.mode, reference.size)
    assert [each[1:3] for each in ours.layer] == [each[1:3] for each in reference.layer]
    assert ours.info.get("progressive") == reference.info.get("progressive")
    assert _error(data, pixels) <= 1.1 * _error(theirs, pixels) + 0.5
    if min(pixels.shape[:2]) >= 16:  # or most of each block is padding, which an encoder may fill as it likes
        assert len(data) <= 1.1 * len(theirs) + 500
    assert bc.image.decode(data, "unchanged").shape == pixels.shape


@pytest.mark.parametrize("subsampling", ["4:4:4", "4:2:2", "4:2:0"])
@pytest.mark.parametrize("coding", [{}, {"optimize": True}, {"progressive": True}], ids=str)
def test_jpeg_is_as_small_and_as_close_as_pillows(device, subsampling, coding):
    pixels = scene(99, 131)
    for quality in (1, 30, 75, 95, 100):
        options = {"quality": quality, "subsampling": subsampling, **coding}
        assert_as_good_as_pillows(bc.image.encode(pixels, **options), pixels, **options)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("size", [(1, 1), (1, 19), (19, 1), (7, 9), (16, 16), (45, 67), (2, 3001)], ids=str)
def test_grey_and_odd_sizes(device, size, channels, progressive):
    pixels = scene(*size, channels)
    assert_as_good_as_pillows(bc.image.encode(pixels, progressive=progressive), pixels, progressive=progressive)


@pytest.mark.parametrize("coding", [{}, {"optimize": True}, {"progressive": True}], ids=str)
def test_noise_outgrows_no_buffer(device, coding):
    noise = np.random.default_rng(0).integers(0, 2, (200, 300, 3), np.uint8) * 255
    assert _error(bc.image.encode(noise, quality=100, subsampling="444", **coding), noise) < 1.5


def test_layouts_views_and_pending_work_give_the_same_file(device):
    pixels = scene()
    x, expected = bc.asarray(pixels), bc.image.encode(pixels)
    padded, planar = bc.pad(x, ((1, 2), (3, 4), (0, 0))), bc.asarray(pixels.transpose(2, 0, 1).copy())
    for image, layout in (
        ((x + 1) - 1, "hwc"),
        (padded[1:-2, 3:-4], "hwc"),
        (bc.asarray(pixels[::-1, ::-1, ::-1].copy())[::-1, ::-1, ::-1], "hwc"),
        (bc.concatenate([x, x], axis=2)[..., 3:], "hwc"),
        (x.transpose(2, 0, 1), "chw"),
        (planar, "chw"),
        (planar[::-1].copy()[::-1], "chw"),
    ):
        assert bc.image.encode(image, layout=layout) == expected
    assert bc.image.encode(x[..., 1]) == bc.image.encode(pixels[..., 1:2].copy())


def test_batches_and_lists(device):
    batch = np.stack([scene(seed=seed) for seed in range(17)])
    assert bc.image.encode(batch) == [bc.image.encode(each) for each in batch]
    mixed = [scene(), scene(9, 5, 1), bc.asarray(scene(20, 30), device="cpu")]
    assert bc.image.encode(mixed, quality=50) == [bc.image.encode(each, quality=50) for each in mixed]
    assert bc.image.encode([]) == bc.image.encode(batch[:0]) == []


def test_lossless_formats_keep_every_bit(device):
    grey = scene(channels=1)
    cases = [*itertools.product(("png", ".tif"), [scene(channels=each) for each in (1, 2, 3, 4)]), ("BMP", scene())]
    cases += [("png", grey.astype(np.uint16) * 250), ("tiff", grey / np.float32(7)), ("tiff", grey - np.int32(99))]
    for format, pixels in cases:
        np.testing.assert_array_equal(bc.image.decode(bc.image.encode(pixels, format), None).get(), pixels, strict=True)
    np.testing.assert_array_equal(shown(bc.image.encode(scene(), "webp", lossless=True)), scene())
    np.testing.assert_array_equal(shown(bc.image.encode(grey > 99, "png"), "unchanged"), grey > 99)


def test_write_follows_extensions(device, tmp_path):
    pixels = scene()
    paths = [tmp_path / "a.JPG", str(tmp_path / "b.png"), tmp_path / "c.jpeg"]
    bc.image.write(paths, np.stack([pixels] * 3), quality=90)
    assert [each.format for each in bc.image.info(paths)] == ["JPEG", "PNG", "JPEG"]
    assert paths[0].read_bytes() == bc.image.encode(pixels, quality=90)
    bc.image.write(tmp_path / "d", pixels, "png")
    with (tmp_path / "e.png").open("wb") as file:
        bc.image.write(file, pixels)
    assert (tmp_path / "d").read_bytes() == (tmp_path / "e.png").read_bytes() == bc.image.encode(pixels, "png")
    bc.image.write(file := io.BytesIO(), pixels)
    assert file.getvalue() == bc.image.encode(pixels)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    resource = pytest.importorskip("resource")
    (path := tmp_path / "a.jpg").write_bytes(b"old")
    with pytest.raises(ShapeError, match=r"image 1 of the batch, .*b\.jpg"):
        bc.image.write([path, tmp_path / "b.jpg"], [scene(), scene(channels=4)])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    pixels = bc.asarray(scene(), device="cpu")
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            bc.image.write(path, pixels)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("a.jpg", b"old")]


def test_bad_arguments(tmp_path):
    pixels = scene()
    for error, image, options in (
        (DTypeError, pixels / 255, {}),
        (DTypeError, pixels.astype(np.uint16), {"format": "png"}),
        (DTypeError, pixels[..., 0].astype(np.int32), {"format": "png"}),
        (ShapeError, scene(channels=4), {}),
        (ShapeError, pixels, {"layout": "chw", "format": "png"}),
        (ShapeError, pixels[:0], {}),
        (ShapeError, [pixels[None]], {}),
        (ShapeError, np.zeros((1, 65_501), np.uint8), {}),
        (ArgumentError, pixels, {"quality": 0}),
        (ArgumentError, pixels, {"quality": 101}),
        (ArgumentTypeError, pixels, {"quality": 0.9}),
        (ArgumentError, pixels, {"subsampling": "4:1:1"}),
        (ArgumentTypeError, pixels, {"lossless": True}),
        (ArgumentTypeError, pixels, {"format": 90}),
        (ArgumentError, pixels, {"format": "docx"}),
        (ArgumentError, scene(channels=2), {"format": "bmp"}),
    ):
        with pytest.raises(error):
            bc.image.encode(image, **options)
    for error, file, image in (
        (ArgumentError, tmp_path / "bare", pixels),
        (ArgumentError, tmp_path / "a.jpg", [pixels] * 2),
        (ArgumentTypeError, pixels, tmp_path / "a.jpg"),
        (FileNotFoundError, tmp_path / "absent" / "a.jpg", pixels),
    ):
        with pytest.raises(error):
            bc.image.write(file, image)
    assert not list(tmp_path.iterdir())


@pytest.mark.gpu
def test_another_streams_image_is_waited_for_and_a_graph_refuses():
    pixels = scene(1500, 2000)
    with bc.cuda.Stream():
        x = bc.asarray(pixels, device="cuda")[::-1].copy()
    assert_as_good_as_pillows(bc.image.encode(x), pixels[::-1])
    with pytest.raises(CaptureError), bc.cuda.Graph().capture():
        bc.image.encode(x)
    assert_as_good_as_pillows(bc.image.encode(x), pixels[::-1])


@pytest.mark.gpu
def test_past_nvjpegs_size_pillow_works_and_warns(monkeypatch, first_warning):
    from baracuda.image._codecs import gpu_decoding, library

    for module in (library, gpu_decoding):
        monkeypatch.setattr(module, "MOST_PIXELS", 1000)
    with pytest.warns(UserWarning, match="image.encode runs on the host"):
        data = bc.image.encode(bc.asarray(scene(), device="cuda"))
    with pytest.warns(UserWarning, match="image.decode runs on the host"):
        np.testing.assert_array_equal(bc.image.decode(data, device="cuda").get(), shown(saved(scene())))
