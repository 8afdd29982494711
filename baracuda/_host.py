"""How much of the host this process may use."""

import contextlib
import ctypes
import functools
import math
import os
import sys
from pathlib import Path

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_ASSUMED_MEMORY = 8 << 30  # where the system does not say


@functools.cache
def usable_cores() -> int:
    """The number of cores that the affinity mask and the container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroup_folders("cpu"):
        match _read_limits(folder / "cpu.max", folder / "cpu.cfs_quota_us", folder / "cpu.cfs_period_us"):
            case [quota, period]:
                cores = min(cores, math.ceil(quota / period))
    return cores


@functools.cache
def total_memory() -> int:
    """The bytes of memory that the machine has, or the container's limit if that is lower."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which begins with its size
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else _ASSUMED_MEMORY
    try:
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    except (OSError, ValueError):
        limits = [_ASSUMED_MEMORY]
    for folder in _cgroup_folders("memory"):
        limits += _read_limits(folder / "memory.max", folder / "memory.limit_in_bytes")
    return min(limits)


def _cgroup_folders(controller: str) -> list[Path]:
    """Return this process's control groups, of either version, and their ancestors, whose limits also bind."""
    folders = []
    with contextlib.suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                folders += [_CGROUP_ROOT / controllers / ancestor for ancestor in (group, *group.parents)]
    return folders


def _read_limits(*paths: Path) -> list[int]:
    """Return the positive numbers in some files. No limit is spelled "max" or "-1", or has no file."""
    words = []
    for path in paths:
        with contextlib.suppress(OSError):
            words += path.read_text().split()
    return [int(word) for word in words if word.isdigit() and int(word) > 0]
