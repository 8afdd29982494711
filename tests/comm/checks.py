"""What every rank does, whichever way it was started. Each rank can work out the others' arrays, and so the answer."""

import os
import signal
import time

import ml_dtypes
import numpy as np
import pytest

import baracuda as bc
from baracuda import errors
from baracuda.dtypes import FACTS, kind

UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}
# Each takes a few compiles on a GPU, so the tests with two ranks and with three share them out.
GPU_DTYPES = {
    2: (np.bool_, np.int8, np.uint64, ml_dtypes.float8_e4m3fn, np.float64),
    3: (np.int16, np.int32, ml_dtypes.bfloat16, np.float32, np.complex64),
}


def on_gpu(comm):
    return comm.device.startswith("cuda")


def values(rank, dtype, shape):
    """Floats are small whole numbers, whose sums and products are exact in any order. Integers overflow."""
    rng, dtype = np.random.default_rng(rank), np.dtype(dtype)
    if kind(dtype) in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    small = rng.integers(-3, 4, (2, *shape))
    return np.asarray(
        small[0] > 0 if dtype.kind == "b" else small[0] + 1j * small[1] if dtype.kind == "c" else small[0]
    ).astype(dtype)


def arrays(comm, dtype, shape):
    """Return this rank's array, and all the ranks' stacked."""
    everyone = np.stack([values(rank, dtype, shape) for rank in range(comm.size)])
    return bc.asarray(everyone[comm.rank, ...], device=comm.device), everyone


def reduced(everyone, op):
    dtype = everyone.dtype
    narrow = kind(dtype) == "f" and dtype.itemsize < 4
    wide = everyone.astype(np.float32) if narrow else everyone
    with np.errstate(all="ignore"):
        result = wide.mean(axis=0) if op == "mean" else UFUNCS[op].reduce(wide, dtype=wide.dtype)
        return result.astype(dtype) if narrow else result


def same(result, expected, note=""):
    if expected is None:
        assert result is None
        return
    assert isinstance(result, bc.DeviceArray)
    host = result.get()
    assert (host.dtype, host.shape) == (expected.dtype, expected.shape), note
    if kind(host.dtype) == "f" and host.itemsize < 4:
        host, expected = host.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(host, expected, err_msg=note)


def check_every_collective(comm):
    rank, size, last = comm.rank, comm.size, comm.size - 1
    x, everyone = arrays(comm, np.float32, (2 * size, 5))
    part, total = slice(2 * rank, 2 * rank + 2), everyone.sum(axis=0)
    same(comm.all_reduce(x), total)
    same(comm.reduce(x, root=last), total if rank == last else None)
    same(comm.broadcast(x, last), everyone[last])
    same(comm.all_gather(x), everyone)
    same(comm.gather(x, 1 % size), everyone if rank == 1 % size else None)
    same(comm.scatter(x, last), everyone[last, part])
    same(comm.reduce_scatter(x), total[part])
    same(comm.all_to_all(x), np.concatenate(everyone[:, part]))
    same(comm.send_recv(x, (rank + 1) % size, (rank - 1) % size), everyone[rank - 1])
    comm.barrier()
    same(x, everyone[rank])


def check_dtypes(comm):
    rank, size = comm.rank, comm.size
    for dtype in GPU_DTYPES.get(size, (np.float16,)) if on_gpu(comm) else FACTS:
        _, everyone = arrays(comm, dtype, (size, 7))
        if kind(everyone.dtype) in "fc":
            with np.errstate(all="ignore"):
                everyone[0, :, 0] = everyone[-1, :, 1] = np.nan
                everyone[-1, :, 2] = -np.inf if kind(everyone.dtype) == "f" else -2
        x = bc.asarray(everyone[rank], device=comm.device)
        expected = []
        with comm.group():
            for op in (*UFUNCS, "mean"):
                # The rounding of a sum of large integers, as floats, depends on its order.
                y, hosts = (
                    (x >> x.itemsize * 4, everyone >> x.itemsize * 4)
                    if op == "mean" and x.dtype.kind in "iu"
                    else (x, everyone)
                )
                total = reduced(hosts, op)
                expected.append((comm.all_reduce(y, op), total, op))
                expected.append((comm.reduce(y, op, size - 1), total if rank == size - 1 else None, op))
                expected.append((comm.reduce_scatter(y, op), total[rank : rank + 1], op))
            expected.append((comm.all_gather(x), everyone, "all_gather"))
            expected.append((comm.broadcast(x), everyone[0], "broadcast"))
            expected.append((comm.all_to_all(x), everyone[:, rank], "all_to_all"))
        for result, answer, name in expected:
            if name == "mean" and everyone.dtype.kind == "c" and answer is not None:
                np.testing.assert_allclose(result.get(), answer, rtol=2 * np.finfo(answer.dtype).eps)
            else:
                same(result, answer, f"{name} of {everyone.dtype}")


def check_layouts_and_outputs(comm):
    rank, size = comm.rank, comm.size
    x, everyone = arrays(comm, np.float32, (size, 2 * size))
    total = everyone.sum(axis=0)
    # A layout is each rank's own affair.
    same(comm.all_reduce(x.T if rank else x.T.copy()), total.T)
    same(comm.all_gather(x[::-1, 1::2]), everyone[:, ::-1, 1::2])
    same(comm.all_reduce(bc.broadcast_to(x[0], x.shape)), np.broadcast_to(total[0], x.shape))
    same(comm.all_reduce(x[:0]), total[:0])
    scalar = comm.all_reduce(x[0, 0], "max")
    assert hash(scalar) == hash(float(everyone[:, 0, 0].max()))
    assert int(comm.all_reduce(rank + 1)) == size * (size + 1) // 2

    y = x.copy()
    assert comm.all_reduce(y, out=y) is y
    same(y, total)
    y = x.copy()
    comm.all_reduce(y[:, ::2], out=y[:, 1::2])
    same(y, np.stack([everyone[rank][:, ::2], total[:, ::2]], axis=-1).reshape(x.shape))
    y = x.flatten()
    comm.all_reduce(y[:-1], out=y[1:])
    same(y[1:], total.ravel()[:-1])
    y = x.copy()
    comm.all_to_all(y, out=y)
    same(y, everyone[:, rank])
    y = x.copy()
    comm.all_gather(y[rank], out=y.ravel())
    same(y, everyone[range(size), range(size)])
    y = x.copy()
    comm.broadcast(None if rank else y, out=y)
    same(y, everyone[0])


def check_order_with_pending_work(comm):
    x, everyone = arrays(comm, np.float32, (40_000,))
    before = x + 1
    pending = x * 2
    total = comm.all_reduce(pending)
    pending[...] = 0
    comm.all_reduce(x, out=x)
    x += total
    comm.all_reduce(x)  # nobody reads this one, and only rank 0 the next
    late = comm.broadcast(x + comm.rank, comm.size - 1)
    if comm.rank == 0:
        same(late, 3 * everyone.sum(axis=0) + (comm.size - 1))
    same(x, 3 * everyone.sum(axis=0))
    same(before, everyone[comm.rank] + 1)
    if on_gpu(comm):
        with bc.cuda.Stream():
            y = comm.all_reduce(before * 2) + 1
        with bc.cuda.Stream.per_thread():
            z = comm.all_reduce(y + 1)
        same(z + y, (2 * (everyone + 1).sum(axis=0) + 1) * (comm.size + 1) + comm.size)


def check_large_arrays(comm):
    x, everyone = arrays(comm, np.int32, (comm.size * 300_001,))
    with comm.register(x):
        comm.all_reduce(x, out=x)
        total = reduced(everyone, "sum")
        x += comm.rank
        same(
            comm.send_recv(x, (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size),
            total + (comm.rank - 1) % comm.size,
        )


def check_messages_and_groups(comm):
    rank, size = comm.rank, comm.size
    x, everyone = arrays(comm, np.float32, (3, 4))
    first, second = bc.empty_like(x), bc.empty_like(x).T
    # One side groups its calls and the other does not.
    if rank == 0 and size > 1:
        with comm.group():
            comm.send(x, 1)
            comm.send(x.T + 1, 1)
    elif rank == 1:
        same(comm.recv(first, 0), everyone[0])
        same(comm.recv(second, 0), everyone[0].T + 1)
    y = x.copy()
    with bc.comm.group():
        comm.send(y, (rank + 1) % size)
        total = comm.all_reduce(y)
        y += 1
        with comm.group():
            comm.recv(y, (rank - 1) % size)
        early = total + 1
    same(y, everyone[rank - 1])
    same(total, everyone.sum(axis=0))
    with pytest.raises(errors.CommError, match="before the group ended"):
        early.get()
    same(comm.send_recv(x, rank, rank), everyone[rank])


def check_split(comm):
    x, everyone = arrays(comm, np.float32, (4,))
    child = comm.split(None if comm.rank == 2 else 7, key=-comm.rank)
    if comm.rank == 2:
        assert child is None
    else:
        members = [rank for rank in reversed(range(comm.size)) if rank != 2]
        with child:
            assert (child.rank, child.size, child.device) == (members.index(comm.rank), len(members), comm.device)
            gathered = child.all_gather(x)
        same(gathered, everyone[members])
        with pytest.raises(errors.ClosedError):
            child.barrier()
    same(comm.all_reduce(x), everyone.sum(axis=0))


def check_mismatch(comm):
    with comm.split(0) as child:
        x = bc.ones(4 if child.rank else 5, np.float32, device=comm.device)
        with pytest.raises(errors.CommMismatchError, match=r"float32 \(4,\).*\(5,\)|float32 \(5,\).*\(4,\)"):
            (child.all_reduce(x) + 1).get()
        with pytest.raises(errors.CommError):
            child.barrier()
    comm.barrier()


def check_spoiled_message(comm):
    """Rank 1 takes floats for integers, which only it can know, and passes them on."""
    x, _ = arrays(comm, np.float32, (4,))
    with comm.split(0) as child:
        if child.rank < 2:
            child.send_recv(x, 1 - child.rank, 1 - child.rank).get()  # so that nothing below waits to connect
        comm.barrier()
        if child.rank < 2:
            child.timeout, out = 1.0, bc.zeros(4, np.int32, device=comm.device)
            with pytest.raises(errors.CommError):
                if child.rank:
                    child.send(child.recv(out, 0), 0)
                else:
                    child.send(x, 1)
                    child.recv(out, 1).get()
        comm.barrier()


def check_late_rank(comm):
    """The last rank is alive, but never makes the call."""
    x, everyone = arrays(comm, np.float32, (40_000,))
    with comm.split(0) as child:
        same(child.all_reduce(x) * 2, everyone.sum(axis=0) * 2)
        comm.barrier()
        if comm.rank < comm.size - 1:
            child.timeout = 1.0 if on_gpu(comm) else 0.2
            y, unrelated, derived = x.copy(), x + 1, []
            with pytest.raises(errors.CommError) as caught:
                derived.append(child.all_reduce(y, out=y) * 2)
                derived.append(bc.cos(derived[0]).sum())  # this loads new kernels while the collective waits
                bc.synchronize()
            assert isinstance(caught.value, TimeoutError) or comm.size > 2  # another rank may give up first
            for each in (y, *derived, y + 1):
                with pytest.raises(errors.CommError):
                    each.get()
            bc.synchronize()
            same(unrelated * 2, everyone[comm.rank] * 2 + 2)
        comm.barrier()


def check_abort(comm):
    x, _ = arrays(comm, np.float32, (4,))
    child = comm.split(0)
    child.all_reduce(x).get()
    comm.barrier()
    child.timeout = 3.0
    if comm.rank:
        with pytest.raises(errors.CommError):
            child.all_reduce(x).get()
    child.abort()
    with pytest.raises(errors.ClosedError):
        child.all_reduce(x)
    comm.barrier()


def check_death(comm):
    """This comes last. The rank that dies has nothing running on the GPU."""
    x, everyone = arrays(comm, np.float32, (40_000,))
    comm.all_reduce(x)
    comm.barrier()
    if comm.rank == comm.size - 1:
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGKILL)
    comm.timeout = 2.0 if on_gpu(comm) else 1.0
    with pytest.raises(errors.CommError):
        float(comm.all_reduce(x).sum())
    with pytest.raises(errors.CommError):
        comm.barrier()
    bc.synchronize()
    same(x + 1, everyone[comm.rank] + 1)


SOUND = (
    check_every_collective,
    check_dtypes,
    check_layouts_and_outputs,
    check_order_with_pending_work,
    check_large_arrays,
    check_messages_and_groups,
    check_split,
)
FAILING = (check_mismatch, check_spoiled_message, check_late_rank, check_abort)
