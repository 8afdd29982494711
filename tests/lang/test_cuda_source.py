"""What is generated for CUDA, which NVRTC compiles with no GPU."""

import re

import numpy as np
import pytest

import baracuda as bc
from baracuda import lang
from baracuda._driver import nvrtc
from baracuda.errors import ArgumentError, UnavailableError
from baracuda.lang._front import pruning
from baracuda.lang._front.interpreter import Request
from baracuda.lang._front.translate import translate_scalar_function
from tests.lang.support import EVERYTHING
from tests.lang.test_hardware import contend, matmul
from tests.lang.test_launching import add_under_a_lock

MATRIX = np.zeros((2, 2), np.float32)


@pytest.fixture(autouse=True)
def _needs_nvrtc():
    try:
        nvrtc.version()
    except UnavailableError as error:
        pytest.skip(str(error))


@bc.kernel(max_threads=128, min_blocks=2)
def everything(z, half, tickets, *targets):
    kept = lang.dynamic_shared_array(z.dtype)
    kept[lang.thread_index()] = lang.warp_sum(z[0]) + lang.shuffle_up(half, 1) + lang.shuffle_down(True, 1)
    lang.sync_warp()
    lang.fence("block")
    assert lang.barrier_any(kept[0] != 0), f"{lang.fma(tickets[0], 2.0, 1)}"
    print(kept[1], half, lang.lane_index() > 1)
    contend(tickets, *targets)


@pytest.mark.parametrize("which", [0, -1], ids=["oldest", "newest"])
def test_every_intrinsic_compiles(which):
    targets = [np.zeros(9, dtype) for dtype in (np.int32, np.uint64, np.int16, bc.bfloat16, np.float32, np.float64)]
    arch = f"sm_{max(nvrtc.architectures()[which], 75)}"
    compiled = everything.compile(np.zeros(1, complex), np.float16(1), np.zeros(1, np.int32), *targets, arch=arch)
    assert compiled.image.startswith(b"\x7fELF")
    assert compiled.source is everything.source
    assert "__launch_bounds__(128, 2)" in compiled.source


def test_an_unchecked_matmul_is_what_one_would_write_in_c():
    source = bc.kernel(boundscheck=False)(matmul.__wrapped__).compile(MATRIX, MATRIX, MATRIX, arch="sm_90").source
    body = source.partition("BC_KERNEL")[2]
    assert not re.findall(r"[iuf]64|\?|fail|stride|total_type", body)


def test_a_loop_that_waits_looks_at_the_log():
    arrays = [np.zeros(1, np.int32)] * 3
    assert "atomic_load(p.log[0])" in add_under_a_lock.compile(*arrays, arch="sm_90").source


def test_an_unknown_architecture():
    with pytest.raises(ArgumentError, match="not an architecture"):
        matmul.compile(MATRIX, MATRIX, MATRIX, arch="hopper")


def test_a_function_of_numbers_translates_by_itself():
    scale = 2.0

    def halvings(x, limit):
        count = 0
        while x > limit:
            x, count = x / scale, count + 1
        return x, count

    function = translate_scalar_function(halvings, [np.dtype(np.float32), int], Request(EVERYTHING))
    assert [str(each.type) for each in (*function.results, *function.captured)] == ["float32", "int64", "float32"]
    assert function.bind((), None) == ((), (2.0,))
    assert {*map(id, function.operands)} <= {*map(id, pruning.expressions(function.body))}
