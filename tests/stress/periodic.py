"""Checking every element of a huge result, by making its input repeat a small random block.

The period is prime, so an index that loses a high bit finds another value. What a function makes of three periods on
the CPU then tells all that it should make of millions.
"""

import math

import numpy as np

import baracuda as bc

PERIOD = 101


def random_block(shape, dtype, seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.7
    if dtype.kind in "iu":
        return rng.integers(0, 100, shape).astype(dtype)
    return (rng.random(shape) + (1j * rng.random(shape) if dtype.kind == "c" else 0)).astype(dtype)


def stored(array):
    bc.synchronize()
    return array


def _in_periods(array, axis, count):
    axis %= array.ndim
    return bc.moveaxis(array.reshape(*array.shape[:axis], count, -1, *array.shape[axis + 1 :]), axis, 0)


def repeated(block, count, axis=0):
    """Return a stored array of ``count`` blocks."""
    shape = list(block.shape)
    shape[axis] *= count
    whole = bc.empty(shape, block.dtype)
    _in_periods(whole, axis, count)[...] = bc.asarray(block)
    return stored(whole)


def ramp(n, dtype=np.int8):
    """Return the stored array of ``i % PERIOD``, with as many whole periods as ``n`` elements hold."""
    return repeated(np.arange(PERIOD).astype(dtype), n // PERIOD)


def probes(n):
    """Return the places in ``range(n)`` at its ends, and around each power of two where 32 bits might run out."""
    edges = [1 << bits for bits in range(29, 34)]
    return sorted({0, 1, n // 2, n - 2, n - 1, *(edge + step for edge in edges for step in (-1, 0, 1) if edge < n - 1)})


def assert_at(array, expected, places=None):
    """Store a vector, and read it by offsets that the host works out."""
    stored(array)
    for place in places or probes(len(array)):
        found = array[place].item()
        assert found == expected(place), f"element {place:,} is {found}, not {expected(place)}"


def _differences(found, expected, tolerance):
    xp = bc if isinstance(found, bc.DeviceArray) else np
    if not tolerance:
        return found != expected
    wide = np.result_type(expected.dtype, np.float32)
    return ~(abs(xp.subtract(found, expected, dtype=wide)) <= tolerance * float(abs(expected).max()))


def assert_close(found, expected, tolerance=0.0):
    found, expected = bc.asnumpy(found), bc.asnumpy(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), f"{found.shape} of {found.dtype}"
    wrong = _differences(found, expected, tolerance)
    assert not wrong.any(), f"{wrong.sum()} of {wrong.size} differ: {found[wrong][:4]} for {expected[wrong][:4]}"


def assert_repeats(result, three, count, axis=0, tolerance=0.0):
    """Check that ``count`` periods are the first of ``three``, then its second again and again, and then its last."""
    periods, (first, middle, last) = _in_periods(stored(result), axis, count), _in_periods(three, axis, 3).get()
    for place in sorted({each // middle.size for each in probes(result.size)}):
        try:
            assert_close(periods[place], last if place == count - 1 else middle if place else first, tolerance)
        except AssertionError as error:
            raise AssertionError(f"period {place:,} of {count:,}: {error}") from None
    wrong = int(bc.count_nonzero(_differences(periods[1:-1], bc.asarray(middle), tolerance)))
    assert not wrong, f"{wrong:,} of {result.size:,} elements differ"


def periodic(function, shape, dtype, tolerance=0.0, out_axis=None, growth=1):
    """Return a case for a function whose results depend only on nearby input, along the axis that is None in ``shape``.

    Its largest array has ``growth`` times as many elements as its input.
    """
    axis, lengths = shape.index(None), [PERIOD if each is None else each for each in shape]

    def case(n):
        block, count = random_block(lengths, dtype), max(4, n // (math.prod(lengths) * growth))
        expected = function(bc.asarray(np.concatenate([block] * 3, axis), device="cpu"))
        found = stored(function(repeated(block, count, axis)))
        for result, three in zip(_several(found), _several(expected), strict=True):
            assert_repeats(result, three, count, axis if out_axis is None else out_axis, tolerance)

    return case


def _several(results):
    return results if isinstance(results, (tuple, list)) else [results]


def beside(x, shape, dtype=None, seed=1):
    """Return a small random operand on the device of ``x``."""
    return bc.asarray(random_block(shape, dtype or x.dtype, seed), device=x.device)
