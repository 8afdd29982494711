import ctypes
import gc
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from baracuda import _counters, _disk_cache
from baracuda._backends.cpu import toolchain
from baracuda._backends.loaded import Loaded
from baracuda.errors import CompileError, UnavailableError

pytestmark = pytest.mark.skipif(toolchain.find_compiler() is None, reason="needs a C++ compiler")


class Compiles(list):
    """The thread that reported each compile."""

    def count(self, what, amount):
        if what == "compiles":
            self.extend([threading.current_thread()] * amount)


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    monkeypatch.setenv("BARACUDA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(toolchain, "_loaded", Loaded(toolchain._loaded.most))
    monkeypatch.setattr(_counters, "listeners", [Compiles()])
    return _counters.listeners[0]


@pytest.fixture
def fresh_search():
    toolchain.find_compiler.cache_clear()
    yield
    toolchain.find_compiler.cache_clear()


def returning(value):
    return f'extern "C" int answer() {{ return {value}; }}'


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)
    return str(path)


def test_each_source_is_compiled_once(compiles):
    sources = [returning(value) for value in (1, 2, 1, 3)]
    libraries = toolchain.build(sources)
    assert [library.answer() for library in libraries] == [1, 2, 1, 3]
    assert toolchain.build(sources) == libraries
    toolchain._loaded.clear()
    assert [library.answer() for library in toolchain.build(sources)] == [1, 2, 1, 3]
    assert compiles == [threading.current_thread()] * 3


def test_flags_are_part_of_the_key(compiles):
    assert [toolchain.build([returning("VALUE")], [f"-DVALUE={n}"])[0].answer() for n in (4, 5)] == [4, 5]


def test_an_unwritable_cache_is_no_obstacle(compiles, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BARACUDA_CACHE_DIR", str(tmp_path / "file" / "cache"))
    assert toolchain.build([returning(6)])[0].answer() == 6


def test_a_header_from_elsewhere_is_read_anew(compiles, tmp_path):
    header, answers = tmp_path / "own.h", []
    for value in 1, 2:
        header.write_text(f"#define VALUE {value}")
        answers.append(toolchain._build_missing([f'#include "{header}"\n{returning("VALUE")}'], ())[0].answer())
    assert answers == [1, 2]


def test_the_compilers_search_paths_are_part_of_the_key(monkeypatch):
    before = toolchain._cache_key(toolchain.find_compiler(), "source")
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", "/elsewhere")
    assert toolchain._cache_key(toolchain.find_compiler(), "source") != before


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_the_cache_stands_in_for_the_temporary_folder_only_if_it_is_private(compiles, monkeypatch, tmp_path):
    toolchain.find_compiler()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    assert toolchain.build([returning(10)])[0].answer() == 10
    (tmp_path / "cache").chmod(0o777)
    with pytest.raises(UnavailableError, match="TMPDIR"):
        toolchain.build([returning(11)])


def test_flags_are_not_remembered_as_refused_when_the_disk_was_full(compiles, monkeypatch):
    working, verdicts = toolchain.find_compiler(), iter([None, True, None])
    monkeypatch.setattr(toolchain, "_works", lambda compiler: next(verdicts, True))
    monkeypatch.setenv("SDKROOT", "a key with no entry yet")
    assert toolchain._examine(working.command).flags != toolchain._examine(working.command).flags


def test_a_cached_library_that_does_not_load_is_rebuilt(compiles):
    _disk_cache.store(toolchain._cache_key(toolchain.find_compiler(), returning(7)), b"not a library")
    assert toolchain.build([returning(7)])[0].answer() == 7


def test_an_error_carries_the_log(compiles):
    with pytest.raises(CompileError) as caught:
        toolchain.build([returning(1), returning("undeclared_name")])
    assert "undeclared_name" in caught.value.log


def test_products_are_rounded_before_they_are_added(compiles):
    (library,) = toolchain.build(['extern "C" double f(double a, double b) { return a * a + b; }'])
    library.f.restype = ctypes.c_double
    a = 1 + 2**-30
    assert library.f(ctypes.c_double(a), ctypes.c_double(-a * a)) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_library_is_unloaded_with_its_last_reference(compiles, monkeypatch):
    monkeypatch.setattr(toolchain._loaded, "most", 1)
    source = "inline int& counter() { static int n; return n; }" + returning("++counter()")
    function = toolchain.build([source])[0].answer
    name = toolchain.build([source])[0]._name
    toolchain.build([returning(8)])
    gc.collect()
    assert function() == 1
    assert name in Path("/proc/self/maps").read_text()
    del function
    gc.collect()
    assert name not in Path("/proc/self/maps").read_text()


def test_no_compiler(compiles, fresh_search, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    assert toolchain.find_compiler() is None
    with pytest.raises(UnavailableError, match="install"):
        toolchain.build([returning(1)])


def test_a_broken_compiler_is_passed_over(compiles, fresh_search, monkeypatch, tmp_path):
    broken = script(tmp_path / "broken", "echo 1.0")
    monkeypatch.setenv("CXX", broken)
    assert toolchain.find_compiler().command != (broken,)


def test_flags_that_a_compiler_refuses_are_dropped(compiles, fresh_search, monkeypatch, tmp_path):
    real = " ".join(toolchain.find_compiler().command)
    toolchain.find_compiler.cache_clear()
    picky = script(tmp_path / "picky", f'case "$*" in *=native*) exit 1;; esac; exec {real} "$@"')
    monkeypatch.setenv("CXX", picky)
    assert toolchain.find_compiler().command == (picky,)
    assert toolchain.build([returning(9)])[0].answer() == 9


@pytest.mark.parametrize("count", [1, 3])
def test_ctrl_c_is_not_a_compile_error(count, tmp_path):
    real = " ".join(toolchain.find_compiler().command)
    started = tmp_path / "started"
    os.mkfifo(started)
    slow = script(tmp_path / "slow", f'case "$*" in *-DSLOW*) echo > {started}; sleep 0.5;; esac; exec {real} "$@"')
    program = f"""
import signal
from baracuda._backends.cpu import toolchain
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    toolchain.build([f"int x{{n}};" for n in range({count})], ["-DSLOW"])
except KeyboardInterrupt:
    print("interrupted")
"""
    environment = os.environ | {"CXX": slow, "BARACUDA_CACHE_DIR": str(tmp_path / "cache")}
    options = {"env": environment, "cwd": Path(__file__).parents[2], "stdout": subprocess.PIPE}
    with (
        subprocess.Popen([sys.executable, "-c", program], start_new_session=True, **options) as child,
        open(os.open(started, os.O_RDWR), "rb", buffering=0) as pipe,
    ):
        assert select.select([pipe], [], [], 60)[0]
        os.killpg(child.pid, signal.SIGINT)
        assert child.communicate(timeout=60)[0].strip() == b"interrupted"
