"""Exchange with PyTorch and CuPy on a GPU.

The tests of ordering hold one stream back with a kernel that spins, so a reader that did not wait would see old
values. Each runs twice, since loading a kernel for the first time can synchronize the device and hide a missing wait.
"""

import gc
import types
import weakref

import numpy as np
import pytest

import baracuda as bc
from baracuda._backends.cuda.card import Card
from baracuda.errors import ExchangeError
from tests.array.test_exchange import VIEWS, grid
from tests.compare import DTYPES, NUMPY_DTYPES

pytestmark = pytest.mark.gpu

COUNT = 1 << 16
SPIN_CYCLES = 200_000_000
ROUNDS = (1.0, 2.0)


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return module


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def on_gpu(host):
    return bc.asarray(host, device="cuda")


def only_interface(array, **changes):
    return types.SimpleNamespace(__cuda_array_interface__={**array.__cuda_array_interface__, **changes}, owner=array)


def hold_back(torch, raw_stream):
    with torch.cuda.stream(torch.cuda.ExternalStream(raw_stream)):
        torch.cuda._sleep(SPIN_CYCLES)


def test_the_interface_describes_the_array():
    x = on_gpu(grid(np.float32)) + 1
    whole = x.__cuda_array_interface__
    address = whole["data"][0]
    assert whole == {
        "version": 3,
        "shape": (3, 4),
        "typestr": "<f4",
        "data": (address, False),
        "strides": None,
        "stream": 1,
    }
    view = x[::-1, 1:].__cuda_array_interface__
    assert (view["data"][0], view["strides"]) == (address + 36, (-16, 4))
    assert x[:0].__cuda_array_interface__["data"][0] == 0
    assert bc.broadcast_to(x, (2, 3, 4)).__cuda_array_interface__["data"] == (address, True)
    assert x._buffer.shared == 1


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_goes_to_pytorch_and_back(torch, dtype):
    x = on_gpu(grid(dtype))
    tensor = torch.from_dlpack(x)
    assert (tensor.dtype, tensor.data_ptr(), tensor.is_cuda) == (getattr(torch, dtype.name), x._address(), True)
    for back in bc.from_dlpack(tensor), bc.asarray(tensor), bc.from_dlpack(only_interface(x)):
        assert back._address() == x._address()
        np.testing.assert_array_equal(back.get(), grid(dtype), strict=True)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_every_dtype_goes_to_cupy_and_back(cupy, dtype):
    x = on_gpu(grid(dtype))
    for theirs in cupy.from_dlpack(x), cupy.asarray(x):
        assert theirs.data.ptr == x._address()
        np.testing.assert_array_equal(theirs.get(), grid(dtype), strict=True)
        np.testing.assert_array_equal(bc.from_dlpack(theirs).get(), grid(dtype), strict=True)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_are_shared_with_cupy_both_ways(cupy, view):
    expected = grid()
    view(expected)[...] += 2

    ours = on_gpu(grid())
    for theirs in cupy.from_dlpack(view(ours)), cupy.asarray(view(ours)):
        theirs += 1
    np.testing.assert_array_equal(ours.get(), expected)

    theirs = cupy.asarray(grid())
    for _ in range(2):
        ours = bc.asarray(only_interface(view(theirs)))
        ours += 1
    np.testing.assert_array_equal(theirs.get(), expected)


def test_pytorch_takes_the_interface(torch):
    x = on_gpu(grid())
    tensor = torch.as_tensor(x, device="cuda")
    x += 1
    np.testing.assert_array_equal(tensor.cpu().numpy(), grid() + 1)


def test_a_scalar_cannot_be_changed(cupy):
    total = on_gpu(grid()).sum()
    for theirs in cupy.asarray(total), cupy.from_dlpack(total):
        assert float(theirs) == 66
        theirs[...] = 0
    assert float(total) == 66


def test_misaligned_elements_are_copied_or_refused():
    values = np.arange(4, dtype=np.float32)
    raw = np.zeros((4, 5), np.uint8)
    raw[:, 1:] = values.view(np.uint8).reshape(4, 4)
    packed = only_interface(on_gpu(raw)[0, 1:], shape=(4,), typestr="<f4", strides=(5,))
    np.testing.assert_array_equal(bc.asarray(packed).get(), values, strict=True)
    with pytest.raises(ExchangeError, match="not aligned"):
        bc.from_dlpack(packed, copy=False)


def test_the_producer_is_released(cupy):
    holder = type("Holder", (), {})()
    holder.array = cupy.ones(COUNT)
    holder.__cuda_array_interface__ = holder.array.__cuda_array_interface__
    alive = weakref.ref(holder)
    doubled = bc.asarray(holder) * 2
    del holder
    bc.synchronize()
    assert alive() is None
    assert (doubled.get() == 2).all()


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_we_wait_for_a_slow_pytorch_producer(torch, protocol):
    tensor, side = torch.zeros(COUNT, device="cuda"), torch.cuda.Stream()
    for value in ROUNDS:
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(SPIN_CYCLES)
            tensor.fill_(value)
            x = bc.asarray(tensor if protocol == "dlpack" else only_interface(tensor, stream=side.cuda_stream))
        assert (x.get() == value).all()


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_we_wait_for_a_slow_cupy_producer(torch, cupy, protocol):
    theirs, side = cupy.zeros(COUNT), cupy.cuda.Stream(non_blocking=True)
    for value in ROUNDS:
        torch.cuda.synchronize()
        with side:
            hold_back(torch, side.ptr)
            theirs.fill(value)
            x = bc.asarray(theirs if protocol == "dlpack" else only_interface(theirs))
        assert (x.get() == value).all()


@pytest.mark.parametrize("consumer", ["torch", "cupy", "cupy by interface"])
def test_a_consumer_waits_for_us(request, torch, consumer):
    x, ours, side = on_gpu(np.zeros(COUNT)), bc.cuda.Stream(), torch.cuda.Stream()
    for value in ROUNDS:
        torch.cuda.synchronize()
        with ours:
            hold_back(torch, ours.raw)
            x[...] = value
        if consumer == "torch":
            with torch.cuda.stream(side):
                seen = torch.from_dlpack(x).cpu().numpy()
        else:
            cupy = request.getfixturevalue("cupy")
            with cupy.cuda.Stream(non_blocking=True):
                seen = (cupy.from_dlpack(x) if consumer == "cupy" else cupy.asarray(x)).get()
        assert (seen == value).all()
    ours.close()


@pytest.mark.parametrize(
    ("wait", "nothing", "test", "argument"),
    [
        ("stream_handle", -1, test_we_wait_for_a_slow_pytorch_producer, "dlpack"),
        ("wait_for", None, test_we_wait_for_a_slow_pytorch_producer, "interface"),
        ("signal_to", None, test_a_consumer_waits_for_us, "torch"),
    ],
    ids=["import by DLPack", "import by the interface", "export"],
)
def test_those_tests_fail_without_the_wait(request, monkeypatch, torch, wait, nothing, test, argument):
    monkeypatch.setattr(Card, wait, lambda *_: nothing)
    with pytest.raises(AssertionError, match=r"== [12]\.0"):
        test(*[request] * (wait == "signal_to"), torch, argument)
    torch.cuda.synchronize()


@pytest.mark.parametrize("protocol", ["dlpack", "interface"])
def test_memory_is_not_reused_under_a_slow_consumer(torch, protocol):
    side, seen = torch.cuda.Stream(), torch.zeros(COUNT, dtype=torch.float64, device="cuda")
    gc.collect()  # or an earlier test's array could be freed meanwhile, and be the one reused
    for value in ROUNDS:
        x = bc.full(COUNT, value, device="cuda")
        bc.synchronize()
        with torch.cuda.stream(side):
            tensor = torch.from_dlpack(x) if protocol == "dlpack" else torch.as_tensor(x, device="cuda")
            torch.cuda._sleep(SPIN_CYCLES)
            seen.copy_(tensor)
        address = x._address()
        del x, tensor
        if protocol == "interface":  # the memory returns to the pool at the next export
            assert bc.zeros(1, device="cuda").__cuda_array_interface__
        successor = bc.full(COUNT, -1.0, device="cuda")
        bc.synchronize()
        assert (seen == value).all()
        assert successor._address() == address
        del successor


def test_borrow_fuses(torch):
    weight, gradient = torch.ones(1 << 22, device="cuda"), torch.full((1 << 22,), 2.0, device="cuda")
    for _ in range(3):
        with bc.profile() as profile, bc.borrow(weight, gradient) as (w, g):
            w -= 0.25 * (g * g + 1)
    assert (profile.launches, profile.transfers) == (1, 0)
    assert (weight == -2.75).all()


def test_the_owners_stream_waits_for_a_borrow(torch):
    tensor, side = torch.zeros(COUNT, device="cuda"), torch.cuda.Stream()
    for value in ROUNDS:
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            with bc.borrow(tensor) as x:
                with torch.cuda.stream(torch.cuda.default_stream()):
                    torch.cuda._sleep(SPIN_CYCLES)
                x[...] = value
            assert (tensor.cpu() == value).all()
