"""From 256 JPEG files in memory to a normalized batch: ``python -m tests.benchmarks.photographs``.

The files are crops of scikit-learn's two sample photographs, rescaled to varied sizes, with a little grain so that
they compress as a camera's do. Each library decodes them, resizes them to 224 x 224 with antialiasing, and normalizes
them to planar float32. Pillow does so on one core, and is timed on a quarter of them.
"""

import io
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import baracuda as bc
from tests.benchmarks.rows import Row, median_seconds, show

COUNT = 256
SIZE = (224, 224)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LONG_SIDES = {"about 500 x 375": 500, "about 1,920 x 1,440": 1920}
TIMES_PILLOW = 5


def photographs(long_side, count=COUNT, seed=0, **options):
    """A quarter are upright, and as in ImageNet, both 4:2:0 and 4:4:4 are common."""
    from PIL import Image
    from sklearn.datasets import load_sample_images

    originals = [Image.fromarray(each) for each in load_sample_images().images]
    grain = Image.fromarray(np.random.default_rng(seed).integers(0, 256, (3 * long_side // 2,) * 2 + (3,), np.uint8))

    def make(index):
        rng = np.random.default_rng([seed, index])
        original = originals[index % len(originals)]
        share = rng.uniform(0.6, 1, 2)
        corner = rng.uniform(0, 1 - share)
        box = np.concatenate([corner * original.size, (corner + share) * original.size])
        long = int(long_side * rng.uniform(0.75, 1.25))
        size = (long, int(long * rng.uniform(0.65, 0.85)))[:: -1 if index % 4 == 3 else 1]
        image = original.resize(size, Image.Resampling.BILINEAR, tuple(box))
        image = Image.blend(image, grain.crop((0, 0, *size)), 0.05)
        settings = {"quality": int(rng.integers(80, 96)), "subsampling": 2 * (index % 3 > 0)}
        image.save(file := io.BytesIO(), "JPEG", **settings | options)
        return file.getvalue()

    with ThreadPoolExecutor() as pool:
        return list(pool.map(make, range(count)))


def with_baracuda(files):
    def run():
        batch = bc.image.resize(bc.image.decode(files), SIZE, antialias=True)
        batch = bc.image.normalize(batch, MEAN, STD, scale=1 / 255, out_layout="chw")
        bc.synchronize()
        return batch

    return run


def with_torchvision(files):
    import torch
    from torchvision.io import ImageReadMode, decode_jpeg
    from torchvision.transforms.v2 import functional

    tensors = [torch.frombuffer(bytearray(each), dtype=torch.uint8) for each in files]

    def run():
        images = decode_jpeg(tensors, ImageReadMode.RGB, device="cuda")
        batch = torch.stack([functional.resize(each, SIZE, antialias=True) for each in images])
        batch = functional.normalize(functional.to_dtype(batch, torch.float32, scale=True), MEAN, STD, inplace=True)
        torch.cuda.synchronize()
        return batch

    return run


def with_pillow(files):
    from PIL import Image

    scale, shift = np.float32(1 / 255 / np.array(STD))[:, None, None], np.float32(np.divide(MEAN, STD))[:, None, None]

    def run():
        batch = np.empty((len(files), 3, *SIZE), np.float32)
        for out, data in zip(batch, files, strict=True):
            image = Image.open(io.BytesIO(data)).resize(SIZE[::-1], Image.Resampling.BILINEAR)
            np.multiply(np.asarray(image).transpose(2, 0, 1), scale, out=out)
            out -= shift
        return batch

    return run


def rows():
    for name, long_side in LONG_SIDES.items():
        files = photographs(long_side)
        ours, theirs = with_baracuda(files), with_torchvision(files)
        start = time.perf_counter()
        expected = with_pillow(files[: COUNT // 4])()
        pillow = 4e3 * (time.perf_counter() - start)
        assert np.abs(ours()[: COUNT // 4].get() - expected).max() < 4 / 255 / min(STD)
        for _ in range(3):  # nvJPEG's memory grows over the first calls
            ours(), theirs()
        times = {"baracuda": 1e3 * median_seconds(ours, 0.3), "torchvision": 1e3 * median_seconds(theirs, 0.3)}
        limit = min(times["torchvision"], pillow / TIMES_PILLOW)
        yield Row(f"{COUNT} photographs, {name}", "ms", times | {"pillow": pillow}, limit)


if __name__ == "__main__":
    show(rows())
