"""A draw is a map: it fuses, needs no memory, and is the same however it is computed."""

import numpy as np
import pytest

import baracuda as bc
from tests.conftest import open_device
from tests.driver.support import needs_nvrtc


def two_vectors(rng, n):
    x, y = rng.random(n), rng.random(n)
    return float((x * x + y * y < 1).mean())


def columns(rng, n):
    points = rng.uniform(-1, 1, (n, 2))
    inside = points[:, 0] ** 2 + points[:, 1] ** 2 <= 1
    return int(inside.sum()) / n


def norms(rng, n):
    points = rng.random((n, 2))
    distances = bc.linalg.norm(points, axis=1)
    return int(bc.count_nonzero(distances < 1)) / n


def rows(rng, n):
    x, y = rng.random((2, n), np.float32)
    return int(bc.sum(bc.hypot(x, y) < 1)) / n


ESTIMATES = pytest.mark.parametrize("estimate", [two_vectors, columns, norms, rows])


def check_pi(estimate, n, most_bytes):
    with bc.profile() as profile:
        quarter = estimate(bc.random.default_rng(0), n)
    assert abs(quarter - np.pi / 4) < 4 * 0.42 / np.sqrt(n)
    assert profile.launches <= 2  # on the CPU, the division in a mean is NumPy's
    assert profile.peak_bytes < most_bytes


@ESTIMATES
def test_pi_needs_no_memory(planned_device, estimate):
    check_pi(estimate, 70000, 10000)


@ESTIMATES
@pytest.mark.gpu
def test_pi_from_a_billion_points(monkeypatch, estimate):
    monkeypatch.setattr("baracuda._engine.devices._default", open_device("cuda"))
    check_pi(estimate, 10**9, 10**7)


@pytest.mark.gpu
def test_positions_past_32_bits():
    n = 2**32 + 64
    drawn = bc.random.default_rng(1, device="cuda").integers(0, 256, n, np.uint8)
    bc.synchronize()
    later = bc.random.default_rng(bc.random.PCG64(1).advance(2**31), device="cpu")
    assert drawn[2**32 :].tolist() == later.integers(0, 256, 64, np.uint8).tolist()


@pytest.mark.parametrize("draw, launches", [(lambda rng, n: rng.random(n), 1), (lambda rng, n: rng.gamma(2, 1, n), 2)])
def test_a_costly_draw_is_stored_for_a_stencil(planned_device, draw, launches):
    with bc.profile() as profile:
        x = draw(bc.random.default_rng(0), 70000)
        (x[:-3] + x[1:-2] + x[2:-1] + x[3:]).get()
    assert profile.launches == launches


def views(rng):
    x, k = rng.standard_normal((150, 130), np.float32), rng.poisson(30.0, (150, 130))
    return [x.T[::-1, 3::2] * 2, (x[1:] - x[:-1] + k[1:]).sum(0), bc.roll(x, 7).cumsum(1), k[x > 1]]


def test_views_of_a_pending_draw_are_those_of_a_stored_one(planned_device):
    fused = views(bc.random.default_rng(2))
    unfused = views(bc.random.default_rng(2, device=open_device(f"{planned_device}/unfused")))
    for mine, theirs in zip(fused, unfused, strict=True):
        np.testing.assert_array_equal(mine.get(), theirs.get())


@pytest.mark.gpu
def test_fusion_changes_no_bit():
    fused, unfused = (views(bc.random.default_rng(2, device=open_device(name))) for name in ("cuda", "cuda/unfused"))
    for mine, theirs in zip(fused, unfused, strict=True):
        np.testing.assert_array_equal(mine.get(), theirs.get())


def test_indexing_with_a_draw_needs_no_wait(device):
    rng, x = bc.random.default_rng(3), bc.arange(100.0)
    with bc.profile() as profile:
        taken = x[rng.integers(0, 100, 50)], x[rng.permutation(100)], x[rng.choice(100, 5, replace=False)]
    assert profile.transfers == 0
    assert float(taken[1].sum()) == 4950
    with pytest.raises(IndexError):
        x[rng.integers(0, 101, 5000)]


@needs_nvrtc
def test_every_sampler_compiles_for_cuda():
    from baracuda._driver import nvrtc
    from baracuda.dtypes import FACTS
    from baracuda.rand import _samplers

    found = [
        each for value in vars(_samplers).values() for each in (value.values() if type(value) is dict else [value])
    ]
    calls = []
    for sampler in (each for each in found if isinstance(each, _samplers.Sampler)):
        types = ["i64", "u64", "u64", "u64", *(FACTS[each].c_name for each in sampler.parameters)]
        arguments = ", ".join(f"bc::{name}(x[{place}])" for place, name in enumerate(types))
        calls.append(f"x[{len(calls) + 9}] = bc::op::{sampler.op.name}({arguments});")
    source = "".join(f'#include "random/{name}.h"\n' for name in ("uniform", "shuffle", "rejection"))
    source += f'extern "C" __global__ void run(double* x) {{ {" ".join(calls)} }}'
    assert len(calls) == 17
    assert nvrtc.compile_cubin(source, "sm_90").startswith(b"\x7fELF")
