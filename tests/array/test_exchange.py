"""Other libraries taking our arrays."""

import ctypes
import gc
import subprocess
import sys
import textwrap
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda._array import dlpack
from baracuda.errors import ExchangeError
from tests.compare import DTYPES, NUMPY_DTYPES

VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "strided": lambda a: a[1:, ::2],
    "reversed": lambda a: a[::-1, ::-2],
    "0-d": lambda a: a[1, 2, ...],
    "empty": lambda a: a[:0],
}
READ_ONLY_FLAG, COPIED_FLAG = 1, 2


def grid(dtype=np.float64):
    return np.arange(12).reshape(3, 4).astype(dtype)


def on_cpu(host):
    return bc.asarray(host, device="cpu")


def inspect(capsule):
    """Return the structure in a versioned capsule. It is valid while the capsule is alive."""
    return dlpack._Versioned.from_address(dlpack._get_pointer(capsule, b"dltensor_versioned"))


def test_numpy_gets_a_copy(device):
    x = bc.asarray(grid())
    host = np.asarray(x)
    host += 1
    np.testing.assert_array_equal(x.get(), grid(), strict=True)
    np.testing.assert_array_equal(np.array(x, np.int8), grid(np.int8), strict=True)
    with pytest.raises(ValueError, match="makes a copy"):
        np.asarray(x, copy=False)


def test_the_cuda_array_interface_is_absent_on_the_cpu():
    assert not hasattr(on_cpu(grid()), "__cuda_array_interface__")
    assert on_cpu(grid()).__dlpack_device__() == (1, 0)


@pytest.mark.parametrize("dtype", NUMPY_DTYPES, ids=str)
def test_every_dtype_reaches_numpy(dtype):
    np.testing.assert_array_equal(np.from_dlpack(on_cpu(grid(dtype))), grid(dtype), strict=True)


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_every_view_is_shared_with_numpy(view):
    x, expected = on_cpu(grid()), grid()
    theirs = np.from_dlpack(view(x))
    np.testing.assert_array_equal(theirs, view(expected), strict=True)
    x[...] = expected[...] = -grid()
    np.testing.assert_array_equal(theirs, view(expected), strict=True)


def test_a_selection_is_counted_when_it_is_exported():
    x = on_cpu(grid())
    np.testing.assert_array_equal(np.from_dlpack(x[x > 8]), [9.0, 10.0, 11.0], strict=True)
    np.testing.assert_array_equal(bc.from_dlpack(x[x > 8]).get(), [9.0, 10.0, 11.0], strict=True)


def test_pending_readers_and_writers_run_first():
    x = on_cpu(grid())
    before = x * 2
    x += 1
    theirs = np.from_dlpack(x)
    np.testing.assert_array_equal(theirs, grid() + 1)
    during = x * 2
    ctypes.memset(theirs.ctypes.data, 0, theirs.nbytes)
    np.testing.assert_array_equal(before.get(), grid() * 2)
    np.testing.assert_array_equal(during.get(), (grid() + 1) * 2)
    assert not x.get().any()


def test_a_stencil_writes_shared_memory_in_place(compiled_device):
    x, expected = bc.asarray(grid()), grid()
    held = x.__dlpack__(max_version=(1, 0))
    x[1:] = x[:-1] + 1
    expected[1:] = expected[:-1] + 1
    np.testing.assert_array_equal(x.get(), expected)
    again = x.__dlpack__(max_version=(1, 0))
    assert inspect(again).tensor.data == inspect(held).tensor.data


def test_sharing_ends_with_the_last_consumer(device):
    x = bc.asarray(grid())
    first, second = x.__dlpack__(), x[1].__dlpack__(max_version=(1, 0))
    del first
    assert x._buffer.shared == 1
    version = x._buffer.version
    del second
    assert x._buffer.shared == 0
    assert x._buffer.version > version


def test_an_index_changed_by_a_consumer_is_checked_again():
    values, index = on_cpu(np.arange(4.0)), on_cpu(np.array([0, 1]))
    values[index].get()
    theirs = np.from_dlpack(index)
    ctypes.c_int64.from_address(theirs.ctypes.data).value = 99
    del theirs
    with pytest.raises(IndexError):
        values[index]


def test_the_consumer_keeps_the_array_alive():
    x = on_cpu(grid()) + 1
    alive = weakref.ref(x)
    theirs = np.from_dlpack(x[1:])
    del x
    gc.collect()
    assert alive() is not None
    np.testing.assert_array_equal(theirs, grid()[1:] + 1)
    del theirs
    assert alive() is None


def test_the_capsule_describes_the_array(device):
    x = bc.asarray(grid(ml_dtypes.bfloat16))[::-1, 1:]
    capsule = x.__dlpack__(max_version=(1, 7))
    managed = inspect(capsule)
    tensor = managed.tensor
    assert (managed.major, managed.flags) == (1, 0)
    assert (tensor.device_type, tensor.device_id) == x.__dlpack_device__()
    assert (tensor.code, tensor.bits, tensor.lanes) == (4, 16, 1)
    assert (tensor.shape[: tensor.ndim], tensor.strides[: tensor.ndim]) == ([3, 3], [-4, 1])
    assert tensor.data + tensor.byte_offset == x._address()
    empty = x[:0].__dlpack__(max_version=(1, 0))
    assert inspect(empty).tensor.data is None


@pytest.mark.parametrize(
    ("max_version", "name"), [(None, "dltensor"), ((0, 8), "dltensor"), ((2, 0), "dltensor_versioned")]
)
def test_max_version_picks_the_kind_of_capsule(max_version, name):
    assert f'"{name}"' in repr(on_cpu(grid()).__dlpack__(max_version=max_version))


def test_copy_gives_separate_memory(device):
    x = bc.asarray(grid())
    capsule = x.__dlpack__(max_version=(1, 0), copy=True)
    assert inspect(capsule).flags == COPIED_FLAG
    assert inspect(capsule).tensor.data != x._address()
    assert not x._buffer.shared


def test_read_only_arrays_are_flagged_or_copied():
    x = bc.broadcast_to(on_cpu(np.arange(4.0)), (3, 4))
    capsule = x.__dlpack__(max_version=(1, 0), copy=False)
    assert inspect(capsule).flags == READ_ONLY_FLAG
    assert not np.from_dlpack(x).flags.writeable
    legacy = dlpack.unpack(x.__dlpack__())
    assert legacy.address != x._address()
    with pytest.raises(ExchangeError, match="read-only"):
        x.__dlpack__(copy=False)


def test_a_scalar_cannot_be_changed_through_an_export():
    total = on_cpu(grid()).sum()
    theirs = np.from_dlpack(total)
    ctypes.memset(theirs.ctypes.data, 0, theirs.nbytes)
    assert float(total) == 66
    with pytest.raises(BufferError, match="scalar"):
        np.from_dlpack(total, copy=False)


def test_the_host_can_be_asked_for(device):
    np.testing.assert_array_equal(np.from_dlpack(bc.asarray(grid()).T, device="cpu"), grid().T, strict=True)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"stream": 0}, ValueError),
        ({"stream": -2}, ValueError),
        ({"stream": "default"}, TypeError),
        ({"dl_device": (10, 0)}, BufferError),
        ({"dl_device": "cpu"}, TypeError),
        ({"dl_device": ("cpu", 0)}, TypeError),
        ({"max_version": 1}, TypeError),
        ({"dl_device": (2, 99), "copy": False}, BufferError),
        ({"dl_device": (1, 0), "stream": 1}, ValueError),
    ],
    ids=str,
)
def test_bad_requests_are_refused(device, options, error):
    x = bc.asarray(grid())
    with pytest.raises(error) as caught:
        x.__dlpack__(**options)
    assert isinstance(caught.value, bc.Error)
    assert not x._buffer.shared


@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_capsule_dropped_while_an_exception_is_in_flight(max_version):
    x = on_cpu(grid())
    with pytest.raises(ZeroDivisionError):
        print(x.__dlpack__(max_version=max_version), 1 / 0)
    assert not x._buffer.shared


def test_the_deleter_runs_on_another_thread_without_the_lock_or_the_gil(device):
    x = bc.asarray(grid())
    consumed = dlpack.unpack(x.__dlpack__(max_version=(1, 0))).owner
    deleter = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(ctypes.cast(consumed._deleter, ctypes.c_void_p).value)
    consumed._deleter = None
    thread = threading.Thread(target=deleter, args=(consumed._address,), daemon=True)
    with x._layout.engine.lock:
        thread.start()
        thread.join(30)
        assert not x._buffer.shared


@pytest.mark.skipif(sys.platform != "linux", reason="uses the C library's __cxa_atexit")
def test_exports_and_imports_outlive_the_interpreter():
    program = """
        import ctypes
        import numpy as np
        import baracuda as bc
        from baracuda._array import dlpack

        x = bc.asarray(np.arange(4.0), device="cpu")
        kept = [x.__dlpack__(), np.from_dlpack(x), bc.from_dlpack(np.ones(3)), bc.from_dlpack(np.from_dlpack(x))]
        kept.append(kept)

        # As a consumer's static destructor would, call a deleter once Python is gone.
        consumed = dlpack.unpack(x.__dlpack__()).owner
        ctypes.CDLL(None).__cxa_atexit(consumed._deleter, ctypes.c_void_p(consumed._address), None)
        consumed._deleter = None
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_goes_to_pytorch_and_back(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.from_dlpack(on_cpu(grid(dtype)).T)
    assert (tensor.dtype, tensor.stride()) == (getattr(torch, dtype.name), (1, 4))
    assert tensor.tolist() == grid(dtype).T.tolist()
    np.testing.assert_array_equal(bc.from_dlpack(tensor).get(), grid(dtype).T, strict=True)


def test_pytorch_and_we_see_each_others_writes():
    torch = pytest.importorskip("torch")
    x = on_cpu(grid())
    tensor = torch.from_dlpack(x)
    tensor += 1
    x *= 2
    np.testing.assert_array_equal(tensor.numpy(), (grid() + 1) * 2)
    assert torch.from_dlpack(x[:0]).shape == (0, 4)
    assert torch.from_dlpack(x.sum()).item() == 156
    del tensor
    assert not x._buffer.shared
