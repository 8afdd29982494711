"""A graph's replay against recording its steps again, and a pipeline on three streams against one."""

import functools

import numpy as np

import baracuda as bc
from tests.benchmarks.rows import Row, median_seconds, show

STEPS = 100
CHUNKS = 16
CHUNK = 1 << 21


def oscillate(x, v):
    v -= 0.01 * x
    x += 0.01 * v


def diffuse(x, v):
    x[1:-1] += 0.1 * (x[:-2] - 2 * x[1:-1] + x[2:])


def normalize(x, v):
    x += 0.01 * v
    x /= bc.sqrt((x * x).sum())


@functools.cache
def steps(step):
    """Return a function that replays the steps, and one that records them."""
    x, v = bc.linspace(0, 1, 1000, dtype=np.float32), bc.ones(1000, np.float32)
    stream = bc.cuda.Stream.default()

    def record():
        for _ in range(STEPS):
            step(x, v)

    for _ in range(6):  # until its plans are at their quickest
        record()
        stream.synchronize()
    graph = bc.cuda.Graph()
    with graph.capture():
        record()
    return lambda: (graph.launch(), stream.synchronize()), lambda: (record(), stream.synchronize())


@functools.cache
def pipeline():
    """Return a function that sends chunks up, through a kernel and down again, on the streams that it is given."""
    source, result = (bc.cuda.pinned_empty((CHUNKS, CHUNK), np.float32) for _ in range(2))
    source[...] = 1
    streams = [bc.cuda.Stream() for _ in range(3)]

    def run(count):
        for number in range(CHUNKS):
            with streams[number % count]:
                x = bc.cuda.upload(source[number])
                bc.cuda.download(bc.sqrt(x * x + 3), out=result[number])
        for stream in streams:
            stream.synchronize()

    for count in 1, 3, 1, 3:
        result[...] = 0
        run(count)
        assert result.min() == result.max() == 2
    return run


def warm(part=0, parts=1):
    for prepare in [pipeline, *[functools.partial(steps, each) for each in (oscillate, diffuse, normalize)]][
        part::parts
    ]:
        prepare()


def rows():
    for step in oscillate, diffuse, normalize:
        replay, record = (1e6 * median_seconds(each) for each in steps(step))
        yield Row(f"{STEPS} small steps: {step.__name__}", "µs", {"graph": replay, "recorded": record}, record / 5)
    three, one = (1e3 * median_seconds(functools.partial(pipeline(), count), 0.1) for count in (3, 1))
    yield Row(f"{CHUNKS} chunks of 8 MiB up and down", "ms", {"3 streams": three, "1 stream": one}, one / 1.5)


if __name__ == "__main__":
    show(rows())
