import array

import numpy as np
import pytest

import baracuda as bc
from tests.compare import DTYPES, assert_same, cases, compare, sample

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_round_trip_of_each_dtype(dtype):
    for shape in (3, 4), (), (0, 2):
        host = sample(shape, dtype)
        assert_same(bc.asnumpy(bc.asarray(host)), host)


@pytest.mark.parametrize(
    "view",
    cases(
        lambda a: a.T,
        lambda a: a.transpose(1, 0, 2),
        lambda a: a[::-1, :, ::2],
        lambda a: a[:, 1],
        lambda a: a[1, 2, 3, ...],
    ),
)
def test_views_in_both_directions(view):
    host = np.arange(24.0).reshape(2, 3, 4)
    want = view(host).copy("K")
    for got in bc.asarray(view(host)).get(), view(bc.asarray(host)).get():
        assert_same(got, want)
        assert got.strides == want.strides


def test_unusual_host_memory():
    values = np.arange(6, dtype=np.int32)
    unaligned = np.frombuffer(b"\0" + values.tobytes(), np.int32, offset=1)
    for source in values.astype(">i4"), unaligned, array.array("i", range(6)), memoryview(values):
        assert_same(bc.asarray(source).get(), values)
    assert_same(bc.asarray(np.broadcast_to(values, (2, 6))).get(), np.stack([values, values]))


def test_a_tensor_on_the_host_is_copied():
    tensor = pytest.importorskip("torch").arange(3.0)
    x = bc.asarray(tensor)
    tensor += 1
    assert_same(x.get(), np.arange(3, dtype=np.float32))


def test_both_directions_copy():
    host = np.zeros(3)
    x = bc.asarray(host)
    host[0] = 1
    x.get()[1] = 2
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: [xp.asarray(each) for each in (True, 1, 1.5, 1j, np.int8(3), [], [[1, 2.5]], range(3), 2**63)],
        lambda xp, a: (xp.asarray([1.7, -1.7], int), xp.asarray(np.ones((2, 3)), "f4", "F"), xp.asarray(["1"], float)),
        lambda xp, a: (xp.asarray(a) is a, xp.asarray(a, a.dtype, copy=False) is a, xp.asarray(a, copy=True)),
        lambda xp, a: [xp.asarray(b, order=order) for order in "CFAK" for b in (a.T, a[:, ::2])],
        lambda xp, a: [xp.array(a.T, order=order) for order in "CFAK"],
        lambda xp, a: (xp.asarray(a, int), xp.asarray(a[0, 0]), xp.array(a.sum()), xp.copy(a.T), xp.copy(a[0, 0])),
        lambda xp, a: (xp.array(a, ndmin=4), xp.array(a.T, copy=None, ndmin=3), xp.array(1, ndmin=2)),
        lambda xp, a: (xp.ascontiguousarray(a.T), xp.ascontiguousarray(a), xp.asfortranarray(a), xp.asfortranarray(1)),
        lambda xp, a: (xp.array([a, a]), xp.array([a[0, 0], 1]), xp.array([[a[0], a[1]], [[1, 2, 3], np.ones(3)]])),
        lambda xp, a: (xp.array((a[0], a[1]), int), xp.array([a.T, a.T]), xp.array([a, a], order="F")),
    ),
)
def test_conversions(function):
    compare(function, sample((2, 3), np.float32))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.asarray([[1], [2, 3]]),
        lambda xp, a: xp.asarray([a, a[0]]),
        lambda xp, a: xp.asarray([300], np.uint8),
        lambda xp, a: xp.asarray([1], copy=False),
        lambda xp, a: xp.asarray(a, int, copy=False),
        lambda xp, a: xp.asarray(a, order="F", copy=False),
        lambda xp, a: xp.asarray(a, order="Z"),
        lambda xp, a: xp.asarray(a, device="abacus"),
    ),
)
def test_errors(function):
    compare(function, sample((2, 3), np.float32), raises=True)


@pytest.mark.parametrize("value", ["text", None, [object()], 2**70, np.zeros(2, "M8[s]")], ids=type)
def test_data_of_other_dtypes_is_refused(value):
    with pytest.raises(bc.errors.DTypeError, match="only numbers and booleans"):
        bc.asarray(value)


def test_host_data_larger_than_the_device_is_refused_at_once():
    with pytest.raises(bc.errors.OutOfMemoryError, match="bytes"):
        bc.asarray(np.broadcast_to(0.0, (1 << 50,)))


def test_a_list_that_holds_itself_is_refused():
    items = []
    items.append(items)
    with pytest.raises(bc.errors.ShapeError, match="dimensions"):
        bc.asarray(items)


def test_a_list_of_arrays_stays_on_the_device():
    x = bc.arange(4.0)
    with bc.profile() as profile:
        stacked = bc.array([[x.sum(), 1], [x[1], x.max()]])
    assert profile.transfers == 0
    assert stacked.tolist() == [[6, 1], [1, 3]]


def test_moving_between_devices(device):
    x = bc.arange(4)
    assert x.to_device(device) is x is bc.asarray(x, device=device)
    for moved in x.to_device("cpu"), bc.asarray(x, device="cpu"), bc.asarray([x], device="cpu")[0]:
        assert (moved.device, moved.tolist()) == ("cpu", [0, 1, 2, 3])
