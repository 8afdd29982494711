"""A graph's replay against recording its steps again, and a pipeline on three streams against one."""

import functools
import itertools

import numpy as np

import baracuda as bc
from tests.benchmarks.rows import Row, median_seconds, show

STEPS = 100
CHUNKS = 32
CHUNK_MIB = (8, 32)  # the smaller takes about as long on the bus as its three calls do in Python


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
    """Return a function that replays the steps, and one that records them. Each has its own arrays."""
    plain, captured = ((bc.linspace(0, 1, 1000, dtype=np.float32), bc.ones(1000, np.float32)) for _ in range(2))
    stream = bc.cuda.Stream.default()

    def record(arrays=plain):
        for _ in range(STEPS):
            step(*arrays)

    for _ in range(12):  # until its plans are at their quickest
        record()
        stream.synchronize()
    graph = bc.cuda.Graph()
    with graph.capture():
        record(captured)
    return lambda: (graph.launch(), stream.synchronize()), lambda: (record(), stream.synchronize())


def one_kernel(x):
    return bc.sqrt(x * x + 3)


def sorting(x):
    return bc.sort(x) + 1


@functools.cache
def hosts(mib):
    source, result = (bc.cuda.pinned_empty((CHUNKS, mib << 18), np.float32) for _ in range(2))
    source[...] = np.random.default_rng(0).random(mib << 18, np.float32)
    return source, result


@functools.cache
def pipeline(work, mib=CHUNK_MIB[0]):
    """Return a function that sends chunks up, through ``work`` and down again, on as many streams as it is told."""
    (source, result), streams = hosts(mib), [bc.cuda.Stream() for _ in range(3)]

    def run(count):
        for number in range(CHUNKS):
            with streams[number % count]:
                bc.cuda.download(work(bc.cuda.upload(source[number])), out=result[number])
        for stream in streams:
            stream.synchronize()

    expected = work(bc.asarray(source[0])).get()
    for count in 1, 3, 3:
        result[...] = 0
        run(count)
    assert (result == expected).all()
    return run


STEP_KINDS, WORK_KINDS = (oscillate, diffuse, normalize), (one_kernel, sorting)


def warm(part=0, parts=1):
    for prepare, what in [*[(steps, each) for each in STEP_KINDS], *[(pipeline, each) for each in WORK_KINDS]][
        part::parts
    ]:
        prepare(what)


def rows():
    for step in STEP_KINDS:
        replay, record = (1e6 * median_seconds(each) for each in steps(step))
        yield Row(f"{STEPS} small steps: {step.__name__}", "µs", {"graph": replay, "recorded": record}, record / 5)
    for mib, work in itertools.product(CHUNK_MIB, WORK_KINDS):
        three, one = (1e3 * median_seconds(functools.partial(pipeline(work, mib), count), 0.1) for count in (3, 1))
        name = f"{CHUNKS} chunks of {mib} MiB up and down: {work.__name__.replace('_', ' ')}"
        yield Row(name, "ms", {"3 streams": three, "1 stream": one}, one / 1.5)


if __name__ == "__main__":
    show(rows())
