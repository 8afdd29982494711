import functools
import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from baracuda import _disk_cache as cache
from baracuda import config

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    path = tmp_path / "nested" / "cache"
    monkeypatch.setenv("BARACUDA_CACHE_DIR", str(path))
    return path


@pytest.mark.parametrize("data", [b"", b"\0code\xff" * 1000], ids=["empty", "binary"])
def test_what_is_stored_is_loaded(data):
    key = cache.key("a")
    assert cache.load(key) is None
    cache.store(key, data)
    assert cache.load(key) == data
    assert cache.load(cache.key("b")) is None


def test_keys_tell_apart_where_parts_end():
    assert len({cache.key("ab", "c"), cache.key("a", "bc"), cache.key("abc"), cache.key("abc", "")}) == 4


def test_keys_cover_the_kernels_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "kernels_dir", lambda: tmp_path)
    monkeypatch.setattr(cache, "_kernels", cache._kernels.__wrapped__)
    (tmp_path / "prelude.h").write_text("one")
    before = cache.key("source")
    assert cache.key("source") == before
    (tmp_path / "prelude.h").write_text("two")
    assert cache.key("source") != before


def test_nothing_is_stored_once_the_kernels_have_changed_under_a_process(tmp_path, monkeypatch):
    (header := tmp_path / "kernels" / "lang" / "cpu.h").parent.mkdir(parents=True)
    header.write_text("old")
    monkeypatch.setattr(config, "kernels_dir", lambda: tmp_path / "kernels")
    monkeypatch.setattr(cache, "_kernels", functools.cache(cache._kernels.__wrapped__))
    cache.store(cache.key("a"), b"from the old header")
    header.write_text("newer")
    cache.store(cache.key("b"), b"from the newer one")
    assert (cache.load(cache.key("a")), cache.load(cache.key("b"))) == (b"from the old header", None)


def test_builds_of_one_size_are_told_apart(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    assert len({cache.build_of(str(tmp_path / name)) for name in ("a", "b", "missing")}) == 3


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b[:5], lambda b: b"", lambda b: b[:-1] + b"!"])
def test_a_damaged_entry_is_a_miss_and_can_be_replaced(folder, damage):
    key = cache.key("a")
    cache.store(key, b"machine code")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.load(key) is None
    cache.store(key, b"machine code")
    assert cache.load(key) == b"machine code"


@posix_only
def test_the_folder_and_its_entries_are_private(folder):
    cache.store(cache.key("a"), b"code")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]


@posix_only
@pytest.mark.parametrize("flaw", ["group", "world", "owner"])
def test_a_folder_that_others_control_is_ignored(folder, monkeypatch, flaw):
    cache.store(cache.key("a"), b"code")
    if flaw == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    else:
        folder.chmod(0o770 if flaw == "group" else 0o707)
    assert cache.load(cache.key("a")) is None
    cache.store(cache.key("b"), b"code")
    cache.clear()
    assert len(list(folder.iterdir())) == 1


@posix_only
@pytest.mark.parametrize("flaw", ["writable", "owner", "link", "pipe"])
def test_an_entry_that_others_could_have_planted_is_replaced(folder, flaw):
    key = cache.key("a")
    cache.store(key, b"planted")
    (entry,) = folder.iterdir()
    if flaw == "writable":
        entry.chmod(0o606)
    elif flaw == "owner":
        if os.geteuid():
            pytest.skip("only root can give a file away")
        os.chown(entry, 1234, 1234)
    elif flaw == "link":
        entry.symlink_to(entry.rename(folder.parent / "elsewhere"))
    else:
        entry.unlink()
        os.mkfifo(entry, 0o600)
    assert cache.load(key) is None
    cache.store(key, b"ours")
    assert cache.load(key) == b"ours"


def test_a_folder_that_cannot_be_made_is_silent(folder):
    folder.parent.write_text("a file is in the way")
    cache.store(cache.key("a"), b"code")
    assert cache.load(cache.key("a")) is None
    assert cache.usage() == (0, 0)


def test_a_folder_in_an_unknown_home_is_a_miss(monkeypatch):
    monkeypatch.setenv("BARACUDA_CACHE_DIR", "~no-such-user/cache")
    assert cache.load(cache.key("anything")) is None


def test_a_failed_write_is_silent_and_leaves_nothing(folder, monkeypatch):
    def full(*paths):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "replace", full)
    cache.store(cache.key("a"), b"code")
    assert list(folder.iterdir()) == []


def test_the_least_recently_used_entries_go_first_and_other_files_stay(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 100_000)
    folder.mkdir(mode=0o700, parents=True)
    strangers = [folder / "thesis.tex", folder / ("0" * 64), folder / "notes.bckernel"]
    for path in strangers:
        path.write_bytes(bytes(200_000))
        os.utime(path, (0, 0))

    keys = [cache.key(str(index)) for index in range(40)]
    for age, key in enumerate(keys):
        cache.store(key, bytes(8000))
        os.utime(folder / f"{key}.bckernel", (age, age))
        assert cache.load(keys[0]) is not None
        assert cache.usage()[1] <= 100_000
    assert cache.load(keys[1]) is None
    assert cache.load(keys[-5]) is not None

    cache.clear()
    assert sorted(folder.iterdir()) == sorted(strangers)


def test_readers_never_see_half_of_a_write():
    key = cache.key("a")
    versions = [bytes([index]) * 100_000 for index in range(4)]

    def churn(data):
        for _ in range(20):
            cache.store(key, data)
            assert cache.load(key) in [*versions, *[None] * (sys.platform == "win32")]  # which locks a file in use

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, versions))
