import numpy as np
import pytest

import baracuda as bc
from baracuda import config
from baracuda._backends.cpu import memory
from baracuda.errors import ArgumentError, OutOfMemoryError
from tests.driver.support import run_python

MIB = 1 << 20


def stored(mebibytes):
    return bc.asarray(np.ones(mebibytes * MIB, np.uint8))


def test_memory_is_used_then_cached_then_released(device):
    bc.release_memory()
    before = bc.memory_use()
    x = stored(16)
    assert 16 * MIB <= bc.memory_use(device).used - before.used <= 17 * MIB
    del x
    after = bc.memory_use()
    assert after.used <= before.used and after.cached >= 16 * MIB
    bc.release_memory(device)
    assert bc.memory_use().cached <= before.cached
    assert before.limit is None and before.total > before.used
    assert "limit=None, total=" in repr(before) and repr(before).endswith("GiB)")


def test_releasing_frees_what_only_pending_work_held(device):
    bc.release_memory()
    before = bc.memory_use().used
    first = stored(16)[:4].sum()
    bc.release_memory()
    assert bc.memory_use().used < before + MIB and first == 4


def test_a_limit_refuses_and_loses_nothing(device):
    bc.release_memory()
    start = bc.memory_use()
    limit = start.used + start.cached + 40 * MIB
    with bc.set_memory_limit(limit):
        x = stored(16)
        for size in 20, 18, 22, 10:  # the cache makes way
            stored(size)
            assert bc.memory_use().used + bc.memory_use().cached <= limit == bc.memory_use().limit
        with pytest.raises(OutOfMemoryError, match="that set_memory_limit allows"):
            stored(32)
        with pytest.raises(OutOfMemoryError):
            bc.concatenate([x, x]).get()
        assert x[-3:].tolist() == [1, 1, 1]
    assert bc.memory_use().limit is None and stored(64)[-1] == 1


def test_an_upload_that_finds_no_memory_spoils_no_pending_value(device):
    x = stored(8)
    x.get()
    pending = bc.sort(x)
    with bc.set_memory_limit(1):
        bc.release_memory()
        with pytest.raises(OutOfMemoryError):
            stored(8)
    assert pending[-1] == 1


@pytest.mark.parametrize(
    ("size", "nbytes"),
    [
        (7, 7),
        (np.int64(7), 7),
        (2e9, 2 * 10**9),
        ("1.5 GB", 15 * 10**8),
        ("4gib", 4 << 30),
        ("2M", 2 * MIB),
        ("50%", 500),
    ],
)
def test_sizes_are_read(size, nbytes):
    assert config.as_bytes(size, 1000, "a limit") == nbytes


@pytest.mark.parametrize("size", [-1, 0.5, True, "", "lots", "4 GB!", "1,5GB", float("inf"), float("nan"), [1]])
def test_bad_sizes_are_refused(size):
    with pytest.raises(ArgumentError, match="4 GiB"):
        bc.set_memory_limit(size, "cpu")
    assert bc.memory_use("cpu").limit is None


def test_the_cpu_refuses_what_the_system_would_kill_for(monkeypatch, tmp_path):
    (tmp_path / "facts").write_text("MemTotal: 900000 kB\nMemAvailable:   100000 kB\nSwapFree: 0 kB\n")
    monkeypatch.setattr(memory, "_MEMORY_FACTS", tmp_path / "facts")
    memory.release()
    assert memory.allocate(90 * MIB).nbytes
    with pytest.raises(OutOfMemoryError):
        memory.allocate(120 * MIB)


def test_a_notebook_goes_on_after_running_out(device, tmp_path):
    pytest.importorskip("IPython")
    program = """
        import contextlib, io
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell('''
        import numpy as np, baracuda as bc
        kept = bc.arange(5) * 2
        def hoard(count):
            arrays = [bc.asarray(np.ones(1 << 20)) for _ in range(5)]
            while len(arrays) < count:
                arrays.append(bc.asarray(np.ones(1 << 20)))
            return len(arrays)
        ''')
        with contextlib.redirect_stdout(io.StringIO()):
            error = shell.run_cell("hoard(100)").error_in_exec
        print(type(error).__name__)
        shell.run_cell("print(hoard(6), kept.tolist())")
    """
    printed = run_python(program, BARACUDA_DEVICE=device, BARACUDA_MEMORY_LIMIT="64MiB", IPYTHONDIR=str(tmp_path))
    assert printed == "OutOfMemoryError\n6 [0, 2, 4, 6, 8]\n"
