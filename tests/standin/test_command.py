"""``baracuda run`` treats a program as ``python`` does."""

import re

import pytest

from baracuda._cli.main import main
from tests.standin.processes import baracuda_run, python, write

SURROUNDINGS = """
    import atexit, os, sys, threading
    import numpy as np
    x = np.ones(50_000) * 2
    print(sys.argv, os.path.abspath(sys.path[0]), __name__, __file__, __package__, __spec__ and __spec__.name)
    print(sys.modules["__main__"].x is x, sys.stdin.read(), __doc__)
    threading.Timer(0.05, lambda: print("thread", x.sum())).start()
    atexit.register(lambda: print("at exit", (x + 1).sum()))
    sys.exit(7)
"""


def outcome(done):
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("program", [["app/tool.py"], ["-m", "app.tool"], ["app"]], ids=" ".join)
def test_a_program_has_the_same_surroundings(program, tmp_path):
    write(tmp_path, {"app/__init__.py": "", "app/tool.py": SURROUNDINGS, "app/__main__.py": SURROUNDINGS})
    arguments = [*program, "--profile", "--d", "-m", "--", "-h", "two words"]
    expected = outcome(python(*arguments, cwd=tmp_path, stdin="typed"))
    assert expected[0] == 7
    assert outcome(baracuda_run(*arguments, cwd=tmp_path, stdin="typed")) == expected


def test_errors_and_warnings_show_the_users_lines(tmp_path):
    files = {
        "main.py": """
            import numpy as np
            np.ones(500) / 0
            np.zeros(500) ** -1 + np.ones(500) / 0
            try:
                np.ones(50_000)[50_000]
            except IndexError:
                import part
        """,
        "part.py": """
            import numpy as np
            def fail(x):
                return (np.sqrt(x)
                        .reshape(7, -1))
            total = 1 + fail(np.ones(50_000)).sum()
        """,
        "broken.py": "x = (",
    }
    write(tmp_path, files)
    for name in ("main.py", "broken.py"):
        expected = outcome(python(name, cwd=tmp_path))
        assert expected[0] == 1
        assert outcome(baracuda_run(name, cwd=tmp_path)) == expected


def test_only_the_users_own_modules_use_the_device(tmp_path):
    def module(spelling, call):
        return f"def work():\n    {spelling}\n    return {call}\n"

    files = {
        "project/main.py": """
            import importlib, sys
            import baracuda as bc
            sys.path += [sys.path[0] + "/../shared", sys.path[0] + "/venv/site-packages"]
            for name in ("beside", "package.inner", "star", "random_user", "elsewhere", "installed", "vendored"):
                with bc.profile() as profile:
                    importlib.import_module(name).work()
                print(name, profile.launches > 0)
        """,
        "project/beside.py": module("import numpy.linalg as la, numpy", "la.norm(numpy.ones(50_000))"),
        "project/package/inner.py": module("from numpy import ones as filled", "filled(50_000).sum()"),
        "project/star.py": "from numpy import *\n" + module("pass", "sum(arange(50_000))"),
        "project/random_user.py": module("from numpy.random import default_rng", "default_rng().random(50_000).sum()"),
    }
    for name in ("shared/elsewhere.py", "library/installed.py", "project/venv/site-packages/vendored.py"):
        files[name] = module("import numpy as np", "np.ones(50_000).sum()")
    write(tmp_path, files)
    done = baracuda_run("project/main.py", cwd=tmp_path, path=str(tmp_path / "library"))
    assert done.stdout.split()[1::2] == ["True"] * 5 + ["False"] * 2, done.stderr
    assert not list((tmp_path / "project").glob("__pycache__"))  # plain Python would pick it up


def test_child_processes(device, tmp_path):
    script = """
        import multiprocessing
        import numpy as np
        table = np.arange(50_000) * 2
        def work(part):
            return np.sqrt(part).max().round(6), (table + 1).sum(), (part * 2)[:2]
        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                table += 1
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(work, [table + 1, table[::-1]]), table.sum())
    """
    write(tmp_path, {"main.py": script})
    expected = python("main.py", cwd=tmp_path).stdout
    found = baracuda_run("--device", device, "main.py", cwd=tmp_path)
    assert found.stdout == expected != "", found.stderr


def test_the_profile_says_what_ran_where_even_after_an_exit(device):
    script = "import numpy as np, zlib\nx = np.sin(np.arange(1000)) + 1\nzlib.crc32(x)\n(x * 2).astype(str)\nexit(3)"
    done = baracuda_run("--profile", "--min-size", "1000", "--device", device, "-", stdin=script)
    assert (done.returncode, done.stdout) == (3, "")
    on_device, on_host = done.stderr.split("On the host")
    assert re.search(r"<stdin>:3 .* 8\.00 kB", on_device)
    assert re.search(r"<stdin>:3 +1 +zlib: crc32 +a library's call", on_host)
    assert re.search(r"<stdin>:4 +1 +ndarray.astype +an argument is not made of plain numbers", on_host)


def test_bad_command_lines(capsys, monkeypatch, tmp_path):
    for arguments in ([], ["-m"], ["--min-size", "0", "a.py"], ["--fast", "a.py"]):
        with pytest.raises(SystemExit) as caught:
            main(["run", *arguments])
        assert caught.value.code == 2
    with monkeypatch.context() as patch:
        patch.setenv("BARACUDA_DEVICE", "cpu")
        assert main(["run", "--device", "abacus", "a.py"]) == 1
    assert "'abacus' is not a device" in capsys.readouterr().err

    done = baracuda_run("absent.py", cwd=tmp_path)
    assert done.returncode == 2
    assert "can't open file" in done.stderr
    assert outcome(baracuda_run("-m", "absent", cwd=tmp_path)) == outcome(python("-m", "absent", cwd=tmp_path))
