"""Dask knows our arrays whichever package is imported first, and by the entry point if ours never is."""

import subprocess
import sys
import tomllib
import warnings
from pathlib import Path

import pytest

from baracuda import _dask_hooks

pytest.importorskip("dask.array")

ROOT = Path(__file__).parents[2]
AS_A_WORKER = "import baracuda.dask._backend, dask, dask.array as da"  # which unpickles a function of ours
CHECK = """
with dask.config.set({"array.backend": "baracuda"}):
    x = da.arange(6, chunks=2)
import baracuda as bc
assert type(x.compute()) is bc.DeviceArray
assert int((x + bc.arange(6)).argmax().compute()) == 5
assert dask.delayed(lambda: [bc.ones(3) + 1])().compute()[0]._buffer.block is not None
assert "baracuda" not in type(dask.__spec__.loader).__module__ + type(da.__loader__).__module__
"""


# What a program of NumPy's chunks could observe, and a release that lacks a function that we divert.
BEFORE = """
import inspect, pickle, sys, traceback
from dask.array import store
def frames(fail):
    try:
        fail()
    except (ValueError, ZeroDivisionError) as error:
        return [each.name for each in traceback.extract_tb(error.__traceback__)]
def observe():
    failures = [frames(lambda: da.full(3, [1, 2])), frames(dask.delayed(divmod)(1, 0).compute)]
    return pickle.dumps((store, plain)), inspect.signature(store), da.arange(3).name, failures
plain = da.ones(4, chunks=2)
plain[0] = 2
before = observe()
del da.routines._asarray_isnull
"""
AFTER = """
assert observe() == before
"""


def run(code):
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "Baracuda's arrays" not in done.stderr, done.stderr


def test_baracuda_first():
    start = "import importlib, sys, baracuda\nimportlib.reload(baracuda)\nassert 'dask' not in sys.modules\n"
    run(start + AS_A_WORKER + CHECK)


def test_dask_first_by_the_entry_point(tmp_path):
    """The metadata is written out here, so that this needs no installed package."""
    group = "dask.array.backends"
    target = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"][group]["baracuda"]
    (folder := tmp_path / "baracuda-0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: baracuda\nVersion: 0\n")
    (folder / "entry_points.txt").write_text(f"[{group}]\nbaracuda = {target}\n")
    run(f"import sys\nsys.path.append({str(tmp_path)!r})\nimport dask, dask.array as da" + BEFORE + CHECK + AFTER)


def test_a_module_that_fails_to_register_stops_nothing(monkeypatch):
    monkeypatch.setitem(_dask_hooks._FOLLOWERS, "dask", ("baracuda.dask._absent", "baracuda.dask._sizes"))
    with pytest.warns(UserWarning, match="may not work"):
        _dask_hooks._follow("dask")
    with warnings.catch_warnings(action="error"):
        _dask_hooks._follow("dask")
