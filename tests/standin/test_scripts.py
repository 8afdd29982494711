"""Ordinary scripts print the same under ``python`` and ``baracuda run``, and do their array work on the device."""

import importlib.util
import re
from pathlib import Path

import pytest

from tests.standin.processes import baracuda_run, python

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


def test_every_script_is_listed():
    assert set(SCRIPTS) == {each.name for each in FOLDER.glob("*.py")}


@pytest.mark.parametrize("name", SCRIPTS)
def test_same_output(name, device, tmp_path):
    script = FOLDER / name
    for package in re.findall(
        r"^(?:from|import) (scipy|pandas|matplotlib|sklearn)\b", script.read_text(), re.MULTILINE
    ):
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"no {package}")
    expected = python(script, cwd=tmp_path)
    found = baracuda_run("--profile", "--device", device, script, cwd=tmp_path)
    assert (expected.returncode, found.returncode) == (0, 0), expected.stderr + found.stderr
    assert found.stdout == expected.stdout
    assert f"On the device, {device}:" in found.stderr
    if device == "cpu":  # where each line launches for itself, since nothing is compiled
        assert re.search(rf"^\S+:\d+ +[1-9].*  {re.escape(SCRIPTS[name])}", found.stderr, re.MULTILINE), found.stderr
    launches = re.search(r"^total +([\d,]+)", found.stderr, re.MULTILINE)[1]
    assert int(launches.replace(",", "")) >= 10, found.stderr
