"""The short way of finding a view, for one or two integers and plain slices, finds what the general way does."""

import itertools

import pytest

import baracuda as bc
from baracuda._array import basic_keys

_BOUNDS = (None, -9, -2, 0, 1, 3, 1 << 70)
_ITEMS = (None, -4, -1, 0, 2, *itertools.starmap(slice, itertools.product(_BOUNDS, repeat=2)))


@pytest.mark.parametrize("shape", [(), (4,), (3, 4), (0, 3), (4, 3, 2)], ids=str)
def test_both_ways_agree(shape):
    array = bc.empty(shape, "int16")
    layout = (array.T[::-1] if shape else array)._layout
    for key in (*_ITEMS, *itertools.product(_ITEMS, repeat=2)):
        general = basic_keys._work_out(layout, 64, key)
        for _ in range(2):
            short = basic_keys.locate(layout, 64, key)
            assert (short and (repr(short[0]), *short[1:])) == (general and (repr(general[0]), *general[1:])), key
