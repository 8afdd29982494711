"""``bc.compress`` on a GPU, beside the CPU's libraries on one core: ``python -m tests.benchmarks.compression``.

The GPU's data starts and ends on the GPU, and its times include every check. The CPU's starts and ends on the host.
"""

import time
import zlib

import numpy as np

import baracuda as bc
from tests.benchmarks.rows import Row, despite_failures, median_seconds, show
from tests.compress import peers

MEBIBYTES = 256
SAMPLE = 4 << 20  # what the CPU is timed on. The whole is this again and again, further apart than any codec looks
PAGE = 1 << 16
UNIT = "ms"


def samples():
    steps = np.random.default_rng(0).poisson(3, SAMPLE // 4)
    return {"text": np.frombuffer(peers.text(SAMPLE), np.uint8), "int32": steps.cumsum().astype(np.int32)}


def _on_gpu(function):
    return 1e3 * median_seconds(lambda: (function(), bc.synchronize()), least=2)


def _on_cpu(function):
    """Return its result, and the time that it would take for the whole."""
    start = time.perf_counter()
    result = function()
    return result, 1e3 * (time.perf_counter() - start) * (MEBIBYTES << 20) / SAMPLE


def _whole(sample):
    return bc.tile(bc.asarray(sample), (MEBIBYTES << 20) // SAMPLE)


def _one_buffer(case):
    codec, kind, sample = case
    whole, data = _whole(sample), sample.tobytes()
    packed = bc.compress.compress(whole, codec)
    assert bool((bc.compress.decompress(packed, codec, dtype=whole.dtype) == whole).all())
    writing = {"baracuda": _on_gpu(lambda: bc.compress.compress(whole, codec))}
    reading = {"baracuda": _on_gpu(lambda: bc.compress.decompress(packed, codec))}
    size = {"baracuda": packed.size / 2**20}
    if codec in peers.WRITERS:
        theirs, writing["one core"] = _on_cpu(lambda: peers.WRITERS[codec](data))
        _, reading["one core"] = _on_cpu(lambda: peers.READERS[codec](theirs, SAMPLE))
        size["one core"] = len(theirs) * MEBIBYTES / SAMPLE
    name = f"{codec}, {MEBIBYTES} MiB of {kind}"
    yield Row(f"{name}: compress", UNIT, writing)
    yield Row(f"{name}: decompress", UNIT, reading)
    yield Row(f"{name}: compressed size", "MiB", size)


def _pages(codec):
    """Many short buffers that the CPU's library wrote, as in a Parquet file or a Zarr array."""
    data = peers.text(SAMPLE)
    pages = [peers.WRITERS[codec](data[at : at + PAGE]) for at in range(0, SAMPLE, PAGE)]
    batch = [bc.asarray(np.frombuffer(each, np.uint8)) for each in pages] * ((MEBIBYTES << 20) // SAMPLE)
    assert bc.compress.decompress_batch(batch, codec)[-1].get().tobytes() == data[-PAGE:]
    ours = _on_gpu(lambda: bc.compress.decompress_batch(batch, codec))
    _, theirs = _on_cpu(lambda: [peers.READERS[codec](each, PAGE) for each in pages])
    yield Row(f"{codec}, {len(batch):,} pages of 64 KiB: decompress", UNIT, {"baracuda": ours, "one core": theirs})


def rows():
    data = samples()
    whole = _whole(data["text"])
    _, theirs = _on_cpu(lambda: zlib.crc32(data["text"]))
    yield Row(
        f"crc32, {MEBIBYTES} MiB", UNIT, {"baracuda": _on_gpu(lambda: bc.compress.crc32(whole)), "one core": theirs}
    )
    cases = [(codec, "text", data["text"]) for codec in ("lz4", "snappy", "zstd", "gzip", "gdeflate", "ans")]
    cases += [(codec, "int32", data["int32"]) for codec in ("bitcomp", "cascaded")]
    yield from despite_failures(_one_buffer, cases)
    yield from despite_failures(_pages, ("lz4_block", "snappy", "zstd", "zlib"))


if __name__ == "__main__":
    show(rows())
