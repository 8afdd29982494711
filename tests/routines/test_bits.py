import numpy as np
import pytest

import baracuda as bc
from tests.compare import cases, compare, sample

BYTES = np.random.default_rng(0).integers(0, 256, (3, 2, 11), np.uint8)
BITS = cases(
    lambda xp, a: [xp.packbits(a > 127, axis, order) for axis in (None, 0, -1) for order in ("big", "little")],
    lambda xp, a: (xp.packbits(a[..., :8] & 3, 2), xp.packbits(a.T & 1, 0), xp.packbits(a[::-1, :, ::-1] & 1)),
    lambda xp, a: (xp.packbits(a[:0], 0), xp.packbits(a[:0], 2), xp.packbits(5), xp.packbits([256, 0, -1], 0)),
    lambda xp, a: [xp.unpackbits(a, axis, None, order) for axis in (None, 0, -1) for order in ("big", "little")],
    lambda xp, a: [xp.unpackbits(each, 1, count) for each in (a, a.T) for count in (0, 3, 8, 16, 21, -5, -16)],
    lambda xp, a: (xp.unpackbits(a.transpose(1, 0, 2)[::-1], 2), xp.unpackbits(a[:0], 1), xp.unpackbits(a[0, 0, 0])),
)


@pytest.mark.parametrize("function", BITS)
def test_bits(device, function):
    compare(function, BYTES)


@pytest.mark.parametrize("function", BITS)
def test_planned(planned_device, function):
    compare(function, BYTES)


def test_compiled_kernels(compiled_device):
    compare(lambda xp, a: (xp.packbits(a, 1), xp.unpackbits(a.view(np.uint8), 1)), sample((5, 808), np.int8))


@pytest.mark.parametrize(
    "function",
    cases(
        lambda xp, a: xp.packbits(a * 0.5),
        lambda xp, a: xp.packbits(a, 3),
        lambda xp, a: xp.packbits(a, bitorder="middle"),
        lambda xp, a: xp.packbits(a, bitorder=1),
        lambda xp, a: xp.unpackbits(a > 0),
        lambda xp, a: xp.unpackbits([1]),
        lambda xp, a: xp.unpackbits(a, 1, -17),
        lambda xp, a: xp.unpackbits(a, count=1.0),
        lambda xp, a: xp.unpackbits(a, count=1 << 56),
    ),
)
def test_errors(device, function):
    compare(function, BYTES, raises=True)


def test_the_bits_are_never_stored_one_to_a_byte(planned_device):
    a = bc.asarray(sample(1 << 16, np.float32))
    with bc.profile() as profile:
        packed = bc.packbits(a > 0).get()
        assert int(bc.unpackbits(packed).sum()) == np.bitwise_count(packed).sum()
    assert profile.peak_bytes < a.size // 2
