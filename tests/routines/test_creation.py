import numpy as np
import pytest

import baracuda as bc
from tests.compare import DTYPES, cases, compare, noise, sample
from tests.conftest import open_device

pytestmark = pytest.mark.usefixtures("device")


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_filled_arrays_of_each_dtype(dtype):
    compare(lambda xp: (xp.zeros((2, 3), dtype), xp.ones((2, 3), dtype), xp.full((2, 3), 3, dtype)))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (xp.zeros(()), xp.zeros(0), xp.ones([2, 0, 3]), xp.zeros(np.int32(2)), xp.ones(np.array([2, 1]))),
        lambda xp, a: (xp.zeros((2, 3), order="F"), xp.empty((2, 0), int), xp.empty((2, 3), order="F").strides),
        lambda xp, a: [xp.full(2, value) for value in (True, 2, 2.5, 1j, np.float32(2), 2**63, -0.0)],
        lambda xp, a: (
            xp.full(2, 2.7, int),
            xp.full((2, 3), [1, 2, 3]),
            xp.full((2, 4), a[0, 0]),
            xp.full((), a.sum()),
        ),
        lambda xp, a: (xp.full(4, a[:1, 0]), xp.full_like(a, 2.5, int), xp.full_like(a, a[0])),
        lambda xp, a: [xp.zeros_like(a.T, order=order) for order in "CFAK"],
        lambda xp, a: (xp.ones_like(a.transpose(1, 0, 2)).strides, xp.empty_like(a[::-1, :, ::2].T).strides),
        lambda xp, a: (xp.zeros_like(a.T, shape=(2, 2, 5)), xp.zeros_like(a.T, shape=(4, 2)), xp.ones_like(a, shape=3)),
        lambda xp, a: (xp.zeros_like([1, 2]), xp.ones_like(2.0), xp.zeros_like(np.ones((2, 3), "f4").T)),
        lambda xp, a: (xp.zeros_like(a.sum()), xp.zeros(2, like=a)),
        lambda xp, a: (xp.eye(3), xp.eye(2, 4, 1, int), xp.eye(3, k=-2, order="F"), xp.eye(0), xp.identity(2, bool)),
        lambda xp, a: (xp.tril(a), xp.triu(a, 1), xp.tril(a[0], -1), xp.triu(a[0, 0]), xp.tril(a[0] > 0)),
        lambda xp, a: (xp.diag(a[0]), xp.diag(a[0], 2), xp.diag(a[0], -7), xp.diag(a[0, 0]), xp.diag(a[0, 0], -2)),
        lambda xp, a: (xp.diagonal(a), a.diagonal(1, 2, 0), a[:, ::-1].diagonal(-1, 1, 2)),
        lambda xp, a: (xp.meshgrid(a[0, 0], a[0, :, 0]), xp.meshgrid(a[0, 0], [1, 2], a[0], indexing="ij")),
        lambda xp, a: (xp.meshgrid(a[0, 0]), xp.meshgrid()),
        lambda xp, a: list(xp.meshgrid(a[0, 0], a[1, 1], sparse=True, copy=False)),
        lambda xp, a: (xp.tri(3), xp.tri(2, 4, 1, int), xp.tri(3, k=-1, dtype=bool), xp.tri(0, 2), xp.tri(-1)),
        lambda xp, a: (xp.diagflat(a[0].T), xp.diagflat([1, 2], -2), xp.diagflat(3, 1), xp.diagflat(a[:0])),
        lambda xp, a: (xp.trace(a), xp.trace(a[0], 1), xp.trace(a, -1, 2, 1), xp.trace(a[0], 9), xp.trace(a > 0)),
        lambda xp, a: (xp.trace(a, dtype="f4"), xp.trace(a, out=a[1, 2]), xp.trace([[1, 2], [3, 4]])),
        lambda xp, a: [xp.vander(a[0, 0], n, rising) for n in (None, 0, 1, 6) for rising in (False, True)],
        lambda xp, a: (xp.vander(a[0, 0].astype("f4"), 2), xp.vander([]), xp.vander(xp.asarray([100, 3], "i1"), 12)),
        lambda xp, a: (xp.fromfunction(lambda i, j, k: i * k + j, (2, 3), k=5), xp.fromfunction(lambda: 1, ())),
        lambda xp, a: xp.fromfunction(lambda *indices: indices, (2, 1, 3), dtype=np.int8),
        lambda xp, a: (xp.fromiter(range(5), "f4"), xp.fromiter(iter(range(9)), int, 2), xp.fromiter([], bool)),
        lambda xp, a: (xp.fromiter(a[0, 0], int, 3), xp.fromiter(a[0], (float, 4)), xp.fromiter([(1, 2)], (int, 2))),
        lambda xp, a: (xp.frombuffer(a.tobytes()), xp.frombuffer(bytearray(range(9)), "u2", 3, 1)),
    ),
)
def test_creation(function):
    compare(function, sample((2, 3, 4)))


@pytest.mark.parametrize(
    "arguments",
    [
        (7,), (0,), (-3,), (1,), (2, 4), (2, 20, 3), (20, 2, -3), (0, -5, -1), (5, 2), (4.0,), (0, 1, 0.1),
        (1, 1.3, 0.1), (-0.0, 4), (0.0, -3, -1), (1e16, 1e16 + 20, 3.0), (0.3, -7.1, -0.7), (0, 1e-300, 1e300),
        (np.float32(0.1), np.float32(3), np.float32(0.3)), (np.int8(1), np.int8(9)), (np.uint64(5),), (True,),
        (2**62, 2**62 + 5), (0, 5 + 9j, 1 + 1j),
    ],
    ids=str,
)  # fmt: skip
def test_arange_gives_the_same_bits(arguments):
    compare(lambda xp: xp.arange(*arguments))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8, np.uint8, np.complex64])
def test_arange_steps_by_the_rounded_difference(dtype):
    compare(lambda xp: (xp.arange(0.7, 300, 1.3, dtype), xp.arange(9, 0, -2, dtype), xp.arange(stop=5, dtype=dtype)))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (xp.linspace(0, 1), xp.linspace(0.1, -7.3, 13), xp.linspace(2, 3, 7, endpoint=False)),
        lambda xp, a: [xp.linspace(2, 3, n, endpoint) for n in (0, 1, 2) for endpoint in (True, False)],
        lambda xp, a: (xp.linspace(-5, 5, 8, dtype=int), xp.linspace(0, 1, 9, dtype="f4"), xp.linspace(1, 1, 4)),
        lambda xp, a: (xp.linspace(0, 2e-323, 11), xp.linspace(np.float32(0.1), 9, 7)),
        lambda xp, a: (xp.linspace(0, 1, 8, retstep=True), xp.linspace(0, 1, 1, retstep=True)),
        lambda xp, a: (xp.linspace(a, 9, 5), xp.linspace(a[0], a, 4, axis=-1), xp.linspace(a.min(), a.max(), 6)),
        lambda xp, a: xp.linspace([0, 1], [0, 3], 7, retstep=True),
        lambda xp, a: xp.linspace(1j, 4, 5),
    ),
)
def test_linspace_gives_the_same_bits(function):
    compare(function, noise((2, 3)))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: (xp.logspace(-2, 3, 7), xp.logspace(0, 5, 4, False, 2), xp.logspace(0, 1, 0)),
        lambda xp, a: (xp.logspace(a, 3, 4, axis=-1), xp.logspace(0, a[0], 3, base=a), xp.logspace(1, 2, base=a.max())),
        lambda xp, a: (xp.logspace(0, 1, 3, base=[2, 3], axis=1), xp.logspace(0, 1, 3, dtype=np.float32)),
        lambda xp, a: (xp.geomspace(3, 7e5, 9), xp.geomspace(-50, -2, 4, False), xp.geomspace(-1, 1, 3)),
        lambda xp, a: (xp.geomspace(a, 9, 4, axis=1), xp.geomspace([1, 2], [[8], [9]], 3), xp.geomspace(a.min(), 3)),
        lambda xp, a: [xp.geomspace(2, 3, n) for n in (0, 1, 2)],
        lambda xp, a: (xp.geomspace(1j, 1000j, 4), xp.geomspace(-1, 2 + 1j, 4), xp.geomspace(1, 5, 3, dtype="f4")),
    ),
)
def test_geometric_ranges(function):
    compare(function, noise((2, 3)), ulps=8)


def test_geometric_ranges_hit_their_ends_and_whole_powers():
    compare(lambda xp: (xp.geomspace(0.3, 7e5, 9)[::8], xp.logspace(0, 9, 10, dtype=int), xp.geomspace(1, 1e4, 5)))
    compare(lambda xp: xp.logspace(0, 40, 41, base=2))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp: xp.geomspace(0, 1),
        lambda xp: xp.geomspace(1, xp.arange(2)),
        lambda xp: xp.geomspace([1, 2], [1, 2, 3]),
        lambda xp: xp.geomspace(1, 2, -1),
        lambda xp: xp.logspace(1, 2, axis=1),
        lambda xp: xp.arange(-3, np.uint8(3)),
        lambda xp: xp.fromiter(range(2), int, 3),
        lambda xp: xp.fromiter(xp.ones(2), int, 3),
        lambda xp: xp.fromiter(xp.ones((2, 2)), float),
        lambda xp: xp.fromiter(3, int),
        lambda xp: xp.frombuffer(b"abc"),
        lambda xp: xp.frombuffer(b"abc", "u1", 4),
        lambda xp: xp.frombuffer([1]),
        lambda xp: xp.vander(xp.ones((2, 2))),
        lambda xp: xp.vander([1], -1),
        lambda xp: xp.trace(xp.ones(2)),
        lambda xp: xp.zeros(-1),
        lambda xp: xp.zeros(2.0),
        lambda xp: xp.zeros((2, 3), order="K"),
        lambda xp: xp.zeros(2, "nonsense"),
        lambda xp: xp.zeros((1 << 40, 1 << 40)),
        lambda xp: xp.empty(1 << 56),
        lambda xp: xp.ones(1 << 56),
        lambda xp: xp.arange(1 << 56),
        lambda xp: xp.full(2, 300, np.uint8),
        lambda xp: xp.full(2, [1, 2, 3]),
        lambda xp: xp.arange(0, 5, 0),
        lambda xp: xp.arange(np.nan),
        lambda xp: xp.arange(np.inf),
        lambda xp: xp.arange(3, dtype=bool),
        lambda xp: xp.arange(300, 310, dtype=np.uint8),
        lambda xp: xp.linspace(0, 1, -1),
        lambda xp: xp.linspace(0, 1, 2.0),
        lambda xp: xp.eye(-1),
        lambda xp: xp.diag(xp.ones((2, 2, 2))),
        lambda xp: xp.diagonal(xp.ones(2)),
        lambda xp: xp.diagonal(xp.ones((2, 2)), 0, 1, 1),
        lambda xp: xp.meshgrid([1], indexing="yx"),
    ),
)
def test_errors(function):
    compare(function, raises=True)


def test_creation_needs_no_transfer():
    with bc.profile() as profile:
        arrays = bc.arange(9), bc.linspace(0, 1, 9), bc.eye(3), bc.full(3, 2.0), bc.asarray(1.5)
    assert profile.transfers == 0
    assert arrays[0].tolist() == list(range(9))


def test_the_device_can_be_chosen():
    name = open_device("planned")
    like = bc.ones(2, device=name)
    makers = (
        lambda **where: bc.arange(5, **where),
        lambda **where: bc.identity(2, **where),
        lambda **where: bc.tri(2, **where),
        lambda **where: bc.asanyarray([1], **where),
        lambda **where: bc.fromiter([1], int, **where),
        lambda **where: bc.frombuffer(bytes(8), **where),
        lambda **where: bc.fromfunction(lambda i: i, (2,), **where),
    )
    made = [make(**where) for make in makers for where in ({"like": like}, {"device": name})]
    for space in bc.linspace, bc.logspace, bc.geomspace:
        made += [space(1, 2, device=name), space([1, 2], 3, device=name), space([1, 2], like)]
    made += [bc.zeros_like(like), bc.full(2, like), bc.tril(like), bc.vander(like), bc.require([1], like=like)]
    assert {each.device for each in (*made, bc.logspace(0, 1, base=like), bc.pad(like, 1, "linear_ramp"))} == {name}


def test_a_fill_is_copied_to_the_device_of_the_result(device):
    fill = bc.asarray([1.0, 2.0], device=open_device("planned"))
    for filled in bc.full_like(bc.zeros(2), fill), bc.full(2, fill, device=device):
        assert (filled.device, filled.tolist()) == (device, [1, 2])
