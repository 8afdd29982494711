"""The arithmetic on lanes that makes a wavefront one warp or two. It runs on the CPU, over ``wavefront.cpp``."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from baracuda._backends.cpu import toolchain

FUNCTIONS = ("shuffle", "up", "down", "xor", "ballot", "any", "all", "bytes")
LANE = np.arange(32)
VALUES = np.random.default_rng(0).integers(1 << 62, size=64)


@pytest.fixture(scope="module", params=[32, 64])
def call(request):
    """Give a function that returns the lanes' values and results, with a row for each warp."""
    if toolchain.find_compiler() is None:
        pytest.skip("no C++ compiler")
    (library,) = toolchain.build([Path(__file__).with_name("wavefront.cpp").read_text()], ["-O0", "-w"])

    def run(function, values, operand, width=32):
        values, out = values[: request.param], np.empty(request.param, np.int64)
        addresses = [ctypes.c_void_p(each.ctypes.data) for each in (out, values)]
        library["call"](*addresses, len(out), FUNCTIONS.index(function), ctypes.c_uint(operand), width)
        return values.reshape(-1, 32), out.reshape(-1, 32)

    return run


@pytest.mark.parametrize("width", [32, 8])
def test_a_shuffle_stays_in_its_warp(call, width):
    start = LANE & -width
    for n in range(32):
        sources = {
            "shuffle": start + n % width,
            "up": np.where(LANE - n >= start, LANE - n, LANE),
            "down": np.where(LANE + n < start + width, LANE + n, LANE),
            "xor": np.where(LANE ^ n < start + width, LANE ^ n, LANE),
        }
        for function, source in sources.items():
            values, results = call(function, VALUES, n, width)
            assert (results == values[:, source]).all(), (function, n)


@pytest.mark.parametrize("mask", [0xFFFFFFFF, 0xFF00])
def test_a_vote_counts_its_own_warp(call, mask):
    for votes in (VALUES & 1, np.arange(64) // 32, 1 - np.arange(64) // 32):
        values, results = call("ballot", votes, mask)
        ballots = (values << LANE).sum(axis=1, keepdims=True) & mask
        assert (results == ballots).all()
        assert (call("any", votes, mask)[1] == (ballots != 0)).all()
        assert (call("all", votes, mask)[1] == (ballots == mask)).all()


def test_bytes_are_chosen_as_in_cuda(call):
    for selectors in (0x3210, 0x7654, 0x4441, 0x0527, 0x6543):
        values, results = call("bytes", VALUES, selectors)
        chosen = [values >> 8 * (selectors >> 4 * place & 7) & 255 for place in range(4)]
        assert (results == sum(byte << 8 * place for place, byte in enumerate(chosen))).all()
