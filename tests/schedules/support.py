"""Running one function of ``xp`` on NumPy and on each tier of a device.

Cases in a test's ``sweep`` run only on a GPU, where compiling is quick. To run them elsewhere too, set for example
``SWEEP_DEVICES="cpu-jit emulated"``.
"""

import os

import numpy as np
import pytest

import baracuda as bc
from baracuda._engine import devices
from baracuda._engine.engine import Engine
from baracuda._engine.tiers import Tiers, Verdict
from baracuda.dtypes import kind
from tests.compare import DTYPES, assert_same
from tests.conftest import open_device

_CORE_DEVICES = ("cpu-jit", "emulated", "cuda")
_SWEEP_DEVICES = os.environ.get("SWEEP_DEVICES", "cuda").split()


def on_devices(name, core, sweep=()):
    """Parametrize a test by ``compiled_device`` and by the argument ``name``."""
    pairs = [(device, case) for case in core for device in _CORE_DEVICES]
    pairs += [(device, case) for case in sweep if case not in core for device in _SWEEP_DEVICES]
    parameters = [
        pytest.param(device, case, id=f"{device}-{case}", marks=[pytest.mark.gpu] * (device == "cuda"))
        for device, case in pairs
    ]
    return pytest.mark.parametrize(("compiled_device", name), parameters, indirect=["compiled_device"])


def on_dtypes(*core, kinds="biufc"):
    return on_devices("dtype", core, [dtype.name for dtype in DTYPES if kind(dtype) in kinds])


def on_cases(cases, *core):
    assert set(core) <= set(cases)
    return on_devices("case", core, cases)


def set_fusing(monkeypatch, fusing):
    monkeypatch.setattr(Tiers, "should_fuse", lambda *arguments, **options: fusing)
    monkeypatch.setattr(Tiers, "judge", lambda *arguments: Verdict.OPEN)


def _as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def run(device, function, *hosts):
    """Return the results, and then the inputs as they are afterwards. All are computed in one flush."""
    arrays = [bc.asarray(each, device=device) for each in hosts]
    results = _as_tuple(function(bc, *arrays))
    bc.synchronize()
    return [each.get() for each in (*results, *arrays)]


def expected(function, *hosts):
    arrays = [each.copy("K") for each in hosts]
    with np.errstate(all="ignore"):
        return [np.asarray(each) for each in (*_as_tuple(function(np, *arrays)), *arrays)]


def assert_all_same(got, want, context, ulps=0):
    for number, pair in enumerate(zip(got, want, strict=True)):
        try:
            assert_same(*pair, ulps)
        except AssertionError as error:
            raise AssertionError(f"result {number}, {context}: {error}") from None


def _describe(hosts):
    return "inputs " + ", ".join(f"{each.dtype}{list(each.shape)}" for each in hosts)


def check(device, function, *hosts, ulps=0):
    """Assert that the results, and what is left in the inputs, are NumPy's."""
    assert_all_same(run(device, function, *hosts), expected(function, *hosts), _describe(hosts), ulps)


def check_tiers(device, function, *hosts, tiers=("unfused", "generic")):
    """Assert that a fused plan, a plan for each operation, and the generic kernels give the same bits."""
    fused = run(device, function, *hosts)
    for tier in tiers:
        with pytest.MonkeyPatch.context() as patch:
            set_fusing(patch, tier != "generic")
            other = run(open_device(f"{device}/{tier}"), function, *hosts)
        assert_all_same(other, fused, f"{tier} against fused, {_describe(hosts)}")
    return fused


def signed_noise(shape, dtype=np.float32, seed=0):
    """Return numbers whose sum depends on the order in which they are added."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def scattered(shape, dtype, values, share, seed=0, rest=1):
    """Return ``rest``, with about this share of the elements drawn from ``values`` instead."""
    rng = np.random.default_rng(seed)
    return np.where(rng.random(shape) < share, rng.choice(np.array(values, dtype), shape), np.array(rest, dtype))


def fresh_device(monkeypatch, backend):
    """Make the default device one that has no plans yet, and return its name."""
    name = "fresh"
    monkeypatch.setitem(devices._engines, name, Engine(name, backend, fusion=True))
    monkeypatch.setattr(devices, "_default", name)
    return name
