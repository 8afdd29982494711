"""Show the cache of compiled kernels, or clear it."""

import argparse

from baracuda import _disk_cache, config
from baracuda._inspection.display import counted
from baracuda._shortage import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--clear", dest="clear", action="store_true", help="the same as the action clear")


def run(arguments: argparse.Namespace) -> int:
    clearing = arguments.clear or arguments.action == "clear"
    if clearing:
        before, _ = _disk_cache.usage()
        _disk_cache.clear()
        print(f"Removed {counted(before - _disk_cache.usage()[0], 'kernel')}.")
    print(summary())
    if fault := _disk_cache.fault():
        print(f"It is not in use: {fault.what}. To mend it, run: {fault.cure}")
    return int(clearing and _disk_cache.usage()[0] > 0)


def summary() -> str:
    count, nbytes = _disk_cache.usage()
    size = f"{describe(nbytes)} of at most {describe(_disk_cache.LIMIT_BYTES)}"
    return f"{config.cache_dir()}: {counted(count, 'kernel')}, {size}"
