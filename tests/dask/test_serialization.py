"""Arrays through ``distributed``'s serializers, and their sizes."""

import collections

import numpy as np
import pytest

import baracuda as bc
from baracuda.dtypes import FACTS
from baracuda.errors import FormatError

protocol = pytest.importorskip("distributed.protocol")
sizeof = pytest.importorskip("dask.sizeof").sizeof

Pair = collections.namedtuple("Pair", "first second")

VIEWS = {
    "whole": lambda xp, x: x,
    "transposed": lambda xp, x: x.transpose(2, 0, 1),
    "rows": lambda xp, x: x[1:3],
    "strided": lambda xp, x: x[::2, 1:, ::3],
    "reversed": lambda xp, x: x[::-1, :, ::-1],
    "broadcast": lambda xp, x: xp.broadcast_to(x[1, :, :1], (7, 5, 9)),
    "windows": lambda xp, x: xp.lib.stride_tricks.sliding_window_view(x.ravel(), 8),
    "empty": lambda xp, x: x[:, :0],
    "pending": lambda xp, x: (x * 2 + 1)[1:],
    "selected": lambda xp, x: x[x > 50],
    "scalar": lambda xp, x: x.sum(),
    "0-d": lambda xp, x: x[1, 2, 3, ...],
}


def over_the_wire(value):
    frames = protocol.dumps({"value": protocol.to_serialize(value)})
    return protocol.loads([bytes(frame) for frame in frames])["value"]


def assert_same(got, expected, device):
    assert type(got) is bc.DeviceArray
    assert got.device == bc.empty(0, device=device).device
    np.testing.assert_array_equal(got.get(), expected, strict=True)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_round_trip(device, view):
    host = np.arange(120.0).reshape(4, 5, 6)
    expected = np.asarray(view(np, host))
    assert_same(over_the_wire(view(bc, bc.asarray(host))), expected, device)
    header, frames = protocol.serialize(view(bc, bc.asarray(host)), serializers=("cuda", "dask"), on_error="raise")
    assert header["serializer"] == ("dask" if device == "cpu" else "cuda")
    assert len(frames[0]) == sizeof(view(bc, bc.asarray(host))) <= expected.nbytes
    assert_same(protocol.deserialize(header, frames), expected, device)


def test_every_dtype_keeps_its_bits(device):
    for dtype in FACTS:
        host = (np.arange(64 * dtype.itemsize) % (2 if dtype.kind == "b" else 251)).astype(np.uint8).view(dtype)
        got = over_the_wire(bc.asarray(host))
        assert (got.dtype, got.get().tobytes()) == (dtype, host.tobytes())


def test_scalars_and_read_only_arrays_stay_so(device):
    x = bc.arange(6.0)
    assert hash(over_the_wire(x.sum())) == hash(15.0)
    assert not over_the_wire(bc.broadcast_to(x, (3, 6))).flags.writeable
    received = over_the_wire(x)
    received += 1
    assert (received[0], x[0]) == (1, 0)


def test_nested_arrays(device):
    x, host = bc.arange(10), np.arange(10)
    got = over_the_wire({"a": (x, [x + 1, "text"]), "b": [3, {"c": x[::2]}], "d": Pair(x, None)})
    for array, expected in [(got["a"][0], host), (got["a"][1][0], host + 1), (got["b"][1]["c"], host[::2])]:
        assert_same(array, expected, device)
    assert_same(got["d"].first, host, device)


def test_an_array_arrives_on_the_receivers_default_device(planned_device, monkeypatch):
    header, frames = protocol.serialize(bc.arange(5))
    monkeypatch.setattr("baracuda._engine.devices._default", "cpu")
    assert_same(protocol.deserialize(header, frames), np.arange(5), "cpu")


def test_the_cpu_sends_its_own_memory_and_does_not_reuse_it():
    x = bc.arange(1000.0, device="cpu")
    _, (frame,) = protocol.serialize(x)
    assert np.frombuffer(frame, np.uint8).ctypes.data == x._address()
    x = x + 1
    assert x[0] == 1
    np.testing.assert_array_equal(np.frombuffer(frame), np.arange(1000.0))


def test_a_frame_of_the_wrong_length_is_refused(device):
    header, (frame,) = protocol.serialize(bc.arange(10.0))
    with pytest.raises(FormatError, match="needs 80 bytes, not 72"):
        protocol.deserialize(header, [frame[:72]])


@pytest.mark.gpu
def test_the_cuda_family_leaves_both_arrays_free_to_fuse():
    x = bc.arange(1000.0, device="cuda")
    header, frames = protocol.serialize(x, serializers=("cuda",))
    assert frames[0].__cuda_array_interface__["data"][0] == x._address()
    received = protocol.deserialize(header, frames)
    assert not x._buffer.shared
    assert not received._buffer.shared


def test_the_cuda_family_passes_an_array_on_the_cpu_to_the_next():
    header, frames = protocol.serialize(bc.arange(3, device="cpu"), serializers=("cuda", "dask"))
    assert header["serializer"] == "dask"
    assert protocol.deserialize(header, frames).tolist() == [0, 1, 2]


def test_sizes_compute_nothing(device):
    x = bc.ones((1000, 100), np.float32)
    assert sizeof(x + 1) == 400_000
    assert sizeof(x[:10, ::2]) == 2000
    assert sizeof(bc.broadcast_to(x[0], (10**6, 100))) == 400
    assert 800_000 <= sizeof({"a": x, "b": [x * 2]}) < 801_000
    assert x._buffer.block is None


def test_every_error_reaches_the_client_as_itself():
    from distributed.core import error_message

    for kind in vars(bc.errors).values():
        if isinstance(kind, type) and issubclass(kind, bc.Error):
            error = kind("what went wrong")
            received = protocol.pickle.loads(error_message(error)["exception"].data)
            assert (type(received), str(received)) == (kind, str(error))
