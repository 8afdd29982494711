"""Taking other libraries' arrays."""

import gc
import types
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import baracuda as bc
from baracuda._array.foreign import import_foreign
from baracuda.errors import ArgumentTypeError, ExchangeError, ReadOnlyError
from tests.array.test_exchange import VIEWS, grid, inspect
from tests.compare import NUMPY_DTYPES


class Producer:
    """Hands out one capsule that the test has made."""

    def __init__(self, capsule, device=(1, 0)):
        self.capsule, self.device = capsule, device

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, **options):
        return self.capsule


class LegacyProducer(Producer):
    def __dlpack__(self, stream=None):
        return self.capsule


def misaligned(values, by):
    raw = np.zeros(values.nbytes + 32, np.uint8)
    start = -raw.ctypes.data % 16 + by
    array = raw[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    array[...] = values
    return array


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_every_dtype_comes_from_numpy(dtype):
    x = bc.from_dlpack(grid(dtype))
    assert x.device == "cpu"
    np.testing.assert_array_equal(x.get(), grid(dtype), strict=True)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_writes_are_seen_at_once_on_both_sides(view):
    theirs, expected = grid(), grid()
    x = bc.from_dlpack(view(theirs))
    x += 100
    view(expected)[...] += 100
    np.testing.assert_array_equal(theirs, expected)
    earlier = x + 0
    theirs *= 2
    np.testing.assert_array_equal(earlier.get(), view(expected), strict=True)
    np.testing.assert_array_equal(x.get(), view(theirs), strict=True)


def test_two_imports_of_one_array_overlap():
    theirs = np.arange(1000.0)
    bc.from_dlpack(theirs[1:])[...] = bc.from_dlpack(theirs[:-1])
    np.testing.assert_array_equal(theirs[1:], np.arange(999.0))


def test_the_producer_lives_as_long_as_any_view():
    theirs = np.arange(8.0)
    alive = weakref.ref(theirs)
    view = bc.from_dlpack(theirs)[2:]
    del theirs
    gc.collect()
    assert alive() is not None
    np.testing.assert_array_equal(view.get(), np.arange(2.0, 8))
    del view
    assert alive() is None


def test_copy_gives_separate_writable_memory():
    theirs = np.array(3.0)
    theirs.flags.writeable = False
    x = bc.from_dlpack(theirs, copy=True)
    x[...] = 4
    assert (float(x), float(theirs)) == (4, 3)


def test_an_array_is_copied_to_another_device(compiled_device):
    x = bc.from_dlpack(grid().T, device=compiled_device)
    assert x.device == compiled_device
    np.testing.assert_array_equal(x.get(), grid().T)
    with pytest.raises(ExchangeError, match="needs a copy"):
        bc.from_dlpack(grid(), device=compiled_device, copy=False)


def test_read_only_and_self_overlapping_arrays_cannot_be_written():
    frozen = grid()
    frozen.flags.writeable = False
    for theirs in frozen, frozen[:0], as_strided(grid(), (3, 4), (0, 8)), as_strided(grid(), (3, 4), (8, 8)):
        x = bc.from_dlpack(theirs)
        np.testing.assert_array_equal(x.get(), theirs)
        for target in x, x.base:
            with pytest.raises(ReadOnlyError):
                target[...] = 0


def test_misaligned_elements_are_copied_or_refused():
    theirs = misaligned(grid(), by=3)[::-1, ::2]
    x = bc.from_dlpack(theirs)
    x += 1
    np.testing.assert_array_equal(x.get(), theirs + 1, strict=True)
    with pytest.raises(ExchangeError, match="not aligned"):
        bc.from_dlpack(theirs, copy=False)


def test_complex_numbers_on_the_cpu_need_only_their_parts_aligned():
    theirs = misaligned(grid(np.complex128), by=8)
    x = bc.from_dlpack(theirs, copy=False)
    x += 1j
    np.testing.assert_array_equal(theirs, grid() + 1j)


def test_our_own_array_gives_a_view_and_stays_deferred(device):
    x = bc.asarray(grid())
    view = bc.from_dlpack(x, copy=False)
    view += 1
    assert not x._buffer.shared
    np.testing.assert_array_equal(x.get(), grid() + 1)
    with pytest.raises(ReadOnlyError):
        bc.from_dlpack(x.sum())[...] = 0


def test_a_legacy_capsule_is_consumed_once():
    producer = LegacyProducer(grid().__dlpack__())
    np.testing.assert_array_equal(bc.from_dlpack(producer).get(), grid())
    assert "used_dltensor" in repr(producer.capsule)
    with pytest.raises(ExchangeError, match="unused"):
        bc.from_dlpack(producer)


def test_byte_offset_and_absent_strides_are_honoured():
    capsule = grid().__dlpack__(max_version=(1, 0))
    tensor = inspect(capsule).tensor
    tensor.shape[0], tensor.byte_offset, tensor.strides = 2, 32, None
    np.testing.assert_array_equal(bc.from_dlpack(Producer(capsule)).get(), grid()[1:])


@pytest.mark.parametrize(("field", "value"), [("major", 2), ("lanes", 4), ("code", 3)])
def test_an_unknown_version_or_dtype_is_refused_and_released(field, value):
    theirs = np.arange(4.0)
    alive = weakref.ref(theirs)
    producer = Producer(theirs.__dlpack__(max_version=(1, 0)))
    managed = inspect(producer.capsule)
    setattr(managed if field == "major" else managed.tensor, field, value)
    with pytest.raises(ExchangeError):
        bc.from_dlpack(producer)
    del theirs, producer
    gc.collect()
    assert alive() is None


def test_a_producer_is_told_not_to_copy_or_asked_to_move():
    requests = []

    class Producer:
        def __init__(self, device_type):
            self.device_type = device_type

        def __dlpack_device__(self):
            return self.device_type, 0

        def __dlpack__(self, **options):
            requests.append({name: options[name] for name in options if name != "max_version"})
            return np.arange(3).__dlpack__(**options)

    metal = 8
    assert bc.from_dlpack(Producer(1), copy=False).tolist() == [0, 1, 2]
    assert bc.from_dlpack(Producer(metal), device="cpu").tolist() == [0, 1, 2]
    with pytest.raises(ExchangeError, match="neither the CPU nor CUDA"):
        bc.from_dlpack(Producer(metal), device="cpu", copy=False)
    assert requests == [{"copy": False}, {"dl_device": (1, 0)}]


def test_what_its_producer_cannot_share_is_copied_if_that_is_allowed():
    field = np.array([(1, 2.5), (3, 4.5)], "i1, f8")["f1"]
    for copy in (None, True):
        assert bc.from_dlpack(field, copy=copy).tolist() == [2.5, 4.5]
    with pytest.raises(ExchangeError, match="refused"):
        bc.from_dlpack(field, copy=False)
    with pytest.raises(ExchangeError, match="refused"), bc.borrow(field):
        pass


def test_errors_have_the_classes_that_the_standard_names(device):
    with pytest.raises(AttributeError):
        bc.from_dlpack([1, 2])
    with pytest.raises(ValueError, match="not aligned"):
        bc.from_dlpack(misaligned(np.arange(3), 1), copy=False)
    with pytest.raises(BufferError, match="cannot export"):
        bc.ones(3).__dlpack__(dl_device=(2, 999))


def test_what_cannot_be_shared_is_refused():
    with pytest.raises(ArgumentTypeError, match="asarray"):
        bc.from_dlpack([1, 2])
    with pytest.raises(ExchangeError, match="device type 10"):
        bc.from_dlpack(Producer(None, device=(10, 0)))
    with pytest.raises(ExchangeError, match="refused"):
        bc.from_dlpack(grid(np.dtype(np.float64).newbyteorder()))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": object()}, "masked"),
        ({"typestr": ">f4"}, "byte order"),
        ({"typestr": "<M8[s]"}, "supported dtype"),
        ({"stream": 0}, "stream 0"),
        ({"strides": (4, 4)}, "do not describe"),
    ],
)
def test_a_bad_cuda_array_interface_is_refused(change, message):
    interface = {"version": 3, "shape": (0,), "typestr": "<f4", "data": (0, False), **change}
    with pytest.raises(ExchangeError, match=message):
        bc.from_dlpack(types.SimpleNamespace(__cuda_array_interface__=interface))


@pytest.mark.parametrize(
    "thing", [grid(), [1, 2], 3.0, np.float32(1), None, np.ndarray], ids=lambda t: type(t).__name__
)
def test_things_on_the_host_are_left_to_asarray(thing):
    assert import_foreign(thing) is None


def test_pytorch_tensors_on_the_cpu():
    torch = pytest.importorskip("torch")
    tensor = torch.arange(12.0).reshape(3, 4)
    assert import_foreign(tensor) is None
    bc.from_dlpack(tensor.T[1:])[...] = 0
    assert tensor.sum().item() == 12
    with pytest.raises(ReadOnlyError):
        bc.from_dlpack(tensor[:1].expand(5, 4))[...] = 0
    with pytest.raises(ExchangeError, match="detach"):
        bc.from_dlpack(torch.ones(3, requires_grad=True))
