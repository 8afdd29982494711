import os
import subprocess
import sys

import pytest

from baracuda.bindings import _rocm
from baracuda.errors import UnavailableError

# conda's runtime needs conda's C++ library, so it is tried in a process that starts with that.
_WITH_THE_REAL_RUNTIME = """
import baracuda as bc
from baracuda._backends.hip import devices
from baracuda.bindings import hip, hiprtc

print(devices.runtime_version()[0] in range(6, 20), devices.device_count())
for attempt in lambda: hip.check(100, "a"), lambda: hip.check(2, "b"), lambda: hiprtc.check(6, "c"), \\
        lambda: bc.zeros(1, device="hip"):
    try:
        attempt()
    except bc.Error as error:
        print(type(error).__name__, error)
"""


def test_the_real_runtime_loads_and_says_what_is_missing():
    root = next((root for root in _rocm.roots() if (root / "lib/libamdhip64.so").exists()), None)
    if root is None:
        pytest.skip("the HIP runtime is not installed")
    environment = os.environ | {"LD_PRELOAD": " ".join(map(str, root.glob("lib/libstdc++.so.6")))}
    command = [sys.executable, "-c", _WITH_THE_REAL_RUNTIME]
    lines = subprocess.check_output(command, env=environment | {"HIP_VISIBLE_DEVICES": "-1"}, text=True).splitlines()
    assert lines[:2] == ["True 0", "HipError a failed with hipErrorNoDevice"]
    assert lines[2].startswith("OutOfMemoryError b failed with hipErrorOutOfMemory")
    assert lines[3] == "HipError c failed with HIPRTC_ERROR_COMPILATION"
    assert lines[4].startswith("UnavailableError the HIP runtime finds no AMD GPU")


def test_the_roots_are_tried_in_order(monkeypatch, tmp_path):
    for name in ("ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"):
        monkeypatch.setenv(name, str(tmp_path / name))
    assert [root.name for root in _rocm.roots()[:3]] == ["ROCM_PATH", "HIP_PATH", "CONDA_PREFIX"]
    with pytest.raises(UnavailableError, match=r"Something was not found; install ROCm.*hip-runtime-amd"):
        _rocm.load("something", "Something", {})
    (tmp_path / "HIP_PATH/lib").mkdir(parents=True)
    (tmp_path / "HIP_PATH/lib/libsomething.so.6").write_bytes(b"damaged")
    with pytest.raises(UnavailableError, match=r"could not be loaded \(.*HIP_PATH/lib/libsomething.so.6"):
        _rocm.load("something", "Something", {})
