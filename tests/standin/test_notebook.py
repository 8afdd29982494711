"""``%load_ext baracuda``."""

import sys

import pytest

import baracuda as bc


@pytest.fixture
def cell(device, tmp_path, monkeypatch):
    """Give a function that runs a cell in IPython, and returns whether it used the device."""
    interactiveshell = pytest.importorskip("IPython.core.interactiveshell")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = interactiveshell.InteractiveShell.instance(colors="nocolor")

    def run(source, succeeds=True):
        with bc.profile() as profile:
            assert shell.run_cell(source).success == succeeds
        return profile.launches > 0

    yield run
    shell.run_line_magic("unload_ext", "baracuda")
    shell.history_manager.end_session()
    interactiveshell.InteractiveShell.clear_instance()
    sys.modules.pop("beside_notebook", None)


def test_loading_and_unloading(cell, capsys, tmp_path):
    (tmp_path / "beside_notebook.py").write_text("import numpy as np\ndef make(): return np.ones(40_000) * 3")
    finders = list(sys.meta_path)
    assert not cell("import numpy as np\nearly = np.ones(40_000) * 2")
    cell("%load_ext baracuda")
    assert cell("early += 1")
    assert cell("x = np.arange(40_000) * 2\ndef total(): return np.sum(x)\nx")
    assert "array([    0,     2,     4, ..., 79994, 79996, 79998]" in capsys.readouterr().out
    assert cell("import beside_notebook\nassert beside_notebook.make().sum() == 120_000")
    assert cell("%time total()")
    assert cell("%bctime np.ones(40_000) + 1")
    cell("%reload_ext baracuda")
    assert cell("x += 1\nearly += 1")

    capsys.readouterr()
    cell("x.reshape(7, -1)", succeeds=False)
    traceback = capsys.readouterr().out
    assert "x.reshape(7, -1)" in traceback
    assert "baracuda" not in traceback

    cell("%unload_ext baracuda")
    assert [each for each in sys.meta_path if each not in finders and "baracuda" in type(each).__module__] == []
    assert not cell("assert type(x) is np.ndarray and total() == 40_000**2")
    assert not cell("assert (x + np.ones(40_000)).sum() == total() + 40_000")


def test_a_reset_leaves_it_loaded(cell):
    cell("%load_ext baracuda")
    cell("%reset -f")
    assert cell("import numpy as np\nx = np.ones(40_000) + 1")
