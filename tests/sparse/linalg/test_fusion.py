"""What a step of each iteration costs. The planned device cuts kernels as a GPU does."""

import pytest

import baracuda as bc
from baracuda._engine import devices
from baracuda._engine.tiers import Tiers
from baracuda.sparse import linalg
from tests.conftest import open_device
from tests.sparse.linalg.support import normal, ours, poisson

STEPS = 36
# A call of that many steps, and the launches in each.
SOLVERS = {
    "cg": (lambda A, b, n: linalg.cg(A, b, rtol=0, maxiter=n), 4),
    "jacobi": (lambda A, b, n: linalg.cg(A, b, rtol=0, maxiter=n, M=linalg.jacobi(A)), 4),
    "bicgstab": (lambda A, b, n: linalg.bicgstab(A, b, rtol=0, maxiter=n), 8),
    "lsqr": (lambda A, b, n: linalg.lsqr(A, b, iter_lim=n), 8),
    "lsmr": (lambda A, b, n: linalg.lsmr(A, b, maxiter=n), 9),
    "gmres": (lambda A, b, n: linalg.gmres(A, b, rtol=0, restart=6, maxiter=n // 6), 13),
}


@pytest.mark.parametrize("device", ["planned", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", SOLVERS)
def test_launches_and_waits(device, name, looking, monkeypatch):
    monkeypatch.setattr(devices, "_default", open_device(device))
    if device == "cuda":  # earlier tests may have spent the allowance for compiling small work
        engine = devices.get_engine()
        monkeypatch.setattr(engine.runner, "_tiers", Tiers(engine.backend.seconds_per_element))
    looking(False)
    solve, launches = SOLVERS[name]
    A, b = ours(poisson(30)), bc.asarray(normal(900))
    for _ in range(2):
        solve(A, b, 12)
    profiles = []
    for steps in STEPS, 2 * STEPS:
        with bc.profile() as profile:
            solve(A, b, steps)[0].get()
        profiles.append(profile)
    short, long = profiles
    assert long.launches - short.launches <= launches * STEPS
    assert long.transfers - short.transfers <= (4 * STEPS // 6 if name == "gmres" else 3)
    assert long.compiles == 0
