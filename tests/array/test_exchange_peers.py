"""Every dtype and kind of array, to and from each other library, on each device that the library has."""

import gc
import os
import threading

import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda.errors import ReadOnlyError
from tests.compare import DTYPES, FLOAT8_DTYPES, NUMPY_DTYPES, sample, shared_with_numpy
from tests.driver.support import run_python

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
KINDS = {
    "transposed": lambda x: x.T,
    "stepped": lambda x: x[1::2, ::3],
    "empty": lambda x: x[:0],
    "0-d": lambda x: x[1, 2, ...],
}


class NumPy:
    dtypes, kinds, writes, keeps_read_only = NUMPY_DTYPES, KINDS, True, True

    def __init__(self, device):
        if device != "cpu":
            pytest.skip("NumPy has only the CPU")

    take, make, read = staticmethod(np.from_dlpack), staticmethod(np.array), staticmethod(np.array)

    def address(self, array):
        return array.ctypes.data

    def fill(self, array, value):
        array[...] = value


class PyTorch(NumPy):
    keeps_read_only = False

    def __init__(self, device):
        self.torch, self.device = pytest.importorskip("torch"), device
        if device != "cpu" and not self.torch.cuda.is_available():
            pytest.skip("this PyTorch has no CUDA")
        self.dtypes = [dtype for dtype in DTYPES + FLOAT8_DTYPES if hasattr(self.torch, dtype.name)]
        self.take = self.torch.from_dlpack

    def make(self, host):
        return self.torch.tensor(host.view(np.uint8), device=self.device).view(getattr(self.torch, host.dtype.name))

    def read(self, tensor):
        raw = tensor.contiguous().reshape(-1).view(self.torch.uint8).cpu().numpy()
        return raw.view(str(tensor.dtype).removeprefix("torch.")).reshape(tensor.shape)

    def address(self, tensor):
        return tensor.data_ptr()


class CuPy(NumPy):
    dtypes, keeps_read_only = [*NUMPY_DTYPES, BFLOAT16], False

    def __init__(self, device):
        if device == "cpu":
            pytest.skip("CuPy has only the GPU")
        cupy = pytest.importorskip("cupy", minversion="14")
        self.take, self.make, self.read = cupy.from_dlpack, cupy.asarray, cupy.asnumpy

    def address(self, array):
        return array.data.ptr


class Jax(NumPy):
    """Its arrays are immutable and dense, and its indexing copies."""

    dtypes, kinds, writes, keeps_read_only = DTYPES + FLOAT8_DTYPES, ("transposed", "empty", "0-d"), False, False

    def __init__(self, device):
        self.jax = pytest.importorskip("jax")
        self.jax.config.update("jax_enable_x64", True)
        try:
            self.device = self.jax.devices(device.partition(":")[0])[0]
        except RuntimeError:
            pytest.skip("this JAX has no CUDA")
        self.take = self.jax.numpy.from_dlpack

    def make(self, host):
        return self.jax.device_put(host, self.device).block_until_ready()

    def address(self, array):
        return array.unsafe_buffer_pointer()


class Numba(NumPy):
    """By the CUDA array interface. On the CPU, Numba's arrays are NumPy's."""

    kinds, keeps_read_only = ("transposed", "stepped", "empty"), False

    def __init__(self, device):
        if device == "cpu":
            pytest.skip("on the CPU, Numba takes NumPy's arrays")
        self.cuda = pytest.importorskip("numba.cuda")
        self.take, self.make = self.cuda.as_cuda_array, self.cuda.to_device

    def read(self, array):
        if array.is_c_contiguous() or array.is_f_contiguous():
            return array.copy_to_host()
        return np.array([[array[i, j] for j in range(array.shape[1])] for i in range(array.shape[0])])

    def address(self, array):
        return array.__cuda_array_interface__["data"][0]

    def fill(self, array, value):
        array.copy_to_device(np.full(array.shape, value, array.dtype))


@pytest.fixture(params=[NumPy, PyTorch, CuPy, Jax, Numba], ids=lambda cls: cls.__name__)
def peer(request, device):
    return request.param(device)


def assert_same(got, want):
    assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


def test_every_shared_dtype_passes_both_ways_in_place(peer, device):
    for dtype in peer.dtypes:
        host = abs(sample((4, 16))).astype(dtype)
        ours = bc.asarray(host)
        theirs = peer.take(ours)
        assert peer.address(theirs) == ours._address(), dtype
        assert_same(peer.read(theirs), host)
        theirs = peer.make(host)
        ours = bc.from_dlpack(theirs)
        assert (ours._address(), ours.device) == (peer.address(theirs), device), dtype
        assert_same(ours.get(), host)


def test_views_pass_both_ways(peer):
    host = sample((4, 6), np.float32)
    for kind in peer.kinds:
        view = KINDS[kind]
        theirs = peer.take(view(bc.asarray(host) + 0))
        assert_same(peer.read(theirs), view(host))
        assert_same(bc.from_dlpack(theirs).get(), view(host))
        if kind != "transposed" or not isinstance(peer, Numba):  # whose transpose is a kernel of its own
            assert_same(bc.from_dlpack(view(peer.make(host))).get(), view(host))


def test_a_read_only_array_passes(peer):
    ours = bc.arange(16.0)
    ours.flags.writeable = False
    theirs = peer.take(ours)
    assert_same(peer.read(theirs), np.arange(16.0))
    if peer.keeps_read_only:
        with pytest.raises(ReadOnlyError):
            bc.from_dlpack(theirs)[0] = 1


def test_each_side_sees_the_others_writes(peer):
    exported, made = bc.zeros(64), peer.make(np.zeros(64))
    take = shared_with_numpy if type(peer) is NumPy else peer.take
    for ours, theirs in (exported, take(exported)), (bc.from_dlpack(made), made):
        ours += 1
        earlier = ours * 2
        bc.synchronize()
        assert (peer.read(theirs + 0 if isinstance(peer, Jax) else theirs) == 1).all()
        if peer.writes:
            peer.fill(theirs, 5)
            assert (ours.get() == 5).all() and (earlier.get() == 2).all()


def test_memory_outlives_the_side_that_drops_it_first(peer):
    held = [peer.take(bc.full(1 << 15, 3.0)), bc.from_dlpack(peer.make(np.full(1 << 15, 4.0)))]
    gc.collect(0)
    others = [(bc.asarray(np.zeros(1 << 15)), peer.make(np.zeros(1 << 15))) for _ in range(4)]
    assert (peer.read(held[0]) == 3).all() and (held[1].get() == 4).all()
    dropper = threading.Thread(target=held.clear)
    dropper.start()
    dropper.join()
    assert not any(ours.any() for ours, _ in others)


def test_exit_is_silent_with_arrays_shared_every_way(device):
    names = ["torch", "jax.numpy", *["cupy"] * (device != "cpu")]
    if device == "cpu":
        pytest.skip("NumPy's case is in test_exchange.py, and importing the others takes seconds")
    for name in names:
        pytest.importorskip(name)
    program = f"""
        import importlib, baracuda as bc
        theirs = [importlib.import_module(name).from_dlpack(bc.ones(64, "f4")) for name in {names}]
        ours = [bc.from_dlpack(each + 1) for each in theirs]
        print(sum(float(each.sum()) for each in ours))
    """
    assert float(run_python(program, BARACUDA_DEVICE=device, TF_CPP_MIN_LOG_LEVEL="3")) == 128 * len(names)


@pytest.mark.gpu
def test_a_numba_kernel_takes_our_arrays_and_streams(monkeypatch):
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)  # numba-cuda 0.30 needs what NumPy 2.5 removed
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def double(x):
        if cuda.grid(1) < x.size:
            x[cuda.grid(1)] *= 2

    with bc.cuda.Stream() as stream:
        x = bc.arange(1 << 16, device="cuda") + 1
        double[256, 256, cuda.external_stream(stream.__cuda_stream__()[1])](x[::2])
        expected = np.arange(1 << 16) + 1
        expected[::2] *= 2
        np.testing.assert_array_equal(x.get(), expected)


@pytest.mark.gpu
def test_streams_pass_by_their_protocol():
    cupy, torch = pytest.importorskip("cupy", minversion="14"), pytest.importorskip("torch")
    ours, cupys, torchs = bc.cuda.Stream(), cupy.cuda.Stream(non_blocking=True), torch.cuda.Stream()
    assert (bc.cuda.Stream.wrap(cupys).raw, bc.cuda.Stream.wrap(torchs).raw) == (cupys.ptr, torchs.cuda_stream)
    with ours, cupy.cuda.Stream.from_external(ours) as shared:
        assert shared.ptr == ours.raw
        x = bc.zeros(1 << 16, device="cuda")
        theirs = cupy.from_dlpack(x)
        for _ in range(20):
            x += 1
            theirs *= 2
        assert (x.get() == 2**21 - 2).all()


def test_a_bare_capsule_is_taken_once(device):
    x = bc.arange(4.0) + 1
    for capsule in x.__dlpack__(), x.__dlpack__(max_version=(1, 0)):
        y = bc.from_dlpack(capsule)
        assert (y.device, y._address(), y.tolist()) == (device, x._address(), [1, 2, 3, 4])
        with pytest.raises(BufferError, match="not an unused"):
            bc.from_dlpack(capsule)


def test_pytorchs_own_kinds_of_tensor_keep_their_values(device):
    torch = PyTorch(device).torch
    negated = torch.tensor([1 + 2j, 3 + 4j], device=device).conj().imag
    assert bc.from_dlpack(negated).tolist() == [-2, -4]
    with pytest.raises(BufferError, match="resolve_neg"), bc.borrow(negated):
        pass
    assert bc.from_dlpack(torch.utils.dlpack.to_dlpack(torch.arange(2, device=device))).tolist() == [0, 1]
    host = torch.ones(2, dtype=torch.bfloat16)
    x = bc.asarray(host)
    host += 1
    assert (x.dtype, x.device, x.tolist()) == (BFLOAT16, device, [1, 1])


def test_a_function_of_ours_inside_autograd(device):
    torch = PyTorch(device).torch

    class Swish(torch.autograd.Function):
        @staticmethod
        def forward(context, input):
            context.save_for_backward(input)
            with bc.borrow(input.detach()) as x:
                return torch.from_dlpack(x / (1 + bc.exp(-x)))

        @staticmethod
        def backward(context, gradient):
            with bc.borrow(context.saved_tensors[0].detach(), gradient) as (x, g):
                s = 1 / (1 + bc.exp(-x))
                return torch.from_dlpack(g * s * (1 + x * (1 - s)))

    x = torch.linspace(-3, 3, 12, dtype=torch.float64, device=device, requires_grad=True)
    (ours,) = torch.autograd.grad(Swish.apply(x).sum(), x)  # the gradient of a sum has stride zero
    (theirs,) = torch.autograd.grad(torch.nn.functional.silu(x).sum(), x)
    torch.testing.assert_close(ours, theirs, rtol=1e-13, atol=0)
