import subprocess
import sys

import numpy as np
import pytest

import baracuda as bc
from baracuda._cli import demo
from baracuda._cli.main import main
from baracuda._cli.programs import PROGRAMS

QUICK = ["demo", "--scale", "0.001"]


@pytest.fixture(autouse=True)
def few_runs(monkeypatch):
    monkeypatch.setattr(demo, "_MAX_RUNS", 0)


def test_the_demo_names_the_device_and_agrees_with_numpy(device, capsys):
    assert main(QUICK) == 0
    output = capsys.readouterr().out
    assert f" on {device} (" in output
    for program in PROGRAMS:
        (row,) = [line for line in output.splitlines() if line.startswith(program.title)]
        assert row.endswith("agrees")


@pytest.mark.parametrize("fault", [lambda x: x + 1, lambda x: x * np.nan, lambda x: x[1:], lambda x: x.astype(float)])
def test_a_disagreement_is_shown_and_fails(fault, monkeypatch, capsys):
    wrong = PROGRAMS[0]._replace(run=lambda xp, x, *rest: x if xp is np else fault(x))
    monkeypatch.setattr(demo, "PROGRAMS", [wrong])
    assert main([*QUICK, "--device", "cpu"]) == 1
    output = capsys.readouterr().out
    assert "DIFFERS" in output
    assert "0 of 1 programs agree" in output


def test_our_errors_are_one_line(capsys):
    assert main(["demo", "--device", "abacus"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("baracuda: DeviceError: 'abacus' is not a device")


@pytest.mark.parametrize("arguments", [[], ["dance"], *(["demo", "--scale", text] for text in ("0", "nan", "big"))])
def test_bad_arguments_print_the_usage(arguments, capsys):
    with pytest.raises(SystemExit) as caught:
        main(arguments)
    assert caught.value.code == 2
    assert capsys.readouterr().err.startswith("usage: baracuda")


def test_the_module_runs_and_prints_its_version():
    done = subprocess.run([sys.executable, "-m", "baracuda", "--version"], capture_output=True, text=True, check=True)
    assert done.stdout == f"baracuda {bc.__version__}\n"
