"""Arrays whose elements 32 bits cannot count. The same checks run on small ones, to test the checks."""

import gc

import numpy as np
import pytest

import baracuda as bc

# The arrays hold ``i % PERIOD``. As that is prime, an index that loses a high bit finds another value.
PERIOD = 101
ROW = 1024


def total_before(position):
    """Return the sum of the elements before a position."""
    periods, rest = divmod(position, PERIOD)
    return periods * sum(range(PERIOD)) + sum(range(rest))


def assert_at(array, probes, expected):
    """Store an array, then read it by offsets that the host works out."""
    bc.synchronize()
    assert [int(array[each]) for each in probes] == [expected(each) for each in probes]


def maps_and_slices(a, n, probes):
    assert_at(a, probes, lambda i: i % PERIOD)
    assert_at(a - a[::-1], probes, lambda i: i % PERIOD - (n - 1 - i) % PERIOD)
    assert_at(bc.roll(a, 7), probes, lambda i: (i - 7) % n % PERIOD)
    assert_at(a[1::2].copy(), [each // 2 for each in probes], lambda i: (2 * i + 1) % PERIOD)
    rows = n // ROW
    assert_at(a.reshape(rows, ROW).T.flatten(), probes, lambda i: (i % rows * ROW + i // rows) % PERIOD)


def reductions(a, n, probes):
    assert int(a.sum()) == total_before(n)
    assert int(bc.count_nonzero(a)) == n - len(range(0, n, PERIOD))
    rows = a.reshape(-1, ROW)
    last = [each // ROW for each in probes]
    assert_at(rows.sum(axis=1), last, lambda i: total_before((i + 1) * ROW) - total_before(i * ROW))
    assert_at(rows.sum(axis=0), [0, ROW - 1], lambda j: int((np.arange(j, n, ROW) % PERIOD).sum()))
    b = a.copy()
    b[n - 5], b[n - 3], b[n - 9] = 120, 120, -1
    assert (int(b.argmax()), int(b.argmin()), int(b.max())) == (n - 5, n - 9, 120)


def scans(a, n, probes):
    assert_at(bc.cumsum(a, dtype=np.uint32), probes, lambda i: total_before(i + 1) % 2**32)


def masks(a, n, probes):
    kept = a[a != 0]
    assert kept.shape == (n - len(range(0, n, PERIOD)),)
    assert_at(kept, [0, kept.size // 2, kept.size - 1], lambda i: i % (PERIOD - 1) + 1)
    del kept
    everything = a[a >= 0]
    assert everything.shape == (n,)
    assert_at(everything, probes, lambda i: i % PERIOD)
    everything[a > 50] = -1
    assert_at(everything, probes, lambda i: -1 if i % PERIOD > 50 else i % PERIOD)


def nonzeros(a, n, probes):
    (zeros,) = bc.nonzero(a == 0)
    assert zeros.shape == (len(range(0, n, PERIOD)),)
    assert_at(zeros, [1, zeros.size // 2, zeros.size - 1], lambda i: i * PERIOD)
    marked = bc.zeros(n, bool)
    marked[probes] = True
    assert bc.argwhere(marked.reshape(-1, ROW)).tolist() == [list(divmod(each, ROW)) for each in probes]


def gathers(a, n, probes):
    expected = [each % PERIOD for each in probes]
    index = bc.asarray(probes)
    assert (
        a[index].tolist() == a[index - n].tolist() == a.reshape(-1, ROW)[index // ROW, index % ROW].tolist() == expected
    )
    assert_at(a.take(bc.arange(n) * 7, mode="wrap"), probes, lambda i: 7 * i % n % PERIOD)
    with pytest.raises(IndexError):
        a[index + 1]


def scatters(a, n, probes):
    b = a.copy()
    b[bc.asarray(probes * 2)] = -bc.arange(2 * len(probes), dtype=np.int8)
    assert_at(b, probes, lambda i: -len(probes) - probes.index(i))
    assert int(bc.count_nonzero(a != b)) == len(probes)
    b.put(bc.arange(n // 4) * 4 + 3, 111, mode="clip")
    assert (int(b[2]), int(b[n - 5]), int(bc.count_nonzero(b == 111))) == (2, 111, n // 4)


def joins(a, n, probes):
    joined = bc.concatenate([a[5:], a[:5]])
    assert_at(joined, probes, lambda i: (i + 5) % n % PERIOD)


def sorts(a, n, probes):
    ordered = bc.sort(a)
    ends = np.cumsum([len(range(value, n, PERIOD)) for value in range(PERIOD)])
    edges = [int(end) + step for end in ends[[0, 50, -2]] for step in (-1, 0)]
    assert_at(ordered, probes + edges, lambda i: int(np.searchsorted(ends, i, "right")))
    assert not (ordered[1:] < ordered[:-1]).any()


CHECKS = (maps_and_slices, reductions, scans, masks, nonzeros, gathers, scatters, joins, sorts)


def run(check, power, extra):
    n = power + extra
    probes = [0, 7, power // 2 - 1, power // 2, power - 1, power, power + 1, n - 1]
    a = (bc.arange(n) % PERIOD).astype(np.int8)
    bc.synchronize()
    check(a, n, probes)


@pytest.mark.parametrize("planned_device", ["planned"], indirect=True)
@pytest.mark.parametrize("check", CHECKS)
def test_the_checks_hold_for_a_small_array(planned_device, check):
    run(check, 1 << 13, ROW)


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_arrays_past_two_and_four_billion_elements(device):
    """One test, so that workers that share a card do not hold several such arrays at once."""
    card, failures = bc.cuda.Device(device), []
    card.release_memory()
    if card.memory_info().free < 36 << 30:
        pytest.skip("needs 36 GiB of free device memory")
    for power in 1 << 31, 1 << 32:
        for check in CHECKS:
            try:
                run(check, power, 1 << 20)
            except (AssertionError, bc.Error) as error:
                failures.append(f"{check.__name__} past {power}: {error!r}")
            gc.collect()
            card.release_memory()
    assert not failures, "\n".join(failures)
