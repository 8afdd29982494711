import contextlib
import ctypes
import gc
import struct
import weakref

import numpy as np
import pytest

from baracuda import dtypes
from baracuda._backends.cuda import transfer
from baracuda._backends.cuda.card import Card, ordinal_of
from baracuda._driver import nvrtc
from baracuda._driver.pinned import PinnedBlock
from baracuda._driver.stream import Stream
from baracuda.errors import DriverError, ExchangeError
from tests.driver.support import needs_nvrtc, run_python

# Waits, so that a missing dependency between streams shows, and then stores a value.
STORE = """
struct Arguments { int* out; long long cycles; int value; };
extern "C" __global__ void run(Arguments a) {
    for (long long start = clock64(); clock64() - start < a.cycles;) {}
    a.out[blockIdx.x * blockDim.x + threadIdx.x] = a.value;
}
"""
SLOW = 200_000_000
SIZES = [
    0,
    2,
    transfer.SMALL_BYTES,
    transfer.SMALL_BYTES + 2,
    transfer.STAGED_BYTES,
    13_000_002,
    33_600_002,
    100_000_006,
]


@pytest.fixture(scope="module")
def shared_card():
    return Card(0)


@pytest.fixture
def card(shared_card):
    shared_card.activate()
    shared_card.build([STORE])
    return shared_card


@contextlib.contextmanager
def on_new_stream(card):
    card.context.current.stream = stream = Stream.create(card.context)
    try:
        yield card.activate()
    finally:
        card.context.current.stream = card.context.legacy
        card.activate()
        card.context.chores.append(stream.close)


def store(card, ptr, value, cycles=0):
    arguments = ctypes.create_string_buffer(struct.pack("Qqi", ptr, cycles, value), 24)
    card.launcher(card.build([STORE])[0], 1, 1, arguments)()


def read(card, block, count=1):
    host = np.empty(count, np.int32)
    card.download(host, block.ptr)
    return host.tolist()


@needs_nvrtc
def test_the_kernel_of_these_tests_compiles():
    assert b"run" in nvrtc.compile_cubin(STORE, "sm_90")


@pytest.mark.parametrize("lanes", [1, 2, 3, 8])
@pytest.mark.parametrize("nbytes", [4 << 20, (16 << 20) + 1, 100_000_007, 5 << 30])
def test_a_staged_copy_is_split_without_gap_or_overlap(nbytes, lanes):
    shares = transfer.split(nbytes, lanes)
    assert len(shares) == lanes
    end = 0
    for chunk in (chunk for share in shares for chunk in share):
        assert chunk.offset == end
        assert 0 < chunk.nbytes <= transfer.CHUNK_BYTES
        end += chunk.nbytes
    assert end == nbytes


@pytest.mark.gpu
def test_a_launcher_reads_its_arguments_at_each_launch(card):
    block = card.allocate(4 * 128)
    arguments = ctypes.create_string_buffer(24)
    launch = card.launcher(card.build([STORE])[0], 2, 32, arguments)
    for half in range(2):
        struct.pack_into("Qqi", arguments, 0, block.ptr + 256 * half, 0, half + 5)
        launch()
    card.clear(block.ptr, 8)
    assert read(card, block, 128) == [0] * 2 + [5] * 62 + [6] * 64


@pytest.mark.gpu
def test_a_refused_launch_is_a_typed_error(card):
    with pytest.raises(DriverError, match="4096 threads"):
        card.launcher(card.build([STORE])[0], 1, 4096, ctypes.create_string_buffer(24))()


@pytest.mark.gpu
def test_an_evicted_kernel_lives_as_long_as_its_launcher(card, monkeypatch):
    monkeypatch.setattr(card._kernels, "most", 1)
    block = card.allocate(4)
    first, second = card.build([STORE + "// evicted"] * 2)
    assert first is second
    launch = card.launcher(first, 1, 1, ctypes.create_string_buffer(struct.pack("Qqi", block.ptr, SLOW, 7), 24))
    module = weakref.ref(first.module)
    del first, second
    card.build([STORE])
    card.activate()
    launch()
    assert module() is not None
    del launch
    card.activate()
    assert module() is None
    assert read(card, block) == [7]


@pytest.mark.gpu
@pytest.mark.parametrize("pinned", [False, True], ids=["pageable", "pinned"])
@pytest.mark.parametrize("nbytes", SIZES)
def test_a_round_trip_ignores_later_changes_to_the_source(card, nbytes, pinned):
    def host_array():
        memory = np.asarray(PinnedBlock(card.context, nbytes)) if pinned else np.empty(nbytes, np.uint8)
        return memory.view(dtypes.BFLOAT16)

    expected = np.random.default_rng(0).integers(0, 1 << 16, nbytes // 2, np.uint16)
    source, result = host_array(), host_array()
    source.view(np.uint16)[:] = expected
    block, busy = card.allocate(nbytes), card.allocate(4)
    store(card, busy.ptr, 0, SLOW // 4)
    card.upload(block.ptr, source)
    source.view(np.uint16)[:] = 0
    card.download(result, block.ptr)
    assert np.array_equal(result.view(np.uint16), expected)


@pytest.mark.gpu
def test_a_zero_dimensional_array_round_trips(card):
    block, result = card.allocate(4), np.empty((), np.int32)
    card.upload(block.ptr, np.frombuffer(b"1234", np.int32).reshape(()))
    card.download(result, block.ptr)
    assert result.tobytes() == b"1234"


@pytest.mark.gpu
@pytest.mark.parametrize("how", ["acquire", "close", "wait_for", "signal_to"])
def test_work_on_another_stream_is_waited_for(card, how):
    with on_new_stream(card) as stream:
        block = card.allocate(4)
        card.clear(block.ptr, 4)
        store(card, block.ptr, 42, SLOW)
        assert card.stream_handle() == stream.raw != 1
        if how == "signal_to":
            card.signal_to(1)
    assert card.stream_handle() == 1
    if how == "acquire":
        card.acquire(block)
        assert block.stream is card.stream
    elif how == "close":
        stream.close()
    elif how == "wait_for":
        card.wait_for(2)
        card.wait_for(stream.raw)
    assert read(card, block) == [42]


@pytest.mark.gpu
@pytest.mark.parametrize("in_cycle", [False, True])
def test_a_foreign_owner_outlives_queued_work(card, in_cycle):
    released = []

    class Owner:
        def __del__(self):
            released.append(True)

    memory = card.allocate(4)
    card.synchronize()
    card.wrap(memory.ptr, 4, Owner())
    assert released.pop()

    gc.collect()
    card.synchronize()
    gc.disable()  # keeps the cycle young, so that collecting it is quick beside the kernel
    try:
        holder = [card.wrap(memory.ptr, 4, Owner())]
        if in_cycle:
            holder.append(holder)
        store(card, memory.ptr, 1, 5 * SLOW)
        del holder
        gc.collect(0)
    finally:
        gc.enable()
    card.activate()
    assert not released
    card.synchronize()
    assert released


@pytest.mark.gpu
def test_ordinal_of(card):
    block, host = card.allocate(1000), np.zeros(4)
    assert ordinal_of(block.ptr + 8) == 0
    with pytest.raises(ExchangeError, match="host memory"):
        ordinal_of(host.ctypes.data)


@pytest.mark.gpu
def test_large_copies_work_at_exit_and_live_blocks_are_silent():
    printed = run_python("""
        import atexit
        import numpy as np
        from baracuda._backends.cuda.card import Card
        card = Card(0)
        block = card.allocate(32 << 20)
        foreign = card.wrap(block.ptr, 8, block)
        card.upload(block.ptr, np.ones(32 << 20, np.uint8))

        @atexit.register
        def save():
            host = np.empty(32 << 20, np.uint8)
            card.download(host, block.ptr)
            print(host.all())
    """)
    assert printed.strip() == "True"
