"""Ordinary scripts print the same under ``python`` and ``baracuda run``, and do their array work on the device."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.standin.processes import environment

# For each, a line of its heaviest work.
SCRIPTS = {
    "clustering.py": "distances = ",
    "curve_fitting.py": "return 0.5 * np.mean(",
    "fractal_pool.py": "alive &= ",
    "heat_plate.py": "interior += ",
    "image_blobs.py": "image += np.exp(",
    "option_pricing.py": "paths = ",
    "poisson_solver.py": "r -= step * q",
    "sales_report.py": "score = ",
    "signal_filter.py": "spectrum = ",
    "star_cluster.py": "self.velocity += dt",
    "time_series.py": "wealth = ",
    "train_network.py": "return x @ self.weights",
}
FOLDER = Path(__file__).parent / "scripts"


@pytest.fixture(scope="module")
def python():
    """Give a function that runs ``python`` in a folder, and returns its output. Imports would take most of the time."""
    if not hasattr(os, "fork"):
        pytest.skip("no fork")
    command = [sys.executable, FOLDER.with_name("fork_server.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment(), **pipes) as server:

        def run(folder, *arguments):
            print(json.dumps([str(each) for each in (folder, *arguments)]), file=server.stdin, flush=True)
            assert server.stdout.readline() == "0\n", (folder / "stderr").read_text("utf-8")
            return [(folder / name).read_text("utf-8") for name in ("stdout", "stderr")]

        yield run


def test_every_script_is_listed():
    assert set(SCRIPTS) == {each.name for each in FOLDER.glob("*.py")}


@pytest.mark.parametrize("name", SCRIPTS)
def test_same_output(name, device, python, tmp_path):
    script = FOLDER / name
    for package in re.findall(
        r"^(?:from|import) (scipy|pandas|matplotlib|sklearn)\b", script.read_text(), re.MULTILINE
    ):
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"no {package}")
    expected, _ = python(tmp_path, script)
    found, profile = python(tmp_path, "-m", "baracuda", "run", "--profile", "--device", device, script)
    assert found == expected != ""
    assert f"On the device, {device}:" in profile
    (row,) = [line for line in profile.splitlines() if f"  {SCRIPTS[name]}" in line]
    assert row.split()[1] != "-" or "(fused into" in row, profile  # it launched, or joined a line that did
